"""One server of ``mcpServers`` or of VS Code's ``servers``, with its variables expanded."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from airflow_provider_mcp.cli.importing.values import Question, Values
from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.extras import Extras, squeezed
from airflow_provider_mcp.client.policy import POLICIES
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.suggestions import nearest

_READ = {"type", "transport", "url", "serverurl", "httpurl", "headers", "oauth", "auth"}
_READ |= {"command", "args", "env", "envfile", "cwd"}
# Codex's own, and the lists of tools that become a policy.
_READ |= {"envvars", "httpheaders", "envhttpheaders", "bearertoken", "bearertokenenvvar", "startuptimeoutsec"}
_ALLOWING, _DENYING = ("enabledtools", "includetools", "allowedtools"), ("disabledtools", "excludetools")
_POLICIES = {squeezed(name): name for name in POLICIES}
_READ |= {*_ALLOWING, *_DENYING, *_POLICIES}
_OAUTH_NAMES = {squeezed(name): name for name in OAuthOptions.__struct_fields__}
_SHELLS = {"sh", "bash", "zsh", "dash", "cmd", "powershell", "pwsh"}
# A dollar elsewhere may be part of a password, or be meant for a shell.
_BARE = r"^((?:--?[\w-]+=)?|(?i:bearer|basic|token) )\$([A-Z_][A-Z0-9_]*)(?=$|/)"
_QUIETLY_IGNORED = {"disabled", "enabled", "description", "name", "gallery", "version"}


def client_entry(given: Any, values: Values, *, inputs: Any, workspace: Path) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise MCPConfigError("its entry must be an object with a 'command' or a 'url'.")
    if ignored := [key for key in given if squeezed(key) not in _READ | _QUIETLY_IGNORED]:
        values.notes.append(f"These settings are not imported: {', '.join(map(repr, ignored))}.")
    read = {squeezed(key): value for key, value in given.items() if squeezed(key) in _READ}
    expander, left = _Expander(values, inputs, workspace), _left_to_the_program(read)
    is_shell = os.path.basename(str(read.get("command"))) in _SHELLS
    read = {key: value if key == "args" and is_shell else _braced(value) for key, value in read.items()}
    entry = {key: expander.expanded(value, left if key == "args" else ()) for key, value in read.items()}
    entry = Extras(entry).given
    _take_codex_settings(entry, values)
    _take_tool_lists(entry)
    entry = {_POLICIES.get(name, name): value for name, value in entry.items()}
    _drop_unknown_oauth(entry, values)
    values.require_all()
    if "command" in entry:
        _place(entry, workspace)
    return entry


def _braced(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _braced(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_braced, value))
    return re.sub(_BARE, r"\1${\2}", value) if isinstance(value, str) else value


def _take_codex_settings(entry: dict[str, Any], values: Values) -> None:
    extras = Extras(entry)
    # Codex leaves out a header or a variable that is not set.
    named = {
        "headers": extras.mapping("envhttpheaders"),
        "env": {name: name for name in extras.words("envvars")},
    }
    more = {
        kind: {name: value for name, variable in names.items() if (value := values.variable(variable, ""))}
        for kind, names in named.items()
    }
    variable = extras.text("bearertokenenvvar")
    if token := values.variable(variable, None) if variable else extras.text("bearertoken"):
        more["headers"]["Authorization"] = f"Bearer {token}"
    more["headers"] |= extras.mapping("httpheaders")
    entry |= {kind: extras.mapping(kind) | found for kind, found in more.items() if found}
    if "startuptimeoutsec" in entry:
        entry["timeout"] = entry.pop("startuptimeoutsec")
    for name in ("envvars", "httpheaders", "envhttpheaders", "bearertoken", "bearertokenenvvar"):
        entry.pop(name, None)


def _take_tool_lists(entry: dict[str, Any]) -> None:
    extras, has_list = Extras(entry), not entry.keys().isdisjoint(_ALLOWING)
    allowed, denied = (
        [tool for name in names for tool in extras.words(name)] for names in (_ALLOWING, _DENYING)
    )
    for name in (*_ALLOWING, *_DENYING):
        entry.pop(name, None)
    if has_list:
        entry["allowed_tools"] = [tool for tool in allowed if tool not in denied]
    elif denied:
        raise MCPConfigError(
            f"it excludes {', '.join(denied)}, and a connection can only list the tools that it allows. "
            "Give it 'allowed_tools'."
        )


def _drop_unknown_oauth(entry: dict[str, Any], values: Values) -> None:
    if not isinstance(given := entry.get("oauth"), dict):
        return
    if given.pop("enabled", True) is False:
        del entry["oauth"]
        return
    # One that is nearly an option stays, to be refused: a misspelt issuer would let the secret go anywhere.
    known = {key for key in given if squeezed(key) in (*_OAUTH_NAMES, "scopes", "callbackport")}
    if unknown := [
        key for key in given if key not in known and not nearest(key, ["issuer", "client_secret"])
    ]:
        values.notes.append(f"These OAuth settings are not imported: {', '.join(map(repr, unknown))}.")
    entry["oauth"] = {
        key if key == "clientId" else _OAUTH_NAMES.get(squeezed(key), key): value
        for key, value in given.items()
        if key not in unknown
    }


def _left_to_the_program(entry: dict[str, Any]) -> Collection[str]:
    """``mcp-remote`` fills its headers from its own environment, which keeps them off the command line."""
    env = entry.get("env")
    return (
        env if isinstance(env, dict) and "mcp-remote" in f"{entry.get('command')} {entry.get('args')}" else ()
    )


def _place(entry: dict[str, Any], workspace: Path) -> None:
    """A worker does not start in the project's folder, as the other client does."""
    extras = Extras(entry)
    if env_file := extras.text("envfile"):
        entry["env"] = _read_env(workspace / os.path.expanduser(env_file)) | extras.mapping("env")
        del entry["envfile"]
    command = extras.text("command") or ""
    words = [command] * ("/" in command) + [word.rpartition("=")[2] for word in extras.words("args")]
    if cwd := extras.text("cwd"):
        entry["cwd"] = str(workspace / os.path.expanduser(cwd))
    elif any(word and not os.path.isabs(word) and os.path.exists(workspace / word) for word in words):
        entry["cwd"] = str(workspace)


def _read_env(path: Path) -> dict[str, str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            found = dotenv_values(stream=file, interpolate=False)
    except OSError as error:
        raise MCPConfigError(f"its envFile {path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise MCPConfigError(f"its envFile {path} is not UTF-8. Save it as UTF-8.") from None
    return {name: value for name, value in found.items() if value is not None}


class _Expander:
    def __init__(self, values: Values, inputs: Any, workspace: Path) -> None:
        self._values = values
        declared = inputs if isinstance(inputs, list) else []
        self._inputs = {str(one.get("id")): one for one in declared if isinstance(one, dict)}
        self._fixed = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expanded(self, value: Any, left: Collection[str] = ()) -> Any:
        if isinstance(value, dict):
            return {key: self.expanded(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.expanded(item, left) for item in value]
        if not isinstance(value, str):
            return value
        # One pass: what a variable holds stays text.
        return re.sub(
            r"\$\{([^{}]*)\}", lambda one: one[0] if one[1] in left else self._value_of(one[1]), value
        )

    def _value_of(self, reference: str) -> str:
        if reference in self._fixed:
            return self._fixed[reference]
        if reference.startswith("input:"):
            return self._values.answer(self._question(reference.removeprefix("input:"))) or ""
        if variable := re.fullmatch(r"(?:env:)?([A-Za-z_]\w*)(?::-(.*))?", reference, re.DOTALL):
            return self._values.variable(variable[1], variable[2])
        kind = re.split(r"\W", reference)[0]
        raise MCPConfigError(f"the variable ${{{kind}...}} is not known here. Write its value into the file.")

    def _question(self, name: str) -> Question:
        declared = self._inputs.get(name, {"password": True})
        options, default = declared.get("options"), declared.get("default")
        choices = options if isinstance(options, list) else []
        return Question(
            name,
            str(declared.get("description") or ""),
            None if default is None else str(default),
            tuple(str(one.get("value") if isinstance(one, dict) else one) for one in choices),
            # An editor's command that supplies a value mostly fetches a key.
            is_secret=bool(declared.get("password")) or declared.get("type") == "command",
        )
