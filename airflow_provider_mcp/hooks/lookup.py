"""Settles a write whose reply was lost, by searching for what it would have made."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow_provider_mcp.client.call import CallSpec, CallState, Stage
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPConfigError,
    MCPError,
    MCPOutcomeUnknownError,
    MCPOutputError,
)
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.parsers.base import stable_repr
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.names import bare_name
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.schema.argument_paths import require_argument
from airflow_provider_mcp.schema.tool import Use

log = logging.getLogger(__name__)

# A write whose reply is lost so many times in one try stays unknown.
MAX_ROUNDS = 4
# A deferral costs more than a wait of this length.
LONGEST_WAIT_IN_WORKER = 10.0
_OF_A_PARTIAL_SEARCH = {
    *(
        "error",
        "errors",
        "timedout",
        "incomplete",
        "incompleteresults",
        "incompletesearch",
        "partial",
        "truncated",
    ),
    *("hasmore", "nextcursor", "nextpagetoken"),
}


@dataclass(frozen=True, repr=False)
class Lookup:
    """
    How to find the record that a write makes.

    :param tool: A tool that searches. It must only read.
    :param arguments: JMESPath that builds its arguments from the write's, or in a sync from the row.
    :param found: JMESPath that gives the record's id from the tool's value, or null if there is none.
    :param lag: How long the server may take before its search finds a new record.
    :param parser: Turns the search's text into its value.
    """

    tool: str
    arguments: str
    _: KW_ONLY
    found: str
    lag: timedelta = timedelta(minutes=2)
    parser: Callable[[str], Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.lag, timedelta) or self.lag < timedelta(0):
            raise MCPConfigError(f"lag must be a timedelta that is not negative, got {self.lag!r}.")
        _ = self.building, self._finding, self._shaping

    def __repr__(self) -> str:
        options = f"found={self.found!r}, lag={self.lag!r}, parser={stable_repr(self.parser)}"
        return f"Lookup({self.tool!r}, {self.arguments!r}, {options})"

    @cached_property
    def building(self) -> Expression:
        return Expression(self.arguments, option="the lookup's arguments")

    @cached_property
    def _finding(self) -> Expression:
        return Expression(self.found, option="found")

    @cached_property
    def _shaping(self) -> Shaping:
        return Shaping(self.parser)

    def call_for(self, source: Any) -> CallState:
        arguments = self.building.pick(source)
        if not isinstance(arguments, dict) or not all(map(_is_given, [arguments, *arguments.values()])):
            # With a term left out, the search would find some other record.
            raise MCPArgumentError(
                f"{self.building} must give an object with no null, got {show(arguments)}."
            )
        return CallState(CallSpec(tool=self.tool, arguments=arguments, use=Use.SEARCH, shaping=self._shaping))

    async def check(self, caller: Caller) -> None:
        """Raise for a tool that cannot serve, while no write depends on it."""
        call = CallState(CallSpec(tool=self.tool, use=Use.SEARCH))
        with caller.scope(call).failures():
            call.spec.is_idempotent(tool := (await caller.client.find(self.tool)).tool)
            for name in self.building.names_built() or ():
                require_argument(tool, name)

    async def find(self, caller: Caller, source: Any) -> Any:
        """Return the record's id, or None."""
        call = self.call_for(source)
        result = await caller.call_among_many(call)
        with caller.scope(call).failures():
            # A term that the server ignores would find some other record.
            assert call.tool
            for name in call.arguments or ():
                require_argument(call.tool, name)
            return self._id_in(result, call)

    def _id_in(self, result: ToolResult, call: CallState) -> Any:
        value = self._shaping.checked(result, call.arguments)
        found = self._finding.pick(value)
        if found is not None and found is not False and found not in ("", [], {}):
            return found
        fields = value.items() if isinstance(value, dict) else ()
        if sign := next(
            (name for name, said in fields if said and bare_name(name) in _OF_A_PARTIAL_SEARCH), None
        ):
            raise MCPOutputError(
                f"it found nothing, but {sign!r} says that it has not searched all: {show(value)}"
            )
        if name := self._finding.misspelt_in(value):
            raise MCPOutputError(f"{self._finding} reads {name!r}, which this result lacks: {show(value)}")
        return None


class Paused(Exception):
    """The wait is too long for a worker. The task goes on at ``until``, with these fields."""

    def __init__(self, until: float, **fields: Any) -> None:
        self.until, self.fields = until, fields


async def pause(until: float, *, may_defer: bool = True, **fields: Any) -> None:
    if (seconds := until - time.time()) > LONGEST_WAIT_IN_WORKER and may_defer:
        raise Paused(until, **fields)
    await asyncio.sleep(seconds)


class Settler:
    """``lost_at`` is when the last reply was lost. Those of earlier tries count as lost just now."""

    def __init__(self, lookup: Lookup, rounds: int = 0, lost_at: float | None = None) -> None:
        self.lookup, self._rounds, self._lost_at = lookup, rounds, lost_at or time.time()

    def note_loss(self, call: CallState) -> None:
        if call.earlier_try is None:
            self._lost_at = time.time()

    async def wait(self, *, may_defer: bool = True) -> bool:
        """Return once the search can be trusted, or False if it has been tried often enough."""
        if self._rounds >= MAX_ROUNDS:
            return False
        until = self._lost_at + self.lookup.lag.total_seconds()
        log.info("A write's reply was lost. It is searched for in %.0f s.", max(0, until - time.time()))
        await pause(until, may_defer=may_defer, rounds=self._rounds, lost_at=self._lost_at)
        self._rounds += 1
        return True

    async def settle(self, caller: Caller, call: CallState, source: Any) -> Any:
        """Return what was found. With None, the call is ready to be sent again."""
        try:
            found = await self.lookup.find(caller, source)
        except MCPError as error:
            with caller.scope(call).failures():
                raise MCPOutcomeUnknownError(f"its reply was lost, and the lookup failed. {error}") from None
        if found is None:
            call.start_over()
        else:
            call.parsed = found, []
            call.advance(Stage.ANSWERED)
            call.advance(Stage.ACCEPTED)
        if call.keeper:
            call.keeper.note(call)
        return found

    async def call_alone(self, caller: Caller, call: CallState) -> ToolResult | None:
        """None means that the write was found."""
        await caller.recall()
        if not call.may_have_run:
            await self.lookup.check(caller)
        while True:
            try:
                return await caller.call_alone(call)
            except MCPError:
                self.note_loss(call)
                if not (call.is_lost and await self.wait()):
                    raise
            if await self.settle(caller, call, call.arguments) is not None:
                return None


def _is_given(value: Any) -> bool:
    return value is not None and value not in ("", {}, [], [None])
