"""
The hook's side of ``testing``: which connections have a stand-in, and the seams for those.

A stand-in is named in the environment, so that child processes find it. It is no ``AIRFLOW_CONN_*``: a
secrets backend would come before that, and the test would reach the real server.
"""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from airflow_provider_mcp.client.call import CallState, Seam
from airflow_provider_mcp.client.faults import RpcError
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import Exchange
from airflow_provider_mcp.client.wire import HANDSHAKE_VERSIONS, Message
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.records.telemetry import Telemetry
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool, Use

VARIABLE = "_AIRFLOW_MCP_STAND_INS"
# The code with which a stand-in says that the test has given it no fit answer.
NO_ANSWER = 42_404


class StandIn(Struct, frozen=True):
    kind: Literal["server", "server_without_schemas", "recorder"]
    # The server's URL, or the file to which a recorder adds its lines.
    address: str

    @classmethod
    def of(cls, conn_id: str) -> StandIn | None:
        fields = _all().get(conn_id)
        return cls(**fields) if fields else None

    @contextmanager
    def in_place_of(self, conn_id: str) -> Iterator[None]:
        before = _all().get(conn_id)
        _set(conn_id, asdict(self))
        try:
            yield
        finally:
            _set(conn_id, before)

    @property
    def is_server(self) -> bool:
        return self.kind != "recorder"

    def settings(self, conn_id: str) -> Settings:
        return Settings(
            conn_id=conn_id,
            url=self.address,
            proxy="",
            protocol_version=HANDSHAKE_VERSIONS[0],
            is_stand_in=True,
        )

    def seam(self, settings: Settings) -> Seam:
        return {"server": _Server, "server_without_schemas": _Schemaless, "recorder": _Recorder}[self.kind](
            settings
        )


def _all() -> dict[str, Any]:
    return dict(json.loads(os.environ.get(VARIABLE, "{}")))


def _set(conn_id: str, fields: dict[str, Any] | None) -> None:
    if left := {name: one for name, one in (_all() | {conn_id: fields}).items() if one}:
        os.environ[VARIABLE] = json.dumps(left)
    else:
        os.environ.pop(VARIABLE, None)


class _StandInSeam(Telemetry):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.conn_id)
        self._settings = settings


class _Server(_StandInSeam):
    """A gap in the test is a wrong setting, which no retry mends and no test takes for the tool's error."""

    async def attempt(self, exchange: Exchange, go_on: Callable[[], Awaitable[Message]]) -> Message:
        try:
            return await go_on()
        except RpcError as error:
            if error.code != NO_ANSWER:
                raise
            exchange.sent = False
            raise MCPConfigError(error.data) from None


class _Schemaless(_Server):
    """The server lists every tool as idempotent, for sensors and watches. Other calls must not believe it."""

    async def prepare(self, call: CallState, go_on: Callable[[CallState], Awaitable[None]]) -> None:
        spec = call.spec
        tool = spec.expectation.tool if spec.expectation else Tool(spec.tool)
        call.spec = replace(spec, expectation=None, arguments=ArgumentPreparer(tool).prepare(spec.arguments))
        try:
            await go_on(call)
        finally:
            call.spec = spec
        if spec.use is Use.CALL:
            call.idempotent = spec.is_idempotent(tool)


class _Recorder(_StandInSeam):
    """Talks to the real server as ever. A job's result is noted as if it had come at once."""

    def hear(self, method: str, subject: CallState | Message, **ending: Any) -> None:
        from airflow_provider_mcp.hooks.recorded_secrets import without_secrets  # Only tests need it.

        entry: Message = {"method": method, "arguments": subject, **ending}
        if isinstance(call := subject, CallState):
            arguments = call.arguments
            if arguments is None and call.answer:  # After a deferral.
                arguments = call.answer.listed.preparer.prepare(call.spec.arguments)
            entry = {"tool": call.spec.tool, "arguments": arguments, **ending}
        settings = self._settings
        if (stand_in := StandIn.of(settings.conn_id)) and not stand_in.is_server:
            line = json.dumps(without_secrets(entry, settings.secrets))
            with open(stand_in.address, "a", encoding="ascii") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                print(line, file=file, flush=True)
