"""Small JSON exchanges with an authorization server. None of them can have run a tool."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from airflow_provider_mcp.client.connection import is_loopback
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.lane import Lane
from airflow_provider_mcp.client.transports.network import (
    NETWORK_ERRORS,
    USER_AGENT,
    network_fault,
    proxy_for,
    proxy_name,
    tls_context,
)
from airflow_provider_mcp.client.transports.reply import EVENT_STREAM
from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError, MCPConnectionError

_MAX_BYTES = 1024 * 1024


@dataclass(frozen=True, repr=False)
class Fetched:
    status: int
    headers: httpx.Headers
    body: Message

    @property
    def complaint(self) -> str:
        said = ": ".join(str(self.body[key]) for key in ("error", "error_description") if self.body.get(key))
        return said.rstrip(".") or f"HTTP {self.status}"


def checked_url(settings: Settings, url: Any, what: str) -> str:
    """Return a URL that a server has named, if credentials are as safe there as at the server itself."""
    own = httpx.URL(settings.url)
    with suppress(httpx.InvalidURL, TypeError):
        named = httpx.URL(url)
        is_near = named.host == own.host or (is_loopback(named.host) and is_loopback(own.host))
        if named.host and (named.scheme == "https" or (named.scheme == own.scheme and is_near)):
            return str(url)
    raise MCPAuthError(f"the {what} must be an https:// URL, got {str(url)[:200]!r}.")


async def fetch(settings: Settings, method: str, url: str, **parts: Any) -> Fetched:
    """Redirects are not followed, and the connection's headers go to its own origin alone."""
    try:
        request = httpx.Request(method, url, **parts)
    except httpx.InvalidURL as error:
        raise MCPConfigError(f"a URL of OAuth is not valid: {error}") from None
    request.headers.setdefault("accept", "application/json")
    own, tls = httpx.URL(settings.url), tls_context(settings, request.url)
    if (request.url.scheme, request.url.netloc) == (own.scheme, own.netloc):
        for name, value in settings.headers.items():
            request.headers.setdefault(name, value)
    elif isinstance(settings.verify, str):
        tls.load_default_certs()  # A server with a private CA may use a public provider.
    request.headers.setdefault("user-agent", USER_AGENT)  # Firewalls refuse a request without one.
    proxy = proxy_for(settings, request.url)
    lane = Lane(request.url, tls, proxy, settings.timeout)
    try:
        async with asyncio.timeout(settings.timeout):
            reply = await lane.send(method, request.url, request.headers, request.content, _MAX_BYTES)
            text = "" if reply.content_type == EVENT_STREAM else await reply.text()
    except NETWORK_ERRORS as error:
        fault = network_fault(error, settings.shown(url), proxy)
        raise (fault if isinstance(fault, MCPConfigError) else MCPConnectionError(str(fault))) from None
    finally:
        await lane.close()
    if proxy and reply.status == 407:
        raise MCPAuthError(
            f"{proxy_name(proxy)} answered HTTP 407. Put its login and password in the extra 'proxy'."
        )
    if reply.status >= 500 or reply.status == 429:
        raise MCPConnectionError(f"{settings.shown(url)} answered HTTP {reply.status}.")
    try:
        body = as_object(json.loads(text))
    except (ValueError, RecursionError):
        body = {}
    return Fetched(reply.status, reply.headers, body)
