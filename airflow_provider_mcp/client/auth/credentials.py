"""Fixed credentials, and tokens from the user's callback."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from airflow_provider_mcp.client.connection import bearer_authorization
from airflow_provider_mcp.client.faults import Unreachable
from airflow_provider_mcp.client.transports.reply import Reply
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.secrets.connection import Secrets

TokenProvider = Callable[[], str | Awaitable[str]]


class Credentials:
    """An Authorization header that never changes, or none."""

    advice = "Check the connection's password (a bearer token), login or headers."

    def __init__(self, authorization: str | None = None) -> None:
        self._authorization = authorization

    async def authorization(self) -> str | None:
        return self._authorization

    async def renew(self, rejected: str | None, refusal: Reply, renewals: int) -> bool:
        """Replace the header that got a 401 or 403, and say whether to send the request again."""
        return False


class OnDemand(Credentials):
    """No credentials until a 401, so that an open server costs no look for a stored sign-in."""

    def __init__(self, make: Callable[[], Credentials]) -> None:
        super().__init__()
        self._make = make
        self._made: Credentials | None = None

    async def authorization(self) -> str | None:
        return await self._made.authorization() if self._made else None

    async def renew(self, rejected: str | None, refusal: Reply, renewals: int) -> bool:
        self._made = self._made or self._make()
        is_renewed = await self._made.renew(rejected, refusal, renewals)
        self.advice = self._made.advice
        return is_renewed


class ProvidedToken(Credentials):
    """A bearer token from a callback, which is asked once and again after a 401."""

    advice = "Check the token that token_provider returns."

    def __init__(self, provider: Callable[[], Awaitable[str]], secrets: Secrets) -> None:
        super().__init__()
        self._provider = provider
        self._secrets = secrets
        self._lock = asyncio.Lock()

    async def authorization(self) -> str | None:
        if self._authorization is None:
            await self._replace(None)
        return self._authorization

    async def renew(self, rejected: str | None, refusal: Reply, renewals: int) -> bool:
        if refusal.status != 401 or renewals:
            return False
        await self._replace(rejected)
        return self._authorization != rejected

    async def _replace(self, stale: str | None) -> None:
        async with self._lock:
            if self._authorization != stale:
                return  # Another request renewed it while this one waited.
            try:
                token = await self._provider()
            except Exception as error:
                raise Unreachable(f"token_provider raised {type(error).__name__}: {error}") from error
            if not isinstance(token, str) or not token.strip():
                raise MCPConfigError("token_provider must return the token as a string that is not empty.")
            self._authorization = bearer_authorization(token, self._secrets, "the provided token")
