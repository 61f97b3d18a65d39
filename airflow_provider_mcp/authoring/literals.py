"""What can be checked of a call while its DAG is parsed."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.schema.argument_paths import declared_names
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.json_values import MAX_DEPTH
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Tool


def is_literal(value: Any, depth: int = 0) -> bool:
    """False if a template, an XComArg or a Param is anywhere in the value."""
    if isinstance(value, str):
        return "{{" not in value and "{%" not in value
    if isinstance(value, (dict, list, tuple, set)):
        members = value.values() if isinstance(value, dict) else value
        return depth > MAX_DEPTH or all(is_literal(member, depth + 1) for member in members)
    return isinstance(value, os.PathLike) or not hasattr(value, "resolve")


class LiteralChecker:
    def __init__(self, conn_id: str, tool: Tool) -> None:
        self._subject = f"Tool {tool.name!r} on connection {conn_id!r}"
        self._tool = tool
        self._preparer = ArgumentPreparer(tool)

    def check(
        self, arguments: Mapping[str, Any], *, later: Collection[str] = (), complete: bool = True
    ) -> None:
        """``later`` names arguments whose values come at run time; ``complete`` says that no more follow."""
        known = {name: value for name, value in arguments.items() if is_literal(value)}
        unknown = [name for name in (*arguments, *later) if name not in known]
        try:
            self._check_names([*arguments, *later])
            self._preparer.check_known(known, unknown=unknown, complete=complete)
        except MCPArgumentError as error:
            raise MCPArgumentError(f"{self._subject}: {error}") from None

    def _check_names(self, names: list[str]) -> None:
        for name in names:
            if self._declared and name not in self._declared:
                hint = did_you_mean(name, self._declared) or (
                    f" It takes: {', '.join(self._declared)}. Options of the task go in .override()."
                )
                raise MCPArgumentError(f"it has no argument {name!r}.{hint}")

    @cached_property
    def _declared(self) -> list[str]:
        return declared_names(self._tool)
