"""The connection for one entry: checked as a task would check it, with its secrets known."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from airflow_provider_mcp.client.connection import ConnectionFields, named_arguments, read_settings
from airflow_provider_mcp.client.extras import read_entry
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.provider_info import CONN_TYPE
from airflow_provider_mcp.secrets.connection import writable
from airflow_provider_mcp.secrets.names import names_a_secret, secrecy

_MAX_HOST = 500
# A key may stand anywhere, with no name to give it away.
_KEY = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}")


@dataclass(frozen=True, repr=False)
class Draft:
    fields: ConnectionFields
    has_secret: bool
    needs_login: bool


def draft_of(conn_id: str, entry: dict[str, Any], given_secrets: set[str]) -> Draft:
    url, extras = read_entry(entry)
    extras = {
        name: value for name, value in extras.items() if value not in ({}, []) or name == "allowed_tools"
    }
    if not url and "command" not in extras:
        raise MCPConfigError("it has neither a 'command' nor a 'url'.")
    settings = read_settings(ConnectionFields(conn_id=conn_id, host=url, extra=json.dumps(extras)))
    named = [*settings.env.items(), *settings.headers.items(), *parse_qsl(urlsplit(settings.url).query)]
    named += [
        (name, value)
        for name, value in named_arguments(settings.args)
        if re.fullmatch(r"[\w-]+", name) and not value.startswith("--")
    ]
    bare = {value for name, value in named_arguments(settings.args) if not name}
    places = [(f"args[{index}]", value) for index, value in enumerate(settings.args) if value in bare]
    # The names alone would not tell a task that these hold a secret.
    if masked := [
        name
        for name, value in named + places
        if any(secret in value and secrecy("", secret, is_declared=True) for secret in given_secrets)
    ]:
        extras["mask"] = masked

    def is_secret(text: str) -> bool:
        return (
            settings.secrets.scrub(text) != writable(text)
            or any(s in text for s in given_secrets)
            or bool(_KEY.search(text))
        )

    # Airflow encrypts the extras, and not the host.
    if url and (is_secret(url) or "@" in url or "?" in url or len(url) > _MAX_HOST):
        url, extras = None, {"url": url} | extras
    extra = json.dumps(extras)
    has_secret = bool(given_secrets) or is_secret(extra) or any(names_a_secret(name) for name, _ in named)
    fields = ConnectionFields(conn_id=conn_id, conn_type=CONN_TYPE, host=url, extra=extra)
    read_settings(fields)
    return Draft(fields, has_secret, bool(settings.oauth and not settings.oauth.has_client_credentials))
