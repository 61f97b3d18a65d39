"""A batch's items: how they are made from rows, and how their ends are written beside those rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from airflow_provider_mcp.batches.bulk import Bulk
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPOutcomeUnknownError, MCPOutputError
from airflow_provider_mcp.files.columns import LONE_COLUMN, as_row
from airflow_provider_mcp.files.finish import Finished
from airflow_provider_mcp.files.sources import rows_from, with_columns_checked
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression

_REJECT_FIELDS = {"row", "index", "type", "message"}


class Item(Struct):
    row: Any
    arguments: Any
    # Why it cannot be sent.
    fault: str | None = None


class Failure(Struct):
    type: str
    message: str
    # The write has run or may have, so its row must not be sent again unawares.
    may_have_written: bool = False


Ending = Finished | Failure | None


def items_in(
    source: Any, row_arguments: str, fixed: Mapping[str, Any], bulk: Bulk | None, into: str
) -> Iterator[Item]:
    expression = Expression(row_arguments, option="row_arguments")
    rows = rows_from(source)
    if "row" not in expression.fields_read():
        rows = (_fed_back(index, row) for index, row in enumerate(rows))
    for index, row in enumerate(with_columns_checked(rows, source, expression)):
        if into in as_row(row):
            raise MCPArgumentError(
                f"row {index:,} of for_each has a field {into!r}, which its result would replace. Name "
                "another field with into."
            )
        try:
            built = expression.pick(row)
        except MCPOutputError as error:
            yield Item(row, None, str(error))
            continue
        if built is None or not (bulk or isinstance(built, dict)):
            fault = f"{expression} must build an object, as '{{city: name}}' does, but gives {show(built)}."
            yield Item(row, None, fault)
        elif bulk:
            yield Item(row, bulk.arguments_for(built, fixed))
        else:
            yield Item(row, joined(fixed, built))


def joined(fixed: Mapping[str, Any], varying: Mapping[str, Any]) -> dict[str, Any]:
    if twice := sorted(fixed.keys() & varying.keys()):
        raise MCPArgumentError(f"argument {twice[0]!r} is given both for all calls and for each one.")
    return {**fixed, **varying}


def with_results(ends: Iterable[tuple[Item, Ending]], into: str) -> Iterator[dict[str, Any]]:
    for item, ending in ends:
        yield as_row(item.row) | {into: ending.value if isinstance(ending, Finished) else None}


def indexed_results(endings: Iterable[Ending]) -> Iterator[dict[str, Any]]:
    for index, ending in enumerate(endings):
        for row in ending.value or () if isinstance(ending, Finished) else ():
            if "_index" in (row := as_row(row)):  # Elasticsearch's hits have one.
                row = {LONE_COLUMN: row}
            yield row | {"_index": index}


def reject(index: int | None, row: Any, failure: Failure) -> dict[str, Any]:
    kind = MCPOutcomeUnknownError.__name__ if failure.may_have_written else failure.type
    return {"row": row, "index": index, "type": kind, "message": failure.message}


def _fed_back(index: int, row: Any) -> Any:
    """A line of a file of rejects stands for its row."""
    if not (isinstance(row, dict) and row.keys() == _REJECT_FIELDS and str(row["type"]).startswith("MCP")):
        return row
    if row["type"] == MCPOutcomeUnknownError.__name__:
        raise MCPArgumentError(
            f"row {index:,} of for_each is a reject whose write may have run. Look at the server, and then "
            "delete the line, or change its type to MCPError to have it sent."
        )
    return row["row"]
