"""
Many rows in one call.

Each row stays a call of its own to the ledger, so a row that was mended or added does not make the others
new. A *carrier* is the call that takes several of them to the server.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from airflow_provider_mcp.client.call import CallState, Keeper, Stage
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.failure_signs import failure_field
from airflow_provider_mcp.results.names import bare_name
from airflow_provider_mcp.schema.argument_paths import argument_at, with_argument
from airflow_provider_mcp.secrets.connection import Secrets

_LISTS_OF_FAILURES = {"errors", "failed", "failures", "rejected", "invalid", "haserrors", "failedrecords"}
_COUNTS_OF_FAILURES = {"errorcount", "numerrors", "failedcount", "failurecount", "rejectedcount"}


class UnreadableReply(MCPOutputError):
    """The writes have run, and the task cannot tell what they did. More of them would fare no better."""


@dataclass(frozen=True)
class Bulk:
    """
    How a tool takes many rows in one call.

    :param argument: The tool's argument that is a list of rows.
    :param size: The most rows in one call.
    :param results: JMESPath that picks one result for each row, in order, from the tool's value.
    :param failed: JMESPath that is true of the result of a row that the tool has rejected.
    """

    argument: str
    _: KW_ONLY
    size: int
    results: str | None = None
    failed: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.argument, str) and self.argument):
            raise MCPConfigError(f"Bulk needs the name of the tool's list argument, got {self.argument!r}.")
        if type(self.size) is not int or self.size < 1:
            raise MCPConfigError(f"Bulk's size must be a whole number above zero, got {self.size!r}.")
        _ = self._results, self._failed

    @cached_property
    def _results(self) -> Expression | None:
        return None if self.results is None else Expression(self.results, option="results")

    @cached_property
    def _failed(self) -> Expression | None:
        return None if self.failed is None else Expression(self.failed, option="failed")

    def arguments_for(self, entry: Any, fixed: Mapping[str, Any]) -> Mapping[str, Any]:
        """Those of a call with this one row."""
        return with_argument(fixed, self.argument, [entry])

    def entry_in(self, call: CallState) -> Any:
        return argument_at(call.arguments or {}, self.argument)[0]

    def carrier_of(self, calls: Sequence[CallState]) -> CallState:
        first = calls[0]
        arguments = with_argument(first.arguments or {}, self.argument, list(map(self.entry_in, calls)))
        carrier = CallState(replace(first.spec, arguments=arguments))
        carrier.keeper = first.keeper and _Carried(calls, first.keeper)
        return carrier

    def results_in(self, value: Any, count: int, *, only_reads: bool) -> list[Any]:
        if not (self._results or isinstance(value, list)):
            if only_reads or self._failed or _names_failures(value):
                raise UnreadableReply(
                    f"the reply must be read row by row, so give Bulk the option results: {show(value)}"
                )
            return [True] * count
        results = self._results.search(value) if self._results else value
        if not isinstance(results, list) or len(results) != count:
            given = f"{len(results)} results" if isinstance(results, list) else "no list"
            raise UnreadableReply(
                f"{self._results or 'the reply'} gives {given} for {count} rows, so no result can be "
                f"matched with its row, though the call has run. Mend results, and clear the task: "
                f"{show(value)}"
            )
        return results

    def has_failed(self, result: Any, call: CallState) -> bool:
        if self._failed and self._failed.holds(result):
            return True
        # A misspelt failed reads nothing that the result has, and would let every failure pass.
        if self._failed and not (
            isinstance(result, dict) and self._failed.fields_read().isdisjoint([None, *result])
        ):
            return False
        if not isinstance(result, dict):
            return result is False and not call.only_reads
        if call.only_reads:
            return failure_field(result) is not None
        # A record that comes back with the status "failed" that it was given is no failure.
        entry = self.entry_in(call)
        said = {
            name: item for name, item in result.items() if not (isinstance(entry, dict) and name in entry)
        }
        return failure_field(said, said) is not None or bool(said.get("errors"))


class _Carried:
    """The keeper of a carrier, which notes its rows in its place."""

    def __init__(self, calls: Sequence[CallState], keeper: Keeper) -> None:
        self._calls, self._keeper = calls, keeper

    async def before_sending(self, calls: Sequence[CallState], conn_id: str, secrets: Secrets) -> None:
        await self._keeper.before_sending(self._calls, conn_id, secrets)

    def note(self, call: CallState) -> None:
        for row in self._calls:
            if call.may_have_run:
                row.advance(Stage.SENT)
            else:
                self._keeper.note(row)

    async def flush(self) -> None:
        await self._keeper.flush()

    async def save(self, call: CallState) -> None:
        await self._keeper.flush()

    async def was_reset(self) -> bool:
        return False  # No later try can attach to its job.


def _names_failures(value: Any) -> bool:
    for name, item in value.items() if isinstance(value, dict) else ():
        if item and bare_name(name) in _LISTS_OF_FAILURES | _COUNTS_OF_FAILURES:
            return True
        rows = item if isinstance(item, list) else ()
        if any(isinstance(row, dict) and (row.get("error") or failure_field(row)) for row in rows):
            return True
    return False
