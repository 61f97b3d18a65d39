"""TLS and proxy settings, and plain words for the network's faults."""

from __future__ import annotations

import ipaddress
import os
import socket
import ssl
import urllib.request
from contextlib import suppress

import httpcore
import httpx

from airflow_provider_mcp import __version__
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.exceptions import (
    MCPConfigError,
    MCPConnectionError,
    MCPError,
    MCPOutcomeUnknownError,
)

USER_AGENT = f"airflow-provider-mcp/{__version__}"
NETWORK_ERRORS = (
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.TimeoutException,
    OSError,  # anyio lets some TLS errors pass through httpcore.
)
_BEFORE_SENDING = (httpcore.ConnectError, httpcore.ConnectTimeout, httpcore.ProxyError)
_PROXY_ADVICE = "Check the extra 'proxy', or the worker's HTTP_PROXY, HTTPS_PROXY and NO_PROXY."


def tls_context(settings: Settings, url: httpx.URL) -> ssl.SSLContext:
    if url.scheme != "https":
        # Never used, so the 20 ms of loading certificates are saved.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    extra = "verify"
    try:
        if isinstance(settings.verify, bool):
            context = httpx.create_ssl_context(verify=settings.verify)
            if settings.verify and not (os.getenv("SSL_CERT_FILE") or os.getenv("SSL_CERT_DIR")):
                context.load_default_certs()  # A company's CA is in the system's store, and not in certifi's.
        elif os.path.isdir(settings.verify):
            context = ssl.create_default_context(capath=settings.verify)
        else:
            context = ssl.create_default_context(cafile=settings.verify)
        if settings.cert:
            extra = "cert"
            # The empty password keeps OpenSSL from prompting for an encrypted key.
            context.load_cert_chain(settings.cert[0], settings.cert[-1], password="")
    except OSError as error:
        raise MCPConfigError(f"the extra {extra!r} must name a readable PEM file: {error}.") from None
    return context


def proxy_for(settings: Settings, url: httpx.URL) -> httpx.Proxy | None:
    proxy = settings.proxy
    if proxy is None and not (urllib.request.proxy_bypass(url.netloc.decode()) or _is_in_bypassed_range(url)):
        from_environment = urllib.request.getproxies()
        proxy = from_environment.get(url.scheme) or from_environment.get("all")
    try:
        return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
    except (ValueError, httpx.InvalidURL):
        raise MCPConfigError("the proxy must be an http://, https:// or socks5:// URL.") from None


def _is_in_bypassed_range(url: httpx.URL) -> bool:
    for entry in urllib.request.getproxies().get("no", "").split(","):
        with suppress(ValueError):  # One of the two is a name.
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False


def proxy_name(proxy: httpx.Proxy) -> str:
    return f"the proxy {proxy.url.netloc.decode()}"


def network_fault(error: Exception, address: str, proxy: httpx.Proxy | None) -> MCPError:
    cause = _root_cause(error)
    reason = _reason(error, cause)
    if proxy:
        name = proxy_name(proxy)
        if isinstance(error, httpcore.ProxyError):
            return MCPConnectionError(f"{name} refused to connect to {address}: {reason}. {_PROXY_ADVICE}")
        if isinstance(error, httpcore.ConnectError) and isinstance(
            cause, (ConnectionRefusedError, socket.gaierror)
        ):
            return MCPConnectionError(f"cannot connect to {name}: {reason}. {_PROXY_ADVICE}")
        address = f"{address} (through {name})"  # The fault may be of either.
    if isinstance(cause, ssl.SSLCertVerificationError):
        return MCPConfigError(
            f"the certificate of {address} is not trusted: {cause.verify_message}. "
            "For a private CA, set the extra 'verify' to the CA's file."
        )
    if isinstance(error, _BEFORE_SENDING):
        return MCPConnectionError(f"cannot connect to {address}: {reason}.")
    return MCPOutcomeUnknownError(f"the connection to {address} broke before the answer came: {reason}.")


def _root_cause(error: BaseException) -> BaseException:
    while True:
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif (below := error.__cause__ or error.__context__) and not isinstance(error, ssl.SSLError):
            error = below
        else:
            return error


def _reason(error: Exception, cause: BaseException) -> str:
    if isinstance(error, (httpcore.TimeoutException, TimeoutError)):
        return "timed out"
    if isinstance(cause, ConnectionError) and cause.errno:
        return os.strerror(cause.errno).lower()
    if isinstance(cause, ssl.SSLError) and "CERTIFICATE_REQUIRED" in str(cause):
        return "it needs a client certificate (the extra 'cert')"
    if isinstance(cause, ssl.SSLError) and "WRONG_VERSION_NUMBER" in str(cause):
        return "it does not speak TLS on that port; check the port, and that the server has TLS turned on"
    return str(error).rstrip(".") or str(cause) or "the server closed it"
