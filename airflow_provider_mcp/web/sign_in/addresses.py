"""Where the authorization server is, where it may send a code, and where it may fetch from."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from airflow.configuration import conf
from pydantic import AnyUrl

from airflow_provider_mcp.provider_info import CONFIG_SECTION, URL_PREFIX

ENDPOINT, ISSUER = f"{URL_PREFIX}/mcp", f"{URL_PREFIX}/oauth"
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_HOST = re.compile(r"(localhost|([a-z0-9-]+\.)+[a-z0-9-]+)(:[0-9]{1,5})?")


def is_on() -> bool:
    try:
        return conf.getboolean(CONFIG_SECTION, "oauth")
    except Exception:  # web/settings.py has reported it, and switched off the endpoint.
        return False


def public_url(path: str = "") -> str:
    """Never from the request, whose Host anybody can choose."""
    return (conf.get("api", "base_url", fallback="") or "").rstrip("/") + path


def is_endpoint(resource: str) -> bool:
    return resource.rstrip("/").lower() == public_url(ENDPOINT).lower()


def is_loopback(uri: str) -> bool:
    parts = urlsplit(uri)
    return parts.scheme == "http" and parts.hostname in _LOOPBACK and "@" not in parts.netloc


def listed_uris() -> list[AnyUrl]:
    listed = conf.get(CONFIG_SECTION, "oauth_redirect_uris").replace(",", " ").split()
    if plain := [uri for uri in listed if urlsplit(uri).scheme == "http" and not is_loopback(uri)]:
        raise ValueError(f"oauth_redirect_uris has {plain[0]}")
    return list(map(AnyUrl, listed))


def listed_hosts() -> list[str]:
    listed = conf.get(CONFIG_SECTION, "oauth_client_hosts").lower().replace(",", " ").split()
    if wrong := [host for host in listed if not _HOST.fullmatch(host) or urlsplit(f"//{host}").port == 0]:
        raise ValueError(f"oauth_client_hosts has {wrong[0]}")
    return [host.removesuffix(":443") for host in listed]


def may_get_codes(uri: str) -> bool:
    return "#" not in uri and (is_loopback(uri) or AnyUrl(uri) in listed_uris())


def without_loopback_port(uri: str) -> str:
    """A program on the person's machine takes whichever port is free."""
    parts = urlsplit(uri)
    return parts._replace(netloc=parts.hostname or "").geturl() if is_loopback(uri) else uri
