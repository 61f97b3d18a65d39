"""A connection's sign-in, where every worker finds it."""

from __future__ import annotations

import json
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict
from urllib.parse import urlencode

from airflow.sdk.log import mask_secret

from airflow_provider_mcp.client.auth.grant import Grant, StoreUnreadable
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.compat.version import conf
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.state.lock import IsDone, Lock
from airflow_provider_mcp.state.store import Owner, StateUnreadable, Stored, read

# The word "secret" makes Airflow mask the value.
PREFIX = "mcp_oauth_secret_"


class SignInStore:
    def __init__(self, conn_id: str) -> None:
        self.name = PREFIX + conn_id
        owner, way_out = Owner("sign-in", conn_id=conn_id), "Delete it, and sign in again."
        self._stored = Stored(Format.SIGN_IN, self.name, owner, way_out)

    async def load(self) -> Grant | None:
        try:
            fields = await ask_airflow(self._stored.get)
            return Grant(**fields) if fields else None
        except StateUnreadable as error:  # Such as a command that is run where Airflow has no database.
            raise StoreUnreadable(str(error)) from None
        except TypeError:
            raise self._stored.spoilt() from None

    async def save(self, grant: Grant) -> None:
        await ask_airflow(self._stored.set, asdict(grant))

    async def save_first(self, grant: Grant) -> None:
        """Save what a person has just granted, and make sure that tasks will find it."""
        await self.save(grant)
        if json.dumps(grant.access_token) not in (await ask_airflow(read, self.name) or ""):
            raise MCPConfigError(f"a secrets backend hides the Variable {self.name!r}. Remove it there.")

    def page(self, scope: str = "") -> str:
        base = str(conf.get("api", "base_url", fallback="") or "").rstrip("/")
        view = {"view": "connections", "connection": self._stored.owner.conn_id}
        return f"{base}/plugin/mcp#{urlencode(view | ({'scope': scope} if scope else {}))}"

    def alone(self, unless: IsDone) -> AbstractAsyncContextManager[None]:
        return Lock(Owner("lock of the sign-in", conn_id=self._stored.owner.conn_id)).held(unless)

    async def hide(self, secret: str) -> None:
        await ask_airflow(mask_secret, secret)
