"""The pages of a list tool, read one after another on one session."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPError
from airflow_provider_mcp.hooks.failures import ErrorScope, reworded
from airflow_provider_mcp.paging.signs import full_page_sign, missing_rows_sign
from airflow_provider_mcp.paging.walk import PageNumber, PageWalk, Paging
from airflow_provider_mcp.records.record import MAX_ATTEMPTS
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.schema.argument_paths import require_argument
from airflow_provider_mcp.schema.outline import outline
from airflow_provider_mcp.schema.tool import Tool

if TYPE_CHECKING:
    from airflow_provider_mcp.hooks.sessions import AsyncSession

log = logging.getLogger(__name__)

NOT_KNOWN_AS_SAFE = (
    "a watch calls its tool again and again, so the tool must be read-only or idempotent. "
    "If it is, set idempotent=True."
)

Send = Callable[[CallState], Awaitable[ToolResult]]


class Pages:
    """
    An async iterator of each page's rows. ``summary`` stands for all its calls in a record.

    :param needs: Further arguments that the tool must have.
    :param is_resource: The spec's tool is the URI of a resource, which is one page.
    :param is_watched: The tool is called for ever, so it must be known as safe, and nothing is logged.
    """

    def __init__(
        self,
        session: AsyncSession,
        spec: CallSpec,
        *,
        rows: str | None,
        paging: Paging | None,
        shaping: Shaping,
        rate_limit: float | None = None,
        needs: tuple[str, ...] = (),
        send: Send | None = None,
        is_resource: bool = False,
        is_watched: bool = False,
    ) -> None:
        self.summary = self._call = CallState(spec)
        # The content blocks of the latest page.
        self.content: list[dict[str, Any]] = []
        self._is_resource, self._is_watched = is_resource, is_watched
        self.warnings: list[str] = []
        self.durations: list[float] = []
        self._session, self._spec, self._shaping = session, spec, shaping
        self._send: Send = send or partial(session.read if is_resource else session.send, is_one_of_many=True)
        self._has_rows = rows is not None
        self._needs = (*needs, paging.argument) if paging else needs
        self._interval, self._next_start = 1 / rate_limit if rate_limit else 0.0, 0.0
        with self.scope().failures():
            self.walk = PageWalk(paging, rows, as_object(spec.arguments))

    def __aiter__(self) -> Pages:
        return self

    async def __anext__(self) -> list[Any]:
        if self.walk.is_over:
            raise StopAsyncIteration
        if (wait := self._next_start - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        self._next_start = time.monotonic() + self._interval
        number = self.walk.pages + 1
        spec = replace(self._spec, arguments=self.walk.arguments, idempotent=True, only_reads=True)
        self._call = call = CallState(spec)
        try:
            if number == 1 and not self._is_resource:
                await self._check_tool(call)
            result = await self._send(call)
            with self.scope().failures():
                value = self._shaping.checked(result)
                rows = self.walk.take(value)
        except MCPError as error:
            if number == 1:
                raise
            raise reworded(error, f"Page {number:,}: ") from error.__cause__
        finally:
            self._sum_up(call)
        self.content = result.content
        for surprise in self._shaping.surprises(result):
            self._warn(surprise)
        if self.walk.has_overlapped:
            self._warn(
                "A page began with a row of the page before, so some rows may come twice. Rows were added "
                "during the read, or the tool counts its offset from 1."
            )
        if self.walk.paging is None:
            self._warn_of_more(call, value, self.walk.rows if self._has_rows else 0)
        return rows

    def scope(self) -> ErrorScope:
        return self._session.scope(self._call, "Resource" if self._is_resource else "Tool")

    def _sum_up(self, call: CallState) -> None:
        """Keep the first page's request, and each later one that failed."""
        self.durations.append(time.time() - call.started)
        if self.summary.server is None:
            self.summary = call
        else:
            self.summary.attempts += [attempt for attempt in call.attempts if attempt.error]
            del self.summary.attempts[:-MAX_ATTEMPTS]
            self.summary.masked |= call.masked

    async def _check_tool(self, call: CallState) -> None:
        with self.scope().failures():
            await self._session.client.prepare(call)
            assert call.listed
            tool = call.listed.tool
            for name in self._needs:
                require_argument(tool, name)
            if self._is_watched and not self._spec.is_idempotent(tool):
                raise MCPConfigError(NOT_KNOWN_AS_SAFE)
            require_repeatable(tool, self._spec.idempotent)
        paging, self.walk.defaults = self.walk.paging, _defaults(tool)
        if (
            isinstance(paging, PageNumber)
            and paging.first == 1
            and self.walk.defaults.get(paging.argument) == 0
        ):
            self._warn(
                f"The tool's own default for {paging.argument!r} is 0. If it counts from 0, set first=0."
            )

    def _warn_of_more(self, call: CallState, value: Any, count: int) -> None:
        arguments = {**self.walk.defaults, **(call.arguments or {})}
        if sign := missing_rows_sign(value) or full_page_sign(count, arguments):
            self._warn(f"One page was read, and more rows may follow: {sign}. Set paging to get them all.")

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            if not self._is_watched:
                log.warning("%s", warning)


def as_object(arguments: Any) -> Mapping[str, Any]:
    arguments = container_or_text(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, Mapping | None):
        raise MCPArgumentError(f"the arguments must be an object, got a {type(arguments).__name__}.")
    return arguments or {}


def require_repeatable(tool: Tool, idempotent: bool | None) -> None:
    """To ask for a tool's pages is to say that it only reads, unless its server says the opposite."""
    if idempotent is False:
        raise MCPConfigError("pages are asked for again after a fault, so idempotent cannot be False.")
    if not idempotent and tool.destructive and tool.annotations.get("destructiveHint") is True:
        raise MCPConfigError(
            "the server marks the tool as destructive, and pages are asked for again after a fault. "
            "If the tool only reads, set idempotent=True."
        )


def _defaults(tool: Tool) -> dict[str, Any]:
    return {field.name: field.schema.get("default") for field in outline(tool.input_schema)}
