"""An event type, as the Events extension lists it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from airflow_provider_mcp.schema.tool import Tool


@dataclass(frozen=True)
class EventType:
    listed: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.listed["name"])

    @property
    def delivery(self) -> list[str]:
        modes = self.listed.get("delivery")
        return list(map(str, modes)) if isinstance(modes, list) else []

    @property
    def as_tool(self) -> Tool:
        """Its arguments and its payload follow the rules of a tool's arguments and output."""
        fields = {name: self.listed.get(name) for name in ("name", "description")}
        schema = self.listed.get("inputSchema") or {"type": "object", "properties": {}}
        return Tool.from_wire(
            fields | {"inputSchema": schema, "outputSchema": self.listed.get("payloadSchema")}
        )


def read_events(entries: Iterable[Any]) -> dict[str, EventType]:
    named = (one for one in entries if isinstance(one, dict) and isinstance(one.get("name"), str))
    return {one["name"]: EventType(one) for one in named}
