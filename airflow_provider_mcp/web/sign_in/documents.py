"""
Client ID metadata documents: a client's id is the address of a file that describes it.

A stranger names that address, so nothing is fetched but from a host that the admin has listed.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import httpx
from pydantic import AnyUrl

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.provider_info import CONFIG_SECTION
from airflow_provider_mcp.web.sign_in.addresses import listed_hosts, may_get_codes

_MAX_URL, _MAX_BYTES, _MAX_SECONDS = 500, 16_384, 5
_MAX_CACHED, _CACHE_SECONDS = 100, 300
# Narrower than a URL may be, so that no two parsers can disagree on its host.
_URL = re.compile(r"https://([A-Za-z0-9.:-]+)(/[\w.~%/:@+=,-]+)(\?[\w.~%/:@+=,&-]+)?", re.ASCII)


@dataclass(frozen=True)
class Document:
    url: str
    name: str
    redirect_uris: list[str]


_cached: dict[str, tuple[float, Document]] = {}


def is_listed(client_id: str) -> bool:
    return _obstacle(client_id) is None


async def read(url: str) -> Document:
    """The error goes on from "The client's metadata document"."""
    if obstacle := _obstacle(url):
        raise MCPConfigError(obstacle)
    if url in _cached and time.time() < _cached[url][0]:
        return _cached[url][1]
    try:
        async with asyncio.timeout(_MAX_SECONDS):
            body, headers = await _fetch(url)
    except (TimeoutError, httpx.TimeoutException):
        raise MCPConfigError(f"did not come within {_MAX_SECONDS} s. Try again later.") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise MCPConfigError(f"could not be fetched: {str(error) or type(error).__name__}") from None
    document = _parsed(url, body)
    _cached[url] = time.time() + _fresh_for(headers), document
    if len(_cached) > _MAX_CACHED:
        del _cached[next(iter(_cached))]
    return document


def _obstacle(url: str) -> str | None:
    found = len(url) <= _MAX_URL and _URL.fullmatch(url)
    if not found or {".", ".."} & set(unquote(found[2]).split("/")):
        return "must have a plain https address with a path."
    if (host := found[1].lower().removesuffix(":443")) not in listed_hosts():
        return f"is on {host}, which is not in Airflow's [{CONFIG_SECTION}] oauth_client_hosts."
    return None


async def _fetch(url: str) -> tuple[bytes, httpx.Headers]:
    # Nothing is unpacked, since a small body could grow without bound.
    headers = {"Accept": "application/json", "Accept-Encoding": "identity"}
    client = await asyncio.to_thread(lambda: httpx.AsyncClient(verify=_tls(), follow_redirects=False))
    async with client, client.stream("GET", url, headers=headers) as reply:
        if reply.status_code != 200:
            also = " No redirect is followed." if reply.is_redirect else ""
            raise MCPConfigError(f"could not be fetched: its host answered HTTP {reply.status_code}.{also}")
        body = b""
        async for chunk in reply.aiter_raw():
            if len(body := body + chunk) > _MAX_BYTES:
                raise MCPConfigError(f"is larger than {_MAX_BYTES} bytes.")
        return body, reply.headers


def _tls() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if not (os.getenv("SSL_CERT_FILE") or os.getenv("SSL_CERT_DIR")):
        context.load_default_certs()  # A company's CA is in the system's store, and not in certifi's.
    return context


def _parsed(url: str, body: bytes) -> Document:
    fields: Any = None
    with suppress(ValueError, RecursionError):
        fields = json.loads(body)
    if not isinstance(fields, dict):
        raise MCPConfigError("is not a JSON object.")
    if fields.get("client_id") != url:
        raise MCPConfigError("has a client_id that is not its own address.")
    name, uris = fields.get("client_name"), fields.get("redirect_uris")
    if not (isinstance(name, str) and isinstance(uris, list) and all(isinstance(uri, str) for uri in uris)):
        raise MCPConfigError("must have a client_name and a list of redirect_uris.")
    if not _is_public(fields):
        raise MCPConfigError("must allow the token_endpoint_auth_method 'none', and have no client_secret.")
    if not (usable := list(filter(_is_usable, uris))):
        raise MCPConfigError(
            f"has no redirect URI on loopback, or in Airflow's [{CONFIG_SECTION}] oauth_redirect_uris."
        )
    return Document(url, name, usable)


def _is_public(fields: dict[str, Any]) -> bool:
    """A client may prefer to sign its requests, and list ``none`` among what else it can do."""
    others = fields.get("token_endpoint_auth_methods_supported")
    methods = [
        fields.get("token_endpoint_auth_method", "none"),
        *(others if isinstance(others, list) else ()),
    ]
    return "none" in methods and "client_secret" not in fields


def _is_usable(uri: str) -> bool:
    try:
        return may_get_codes(str(AnyUrl(uri)))
    except ValueError:
        return False


def _fresh_for(headers: httpx.Headers) -> int:
    control = headers.get("cache-control", "").lower()
    if "no-store" in control or "no-cache" in control:
        return 0
    stated = re.search(r"max-age=([0-9]{1,10})", control)
    return min(int(stated[1]), _CACHE_SECONDS) if stated else _CACHE_SECONDS
