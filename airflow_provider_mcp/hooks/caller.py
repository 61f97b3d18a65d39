"""The only way to a tool: one session, with the ledger, the record and the wording of errors around it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from airflow_provider_mcp.client.call import CallState, Keeper, Outcome
from airflow_provider_mcp.client.client import Client
from airflow_provider_mcp.client.policy import RateLimit
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.loop_thread import LoopThread
from airflow_provider_mcp.hooks.running import current_try, current_warnings, refuse_unguarded_repeat
from airflow_provider_mcp.records.call_log import CallLog
from airflow_provider_mcp.results.tool_result import ToolResult, read_resource_result, text_holder
from airflow_provider_mcp.secrets.masking import Preview, with_secret_arguments

if TYPE_CHECKING:
    from airflow_provider_mcp.client.subscriptions import Subscriptions

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[["Caller"], Coroutine[Any, Any, T]]

_LOGGED_CHARACTERS = 2000
_GLIMPSE_CHARACTERS = 200


class Caller:
    """Any number of calls may run at once."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.conn_id, self.secrets = client.session.settings.conn_id, client.session.settings.secrets
        self.server_id = client.session.settings.server_id
        self.warnings = current_warnings()
        self._task = current_try()
        self._ledger = self._task.ledger if self._task else None
        self._call_log = self._task.call_log if self._task else CallLog()

    async def call_alone(self, call: CallState) -> ToolResult:
        """Take a call to its result, and tell the log of it."""
        if call.keeper:
            with self.scope(call).failures():
                await self.recall()
        return await self._call(call, self._prepare_and_recall, self._send_aloud)

    async def call_among_many(self, call: CallState) -> ToolResult:
        """As ``call_alone``, for one who logs progress, and has recalled and flushes its calls itself."""
        return await self._call(call, self.client.prepare, self._send)

    async def take_turn(self, rate_limit: float | None) -> None:
        await self.client.session.pace.take_turn(rate_limit, self.client.session.call_timeout)

    async def recall(self) -> None:
        """Give an operator's calls what its earlier tries have learnt."""
        if self._ledger:
            await self._ledger.recall(self.conn_id)
            if (auditor := self.client.auditor) and (planned := self._ledger.planned):
                for call, word in planned.words.items():
                    auditor.settle(call, word.has_run, word.by, word.at)

    async def read(self, call: CallState) -> ToolResult:
        """Read the resource whose URI stands in the place of the call's tool."""
        with self.scope(call, "Resource").failures():
            result = await self.client.read("resources/read", {"uri": call.spec.tool}, call)
            self.tell_of_masking(call)
            return read_resource_result(result)

    async def as_step(self, call: CallState, work: Awaitable[ToolResult]) -> ToolResult:
        """Add a call to the record of a user's task."""
        record = self._task.hook_record if self._task else None
        try:
            result = await work
        except BaseException as error:
            if record:
                record.add(self.conn_id, self.secrets, call, error)
            raise
        if record:
            record.add(self.conn_id, self.secrets, call, result.value)
        return result

    async def push_steps(self) -> None:
        if self._task and (record := self._task.hook_record):
            await ask_airflow(record.push_if_due)

    async def close(self) -> None:
        try:
            if "subscriptions" in vars(self):
                await self.subscriptions.close()
            await self.client.session.close()
        finally:
            if self._ledger:
                await self._ledger.flush()
            if self.client.auditor:
                await self.client.auditor.flush()
            await self.push_steps()
            if self._task and self._task.tools and self._task.needs_hook_lineage:
                await ask_airflow(self._task.report_hook_lineage)

    @cached_property
    def subscriptions(self) -> Subscriptions:
        from airflow_provider_mcp.client.subscriptions import Subscriptions  # Only a watch needs it.

        return Subscriptions(self.client.session)

    def scope(self, call: CallState | None = None, noun: str = "Tool") -> ErrorScope:
        return ErrorScope(self.conn_id, call, noun, self.secrets)

    def tell_of_masking(self, call: CallState) -> None:
        call.masked.update(call.answer.masked if call.answer else ())
        for name in sorted(call.masked):
            self.warnings.add(f"The result holds a credential, which is replaced by ***: {name}.")

    async def _call(
        self,
        call: CallState,
        prepare: Callable[[CallState], Awaitable[None]],
        send: Callable[[CallState], Awaitable[ToolResult]],
    ) -> ToolResult:
        if self.client.auditor and call.outcome is Outcome.UNKNOWN:
            self.client.auditor.follow(call)
        try:
            with self.scope(call).failures():
                if self._ledger and not call.keeper:
                    self._ledger.refuse_repeat(call, self.conn_id)
                if call.is_settled:
                    return self._replay(call)
            with self.client.seam.observe(call), self.scope(call).failures():
                if (
                    call.listed is None
                    and not call.has_job
                    and not (call.handle and call.handle.kind != "rounds")
                ):
                    await prepare(call)
                return self._replay(call) if call.is_settled else await send(call)
        finally:
            if self._task:
                self._task.note_call(self.conn_id, call)

    async def _prepare_and_recall(self, call: CallState) -> None:
        await self.client.prepare(call)
        if call.keeper and not call.handle:
            await self.recall()
        if self.client.auditor and call.outcome is Outcome.UNKNOWN:
            self.client.auditor.follow(call)

    def _replay(self, call: CallState) -> ToolResult:
        assert self._ledger
        assert self._ledger.planned
        if call.answer is None:
            if kept := self._ledger.planned.kept_value(call):
                raise KeptValue(*kept)
            raise self._ledger.planned.refusal(call)
        self.tell_of_masking(call)
        return call.answer.read(call.spec)

    async def _send(self, call: CallState) -> ToolResult:
        keeper = call.keeper or self._ledger
        try:
            if call.listed and not call.has_job:
                await self._before_sending(call, keeper)
            result = await self.client.complete(call)
            self.tell_of_masking(call)
            return result
        finally:
            if keeper:
                keeper.note(call)

    async def _before_sending(self, call: CallState, keeper: Keeper | None) -> None:
        if not (keeper or call.idempotent):
            refuse_unguarded_repeat()
        if rate := self.client.policy.rate_limit:
            await RateLimit.of(self.conn_id).queue(rate)
        if not keeper:
            return None
        noting, auditor = keeper.before_sending([call], self.conn_id, self.secrets), self.client.auditor
        if not auditor:
            return await noting
        # At once, so that a write waits for the slower of the two stores and not for both.
        auditing = asyncio.ensure_future(auditor.before_sending(call))
        try:
            await noting
            await auditing
        except BaseException:
            await asyncio.gather(auditing, return_exceptions=True)
            auditor.after_sending(call)
            raise

    async def _send_aloud(self, call: CallState) -> ToolResult:
        tool, started, is_logged = call.spec.tool, time.monotonic(), self._call_log.is_told_whole()
        if call.listed and not call.has_job and is_logged:
            shown = Preview(call.arguments, self.secrets, characters=_LOGGED_CHARACTERS)
            log.info("Calling tool %r on connection %r with %s", tool, self.conn_id, shown)
        try:
            result = await self._send(call)
        finally:
            if self._ledger and call.keeper:  # The hook's outcomes go with its next note.
                await self._ledger.flush()
        if is_logged:
            seconds = time.monotonic() - started
            log.info("Tool %r answered in %.2f s with %s", tool, seconds, self._glimpse(call, result))
        return result

    def _glimpse(self, call: CallState, result: ToolResult) -> str:
        size = f"{len(result.text):,} characters"
        if isinstance(result.value, list):
            size += f" in {len(result.value):,} item{'s' * (len(result.value) != 1)}"
        if others := sum(text_holder(block) is None for block in result.content):
            size += f" and {others:,} file{'s' * (others != 1)}"
        if self._task and not self._task.operator.do_xcom_push:  # The author keeps it private.
            return f"{size}."
        secrets = with_secret_arguments(self.secrets, call.arguments)
        return f"{size}: {Preview(result.value, secrets, characters=_GLIMPSE_CHARACTERS)}"


class KeptValue(Exception):
    """An earlier try has finished the call, and has kept its value and files in place of the answer."""


class BlockingCaller(Struct, frozen=True):
    caller: Caller
    loop: LoopThread

    def run(self, work: Work[T]) -> T:
        with self.caller.scope().failures():
            return self.loop.run(work(self.caller))
