"""What can be checked of a call while its DAG is parsed."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from airflow_provider_mcp.batches.bulk import Bulk
from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.schema.argument_paths import declared_names
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.json_values import MAX_DEPTH
from airflow_provider_mcp.schema.references import flatten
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
    def __init__(self, conn_id: str, tool: Tool, part: str = "", noun: str = "Tool") -> None:
        self._conn_id, self._subject = conn_id, f"{noun} {tool.name!r} on connection {conn_id!r}{part}"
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

    def check_built(self, building: Expression, fixed: Mapping[str, Any], bulk: Bulk | None = None) -> None:
        """For arguments that an expression builds from each row, whose names are known before the values."""
        names = building.names_built()
        if bulk is None:
            self.check(fixed, later=names or (), complete=names is not None)
            return
        top = bulk.argument.partition(".")[0]
        self.check({name: fixed[name] for name in fixed if name != top}, later=[top])
        root = self._tool.input_schema
        listed = flatten(flatten(root, root).get("properties", {}).get(bulk.argument, {}), root)
        if (most := listed.get("maxItems", bulk.size)) < bulk.size:
            raise MCPArgumentError(
                f"{self._subject}: {top!r} takes {most} rows at most, so lower Bulk's size."
            )
        if names is not None and isinstance(entry := listed.get("items"), dict):
            definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
            of_entry = dataclasses.replace(self._tool, input_schema=definitions | flatten(entry, root))
            LiteralChecker(self._conn_id, of_entry, f", in each of {top!r}").check({}, later=names)

    def _check_names(self, names: list[str]) -> None:
        for name in names:
            if self._declared and name not in self._declared:
                hint = did_you_mean(name, self._declared) or (
                    f" It takes: {', '.join(self._declared)}."
                    + " Options of the task go in .override()." * self._subject.startswith("Tool")
                )
                raise MCPArgumentError(f"it has no argument {name!r}.{hint}")

    @cached_property
    def _declared(self) -> list[str]:
        return declared_names(self._tool)
