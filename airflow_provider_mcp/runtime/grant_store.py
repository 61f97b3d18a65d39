"""A connection's sign-in, in an Airflow Variable where every worker finds it."""

from __future__ import annotations

import json
from dataclasses import asdict

from airflow.sdk.log import mask_secret

from airflow_provider_mcp.client.auth.grant import Grant, StoreUnreadable
from airflow_provider_mcp.compat.private import variables
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.runtime.loop_thread import ask_airflow


class VariableGrantStore:
    def __init__(self, conn_id: str) -> None:
        # The word "secret" makes Airflow mask the value.
        self.key = f"mcp_oauth_secret_{conn_id}"

    async def load(self) -> Grant | None:
        text = await ask_airflow(self.read)
        try:
            fields = json.loads(text) if text else None
            if fields:
                Format.SIGN_IN.check(fields.pop("version"), f"in the Variable {self.key!r}")
            return Grant(**fields) if fields else None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise MCPConfigError(
                f"the Variable {self.key!r} holds no sign-in. Run 'airflow-mcp login'."
            ) from None

    async def save(self, grant: Grant) -> None:
        text = json.dumps({"version": Format.SIGN_IN.version, **asdict(grant)})
        await ask_airflow(variables().set, self.key, text, "Written by airflow-mcp login, and by tasks.")

    async def hide(self, secret: str) -> None:
        await ask_airflow(mask_secret, secret)

    def read(self) -> str | None:
        try:
            text: str | None = variables().get(self.key, None)
        except Exception as error:  # Such as a command that is run where Airflow has no database.
            raise StoreUnreadable(
                f"the Variable {self.key!r} cannot be read: {type(error).__name__}."
            ) from None
        return text
