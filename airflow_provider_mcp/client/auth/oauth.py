"""OAuth with nobody present: client credentials, and the refresh token of an earlier sign-in."""

from __future__ import annotations

import asyncio
import hashlib
import random
import shlex
import time
from contextlib import suppress
from dataclasses import replace

from airflow_provider_mcp.client.auth.credentials import Credentials
from airflow_provider_mcp.client.auth.discovery import challenge_of, discover, joined_scopes
from airflow_provider_mcp.client.auth.grant import (
    Grant,
    GrantStore,
    StoreUnreadable,
    new_grant,
    with_new_tokens,
)
from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.connection import bearer_authorization
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.reply import Reply
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConnectionError

# After a refusal, how long to look for the tokens of a refresher that was taken for dead.
RACE_PAUSES = (0.2, 0.5, 1.0, 2.0)
_MAX_EARLY_SECONDS = 600
# Every error that a sign-in would cure names it.
LOGIN_COMMAND = "airflow-mcp login"


class OAuth(Credentials):
    """Without the extra ``oauth`` it sends nothing until a 401 makes it look for a stored sign-in."""

    def __init__(self, settings: Settings, store: GrantStore) -> None:
        super().__init__()
        self._settings = settings
        self._options = settings.oauth or OAuthOptions()
        self._store = store
        self._grant: Grant | None = None
        self._lock = asyncio.Lock()
        self._seed = seed_of(self._options)
        # Tasks that share a token would otherwise all find it old at the same moment.
        self._earliness = random.uniform(0.05, 0.2)
        if settings.oauth:
            self.advice = "Check the OAuth client's rights and scope."

    async def authorization(self) -> str | None:
        if (self._settings.oauth or self._grant) and not self._is_fresh(self._grant):
            await self._replace(self._authorization)
        return self._authorization

    async def renew(self, rejected: str | None, refusal: Reply, renewals: int) -> bool:
        challenge = challenge_of(refusal.headers)
        if refusal.status == 403:
            needs_scope = challenge.get("error") == "insufficient_scope"
            return needs_scope and renewals < 2 and await self._widen(rejected, challenge.get("scope", ""))
        if renewals > (self._settings.oauth is None):
            return False
        try:
            await self._replace(rejected)
        except StoreUnreadable:
            if self._settings.oauth or self._grant:
                raise  # Otherwise the 401 says more.
        if self._grant is None and "resource_metadata" in challenge:
            self.advice = f"The server uses OAuth. Sign in once {self._ways_in()}"
        elif self._grant and not self._options.has_client_credentials:
            self.advice = f"Sign in again {self._ways_in()}"
        return self._authorization != rejected

    def _ways_in(self, scope: str = "") -> str:
        arguments = shlex.join([self._settings.conn_id, *(["--scope", scope] if scope else [])])
        return f"at {self._store.page(scope)} or with: {LOGIN_COMMAND} {arguments}"

    async def _widen(self, rejected: str | None, needed: str) -> bool:
        if self._grant is None:
            return False
        scope = joined_scopes(self._grant.scope, needed)
        if self._grant.refresh_token or not self._options.has_client_credentials:
            self.advice = f"It needs more rights. Sign in {self._ways_in(scope)}"
        elif scope != self._grant.scope:
            self._grant = replace(self._grant, scope=scope)
            await self._replace(rejected)
        return self._authorization != rejected

    async def _replace(self, stale: str | None) -> None:
        async with self._lock:
            if self._authorization == stale:
                # Never cut short: a rotated refresh token that is not stored is lost for good.
                work = asyncio.create_task(self._obtain())
                try:
                    await asyncio.shield(work)
                finally:
                    await asyncio.gather(work, return_exceptions=True)

    async def _obtain(self) -> None:
        options, grant, is_first_use = self._options, self._grant, False
        if grant is None or grant.refresh_token or not options.has_client_credentials:
            grant = await self._stored() or grant
            if grant and self._is_new(grant):
                return await self._use(grant)
        if grant is None and (options.refresh_token or options.has_client_credentials):
            grant = new_grant(self._settings, options, await discover(self._settings, options))
            is_first_use = await check_issuer(self._settings, self._store, grant.issuer)
            grant = replace(grant, refresh_token=options.refresh_token, seed=self._seed)
        if grant and grant.refresh_token:
            return await self._use(await self._refreshed(grant))
        if grant and options.has_client_credentials:
            form = {"grant_type": "client_credentials", "scope": grant.scope}
            granted = await with_new_tokens(self._settings, grant, **form)
            if is_first_use:
                await self._store.save(grant)  # It has no token, and only notes the issuer.
            return await self._use(replace(granted, refresh_token=None))
        if grant or self._settings.oauth:
            cause = "the sign-in has expired" if grant else "nobody has signed in to this server"
            raise MCPAuthError(f"{cause}. Sign in {self._ways_in()}")
        return None

    async def _refreshed(self, grant: Grant) -> Grant:
        async def newer() -> Grant | None:
            stored = await self._stored()
            return stored if stored and stored.access_token != grant.access_token else None

        async def has_newer() -> bool:
            return await newer() is not None

        form = {"grant_type": "refresh_token", "refresh_token": grant.refresh_token or ""}
        try:
            # Some providers end the whole sign-in if a refresh token comes twice.
            async with self._store.alone(unless=has_newer):
                if theirs := await newer():
                    return theirs
                await self._hide(renewed := await with_new_tokens(self._settings, grant, **form))
                await self._save(renewed)
                return renewed
        except (MCPAuthError, MCPConnectionError) as refusal:
            is_final = isinstance(refusal, MCPAuthError)
            for pause in RACE_PAUSES if is_final else [0]:
                await asyncio.sleep(pause)
                if theirs := await newer():
                    return theirs
            if not is_final:
                raise
            raise MCPAuthError(f"{refusal} Sign in again {self._ways_in()}") from None

    async def _save(self, grant: Grant) -> None:
        """The old refresh token is spent, so a passing fault of the store must not lose the new one."""
        for pause in RACE_PAUSES:
            with suppress(Exception):
                await self._store.save(grant)
                return
            await asyncio.sleep(pause)
        await self._store.save(grant)

    async def _stored(self) -> Grant | None:
        grant = await self._store.load()
        if not (grant and grant.access_token and is_for(grant, self._settings) and grant.seed == self._seed):
            return None
        await self._hide(grant)
        return grant

    def _is_new(self, grant: Grant) -> bool:
        return self._is_fresh(grant) and grant.access_token != (self._grant and self._grant.access_token)

    def _is_fresh(self, grant: Grant | None) -> bool:
        if grant is None or grant.expires_at is None:
            return bool(grant and grant.access_token)
        early = self._earliness * min(grant.expires_at - grant.issued_at, _MAX_EARLY_SECONDS / 0.2)
        return time.time() < grant.expires_at - early

    async def _use(self, grant: Grant) -> None:
        await self._hide(grant)
        self._grant = grant
        self._authorization = bearer_authorization(grant.access_token or "", self._settings.secrets)

    async def _hide(self, grant: Grant) -> None:
        for secret in (grant.access_token, grant.refresh_token, grant.client_secret):
            if secret and secret not in self._settings.secrets.credentials:
                self._settings.secrets.add(secret, "the OAuth token")
                await self._store.hide(secret)


async def check_issuer(settings: Settings, store: GrantStore, issuer: str) -> bool:
    """Keep a client that the user registered to its first issuer. True if that is still to be noted."""
    options = settings.oauth or OAuthOptions()
    if options.issuer or options.token_url or not options.client_id:
        return False
    try:
        earlier = await store.load()
    except StoreUnreadable as error:
        raise StoreUnreadable(
            f"no credentials were sent, since the issuer that they belong to is not known: {error} Where "
            "Airflow's database is out of reach, set the oauth option 'issuer'."
        ) from None
    if earlier is None or not is_for(earlier, settings):
        return True
    if earlier.issuer != issuer:
        raise MCPAuthError(
            f"the server now names the issuer {issuer[:200]!r}, and the client belongs to "
            f"{earlier.issuer!r}. No credentials were sent. If the new one is right, set the oauth option "
            "'issuer' to it."
        )
    return False


def is_for(grant: Grant, settings: Settings) -> bool:
    """False once the connection names another server, issuer or client."""
    options = settings.oauth or OAuthOptions()
    is_same_client = options.client_id in (None, grant.client_id) and options.issuer in (None, grant.issuer)
    return is_same_client and grant.server == settings.address


def seed_of(options: OAuthOptions) -> str | None:
    return options.refresh_token and hashlib.sha256(options.refresh_token.encode()).hexdigest()
