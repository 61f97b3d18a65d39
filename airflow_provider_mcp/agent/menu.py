"""Which tools a model gets, and under which names."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.tool import Tool

_TAKEN_BY_EVERY_API = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_OUTPUT_TOOL = "final_result"


@dataclass(frozen=True)
class Choice:
    conn_id: str
    tool: Tool

    def is_allowed(self, globs: Sequence[str] | None) -> bool:
        if globs is None:
            return self.tool.read_only
        names = (self.tool.name, f"{self.conn_id}/{self.tool.name}")
        return any(name == glob or fnmatchcase(name, glob) for glob in globs for name in names)


def menu_of(choices: list[Choice], globs: Sequence[str] | None) -> dict[str, Choice]:
    allowed = [choice for choice in choices if choice.is_allowed(globs)]
    if not allowed:
        cause = "none is marked read-only" if globs is None else f"none matches allowed_tools={list(globs)}"
        names = ", ".join(choice.tool.name for choice in choices[:20]) or "no tools"
        raise MCPConfigError(
            f"the agent has no tools: {cause}. Name some in allowed_tools. The connections allow: {names}."
        )
    uses = Counter(choice.tool.name for choice in allowed)
    menu: dict[str, Choice] = {}
    for choice in allowed:
        name = choice.tool.name
        if uses[name] > 1 or name.startswith(_OUTPUT_TOOL):
            name = f"{choice.conn_id}_{name}"
        if (
            not _TAKEN_BY_EVERY_API.fullmatch(name)
            or name in menu
            or (name != choice.tool.name and name in uses)
        ):
            digest = hashlib.sha256(ascii((choice.conn_id, choice.tool.name)).encode()).hexdigest()[:6]
            readable = re.sub(r"[^A-Za-z0-9]+", "_", name).lstrip("_0123456789")[:56] or "tool"
            name = f"{readable}_{digest}"
        menu[name] = choice
    return menu
