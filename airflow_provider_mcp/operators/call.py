"""What the operators that call one named tool share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.client.tool_call import Call
from airflow_provider_mcp.client.trace import Trace
from airflow_provider_mcp.operators.base import MCPBaseOperator
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.schema.drift import Expectation

if TYPE_CHECKING:
    from airflow.sdk import Context


class MCPCallOperator(MCPBaseOperator):
    """It has no constructor: Airflow copies the DAG's Params once for each that an operator has."""

    template_fields_renderers = {"arguments": "json"}  # noqa: RUF012
    expectation: Expectation | None = None
    tool: str
    arguments: Any
    fail_if: str | None
    validate_output: bool
    idempotent: bool | None

    def _arguments(self, context: Context) -> Any:
        return self._rendered("arguments")

    def _new_call(self, arguments: Any, trace: Trace) -> Call:
        return Call(
            tool=self.tool,
            arguments=arguments,
            idempotent=self.idempotent,
            validate_output=self.validate_output,
            expectation=self.expectation,
            trace=trace,
        )

    def _shaping(self) -> Shaping:
        return Shaping(self.parser, self.select, self.fail_if)
