"""A server's entry in the config of Claude, Cursor or VS Code, in the words of a connection."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError

_URLS = ("url", "serverurl", "httpurl")
_TYPES = {"stdio": "stdio", "local": "stdio", "sse": "sse"}
_TYPES |= dict.fromkeys(("http", "https", "streamablehttp", "remote"), "http")
_OAUTH_NAMES = {"clientid": "client_id", "clientsecret": "client_secret", "scopes": "scope"}


def squeezed(name: str) -> str:
    """The same for ``envFile``, ``env_file`` and ``ENV-FILE``."""
    return re.sub(r"[\s_-]", "", name.lower())


def read_entry(entry: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Return the URL and the extras. Whatever is already an extra stays as it is."""
    extras = dict(entry)
    keys = {squeezed(key): key for key in extras}
    urls = [extras.pop(keys[name]) for name in _URLS if name in keys]
    if not all(isinstance(url, str) for url in urls):
        raise MCPConfigError("the extra 'url' must be text.")
    kind = extras.pop(keys["type"]) if "type" in keys else None
    if kind is not None and urls and "transport" not in keys:
        if squeezed(str(kind)) not in _TYPES:
            raise MCPConfigError(f"the extra 'type' must be http, sse or stdio, got {str(kind)[:40]!r}.")
        extras["transport"] = _TYPES[squeezed(str(kind))]
    elif urls and "command" in keys and "transport" not in keys:
        extras["transport"] = "stdio"
    # Cursor calls it "auth".
    if urls and (key := keys.get("oauth") or keys.get("auth")) and isinstance(extras[key], dict):
        extras["oauth"] = _oauth(extras.pop(key), is_cursors=squeezed(key) == "auth")
    return urls[0] if urls else None, extras


def _oauth(given: dict[str, Any], *, is_cursors: bool) -> dict[str, Any] | bool:
    # The port is an option of "airflow-mcp login".
    options = {_OAUTH_NAMES.get(squeezed(k), k): v for k, v in given.items() if squeezed(k) != "callbackport"}
    # These clients sign a person in, also with a client that has a secret.
    is_for_a_person = is_cursors or "clientId" in given
    return ({"grant": "authorization_code"} if is_for_a_person else {}) | options or True
