"""One resource read as a task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.operators.base import MCPBaseOperator
from airflow_provider_mcp.operators.files import FileStore
from airflow_provider_mcp.operators.record import CallRecord
from airflow_provider_mcp.results.shaping import Shaping

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath


class MCPResourceOperator(MCPBaseOperator):
    """
    Reads one resource and returns its value.

    :param mcp_conn_id: The server's connection. (templated)
    :param uri: The resource's URI. (templated)
    :param parser: Turns its text into the value: one of ``parsers``, or any ``callable(text)``.
    :param select: JMESPath that picks from the value.
    :param files_path: A folder or object-store prefix for binary contents. (templated)
    :param call_timeout: Seconds that one request may take.
    """

    template_fields: Sequence[str] = ("mcp_conn_id", "uri", "files_path")

    def __init__(self, *, uri: str, files_path: str | ObjectStoragePath | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.uri = uri
        self.files_path = files_path

    def execute(self, context: Context) -> Any:
        uri = str(self.uri)
        scope = self._error_scope(uri, "Resource")
        with self._recorded(context, CallRecord("resource", scope)) as outcome:
            files = FileStore(self.files_path)
            result = self.hook._run(lambda caller: caller.resource(uri, scope.trace))
            outcome.files = files.keep(result)
            outcome.value = Shaping(self.parser, self.select).apply(result)
        return outcome.value
