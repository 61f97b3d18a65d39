"""What Airflow learns about this provider, without importing any more of it."""

from __future__ import annotations

import sys
from typing import Any

from airflow_provider_mcp import __version__

CONN_TYPE = "mcp_server"
HOOK_NAME = "MCP Tools"
URL_PREFIX = "/mcp-provider"
CALL_TAB_ROUTE = "mcp-call"
CONFIG_SECTION = "mcp_provider"

# Type, default and help.
CONFIG_OPTIONS = {
    "sync_timeout": (
        "float",
        "50",
        "Seconds after which a sync call gives a job's id in place of the result.",
    ),
    "max_request_bytes": ("integer", "10485760", "The largest request that the MCP endpoint reads."),
    "max_queued_runs": ("integer", "100", "A DAG with this many queued runs refuses further calls."),
    "allowed_origins": (
        "string",
        "",
        "Origins, beside Airflow's own, whose pages may call the MCP endpoint.",
    ),
    "oauth": (
        "boolean",
        "False",
        "Let MCP clients sign in through Airflow's login. It needs [api] base_url.",
    ),
    "oauth_redirect_uris": ("string", "", "The addresses, beside loopback, to which a sign-in may return."),
    "oauth_client_hosts": ("string", "", "The hosts from which a client ID metadata document is fetched."),
    "oauth_grant_days": (
        "float",
        "",
        "Days after which a client must sign in again. Empty means 30, "
        "or 1 if the auth manager would not notice that a user has lost a right.",
    ),
}

# The extras that the connection form shows as fields: label and help.
# Airflow hides all that stands under a name with "secret" in it.
FORM_FIELDS = {
    "transport": ("Transport", "http (the default), sse or stdio."),
    "secret_headers": ("Headers", 'For HTTP: a JSON object, such as {"X-Api-Key": "..."}.'),
    "oauth": (
        "OAuth",
        'true, or a JSON object such as {"scope": "read"}. Login and password are the client.',
    ),
    "command": ("Command", "For stdio: the program that the worker starts. No shell is used."),
    "args": ("Arguments", 'For stdio: a JSON list, such as ["--port", "1"], or plain words.'),
    "secret_env": ("Environment", 'For stdio: a JSON object, such as {"API_KEY": "..."}.'),
    "cwd": ("Working directory", "For stdio: the folder that the program starts in."),
    "mask": ("Further secrets", "The names of headers or variables that are secret, such as X-Key."),
    "timeout": ("Connect timeout", "Seconds to connect or start. The default is 30."),
    "protocol_version": ("Protocol version", "Leave it empty to have it detected."),
    "verify": ("CA file", "The path of a private CA's certificate, or false to trust any server."),
    "read_only": ("Read only", "true allows only the tools that the server marks as read-only."),
    "allowed_tools": ("Allowed tools", "Names or globs, such as: search_*, get_issue. Empty allows all."),
    "rate_limit": ("Rate limit", "The most calls a second of one task."),
    "audit_path": ("Audit path", "A folder that records every write, such as s3://lake/audit."),
}

# A field of text alone would show a stored object as "[object Object]".
_FORM_TYPES = {
    "secret_headers": ["object"],
    "secret_env": ["object"],
    "oauth": ["object", "boolean"],
    "args": ["array"],
    "mask": ["array"],
    "allowed_tools": ["array"],
}
# Where it can, the form keeps these as they were typed, and web/forms reads that text when it is saved.
TYPED_AS_JSON = ("secret_headers", "secret_env", "args")

FORM_BEHAVIOUR: dict[str, Any] = {
    "hidden_fields": ["schema", "port"],
    "relabeling": {"host": "Server URL", "login": "Login (basic auth only)", "password": "Token or password"},
    "placeholders": {"host": "https://example.com/mcp"},
}


def _form_types(name: str) -> list[str]:
    # Only Airflow draws the form, and whoever else asks must not pay for loading it.
    if name in TYPED_AS_JSON and "airflow" in sys.modules:
        from airflow_provider_mcp.compat.plugins import FORM_SHOWS_JSON_AS_TEXT

        if FORM_SHOWS_JSON_AS_TEXT:
            # With "object" the browser would parse the text at each key, and round its numbers. Any second
            # type gets the field that shows a stored object.
            return ["string", "boolean", "null"]
    return [*_FORM_TYPES.get(name, ()), "string", "null"]


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-mcp",
        "name": "MCP",
        "description": "MCP (Model Context Protocol) tools as Airflow tasks.",
        "versions": [__version__],
        "hooks": [{"integration-name": "MCP", "python-modules": ["airflow_provider_mcp.hooks.mcp"]}],
        "operators": [
            {
                "integration-name": "MCP",
                "python-modules": [
                    f"airflow_provider_mcp.operators.{name}"
                    for name in ("tool", "batch", "extract", "sync", "resource")
                ],
            }
        ],
        "sensors": [{"integration-name": "MCP", "python-modules": ["airflow_provider_mcp.sensors.tool"]}],
        "triggers": [
            {
                "integration-name": "MCP",
                "python-modules": [
                    f"airflow_provider_mcp.triggers.{name}" for name in ("job", "pause", "sensor", "watch")
                ],
            }
        ],
        "asset-uris": [
            {
                "schemes": ["mcp"],
                "handler": "airflow_provider_mcp.assets.mcp.sanitize_uri",
                "factory": "airflow_provider_mcp.assets.mcp.create_asset",
                "to_openlineage_converter": "airflow_provider_mcp.assets.mcp.convert_asset_to_openlineage",
            }
        ],
        "cli": ["airflow_provider_mcp.cli.in_airflow.commands"],
        "extra-links": ["airflow_provider_mcp.operators.link.MCPCallLink"],
        "config": {
            CONFIG_SECTION: {
                "description": "DAGs that are published as MCP tools.",
                "options": {
                    name: {
                        "type": kind,
                        "default": default,
                        "description": text,
                        "version_added": "0.2.0" if name == "oauth_client_hosts" else "0.1.0",
                        "example": None,
                    }
                    for name, (kind, default, text) in CONFIG_OPTIONS.items()
                },
            }
        },
        "connection-types": [
            {
                "hook-class-name": "airflow_provider_mcp.hooks.mcp.MCPHook",
                "hook-name": HOOK_NAME,
                "connection-type": CONN_TYPE,
                "ui-field-behaviour": {key.replace("_", "-"): value for key, value in FORM_BEHAVIOUR.items()},
                "conn-fields": {
                    name: {
                        "label": label,
                        "description": description,
                        "schema": {"type": _form_types(name)},
                    }
                    for name, (label, description) in FORM_FIELDS.items()
                },
            }
        ],
    }
