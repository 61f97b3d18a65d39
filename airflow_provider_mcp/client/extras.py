"""A connection's extras, as people type them in a form, a URI or JSON, or paste a client's config."""

from __future__ import annotations

import json
import logging
import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.suggestions import did_you_mean

log = logging.getLogger(__name__)

_SWITCHES = {"true": True, "yes": True, "on": True, "1": True}
_SWITCHES |= {"false": False, "no": False, "off": False, "0": False}
_URLS = ("url", "serverurl", "httpurl")
_TYPES = {"stdio": "stdio", "local": "stdio", "sse": "sse"}

# What Airflow's UI and API show in place of a secret.
STARS = "***"


class Number(float):
    """It keeps its spelling, since ``1.10`` is not ``1.1`` to a program that gets it as text."""

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __str__(self) -> str:
        return str(self._spelling)


class Extras:
    """Typed access to the extras. No error shows a value, since any of them may be a secret."""

    def __init__(self, raw: Any, *, label: str = "extra") -> None:
        self._label = label
        given = _object(raw, f"the {label} field") if raw else {}
        self.given = {name: value for name, value in given.items() if value not in (None, "")}
        self._values = {_plain(name): value for name, value in self.given.items()}

    def unknown(self, known: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name, value in self.given.items() if _plain(name) not in known}

    def warn_of_unknown(self, known: tuple[str, ...], conn_id: str) -> None:
        for name in self.unknown(known):
            hint = did_you_mean(name, known)
            log.warning(
                "Connection %r: the %s %r is unknown and ignored.%s", conn_id, self._label, name, hint
            )

    def raw(self, name: str) -> Any:
        return self._values.get(name)

    def text(self, name: str) -> str | None:
        value = self.raw(name)
        if isinstance(value, (dict, list)):
            raise self._fault(name, "must be text")
        return None if value is None else str(value).strip() or None

    def number(self, name: str, default: float) -> float:
        try:
            number = float(self.text(name) or default)
        except ValueError:
            number = math.nan
        if not 0 < number < math.inf:
            raise self._fault(name, "must be a number above zero")
        return number

    def switch_or_text(self, name: str, default: bool) -> bool | str:
        text = self.text(name)
        return default if text is None else _SWITCHES.get(text.lower(), text)

    def words(self, name: str) -> tuple[str, ...]:
        """Read a list, a list as JSON text, or words as typed in a terminal."""
        value = self.raw(name)
        if isinstance(value, str):
            try:
                is_json = value.lstrip().startswith("[")
                value = json.loads(value, parse_float=Number) if is_json else shlex.split(value)
            except ValueError as error:
                raise self._fault(name, f"is neither a JSON list nor words: {error}") from None
        items = value if isinstance(value, list) else [] if value is None else [value]
        return tuple(self._scalar(name, item) for item in items)

    def mapping(self, name: str) -> dict[str, str]:
        given = _object(self.raw(name) or {}, f"the {self._label} {name!r}")
        return {key.strip(): self._scalar(name, value) for key, value in given.items() if value is not None}

    def _scalar(self, name: str, value: Any) -> str:
        if isinstance(value, (dict, list)) or value is None:
            raise self._fault(name, "may hold only text, numbers and booleans")
        return str(value) if isinstance(value, str | Number) else json.dumps(value)

    def _fault(self, name: str, cause: str) -> MCPConfigError:
        return MCPConfigError(f"the {self._label} {name!r} {cause}.")


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _object(value: Any, what: str) -> dict[str, Any]:
    if isinstance(value, str):
        try:
            value = json.loads(value.strip() or "{}", parse_float=Number)
        except ValueError as error:
            raise MCPConfigError(f"{what} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise MCPConfigError(f'{what} must be a JSON object, such as {{"name": "value"}}.')
    return value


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
