"""Calls a tool until its value meets a condition."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, PokeReturnValue
from msgspec.structs import asdict

from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.compat.private import execute_as
from airflow_provider_mcp.compat.version import AirflowSensorTimeout, conf
from airflow_provider_mcp.files.finish import Finished, Finisher
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.operators.base import MCPCallOperator
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.schema.tool import Use
from airflow_provider_mcp.secrets.masking import Preview
from airflow_provider_mcp.triggers.base import (
    can_poll_in_triggerer,
    is_stranded,
    read_payload,
    token_provider_field,
    write_payload,
)
from airflow_provider_mcp.triggers.sensor import MCPSensorTrigger, digest_of

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg


class MCPToolSensor(MCPCallOperator, BaseSensorOperator):
    """
    Calls a read-only or idempotent tool until ``until`` holds, and returns its value.

    It takes the options of Airflow's sensors, and those of ``MCPToolOperator`` but ``job``, ``answers``
    and ``files_path``.

    :param until: JMESPath that ends the wait when it is true of the value, before ``select``.
    :param deferrable: Whether to poll from the triggerer.
    """

    template_fields: Sequence[str] = ("mcp_conn_id", "tool", "arguments")

    def __init__(
        self,
        *,
        tool: str,
        until: str,
        arguments: Mapping[str, Any] | XComArg | str | None = None,
        fail_if: str | None = None,
        validate_output: bool = True,
        idempotent: bool | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        retry_if: str | None = None,
        retry_after: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tool = tool
        self.until = until
        self.arguments = arguments
        self.fail_if = fail_if
        self.retry_if = retry_if
        self.retry_after = retry_after
        self.validate_output = validate_output
        self.idempotent = idempotent
        self.deferrable = deferrable
        self._deadline: float | None = None
        self._peer: Peer | None = None
        self._check_options(vars(self))

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        super().check_options(options)
        if "until" in options:
            Expression(options["until"], option="until")

    def execute(self, context: Context) -> Any:
        if self.deferrable and can_poll_in_triggerer(self.hook):
            limit = self.execution_timeout
            self._deadline = time.time() + min(self.timeout, limit.total_seconds() if limit else self.timeout)
        return self._poke_on(context)

    def execute_complete(self, context: Context, event: str) -> Any:
        fields = read_payload(event)
        self.timeout = max(0, fields["deadline"] - time.time())
        if not is_stranded(fields):
            self._deadline = fields["deadline"]
        return self._poke_on(context)

    def _poke_on(self, context: Context) -> Any:
        # Airflow's own loop, for soft_fail and its kin.
        return execute_as(BaseSensorOperator, self, context)

    def poke(self, context: Context) -> PokeReturnValue:
        record = self._new_record("sensor", self._spec(self.arguments))
        call = record.call

        async def look(caller: Caller) -> ToolResult:
            self._peer = caller.client.session.shared_peer
            return await caller.call_alone(call)

        def work() -> Finished:
            call.spec = self._spec(self._arguments(context), use=Use.POLLS)
            return Finisher().finish(
                call, self._connector.run(look), until=Expression(self.until, option="until")
            )

        finished = self._recorded(context, record, work)
        if finished.is_waiting and self._deadline is not None:
            self._defer(call, self._deadline)
        return PokeReturnValue(not finished.is_waiting, finished.value)

    def _defer(self, call: CallState, deadline: float) -> None:
        if time.time() >= deadline:
            raise AirflowSensorTimeout(f"The sensor's time ran out before until={self.until!r} held.")
        settings, arguments = self._connector.settings, call.arguments
        if settings.transport == "stdio" or Preview(arguments, settings.secrets).value != arguments:
            cause = "it uses stdio" if settings.transport == "stdio" else "its arguments are secret or large"
            self.log.info("The sensor cannot be deferred, so it runs in the worker: %s.", cause)
            self._deadline = None
            return
        is_parsed = self.parser is not None or self.parse_from is not None
        payload = write_payload(
            conn_id=self.mcp_conn_id,
            call_timeout=self.call_timeout,
            **token_provider_field(self.hook),
            deadline=deadline,
            peer=asdict(self._peer) if self._peer else None,
            call={"tool": self.tool, "arguments": arguments, "validate_output": self.validate_output},
            conditions=[] if is_parsed else [source for source in (self.until, self.fail_if) if source],
            digest=digest_of(call.answer.read(call.spec)) if is_parsed and call.answer else None,
            interval=self.poke_interval,
            growth=2 if self.exponential_backoff else 1,
            max_interval=self.max_wait.total_seconds() if self.max_wait else self.timeout,
        )
        self.defer(trigger=MCPSensorTrigger(payload), method_name="execute_complete")
