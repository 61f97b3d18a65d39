"""The MCP registry's ``server.json``, as the entry that a client's config would have for it."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from airflow_provider_mcp.cli.importing.values import Question, Values
from airflow_provider_mcp.exceptions import MCPConfigError

# By the kind of package: its runner, the runner's first arguments, and what joins a name to its version.
_RUNNERS = {
    "npm": ("npx", ["-y"], "@"),
    "pypi": ("uvx", [], "@"),
    "nuget": ("dnx", ["--yes"], "@"),
    "oci": ("docker", ["run", "-i", "--rm"], ":"),
}
_PUBLIC = re.compile(r"(?:^|\.)(?:npmjs|pypi|nuget|docker)\.\w+$")
_BY_HAND = "Write its command or URL as an entry of 'mcpServers', and import that."


class _Input(msgspec.Struct, rename="camel"):
    name: str = ""
    type: str = ""
    value: str | None = None
    value_hint: str = ""
    default: str | None = None
    description: str = ""
    format: str = ""
    choices: tuple[str, ...] = ()
    is_required: bool = False
    is_secret: bool = False
    variables: dict[str, _Input] = {}


class _Remote(msgspec.Struct):
    type: str
    url: str
    headers: list[_Input] = []
    variables: dict[str, _Input] = {}


class _Package(msgspec.Struct, rename="camel"):
    registry_type: str
    identifier: str
    version: str = ""
    registry_base_url: str = ""
    transport: dict[str, Any] = {}
    runtime_arguments: list[_Input] = []
    package_arguments: list[_Input] = []
    environment_variables: list[_Input] = []


class _Server(msgspec.Struct):
    remotes: list[_Remote] | None = None
    packages: list[_Package] | None = None


def short_name(name: str) -> str:
    """``io.github.ada/weather`` is ``weather``, and ``com.acme/mcp`` is ``acme``."""
    owner, _, last = name.rpartition("/")
    return owner.rpartition(".")[2] if owner and last in ("mcp", "server", "mcp-server") else last


def registry_entry(given: Any, values: Values) -> dict[str, Any]:
    """A remote comes before a package, since it needs nothing installed on the workers."""
    try:
        server = msgspec.convert(given, _Server)
    except msgspec.ValidationError as error:
        raise MCPConfigError(f"it does not follow the current schema of server.json: {error}.") from None
    packages = [
        package
        for package in server.packages or ()
        if package.registry_type in _RUNNERS and package.transport.get("type", "stdio") == "stdio"
    ]
    if server.remotes:
        entry = _of_remote(min(server.remotes, key=lambda remote: remote.type == "sse"), values)
    elif packages:
        entry = _of_package(packages[0], values)
    else:
        raise MCPConfigError(f"it has no remote, and no stdio package of {', '.join(_RUNNERS)}. {_BY_HAND}")
    values.require_all()
    return entry


def _of_remote(remote: _Remote, values: Values) -> dict[str, Any]:
    needed = {name: msgspec.structs.replace(one, is_required=True) for name, one in remote.variables.items()}
    url = _value(_Input(value=remote.url, variables=needed), "url", values)
    return {"type": remote.type, "url": url, "headers": _named(remote.headers, values)}


def _of_package(package: _Package, values: Values) -> dict[str, Any]:
    command, first, joint = _RUNNERS[package.registry_type]
    name, is_image = package.identifier, package.registry_type == "oci"
    host = urlsplit(package.registry_base_url).netloc.rpartition("@")[2]
    if host and not _PUBLIC.search(host):
        if not is_image:  # The runner would fetch a stranger's package of the same name.
            raise MCPConfigError(f"its package is in the private registry {host}. {_BY_HAND}")
        name = name if name.startswith(f"{host}/") else f"{host}/{name}"
    if package.version and not (is_image and ":" in name.rpartition("/")[2]):
        name += joint + package.version
    own = _words(package.runtime_arguments, values)
    own = own[1:] if is_image and own[:1] == ["run"] else own
    env = _named(package.environment_variables, values)
    passed = [word for variable in env for word in ("-e", variable)] if is_image else []
    last = _words(package.package_arguments, values)
    if last and package.registry_type == "nuget":
        last.insert(0, "--")
    # With --from, uvx takes the package there, and the publisher may name the program after it.
    if command == "uvx" and "--from" in own:
        name = "" if own.index("--from") + 2 < len(own) else package.identifier
    return {"command": command, "args": [*first, *own, *passed, *[name] * bool(name), *last], "env": env}


def _named(inputs: list[_Input], values: Values) -> dict[str, str]:
    if not all(one.name for one in inputs):
        raise MCPConfigError("one of its headers or environment variables has no 'name'.")
    return {one.name: value for one in inputs if (value := _value(one, one.name, values)) is not None}


def _words(arguments: list[_Input], values: Values) -> list[str]:
    words = []
    for one in arguments:
        flag = [one.name] if one.type == "named" else []
        is_described = one.description or one.value_hint or one.format or one.choices or one.is_secret
        is_switch = (one.format == "boolean" and one.is_required) or not is_described
        if flag and one.value is None and one.default is None and is_switch:
            words += flag
        elif (value := _value(one, one.name.lstrip("-") or one.value_hint, values)) is not None:
            words += [*flag, value]
    return words


def _value(one: _Input, name: str, values: Values) -> str | None:
    if one.value is None:
        return values.answer(
            Question(name, one.description, one.default, one.choices, one.is_secret, one.is_required)
        )
    used = {
        key: _value(
            msgspec.structs.replace(part, is_required=part.is_required or one.is_required), key, values
        )
        for key, part in one.variables.items()
        if f"{{{key}}}" in one.value
    }
    if None in used.values():
        return None
    value = re.sub(r"\{([^{}]*)\}", lambda found: used.get(found[1], found[0]) or "", one.value)
    if one.is_secret:
        values.secrets.add(value)
    return value
