"""What a batch and a sync share: the pace of their calls, and how many rows may fail."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.batches.lanes import Lanes
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.files.row_file import RowFile
from airflow_provider_mcp.files.sources import file_of
from airflow_provider_mcp.hooks.connector import positive
from airflow_provider_mcp.operators.writing import MCPWritingOperator
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import Preview
from airflow_provider_mcp.state.paths import storage_path

if TYPE_CHECKING:
    from airflow.sdk import Context

MAX_CONCURRENCY = 1000
# So many rows that all fail have one cause, which is none of theirs.
ALL_FAILED = 20
# The record has the first of those that the XCom of failures lists.
RECORDED_FAILURES, MAX_LISTED_FAILURES = 50, 1000


def listed(index: int | None, kind: str, message: str, arguments: Any, secrets: Secrets) -> dict[str, Any]:
    """An entry of the XCom of failures."""
    shown = Preview(arguments, secrets, characters=300).value
    entry: dict[str, Any] = make_storable(
        {"index": index, "type": kind, "message": message, "arguments": shown}
    )[0]
    return entry


def check_count_or_share(name: str, most: Any) -> None:
    if most is not None and not (type(most) in (int, float) and most >= 0 and (most < 1 or not most % 1 > 0)):
        raise MCPConfigError(f"{name} must be a count, or a share below 1, got {most!r}.")


class MCPManyCallsOperator(MCPWritingOperator):
    concurrency: int
    rate_limit: float | None
    on_error: str | None
    max_failures: float | None
    for_each: Any
    rejects_path: Any

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        super().check_options(options)
        concurrency = options.get("concurrency", 1)
        if type(concurrency) is not int or not 0 < concurrency <= MAX_CONCURRENCY:
            raise MCPConfigError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, got {concurrency!r}.")
        if options.get("rate_limit") is not None:
            positive("rate_limit", options["rate_limit"])
        check_count_or_share("max_failures", options.get("max_failures"))
        if options.get("on_error") not in ("fail", "collect", None):
            raise MCPConfigError(f"on_error must be 'fail' or 'collect', got {options['on_error']!r}.")

    @property
    def _collects(self) -> bool:
        keeps_rejects = self.on_error is None and self.rejects_path is not None
        return self.on_error == "collect" or self.max_failures is not None or keeps_rejects

    def _lanes(self, total: int = 0) -> Lanes:
        allowed = self._failures_allowed(total)
        return Lanes(
            concurrency=self.concurrency, rate_limit=self.rate_limit, total=total, max_failures=allowed
        )

    def _failures_allowed(self, total: int) -> float:
        if self.max_failures is None:
            return math.inf if self._collects else 0
        return round(self.max_failures * total, 6) if self.max_failures < 1 else self.max_failures

    def _rejects_file(self, context: Context) -> AbstractContextManager[RowFile | None]:
        if self.rejects_path is None:
            return nullcontext()
        return RowFile(self.rejects_path, context.get("ti"), option="rejects_path")

    def _write_rejects(self, file: RowFile | None, rejects: Iterable[Mapping[str, Any]]) -> str | None:
        """Also with none, so that no earlier run's rejects pass for this one's."""
        return file.write_all(rejects)["uri"] if file else None

    def _refuse_shared_files(self) -> None:
        paths = {name: getattr(self, name) for name in ("output_path", "rejects_path", "plan_path")}
        named: dict[str, str] = {}
        for name, path in {"for_each": file_of(self._rendered("for_each")), **paths}.items():
            try:
                uri = None if path is None else str(storage_path(path))
            except (ValueError, TypeError):  # Whoever opens it says why.
                continue
            if uri and named.setdefault(uri, name) != name:
                raise MCPConfigError(
                    f"{name} would replace the file of {named[uri]}, {uri}. Give it another."
                )
