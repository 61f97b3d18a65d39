"""Finds the authorization server that guards an MCP server (RFC 9728 and RFC 8414)."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx

from airflow_provider_mcp.client.auth.fetching import checked_url, fetch
from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.channel import stateless_meta
from airflow_provider_mcp.client.mirrored_headers import standard_headers
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.wire import STATELESS_VERSIONS, Message
from airflow_provider_mcp.exceptions import MCPAuthError

_PARAMETER = re.compile(r'(?<![\w-])([\w-]+) *= *(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))')


@dataclass(frozen=True)
class Authority:
    """An authorization server's metadata, and what to ask it for."""

    metadata: Message
    resource: str
    scope: str

    @property
    def issuer(self) -> str:
        return str(self.metadata["issuer"])

    def offers(self, field: str) -> list[Any]:
        listed = self.metadata.get(field)
        return listed if isinstance(listed, list) else []


def challenge_of(headers: httpx.Headers) -> dict[str, str]:
    found = _PARAMETER.findall(headers.get("www-authenticate", ""))
    return {name.lower(): quoted or bare for name, quoted, bare in found}


def joined_scopes(*scopes: str | None) -> str:
    return " ".join(dict.fromkeys(" ".join(filter(None, scopes)).split()))


async def discover(settings: Settings, options: OAuthOptions) -> Authority:
    canonical = settings.url.partition("?")[0]
    if options.token_url:
        metadata = {"issuer": options.issuer or options.token_url, "token_endpoint": options.token_url}
        return Authority(metadata, options.resource or canonical, options.scope or "")
    challenge = await _provoke_challenge(settings)
    denials: list[str] = []
    guarded = await _first_found(settings, _resource_places(settings, challenge), denials)
    resource = options.resource or str(guarded.get("resource") or canonical)
    if not options.resource and not (_plain(canonical) + "/").startswith(_plain(resource) + "/"):
        advice = "If that is right, set the oauth option 'resource' to it."
        if canonical.startswith("https:") and resource.startswith("http:"):
            advice = "Have the server name its public https:// address there."
        raise MCPAuthError(
            f"the server's OAuth metadata is for another resource, {settings.shown(resource)}. {advice}"
        )
    supported = guarded.get("scopes_supported")
    all_scopes = " ".join(map(str, supported)) if isinstance(supported, list) else ""
    metadata = await _server_metadata(settings, _issuer(settings, options, guarded), denials)
    return Authority(metadata, resource, options.scope or challenge.get("scope") or all_scopes)


async def _provoke_challenge(settings: Settings) -> dict[str, str]:
    headers = {"accept": "application/json, text/event-stream"}
    if settings.transport == "sse":
        return challenge_of((await fetch(settings, "GET", settings.url, headers=headers)).headers)
    version = STATELESS_VERSIONS[0]
    listing = {
        "jsonrpc": "2.0",
        "id": 0,
        "method": "tools/list",
        "params": {"_meta": stateless_meta(version)},
    }
    headers |= standard_headers(version, "tools/list", {})
    return challenge_of((await fetch(settings, "POST", settings.url, headers=headers, json=listing)).headers)


def _resource_places(settings: Settings, challenge: dict[str, str]) -> list[str]:
    if named := challenge.get("resource_metadata"):
        return [checked_url(settings, named, "resource metadata")]
    origin, path = _split(settings.url)
    root = f"{origin}/.well-known/oauth-protected-resource"
    return [root + path, root]


def _issuer(settings: Settings, options: OAuthOptions, guarded: Message) -> str:
    listed = guarded.get("authorization_servers")
    if not isinstance(listed, list) or not listed:
        return options.issuer or _split(settings.url)[0]  # As servers of 2025-03-26 expect.
    if options.issuer and _plain(options.issuer) not in [_plain(str(issuer)) for issuer in listed]:
        raise MCPAuthError(
            f"the server names the issuer {str(listed[0])[:200]!r}, not the oauth option 'issuer', "
            f"{options.issuer!r}. No credentials were sent."
        )
    return options.issuer or checked_url(settings, listed[0], "issuer")


async def _server_metadata(settings: Settings, issuer: str, denials: list[str]) -> Message:
    origin, path = _split(issuer)
    places = [
        f"{origin}/.well-known/oauth-authorization-server{path}",
        f"{origin}/.well-known/openid-configuration{path}",
        f"{origin}{path}/.well-known/openid-configuration",
    ]
    metadata = await _first_found(settings, places, denials)
    if not metadata and denials:
        raise MCPAuthError(
            f"the OAuth metadata cannot be read: {denials[0]}. "
            "Have it served without credentials, or set the oauth option 'token_url'."
        )
    if not metadata:
        raise MCPAuthError(f"{issuer} publishes no OAuth metadata. Set the oauth option 'token_url'.")
    if metadata.get("issuer") != issuer:
        raise MCPAuthError(
            f"the metadata of the issuer {issuer!r} names another, {str(metadata.get('issuer'))[:200]!r}. "
            "No credentials were sent."
        )
    checked_url(settings, metadata.get("token_endpoint"), "token endpoint")
    return metadata


async def _first_found(settings: Settings, urls: list[str], denials: list[str]) -> Message:
    for url in dict.fromkeys(urls):
        found = await fetch(settings, "GET", url)
        if found.status == 200 and found.body:
            return found.body
        if found.status in (401, 403):
            denials.append(f"{settings.shown(url)} answered HTTP {found.status}")
    return {}


def _split(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")


def _plain(url: str) -> str:
    try:
        return str(httpx.URL(url).copy_with(query=None)).rstrip("/")
    except httpx.InvalidURL:
        return url
