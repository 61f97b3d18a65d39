"""Whether one call, written against a catalog, still means the same to the live tool."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_provider_mcp.exceptions import MCPArgumentError, MCPDriftError
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.changes import ITEMS, Change, Path, tool_changes
from airflow_provider_mcp.schema.json_values import json_text
from airflow_provider_mcp.schema.tool import Tool


class Expectation:
    """
    A tool as its catalog has it.

    ``fields_read`` holds the top-level output fields that the DAG reads. While it is empty or holds None,
    the whole output counts.
    """

    def __init__(self, tool: Tool, *, reads_output: bool = True) -> None:
        self.tool = tool
        self.reads_output = reads_output
        self.fields_read: set[str | None] = set()
        self._compared: tuple[Tool, list[Change], ArgumentPreparer] | None = None

    def __repr__(self) -> str:
        return f"Expectation({self.tool.name!r})"

    def check(
        self, live: Tool, preparer: ArgumentPreparer, arguments: Mapping[str, Any] | None, *, hints: bool
    ) -> None:
        """Raise if a change breaks this call. ``hints`` says whether the call relies on the tool's hints."""
        if self._compared is None or self._compared[0] is not live:
            breaking = [change for change in tool_changes(self.tool, live) if change.breaking]
            self._compared = (live, breaking, ArgumentPreparer(self.tool))
        _, breaking, as_written = self._compared
        causes = [str(c) for c in breaking if (hints and c.side == "hints") or self._is_read(c)]
        if self.tool.input_schema != live.input_schema:
            of_input = [change for change in breaking if change.side == "argument"]
            causes += _argument_causes(as_written, preparer, arguments, of_input)
        if causes:
            raise _drift_error(causes)

    def gone(self) -> MCPDriftError:
        return _drift_error(["the tool is gone"])

    def _is_read(self, change: Change) -> bool:
        if change.side != "output field" or not self.reads_output:
            return False
        path = change.path[1:] if self.tool.wraps_result else change.path
        return not path or not self.fields_read or not self.fields_read.isdisjoint((None, path[0]))


def _drift_error(causes: list[str]) -> MCPDriftError:
    return MCPDriftError(
        f"the server differs from the catalog: {'; '.join(causes[:10])}. The tool was not called. "
        "See the changes with 'airflow-mcp check', adapt the DAG, and run 'airflow-mcp lock' again."
    )


def _argument_causes(
    as_written: ArgumentPreparer,
    live: ArgumentPreparer,
    arguments: Mapping[str, Any] | None,
    changes: list[Change],
) -> list[str]:
    try:
        meant = as_written.prepare(arguments)
    except MCPArgumentError:
        return []  # No change is to blame; the live schema has the last word.
    touched = [change for change in changes if _holds(meant, change.path)]
    try:
        sent = live.prepare(arguments)
    except MCPArgumentError as error:
        return [*map(str, touched), str(error).rstrip(".")]
    # An open schema would take a dropped argument in silence, and coercion would hide a new type.
    is_same = json_text(sent) == json_text(meant)
    return [str(change) for change in touched if change.is_removal or not is_same]


def _holds(value: Any, path: Path) -> bool:
    if not path:
        return True
    if isinstance(value, list):
        return path[0] == ITEMS and any(_holds(item, path[1:]) for item in value)
    return isinstance(value, dict) and path[0] in value and _holds(value[path[0]], path[1:])
