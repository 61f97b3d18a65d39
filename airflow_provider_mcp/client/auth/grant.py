"""A client's standing with an authorization server, and the requests that get it tokens."""

from __future__ import annotations

import math
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from airflow_provider_mcp.client.auth.discovery import Authority
from airflow_provider_mcp.client.auth.fetching import fetch
from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.connection import basic_authorization
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError, MCPConnectionError

_ASSERTION_SECONDS = 300


class StoreUnreadable(MCPConnectionError):
    pass


@dataclass(frozen=True, kw_only=True, repr=False)
class Grant:
    """Its tokens are for ``server`` alone, and its client for ``issuer`` alone."""

    server: str
    issuer: str
    token_endpoint: str
    resource: str
    client_id: str | None
    auth_method: str
    scope: str = ""
    client_secret: str | None = None  # Only that of a client that registered itself.
    access_token: str | None = None
    refresh_token: str | None = None
    issued_at: float = 0
    expires_at: float | None = None
    seed: str | None = None  # The hash of the connection's refresh token that this one descends from.


class GrantStore(Protocol):
    async def load(self) -> Grant | None: ...

    async def save(self, grant: Grant) -> None: ...

    def alone(self, unless: Callable[[], Awaitable[bool]]) -> AbstractAsyncContextManager[None]:
        """One process at a time, of all workers. It waits no longer once ``unless`` holds."""

    async def hide(self, secret: str) -> None: ...

    def page(self, scope: str = "") -> str:
        """The address at which a person can sign in."""


def new_grant(settings: Settings, options: OAuthOptions, authority: Authority) -> Grant:
    methods = authority.offers("token_endpoint_auth_methods_supported")
    only_post = "client_secret_post" in methods and "client_secret_basic" not in methods
    with_secret = "client_secret_post" if only_post else "client_secret_basic"
    usual = "private_key_jwt" if options.private_key else with_secret if options.client_secret else "none"
    return Grant(
        server=settings.address,
        issuer=authority.issuer,
        token_endpoint=authority.metadata["token_endpoint"],
        resource=authority.resource,
        client_id=options.client_id,
        auth_method=options.auth_method or usual,
        scope=authority.scope,
    )


async def with_new_tokens(settings: Settings, grant: Grant, **form: str) -> Grant:
    options = settings.oauth or OAuthOptions()
    secret, headers = grant.client_secret or options.client_secret or "", {}
    form |= {"resource": grant.resource, "client_id": grant.client_id or ""}
    if grant.auth_method == "client_secret_basic":
        login = quote(form.pop("client_id"), safe="")
        headers["authorization"] = basic_authorization(login, quote(secret, safe=""), settings.secrets)
    elif grant.auth_method == "client_secret_post":
        form["client_secret"] = secret
    elif grant.auth_method == "private_key_jwt":
        form["client_assertion_type"] = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        form["client_assertion"] = _assertion(options, grant)
        settings.secrets.add(form["client_assertion"], "the OAuth assertion")
    sent = {name: value for name, value in form.items() if value}
    answer = await fetch(settings, "POST", grant.token_endpoint, data=sent, headers=headers)
    access, refresh = answer.body.get("access_token"), answer.body.get("refresh_token")
    if not access or not isinstance(access, str):
        raise MCPAuthError(f"{settings.shown(grant.token_endpoint)} gave no token ({answer.complaint}).")
    now, expires_at = time.time(), None
    with suppress(TypeError, ValueError, KeyError):
        expires_at = now + lifetime if 0 < (lifetime := float(answer.body["expires_in"])) < math.inf else None
    return replace(
        grant,
        access_token=access,
        refresh_token=str(refresh) if refresh else grant.refresh_token,
        issued_at=now,
        expires_at=expires_at,
    )


def _assertion(options: OAuthOptions, grant: Grant) -> str:
    import jwt
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    now, given = int(time.time()), options.private_key or ""
    claims = {"iss": grant.client_id, "sub": grant.client_id, "aud": grant.issuer, "jti": uuid.uuid4().hex}
    try:
        key = load_pem_private_key(given.encode() if "-----" in given else Path(given).read_bytes(), None)
        return jwt.encode(
            claims | {"iat": now, "exp": now + _ASSERTION_SECONDS},
            key,  # type: ignore[arg-type]
            options.algorithm or ("ES256" if isinstance(key, EllipticCurvePrivateKey) else "RS256"),
            {"kid": options.key_id} if options.key_id else None,
        )
    except (OSError, ValueError, TypeError, NotImplementedError, jwt.PyJWTError):
        raise MCPConfigError(
            "the oauth option 'private_key' must be a PEM key without a password, or the path of one, "
            "and fit the option 'algorithm'."
        ) from None
