"""OAuth with a person present: the authorization code with PKCE."""

from __future__ import annotations

import base64
import hashlib
import secrets
from dataclasses import dataclass, replace

import httpx
from msgspec import structs

from airflow_provider_mcp.client.auth.discovery import Authority, discover, joined_scopes
from airflow_provider_mcp.client.auth.fetching import checked_url, fetch
from airflow_provider_mcp.client.auth.grant import Grant, GrantStore, new_grant, with_new_tokens
from airflow_provider_mcp.client.auth.oauth import check_issuer, is_for, seed_of
from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.connection import is_loopback
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError


@dataclass(frozen=True, kw_only=True, repr=False)
class Pending:
    """All that ``end`` needs from ``begin``, which may have run in another process."""

    grant: Grant
    redirect_uri: str
    state: str
    verifier: str
    reply_names_issuer: bool


def can_sign_in(settings: Settings) -> bool:
    has_own = settings.authorization or "authorization" in map(str.lower, settings.headers)
    return settings.transport != "stdio" and bool(settings.oauth or not has_own)


async def begin(
    settings: Settings, store: GrantStore, redirect_uri: str, more_scope: str
) -> tuple[str, Pending]:
    """Return the address to which the person is to be sent. A stored sign-in stays as it is."""
    if not can_sign_in(settings):
        raise MCPConfigError("a sign-in is for an HTTP connection that has no token or password of its own.")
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
    if offline and "openid" in authority.offers("scopes_supported"):
        query["prompt"] = "consent"  # Without it, OpenID Connect has offline_access ignored.
    return str(httpx.URL(page).copy_merge_params(query)), Pending(
        grant=grant,
        redirect_uri=redirect_uri,
        state=state,
        verifier=verifier,
        reply_names_issuer=bool(authority.metadata.get("authorization_response_iss_parameter_supported")),
    )


async def end(settings: Settings, pending: Pending, reply: dict[str, str]) -> Grant:
    """``reply`` is the query with which the browser has come back."""
    if not (can_sign_in(settings) and is_for(pending.grant, settings)):
        raise MCPConfigError("it was changed during the sign-in. Sign in again.")
    code = _code_in(reply, pending)
    for secret in (code, pending.verifier, pending.grant.client_secret):
        settings.secrets.add(secret, "a secret of the sign-in")
    form = {"code": code, "code_verifier": pending.verifier, "redirect_uri": pending.redirect_uri}
    return await with_new_tokens(settings, pending.grant, grant_type="authorization_code", **form)


async def _registered(settings: Settings, authority: Authority, grant: Grant, redirect_uri: str) -> Grant:
    if not (endpoint := authority.metadata.get("registration_endpoint")):
        raise MCPAuthError(
            f"{authority.issuer} does not let clients register themselves. Register one with the redirect "
            f"URI {redirect_uri} and set the oauth option 'client_id'. For the command, --port fixes the URI."
        )
    offered = authority.offers("token_endpoint_auth_methods_supported")
    method = next((name for name in ("none", "client_secret_post") if name in offered), "client_secret_basic")
    back = httpx.URL(redirect_uri)
    client = {
        "client_name": "Apache Airflow",
        "application_type": "native" if back.scheme == "http" and is_loopback(back.host) else "web",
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


def _code_in(reply: dict[str, str], pending: Pending) -> str:
    if reply.get("state") != pending.state:
        raise MCPAuthError("the browser's reply belongs to another sign-in.")
    # Before anything else in the reply is believed (RFC 9207).
    if ("iss" in reply or pending.reply_names_issuer) and reply.get("iss") != pending.grant.issuer:
        raise MCPAuthError(f"the browser's reply does not come from the issuer {pending.grant.issuer!r}.")
    if "code" not in reply:
        raise MCPAuthError(f"the sign-in was refused: {reply.get('error_description') or reply.get('error')}")
    return reply["code"]
