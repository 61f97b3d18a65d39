"""What the SDK's authorization server asks of us. The SDK checks PKCE, and that a token is its client's."""

from __future__ import annotations

import asyncio
import math
import re
import time
from typing import Any
from urllib.parse import urlsplit

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl

from airflow_provider_mcp.compat import auth
from airflow_provider_mcp.provider_info import CONFIG_SECTION
from airflow_provider_mcp.web.sign_in import documents, grants
from airflow_provider_mcp.web.sign_in.addresses import (
    ENDPOINT,
    ISSUER,
    is_endpoint,
    may_get_codes,
    public_url,
    without_loopback_port,
)
from airflow_provider_mcp.web.sign_in.seals import ACCESS_SECONDS, digest, seal, seal_repeatably, unseal

CONSENT = f"{ISSUER}/consent"
_MAX_NAME, _MAX_SEALED = 100, 3000
_RIVAL_SECONDS = 3
_S256 = re.compile(r"[A-Za-z0-9_-]{43}")


class Client(OAuthClientInformationFull):
    """A client's id is its sealed registration or the address of its document, so nothing is stored."""

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        registered = [without_loopback_port(str(uri)) for uri in self.redirect_uris or ()]
        if redirect_uri and without_loopback_port(str(redirect_uri)) in registered:
            return redirect_uri
        return super().validate_redirect_uri(redirect_uri)

    def validate_scope(self, requested_scope: str | None) -> list[str]:
        """Scopes mean nothing here, but some clients always name one."""
        return (requested_scope or "").split()


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self, document: documents.Document | None = None) -> None:
        """Only a sign-in's start needs the document. Its tokens are bound to the address alone."""
        self._document = document

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        # Editors name their hosted address beside loopback, and need only one of them.
        if not (uris := [uri for uri in client_info.redirect_uris or () if may_get_codes(str(uri))]):
            cause = f"No redirect URI is on loopback, or in Airflow's [{CONFIG_SECTION}] oauth_redirect_uris."
            raise RegistrationError("invalid_redirect_uri", cause)
        name = _shown(client_info.client_name or "")
        method = client_info.token_endpoint_auth_method
        client_id = seal("client", name=name, uris=list(map(str, uris)), method=method)
        if len(client_id) > _MAX_SEALED:
            raise RegistrationError("invalid_client_metadata", "The redirect URIs are too many or too long.")
        # The SDK answers with this very object.
        client_info.client_id, client_info.redirect_uris = client_id, uris
        client_info.client_secret = _secret_of(client_id, method)

    async def get_client(self, client_id: str) -> Client | None:
        if documents.is_listed(client_id):
            client = Client(client_id=client_id, token_endpoint_auth_method="none")
            if self._document and self._document.url == client_id:
                client.client_name = _shown(self._document.name)
                client.redirect_uris = list(map(AnyUrl, self._document.redirect_uris))
            return client
        found = unseal("client", client_id)
        if not found or not (uris := list(filter(may_get_codes, found["uris"]))):
            return None
        return Client(
            client_id=client_id,
            client_secret=_secret_of(client_id, found["method"]),
            client_name=found["name"],
            redirect_uris=list(map(AnyUrl, uris)),
            token_endpoint_auth_method=found["method"],
        )

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        if not _S256.fullmatch(params.code_challenge):
            raise AuthorizeError("invalid_request", "code_challenge must be that of S256.")
        if params.resource and not is_endpoint(params.resource):
            raise AuthorizeError("invalid_target", f"Tokens are for {public_url(ENDPOINT)} alone.")
        asked = params.model_dump(mode="json", exclude={"resource"})
        if self._document:
            asked["described_at"] = urlsplit(self._document.url).netloc
        request = seal("request", client=_mark_of(client), name=client.client_name or "", **asked)
        if len(request) > _MAX_SEALED:
            raise AuthorizeError("invalid_request", "The state or the scope is too long.")
        return f"{public_url(CONSENT)}?request={request}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if not (found := _if_for(client, unseal("code", authorization_code))):
            return None
        # The seal has its own time limit.
        return AuthorizationCode(code=authorization_code, expires_at=math.inf, **found)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        found = _if_for(client, unseal("refresh", refresh_token))
        return RefreshToken(token=refresh_token, **found) if found else None

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return await _exchange(client, unseal("code", authorization_code.code))

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return await _exchange(client, unseal("refresh", refresh_token.token))

    async def load_access_token(self, token: str) -> AccessToken | None:
        """Only to revoke it."""
        found = unseal("access", token)
        return AccessToken(token=token, client_id=found["client_id"], scopes=[]) if found else None

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        found = unseal("access", token.token) or unseal("refresh", token.token)
        if found and (grant := await asyncio.to_thread(grants.find, found["grant"])):
            await asyncio.to_thread(grants.end, grant, "the client signed out")


async def airflow_token_for(access_token: str) -> str | None:
    grant, _ = await _grant_and_user(unseal("access", access_token))
    return grant.airflow_token if grant else None


async def _grant_and_user(token: dict[str, Any] | None) -> tuple[grants.Grant | None, Any]:
    if not token or not (grant := await asyncio.to_thread(grants.find, token["grant"])):
        return None, None
    user = await auth.user_of(grant.airflow_token)
    # A database may give a deleted user's id to the next.
    if user is None or user.get_name() != grant.user_name:
        await asyncio.to_thread(grants.end, grant, "its user has changed, or is gone")
        return None, None
    return grant, user


async def _exchange(client: OAuthClientInformationFull, used: dict[str, Any] | None) -> OAuthToken:
    ended = TokenError("invalid_grant", "The sign-in has ended. Sign in again.")
    grant, user = await _grant_and_user(used)
    if not (used and grant):
        raise ended
    if grant.generation == used["generation"]:
        if renewed := await asyncio.to_thread(auth.renewed, user):
            user = renewed
        elif not await _is_moved_by_rival(grant):
            await asyncio.to_thread(grants.end, grant, "the identity provider's session has ended")
            raise ended
    token = auth.token_for(user, grants.max_age())
    if not (moved := await asyncio.to_thread(grants.advance, grant.id, used["generation"], token)):
        raise ended
    names = {"grant": grant.id, "client": _mark_of(client), "scopes": used["scopes"]}
    return OAuthToken(
        access_token=seal("access", grant=grant.id, client_id=client.client_id),
        expires_in=min(ACCESS_SECONDS, int(moved.ends_at - time.time())),
        refresh_token=seal_repeatably("refresh", moved.renewed_at, generation=moved.generation, **names),
    )


async def _is_moved_by_rival(grant: grants.Grant) -> bool:
    """An identity provider that rotates its own tokens refuses the second of two refreshes at once."""
    deadline = time.monotonic() + _RIVAL_SECONDS
    while await asyncio.to_thread(grants.find, grant.id) == grant:
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(0.1)
    return True


def _if_for(client: OAuthClientInformationFull, found: dict[str, Any] | None) -> dict[str, Any] | None:
    return found | {"client_id": client.client_id} if found and found["client"] == _mark_of(client) else None


def _shown(name: str) -> str:
    return "".join(filter(str.isprintable, name[:_MAX_NAME]))


def _mark_of(client: OAuthClientInformationFull) -> str:
    return digest(f"mark {client.client_id}")[:16].hex()


def _secret_of(client_id: str, method: str | None) -> str | None:
    return None if method == "none" else digest(f"secret {client_id}").hex()
