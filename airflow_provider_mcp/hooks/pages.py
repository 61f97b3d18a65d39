"""The pages of a list tool, read one after another on one session."""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from msgspec.structs import replace

from airflow_provider_mcp.client import retry
from airflow_provider_mcp.client.call import Answer, CallSpec, CallState, ListedTool
from airflow_provider_mcp.client.faults import Throttled, Unreachable
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPConfigError,
    MCPConnectionError,
    MCPError,
    MCPOutcomeUnknownError,
    MCPOutputError,
    MCPProtocolError,
    MCPToolError,
)
from airflow_provider_mcp.hooks.failures import ErrorScope, fault_class_of, reworded
from airflow_provider_mcp.paging.arguments import required_arguments
from airflow_provider_mcp.paging.partial import around, check_text_is_whole, unasked_cut
from airflow_provider_mcp.paging.repeats import ReadAgain
from airflow_provider_mcp.paging.signs import full_page_sign, missing_rows_sign
from airflow_provider_mcp.paging.walk import PageWalk, Paging
from airflow_provider_mcp.records.record import MAX_ATTEMPTS
from airflow_provider_mcp.records.warnings import Warnings
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.schema.argument_paths import require_argument
from airflow_provider_mcp.schema.outline import outline
from airflow_provider_mcp.schema.tool import Use

if TYPE_CHECKING:
    from airflow_provider_mcp.hooks.caller import Caller


T = TypeVar("T")

PATIENCE_SECONDS = 60.0
_REFUSALS = (MCPArgumentError, MCPOutputError, MCPProtocolError, MCPToolError)
_SCROLL_LOST = "a reply was lost, and the server's one cursor has moved on past its rows."


class Expired(ReadAgain):
    def __init__(self) -> None:
        super().__init__("the checkpoint's cursor has expired, or its pages no longer fit the list.")


class EarlierPages(Protocol):
    @property
    def is_replaying(self) -> bool: ...

    def take(self) -> tuple[str, Message]: ...


class Pages:
    """
    An async iterator of each page's rows. ``summary`` stands for all its calls in a record.

    :param needs: Further arguments that the tool must have.
    :param is_resource: The spec's tool is the URI of a resource, which is one page.
    :param warnings: Where they go, if not to the caller's task.
    """

    def __init__(
        self,
        caller: Caller,
        spec: CallSpec,
        *,
        rows: str | None,
        paging: Paging | None,
        rate_limit: float | None = None,
        needs: tuple[str, ...] = (),
        is_resource: bool = False,
        warnings: Warnings | None = None,
    ) -> None:
        self.summary = self._call = CallState(spec)
        # The content blocks of the latest page.
        self.content: list[dict[str, Any]] = []
        self.durations: list[float] = []
        self.failed_page: int | None = None
        self._caller, self._spec, self._is_resource = caller, spec, is_resource
        self._warn = (warnings or caller.warnings).add
        rows = rows_or_select(rows, spec.shaping.select)
        self._rows, self._has_rows = rows, rows is not None
        self._needs = (*needs, paging.argument) if paging else needs
        self._rate_limit = rate_limit
        # An earlier try's pages, which come first. ``sent`` is the latest page in their form, if it is a new
        # one.
        self.earlier: EarlierPages | None = None
        self.sent: tuple[str, Message] | None = None
        self._is_after_earlier, self._lost_at = False, 0
        self._listed: ListedTool | None = None
        self._walk = partial(PageWalk, paging, rows, is_checked=not spec.shaping.allow_partial)
        with self.scope().failures():
            self.walk = self._walk(as_object(spec.arguments))

    def __aiter__(self) -> Pages:
        return self

    async def __anext__(self) -> list[Any]:
        if self.walk.is_over:
            raise StopAsyncIteration
        number = self.walk.pages + 1
        try:
            if number == 1 and not self._is_resource:
                await self._patiently(self._check_tool)
            value = await (
                self._earlier_page() if self.earlier and self.earlier.is_replaying else self._new_page()
            )
            with self.scope().failures():
                rows = self.walk.take(value if self._has_rows else self._spec.shaping.selected(value))
                if self.walk.paging is None:
                    self._check_one_page(self._call, value)
                if self._is_doubtful:
                    raise ReadAgain(_SCROLL_LOST)
            if self.walk.is_scroll:
                self.sent = None
            if self.walk.is_over and (arguments := self.walk.arguments_before):
                await self._check_before(arguments)
        except (MCPError, asyncio.CancelledError) as error:
            # In place of the first page's request, which went well.
            self.failed_page, self.summary.attempts = number, self._call.attempts
            if number == 1 or not isinstance(error, MCPError):
                raise
            raise reworded(error, f"Page {number:,}: ") from error.__cause__
        return rows

    async def _new_page(self) -> Any:
        is_after_earlier, self._is_after_earlier = self._is_after_earlier, False
        try:
            value = await self._patiently(partial(self._value, self.walk.arguments))
        except MCPError as error:
            is_lost = issubclass(fault_class_of(error), MCPOutcomeUnknownError)
            with self.scope().failures():
                if self.walk.is_scroll and is_lost:
                    raise ReadAgain(_SCROLL_LOST) from None
                if is_after_earlier and isinstance(error, _REFUSALS):
                    raise Expired from None
            raise
        if self._call.answer:
            self.sent = _digest(self.walk.arguments), self._call.answer.result
        return value

    async def _earlier_page(self) -> Any:
        assert self.earlier
        assert self._listed
        (asked, result), self.sent = self.earlier.take(), None
        with self.scope().failures():
            if asked != _digest(self.walk.arguments):
                raise Expired
            value = self._spec.shaping.checked(
                Answer(self._listed, result).read(self._spec), self.walk.arguments
            )
        if not self.earlier.is_replaying:  # The last one is asked for again, to see that it still leads on.
            self._is_after_earlier = True
            now = await self._new_page()
            self.sent, self._is_after_earlier = None, True
            with self.scope().failures():
                if not self.walk.have_same_rows(value, now):
                    raise Expired
        return value

    async def _value(self, arguments: Mapping[str, Any]) -> Any:
        await self._caller.take_turn(self._rate_limit)
        self._call = call = self._new_call(arguments)
        try:
            send = self._caller.read if self._is_resource else self._caller.call_among_many
            result = await self._caller.as_step(call, send(call))
        finally:
            self._sum_up(call)
            if any(attempt.error for attempt in call.attempts):
                self._lost_at = self.walk.pages + 1
        self.content = result.content
        self._warn(*self._spec.shaping.surprises(result))
        with self.scope().failures():
            value = self._spec.shaping.checked(result, call.arguments)
            if self.walk.paging is None:
                check_text_is_whole(result, value, self._spec.shaping, call.arguments)
            return value

    @property
    def _is_doubtful(self) -> bool:
        """
        A reply was lost before the cursor showed that it is a scroll's, so a page may have gone with it.
        """
        is_same_cursor = self.walk.is_scroll or (self.walk.is_over and self.walk.has_same_cursor)
        return is_same_cursor and self._lost_at == self.walk.pages == 2

    def _new_call(self, arguments: Mapping[str, Any]) -> CallState:
        wired = () if self.walk.pages else self._spec.wired
        return CallState(replace(self._spec, arguments=arguments, wired=wired, consumes=self.walk.is_scroll))

    async def _patiently(self, work: Callable[[], Awaitable[T]]) -> T:
        """A request outlasts a fault of a few seconds. A list that is half read is worth a minute's wait."""
        rounds = 0 if self._spec.use is Use.POLLS else 4 if self.walk.pages else 1
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        for number in range(rounds):
            try:
                return await work()
            except MCPConnectionError as error:
                fault = fault_class_of(error)
                is_lost_scroll = self.walk.is_scroll and issubclass(fault, MCPOutcomeUnknownError)
                if (
                    issubclass(fault, Throttled | Unreachable)
                    or is_lost_scroll
                    or time.monotonic() > give_up_at
                ):
                    raise
            await asyncio.sleep(retry.back_off(retry.FIRST_DELAY, number + 3, retry.MAX_DELAY))
        return await work()

    async def _check_before(self, arguments: Mapping[str, Any]) -> None:
        content, has_other_rows = self.content, False
        with suppress(*_REFUSALS):  # As a server that counts from 1 may well do.
            has_other_rows = self.walk.has_other_rows(await self._patiently(partial(self._value, arguments)))
        self.content = content
        if has_other_rows:
            with self.scope().failures():
                raise MCPConfigError("page 0 has rows of its own, so the server counts from 0. Set first=0.")

    def scope(self) -> ErrorScope:
        return self._caller.scope(self._call, "Resource" if self._is_resource else "Tool")

    def _sum_up(self, call: CallState) -> None:
        """Keep the first page's request, and each later one that failed."""
        self.durations.append(time.time() - call.started)
        if not self.summary.attempts:
            self.summary = call
        else:
            self.summary.attempts += [attempt for attempt in call.attempts if attempt.error]
            del self.summary.attempts[:-MAX_ATTEMPTS]
            self.summary.masked |= call.masked

    async def _check_tool(self) -> None:
        self.summary = self._call = call = self._new_call(self.walk.arguments)
        with self.scope().failures():
            await self._caller.client.prepare(call)
            assert call.listed
            self._listed, tool = call.listed, call.listed.tool
            for name in self._needs:
                require_argument(tool, name)
            fields = {field.name: field.schema for field in outline(tool.input_schema)}
            self.walk = self._walk(
                as_object(self._spec.arguments), fields=fields, required=required_arguments(tool)
            )

    def _check_one_page(self, call: CallState, value: Any) -> None:
        if self._spec.shaping.allow_partial:
            return
        value = around(value, self._rows)
        if sign := unasked_cut(value, call.tool, call.arguments):
            raise MCPOutputError(
                f"the result is one page of several: {sign}. Set paging to read them all, or "
                "allow_partial=True if this page will do."
            )
        arguments = {**self.walk.defaults, **(call.arguments or {})}
        if hint := missing_rows_sign(value) or full_page_sign(self.walk.rows * self._has_rows, arguments):
            self._warn(f"One page was read, and more rows may follow: {hint}. Set paging to get them all.")


def as_object(arguments: Any) -> Mapping[str, Any]:
    arguments = container_or_text(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, Mapping | None):
        raise MCPArgumentError(f"the arguments must be an object, got a {type(arguments).__name__}.")
    return arguments or {}


def rows_or_select(rows: str | None, select: str | None) -> str | None:
    """In a list both pick the rows from a page."""
    if select and rows not in (None, "@"):
        raise MCPConfigError("rows and select both pick a page's rows. Give one, as in rows='items[*].id'.")
    return select if select and rows else rows


def _digest(arguments: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(arguments, default=str).encode()).hexdigest()[:16]
