"""The pages of a list tool, read one after another on one session."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPError, MCPOutputError
from airflow_provider_mcp.hooks.failures import ErrorScope, reworded
from airflow_provider_mcp.paging import PageNumber
from airflow_provider_mcp.paging.signs import full_page_sign, missing_rows_sign, unasked_cut
from airflow_provider_mcp.paging.walk import PageWalk, Paging
from airflow_provider_mcp.records.record import MAX_ATTEMPTS
from airflow_provider_mcp.records.warnings import Warnings
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.schema.argument_paths import require_argument
from airflow_provider_mcp.schema.outline import outline
from airflow_provider_mcp.schema.tool import Tool

if TYPE_CHECKING:
    from airflow_provider_mcp.hooks.caller import Caller

log = logging.getLogger(__name__)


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
        self._caller, self._spec, self._is_resource = caller, spec, is_resource
        self._warn = (warnings or caller.warnings).add
        rows = rows_or_select(rows, spec.shaping.select)
        self._has_rows = rows is not None
        self._needs = (*needs, paging.argument) if paging else needs
        self._rate_limit = rate_limit
        with self.scope().failures():
            self.walk = PageWalk(paging, rows, as_object(spec.arguments))

    def __aiter__(self) -> Pages:
        return self

    async def __anext__(self) -> list[Any]:
        if self.walk.is_over:
            raise StopAsyncIteration
        await self._caller.take_turn(self._rate_limit)
        number = self.walk.pages + 1
        spec = replace(self._spec, arguments=self.walk.arguments)
        self._call = call = CallState(spec)
        try:
            if number == 1 and not self._is_resource:
                await self._check_tool(call)
            send = self._caller.read if self._is_resource else self._caller.call_among_many
            result = await self._caller.as_step(call, send(call))
            with self.scope().failures():
                value = self._spec.shaping.checked(result, call.arguments)
                rows = self.walk.take(value if self._has_rows else self._spec.shaping.selected(value))
                if self.walk.paging is None:
                    self._check_one_page(call, value)
        except MCPError as error:
            if number == 1:
                raise
            raise reworded(error, f"Page {number:,}: ") from error.__cause__
        finally:
            self._sum_up(call)
        self.content = result.content
        for surprise in self._spec.shaping.surprises(result):
            self._warn(surprise)
        if self.walk.has_overlapped:
            self._warn(
                "A page began with a row of the page before, so some rows may come twice. Rows were added "
                "during the read, or the tool counts its offset from 1."
            )
        return rows

    def scope(self) -> ErrorScope:
        return self._caller.scope(self._call, "Resource" if self._is_resource else "Tool")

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
            await self._caller.client.prepare(call)
            assert call.listed
            tool = call.listed.tool
            for name in self._needs:
                require_argument(tool, name)
        paging, self.walk.defaults = self.walk.paging, _defaults(tool)
        if (
            isinstance(paging, PageNumber)
            and paging.first == 1
            and self.walk.defaults.get(paging.argument) == 0
        ):
            self._warn(
                f"The tool's own default for {paging.argument!r} is 0. If it counts from 0, set first=0."
            )

    def _check_one_page(self, call: CallState, value: Any) -> None:
        if self._spec.shaping.allow_partial:
            return
        if sign := unasked_cut(value, call.tool, call.arguments):
            raise MCPOutputError(
                f"the result is one page of several: {sign}. Set paging to read them all, or "
                "allow_partial=True if this page will do."
            )
        arguments = {**self.walk.defaults, **(call.arguments or {})}
        if sign := missing_rows_sign(value) or full_page_sign(self.walk.rows * self._has_rows, arguments):
            self._warn(f"One page was read, and more rows may follow: {sign}. Set paging to get them all.")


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


def _defaults(tool: Tool) -> dict[str, Any]:
    return {field.name: field.schema.get("default") for field in outline(tool.input_schema)}
