"""How a sync creates, updates or deletes a record."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from airflow_provider_mcp.batches.bulk import Bulk, UnreadableReply
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPOutputError
from airflow_provider_mcp.parsers.base import stable_repr
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.shaping import Shaping

ID = "_id"


@dataclass(frozen=True, repr=False)
class Call:
    """
    One of a sync's writes.

    :param tool: The tool's name.
    :param arguments: JMESPath that builds its arguments from the row, in which ``_id`` is the server's id.
        With ``bulk`` it builds the row's entry in the list.
    :param id: JMESPath that picks the server's id from the result of a create.
    :param bulk: How to put many rows in one call.
    :param parser: Turns the result's text into its value.
    :param fail_if: JMESPath that is true of the value when the tool has rejected the call.
    """

    tool: str
    arguments: str
    _: KW_ONLY
    id: str | None = None
    bulk: Bulk | None = None
    parser: Callable[[str], Any] | None = None
    fail_if: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.tool, str) and self.tool):
            raise MCPConfigError(f"sync.Call needs a tool's name, got {show(self.tool)}.")
        if not isinstance(self.bulk, Bulk | None):
            raise MCPConfigError(f"bulk must be a Bulk, got a {type(self.bulk).__name__}.")
        _ = self.building, self._id, self.shaping({})

    def __repr__(self) -> str:
        options = (
            f"id={self.id!r}, bulk={self.bulk!r}, parser={stable_repr(self.parser)}, fail_if={self.fail_if!r}"
        )
        return f"Call({self.tool!r}, {self.arguments!r}, {options})"

    @cached_property
    def building(self) -> Expression:
        return Expression(self.arguments, option="arguments")

    @cached_property
    def needs_id(self) -> bool:
        return ID in self.building.fields_read()

    @cached_property
    def _id(self) -> Expression | None:
        return None if self.id is None else Expression(self.id, option="id")

    def shaping(self, options: Mapping[str, Any]) -> Shaping:
        """Its own options go before the task's."""
        own = {name: value for name in ("parser", "fail_if") if (value := getattr(self, name)) is not None}
        return Shaping.of({**options, **own})

    def built_from(self, row: dict[str, Any], record_id: Any = None) -> Any:
        """Its arguments, or with ``bulk`` its entry. Without an id, ``_id`` is the row's own column."""
        try:
            built = self.building.pick(
                row | {ID: record_id} if record_id is not None and self.needs_id else row
            )
        except MCPOutputError as error:
            raise MCPArgumentError(str(error)) from None
        if built is None or not (self.bulk or isinstance(built, dict)):
            raise MCPArgumentError(
                f"{self.building} must build an object, as '{{id: _id}}' does, but gives {show(built)}."
            )
        return built

    def id_in(self, result: Any) -> Any:
        if self._id is None:
            return None
        if (found := self._id.search(result)) in (None, "", [], {}):
            raise UnreadableReply(
                f"the record was made, but {self._id} finds no id in {show(result)}. Mend id. A lookup then "
                "finds this record, or 'airflow-mcp state settle --ran' takes its id."
            )
        return found
