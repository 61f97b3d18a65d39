"""Finds the servers in a config file. Each is read later, so that a bad one stops no other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import json5

from airflow_provider_mcp.cli.importing.client_config import client_entry
from airflow_provider_mcp.cli.importing.registry import registry_entry, short_name
from airflow_provider_mcp.cli.importing.values import Values
from airflow_provider_mcp.client.entry import squeezed
from airflow_provider_mcp.exceptions import MCPConfigError


@dataclass(frozen=True)
class Server:
    name: str
    read: Callable[[Values], dict[str, Any]]
    is_disabled: bool = False


def servers_in(path: Path) -> list[Server]:
    if not (servers := list(_servers(_document(path), _workspace(path)))):
        raise MCPConfigError(
            f"{path} names no server. It needs 'mcpServers' or 'servers', or to be a registry's server.json."
        )
    return servers


def _document(path: Path) -> Any:
    try:
        return json5.loads(path.read_text(encoding="utf-8-sig"), allow_duplicate_keys=False)
    except OSError as error:
        raise MCPConfigError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise MCPConfigError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ").rstrip(".")
        raise MCPConfigError(f"{path} is not valid JSON: {cause}.") from None


def _workspace(path: Path) -> Path:
    """A project's file belongs to its project. A user's own file applies to wherever they work."""
    folder = path.absolute().parent.resolve()
    if folder.name in (".vscode", ".cursor") and folder.parent != Path.home().resolve():
        return folder.parent
    return folder if path.name == ".mcp.json" else Path.cwd()


def _servers(document: Any, workspace: Path) -> Iterator[Server]:
    top = _object(document)
    if "remotes" in top or "packages" in top:
        yield Server(short_name(str(top.get("name", ""))), partial(registry_entry, document))
        return
    # Claude Code keeps a project's private servers under its path, and they win over the user's.
    projects = top.get("projects")
    project = _object(projects.get(str(workspace))) if isinstance(projects, dict) else {}
    entries: dict[str, Any] = {}
    for section in (top.get("servers"), top.get("mcpservers"), project.get("mcpservers")):
        entries |= section if isinstance(section, dict) else {}
    for name, entry in entries.items():
        read = partial(client_entry, entry, inputs=top.get("inputs"), workspace=workspace)
        switches = _object(entry)
        yield Server(name, read, switches.get("disabled") is True or switches.get("enabled") is False)
    # VS Code's settings.json, and the registry's answers for one server and for several.
    listed = top["servers"] if isinstance(top.get("servers"), list) else []
    for inner in filter(None, (top.get("mcp"), top.get("server"), *listed)):
        yield from _servers(inner, workspace)


def _object(value: Any) -> dict[str, Any]:
    return {squeezed(key): member for key, member in value.items()} if isinstance(value, dict) else {}
