"""Finds the servers in a config file. Each is read later, so that a bad one stops no other."""

from __future__ import annotations

import json
import logging
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import json5

from airflow_provider_mcp.cli.importing.client_config import client_entry
from airflow_provider_mcp.cli.importing.registry import registry_entry, short_name
from airflow_provider_mcp.cli.importing.values import Values
from airflow_provider_mcp.client.extras import squeezed
from airflow_provider_mcp.exceptions import MCPConfigError

log = logging.getLogger(__name__)

# json5 takes 14 s for a megabyte. Larger files, such as ~/.claude.json, are a program's plain JSON.
_MAX_WITH_COMMENTS = 250_000


@dataclass(frozen=True)
class Server:
    name: str
    read: Callable[[Values], dict[str, Any]]
    is_disabled: bool = False


def servers_in(path: Path) -> list[Server]:
    document, workspace = _document(path), _workspace(path)
    for folder, project in _projects(document).items():
        if folder != str(workspace) and _object(project).get("mcpservers"):
            log.warning("The project %r has servers of its own. Run this there to import them.", folder)
    if not (servers := list(_servers(document, workspace))):
        raise MCPConfigError(
            f"{path} names no server. It needs 'mcpServers' or 'servers', or to be a registry's server.json."
        )
    return servers


def _document(path: Path) -> Any:
    is_toml = path.suffix.lower() == ".toml"
    try:
        return (tomllib.loads if is_toml else _parsed)(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MCPConfigError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise MCPConfigError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ").rstrip(".")
        raise MCPConfigError(f"{path} is not valid {'TOML' if is_toml else 'JSON'}: {cause}.") from None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        if len(text) > _MAX_WITH_COMMENTS:
            raise ValueError(
                f"{error}. Comments and trailing commas are read up to {_MAX_WITH_COMMENTS:,} characters"
            ) from None
    return json5.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} occurs twice in one object")
        members[key] = value
    return members


def _workspace(path: Path) -> Path:
    """A project's file belongs to its project. A user's own file applies to wherever they work."""
    folder = path.absolute().parent.resolve()
    if folder.name in (".vscode", ".cursor", ".codex", ".gemini") and folder.parent != Path.home().resolve():
        return folder.parent
    return folder if path.name == ".mcp.json" else Path.cwd()


def _servers(document: Any, workspace: Path) -> Iterator[Server]:
    top = _object(document)
    if "remotes" in top or "packages" in top:
        yield Server(short_name(str(top.get("name", ""))), partial(registry_entry, document))
        return
    project = _object(_projects(document).get(str(workspace)))
    entries: dict[str, Any] = {}
    for section in (top.get("servers"), top.get("mcpservers"), project.get("mcpservers")):
        entries |= section if isinstance(section, dict) else {}
    excluded = _object(top.get("mcp")).get("excluded")  # Gemini's.
    for name, entry in entries.items():
        read = partial(client_entry, entry, inputs=top.get("inputs"), workspace=workspace)
        switches = _object(entry)
        is_excluded = isinstance(excluded, list) and name in excluded
        yield Server(
            name, read, switches.get("disabled") is True or switches.get("enabled") is False or is_excluded
        )
    # VS Code's settings.json, and the registry's answers for one server and for several.
    listed = top["servers"] if isinstance(top.get("servers"), list) else []
    for inner in filter(None, (top.get("mcp"), top.get("server"), *listed)):
        yield from _servers(inner, workspace)


def _projects(document: Any) -> dict[str, Any]:
    """Claude Code keeps a project's private servers under its path, and they win over the user's."""
    projects = _object(document).get("projects")
    return projects if isinstance(projects, dict) else {}


def _object(value: Any) -> dict[str, Any]:
    return {squeezed(key): member for key, member in value.items()} if isinstance(value, dict) else {}
