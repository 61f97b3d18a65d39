"""The XComArg of an MCP task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_provider_mcp.compat.private import PlainXComArg, is_xcom_reference, literal, mapped_over
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.records.record import RECORD_KEY
from airflow_provider_mcp.results.storable import field_keys
from airflow_provider_mcp.schema.suggestions import did_you_mean

RETURN_KEY = "return_value"
FILES_KEY = "mcp_files"
FAILURES_KEY = "mcp_failures"
PARTIAL_KEY = "mcp_partial"


class MCPOutput(PlainXComArg):
    """Tells a null field from a misspelt one, reaches fields that have no XCom, and stays data."""

    def __getitem__(self, item: str) -> MCPOutput:
        if self.key != RETURN_KEY:
            # Airflow would silently read it as the top-level field.
            raise MCPConfigError(
                f"Task {self.operator.task_id!r}: [{self.key!r}][{item!r}] reaches below a top-level field. "
                "Use select to pick a nested one."
            )
        super().__getitem__(item)
        return type(self)(self.operator, item)

    def resolve(self, context: Mapping[str, Any]) -> Any:
        if self.key == RETURN_KEY:
            return self._kept_as_data(super().resolve(context), context["task"])
        if self.key in (RECORD_KEY, FILES_KEY, FAILURES_KEY, PARTIAL_KEY):
            return super().resolve(context)
        if field_keys({self.key: None}) and (field := super().resolve(context)) is not None:
            return field
        value = PlainXComArg(self.operator).resolve(context)
        if value is None or (isinstance(value, dict) and self.key in value):
            return value and value[self.key]
        return self._missing(value)

    def _missing(self, value: Any) -> Any:
        if isinstance(value, dict):
            hint = did_you_mean(self.key, value) or f" It has: {', '.join(list(value)[:20])}."
        else:
            hint = f" It is a {type(value).__name__}, not an object; a parser can turn text into fields."
        raise MCPOutputError(f"The result of task {self.operator.task_id!r} has no field {self.key!r}.{hint}")

    def _kept_as_data(self, value: Any, consumer: Any) -> Any:
        """Airflow renders what ``expand_kwargs`` takes from upstream, whichever operator is mapped."""
        if not isinstance(value, list):
            return value
        for_function = mapped_over(consumer, of_function=True) is self
        if not for_function and mapped_over(consumer) is not self:
            return value
        if getattr(consumer.operator_class, "keeps_upstream_data", False):
            return value
        marks = tuple(consumer.template_ext)
        return [
            {
                name: _literals(field, marks) if for_function or name in consumer.template_fields else field
                for name, field in kwargs.items()
            }
            if isinstance(kwargs, dict)
            else kwargs
            for kwargs in value
        ]


def refuse_xcom_references(value: Any, fields: Mapping[str, Any]) -> None:
    """For a value and those of its fields that get an XCom of their own."""
    for key, pushed in ((None, value), *fields.items()):
        if isinstance(pushed, str) and is_xcom_reference(pushed):
            what = "the result" if key is None else f"the result's field {key!r}"
            raise MCPOutputError(
                f"{what} is a path under [common.io] xcom_objectstorage_path, so the next task would get "
                "that file's contents in its place. Give XCom a folder of its own, or put the result in "
                "a list, as with select='[@]'."
            )


def _literals(value: Any, file_endings: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        return {key: _literals(item, file_endings) for key, item in value.items()}
    if isinstance(value, list):
        return [_literals(item, file_endings) for item in value]
    is_jinja = isinstance(value, str) and ("{" in value or value.endswith(file_endings))
    return literal(value) if is_jinja else value
