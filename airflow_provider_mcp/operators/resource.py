"""One resource read as a task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.client.call import CallSpec
from airflow_provider_mcp.files.finish import Finished, Finisher
from airflow_provider_mcp.operators.base import MCPBaseOperator
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.secrets.masking import masked_text

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath


class MCPResourceOperator(MCPBaseOperator):
    """
    Reads one resource and returns its value.

    :param mcp_conn_id: The server's connection. (templated)
    :param uri: The resource's URI. (templated)
    :param parser: Turns its text into the value: one of ``parsers``, or any ``callable(text)``.
    :param parse_from: JMESPath that picks the parser's text from ``value`` or ``resources``.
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
        record = self._new_record("resource", CallSpec(tool=str(self.uri), shaping=Shaping.of(vars(self))))

        def work() -> Finished:
            finisher = Finisher(self.files_path)
            self.log.info("Reading resource %r.", masked_text(str(self.uri), record.secrets))
            return finisher.finish(record.call, self._connector.run(lambda caller: caller.read(record.call)))

        return self._recorded(context, record, work, "Resource").value
