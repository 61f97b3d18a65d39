"""Everything needed to reach one server."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

from msgspec import field

from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.policy import Policy
from airflow_provider_mcp.secrets.connection import SecretFields, Secrets

DEFAULT_TIMEOUT = 30.0
DEFAULT_MAX_RESPONSE_BYTES = 128 * 1024 * 1024


class Settings(SecretFields, frozen=True, kw_only=True):
    conn_id: str
    transport: str = "http"
    url: str = ""
    authorization: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    verify: bool | str = True
    cert: tuple[str, ...] = ()
    proxy: str | None = None
    oauth: OAuthOptions | None = None
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    protocol_version: str | None = None
    max_response_bytes: int = DEFAULT_MAX_RESPONSE_BYTES
    policy: Policy = Policy()
    secrets: Secrets = field(default_factory=Secrets)
    # For a watch, which polls for ever: what is routine is logged at DEBUG.
    is_quiet: bool = False
    # For a test, whose server has a new port each time.
    is_stand_in: bool = False

    @property
    def address(self) -> str:
        """Where the server is, fit for a message."""
        return self.command if self.transport == "stdio" else self.shown(self.url)

    @property
    def server_id(self) -> str:
        """What tells this server from another one. A new credential does not change it."""
        if self.is_stand_in:
            return "a stand-in"
        if self.transport == "stdio":
            return self.secrets.scrub(" ".join([os.path.basename(self.command), *self.args]))
        return self.shown(self.url).partition("://")[2].rstrip("/")

    def shown(self, url: str) -> str:
        """Return ``url`` without the parts that may hold a key."""
        parts = urlsplit(url)
        return self.secrets.scrub(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
