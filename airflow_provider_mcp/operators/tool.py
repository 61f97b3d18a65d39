"""One tool call as a task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.tool_call import Call
from airflow_provider_mcp.operators.base import MCPBaseOperator
from airflow_provider_mcp.operators.files import FileStore
from airflow_provider_mcp.operators.record import CallRecord
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.schema.drift import Expectation

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath, XComArg


class MCPToolOperator(MCPBaseOperator):
    """
    Calls one tool and returns its value. Each top-level field of the value also gets an XCom.

    :param mcp_conn_id: The server's connection. (templated)
    :param tool: The tool's name. (templated)
    :param arguments: Its arguments, with templates and XComArgs at any depth. (templated)
    :param parser: Turns the result's text into the value: one of ``parsers``, or any ``callable(text)``.
    :param select: JMESPath that picks from the value.
    :param fail_if: JMESPath that fails the task when it is true of the value, before ``select``.
    :param validate_output: Whether to check structured content against the tool's output schema.
    :param call_timeout: Seconds that one request may take.
    :param idempotent: Whether calling the tool twice is safe. None follows the tool's own hints.
    :param files_path: A folder or object-store prefix for images, audio and blobs. (templated)
    :param answers: Values for the fields that the tool may ask for while it runs. (templated)
    """

    template_fields: Sequence[str] = ("mcp_conn_id", "tool", "arguments", "files_path", "answers")
    template_fields_renderers = {"arguments": "json"}  # noqa: RUF012
    expectation: Expectation | None = None

    def __init__(
        self,
        *,
        tool: str,
        arguments: Mapping[str, Any] | XComArg | str | None = None,
        fail_if: str | None = None,
        validate_output: bool = True,
        idempotent: bool | None = None,
        files_path: str | ObjectStoragePath | None = None,
        answers: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tool = tool
        self.arguments = arguments
        self.fail_if = fail_if
        self.validate_output = validate_output
        self.idempotent = idempotent
        self.files_path = files_path
        self.answers = answers
        self._check_options({"fail_if": fail_if, "idempotent": idempotent})

    def execute(self, context: Context) -> Any:
        subject = self._subject(self.tool)
        record = CallRecord("tool", subject, self.arguments)
        with self._recorded(context, record) as outcome:
            call = Call(
                tool=self.tool,
                arguments=self._arguments(context),
                idempotent=self.idempotent,
                validate_output=self.validate_output,
                questions=Questions(self._rendered("answers")),
                expectation=self.expectation,
                trace=subject.trace,
            )
            record.given_arguments = call.arguments
            files = FileStore(self.files_path)
            result = self.hook._run(lambda caller: caller.call(call))
            outcome.files = files.keep(result)
            outcome.value = Shaping(self.parser, self.select, self.fail_if).apply(result)
        return outcome.value

    def _arguments(self, context: Context) -> Any:
        return self._rendered("arguments")
