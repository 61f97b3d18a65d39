"""The XComArg of a task whose tool is in a catalog."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from airflow_provider_mcp.compat.private import option_of
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.operators.output import FILES_KEY, RETURN_KEY, MCPOutput
from airflow_provider_mcp.records.record import RECORD_KEY
from airflow_provider_mcp.schema.outline import field_of, outline
from airflow_provider_mcp.schema.references import Schema, flatten
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Tool


def value_fields(tool: Tool) -> tuple[list[str], bool]:
    """The declared fields of the tool's default value, and whether it can have no others."""
    root: Schema = tool.output_schema or {}
    schema = flatten(root, root)
    if tool.wraps_result:
        result = field_of("result", root["properties"]["result"], root)
        if result.types and not {"object", "string"} & set(result.types):
            return [], True
        # The references inside still point into the root.
        schema = {key: root[key] for key in ("$defs", "definitions") if key in root} | result.schema
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    return [field.name for field in outline(schema)], is_closed


class CatalogOutput(MCPOutput):
    """Checks field names against the output schema, and notes which of them the DAG reads."""

    def __getitem__(self, item: str) -> MCPOutput:
        output = super().__getitem__(item)
        declared, is_closed = self._fields()
        if is_closed and item not in (*declared, RETURN_KEY, RECORD_KEY, FILES_KEY):
            hint = did_you_mean(item, declared) or f" It has: {', '.join(declared) or 'no fields'}."
            raise MCPConfigError(
                f"The output of tool {option_of(self.operator, 'tool')!r} has no field {item!r}.{hint}"
            )
        return output

    def iter_references(self) -> Iterator[Any]:
        # Airflow calls this for each task that the XComArg is given to.
        if not self._is_shaped():
            option_of(self.operator, "expectation").fields_read.add(
                None if self.key == RETURN_KEY else self.key
            )
        yield from super().iter_references()

    def _missing(self, value: Any) -> Any:
        is_optional = isinstance(value, dict) and self.key in self._fields()[0]
        return None if is_optional else super()._missing(value)

    def _fields(self) -> tuple[list[str], bool]:
        return (
            ([], False) if self._is_shaped() else value_fields(option_of(self.operator, "expectation").tool)
        )

    def _is_shaped(self) -> bool:
        return any(
            option_of(self.operator, name) is not None
            for name in ("parser", "parse_from", "select", "output_path")
        )
