"""The operators behind ``MCPTools`` and ``build_dags``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.operators.batch import MCPBatchOperator
from airflow_provider_mcp.operators.extract import MCPExtractOperator
from airflow_provider_mcp.operators.tool import MCPToolOperator
from airflow_provider_mcp.schema.drift import Expectation

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_mcp.authoring.trigger_form import TriggerForm
    from airflow_provider_mcp.operators.base import MCPCallOperator

# Airflow passes what a task is mapped over as keywords, where it would meet the operator's own.
MAPPED_PREFIX = "argument:"


def _templates_but_tool(base: type[MCPCallOperator]) -> tuple[str, ...]:
    """In a catalog, a tool's name is the server's text, so it is no template."""
    return tuple(name for name in base.template_fields if name != "tool")


class CatalogToolOperator(MCPToolOperator):
    """A call of a tool from a catalog."""

    custom_operator_name = "MCPToolOperator"
    template_fields: Sequence[str] = (*_templates_but_tool(MCPToolOperator), "mapped_arguments")

    def __init__(self, *, expectation: Expectation, mapped_arguments: Any = None, **kwargs: Any) -> None:
        mapped = [key for key in kwargs if key.startswith(MAPPED_PREFIX)]
        each = {key.removeprefix(MAPPED_PREFIX): kwargs.pop(key) for key in mapped}
        super().__init__(**kwargs)
        self.expectation = expectation
        self.mapped_arguments = each or mapped_arguments

    def _arguments(self, context: Context) -> Any:
        mapped = self._rendered("mapped_arguments")
        if mapped is None:
            return super()._arguments(context)
        if not isinstance(mapped, Mapping):
            raise MCPArgumentError(
                f"expand_kwargs needs a list of objects, got a {type(mapped).__name__} in it."
            )
        return _joined(super()._arguments(context), mapped)


class CatalogBatchOperator(MCPBatchOperator):
    """A batch for a tool from a catalog. ``mapped_arguments`` holds what its items share."""

    custom_operator_name = "MCPBatchOperator"
    template_fields: Sequence[str] = (*_templates_but_tool(MCPBatchOperator), "mapped_arguments")

    def __init__(self, *, expectation: Expectation, mapped_arguments: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.expectation = expectation
        self.mapped_arguments = mapped_arguments

    def _shared(self) -> Mapping[str, Any]:
        shared: Mapping[str, Any] = self._rendered("mapped_arguments")
        return shared

    def _arguments(self, context: Context) -> Any:
        given = super()._arguments(context)
        if self._has_rows or self.bulk:
            return given
        return [_joined(self._shared(), item) if isinstance(item, Mapping) else item for item in given]


class CatalogExtractOperator(MCPExtractOperator):
    """An extract from a tool of a catalog."""

    custom_operator_name = "MCPExtractOperator"
    template_fields: Sequence[str] = _templates_but_tool(MCPExtractOperator)

    def __init__(self, *, expectation: Expectation, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.expectation = expectation


def _joined(fixed: Mapping[str, Any], varying: Mapping[str, Any]) -> dict[str, Any]:
    if twice := sorted(fixed.keys() & varying.keys()):
        raise MCPArgumentError(f"argument {twice[0]!r} is given both in partial() and by the mapping.")
    return {**fixed, **varying}


class FormToolOperator(MCPToolOperator):
    """A call whose arguments are the run's params. They are read as they are, and never rendered."""

    custom_operator_name = "MCPToolOperator"
    template_fields: Sequence[str] = _templates_but_tool(MCPToolOperator)
    form: TriggerForm

    def _arguments(self, context: Context) -> Any:
        filled = self.form.arguments(context["params"], context["dag_run"].conf or {})
        return {**(super()._arguments(context) or {}), **filled}
