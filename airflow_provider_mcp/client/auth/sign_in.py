"""OAuth with a person present: the authorization code with PKCE."""

from __future__ import annotations

import base64
import hashlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace

import httpx
from msgspec import structs

from airflow_provider_mcp.client.auth.discovery import Authority, discover, joined_scopes
from airflow_provider_mcp.client.auth.fetching import checked_url, fetch
from airflow_provider_mcp.client.auth.grant import Grant, GrantStore, new_grant, with_new_tokens
from airflow_provider_mcp.client.auth.oauth import check_issuer, seed_of
from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.exceptions import MCPAuthError

# Sends the person to a URL, and returns the query with which the browser comes back.
Visit = Callable[[str], Awaitable[dict[str, str]]]


async def sign_in(
    settings: Settings, store: GrantStore, redirect_uri: str, more_scope: str, visit: Visit
) -> Grant:
    options = settings.oauth or OAuthOptions()
    authority = await discover(settings, structs.replace(options, token_url=None))
    await check_issuer(settings, store, authority.issuer)
    page = checked_url(settings, authority.metadata.get("authorization_endpoint"), "authorization endpoint")
    if "S256" not in authority.offers("code_challenge_methods_supported"):
        raise MCPAuthError(f"{authority.issuer} does not offer PKCE with S256, which MCP requires.")
    offline = "offline_access" if "offline_access" in authority.offers("scopes_supported") else ""
    scope = joined_scopes(authority.scope, more_scope, offline)
    grant = replace(new_grant(settings, options, authority), scope=scope, seed=seed_of(options))
    if grant.client_id is None:
        if options.client_metadata_url and authority.metadata.get("client_id_metadata_document_supported"):
            grant = replace(grant, client_id=options.client_metadata_url)
        else:
            grant = await _registered(settings, authority, grant, redirect_uri)
    verifier, state = secrets.token_urlsafe(48), secrets.token_urlsafe(24)
    digest = hashlib.sha256(verifier.encode()).digest()
    query = {
        "response_type": "code",
        "client_id": grant.client_id,
        "redirect_uri": redirect_uri,
        "state": state,
        "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
        "code_challenge_method": "S256",
        "resource": grant.resource,
    } | ({"scope": scope} if scope else {})
    code = _code_in(await visit(str(httpx.URL(page).copy_merge_params(query))), authority, state)
    settings.secrets.add(code, "the OAuth code")
    form = {"code": code, "code_verifier": verifier, "redirect_uri": redirect_uri}
    return await with_new_tokens(settings, grant, grant_type="authorization_code", **form)


async def _registered(settings: Settings, authority: Authority, grant: Grant, redirect_uri: str) -> Grant:
    if not (endpoint := authority.metadata.get("registration_endpoint")):
        raise MCPAuthError(
            f"{authority.issuer} does not let clients register themselves. Register one with the redirect "
            f"URI {redirect_uri}, set the oauth option 'client_id', and give the same port with --port."
        )
    offered = authority.offers("token_endpoint_auth_methods_supported")
    method = next((name for name in ("none", "client_secret_post") if name in offered), "client_secret_basic")
    client = {
        "client_name": "Apache Airflow",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    } | ({"scope": grant.scope} if grant.scope else {})
    answer = await fetch(
        settings, "POST", checked_url(settings, endpoint, "registration endpoint"), json=client
    )
    if not answer.body.get("client_id"):
        raise MCPAuthError(
            f"{settings.shown(str(endpoint))} refused to register a client ({answer.complaint})."
        )
    secret = answer.body.get("client_secret")
    settings.secrets.add(secret, "the OAuth client's secret")
    method = answer.body.get("token_endpoint_auth_method", method) if secret else "none"
    return replace(grant, client_id=answer.body["client_id"], client_secret=secret, auth_method=method)


def _code_in(reply: dict[str, str], authority: Authority, state: str) -> str:
    if reply.get("state") != state:
        raise MCPAuthError("the browser's reply belongs to another sign-in.")
    # Before anything else in the reply is believed (RFC 9207).
    names_issuer = "iss" in reply or authority.metadata.get("authorization_response_iss_parameter_supported")
    if names_issuer and reply.get("iss") != authority.issuer:
        raise MCPAuthError(f"the browser's reply does not come from the issuer {authority.issuer!r}.")
    if "code" not in reply:
        raise MCPAuthError(f"the sign-in was refused: {reply.get('error_description') or reply.get('error')}")
    return reply["code"]
