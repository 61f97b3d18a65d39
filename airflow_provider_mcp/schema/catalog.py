"""Catalog files: a server's tools, kept beside the DAGs so that parsing them needs no server."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.schema.event import EventType, read_events
from airflow_provider_mcp.schema.tool import Tool, read_tools

log = logging.getLogger(__name__)

MAX_BYTES = 128 * 1024 * 1024
_REWRITE = "Write it with: airflow-mcp lock CONN -o FILE"


def catalog_text(tools: Iterable[Tool], events: Mapping[str, EventType] | None = None) -> str:
    """The same tools give the same text, in whatever order the server sends them and their keys."""
    entries = [tool.to_wire() for tool in sorted(tools, key=lambda tool: tool.name)]
    catalog = {"catalog_version": Format.CATALOG.version, "tools": entries}
    catalog |= {"events": [events[name].listed for name in sorted(events)]} if events else {}
    return json.dumps(catalog, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def read_catalog(path: Path) -> list[Tool]:
    """Read a catalog, or a ``tools/list`` answer with or without its JSON-RPC envelope."""
    document = _read_json(path)
    if isinstance(document, dict) and "tools" not in document:
        document = document.get("result")
    fields = document if isinstance(document, dict) else {"tools": document}
    Format.CATALOG.check(fields.get("catalog_version", 1), path)
    entries = fields.get("tools")
    tools = read_tools(entries) if isinstance(entries, list) else []
    if not tools and entries != []:
        raise MCPConfigError(f"The catalog {path} holds no list of named tools. {_REWRITE}")
    if fields.get("nextCursor") is not None:
        log.warning("The catalog %s is only one page of the server's tools. %s", path, _REWRITE)
    return tools


def events_in_catalog(path: Path) -> dict[str, EventType]:
    entries = document.get("events") if isinstance(document := _read_json(path), dict) else None
    return read_events(entries if isinstance(entries, list) else ())


def _read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise MCPConfigError(f"The catalog {path} is larger than {MAX_BYTES:,} bytes.")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise MCPConfigError(f"The catalog {path} cannot be read: {error.strerror}. {_REWRITE}") from None
    except (ValueError, RecursionError) as error:
        raise MCPConfigError(f"The catalog {path} is not valid JSON: {error}. {_REWRITE}") from None
