"""
The hook's side of ``testing``: which connections have a stand-in, and the clients for those.

A stand-in is named in the environment, so that child processes find it. It is no ``AIRFLOW_CONN_*``: a
secrets backend would come before that, and the test would reach the real server.
"""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from airflow_provider_mcp.client.call import CallState, Stage
from airflow_provider_mcp.client.client import Client
from airflow_provider_mcp.client.faults import RpcError
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.wire import HANDSHAKE_VERSIONS, Message
from airflow_provider_mcp.exceptions import MCPConfigError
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
        return Settings(conn_id=conn_id, url=self.address, proxy="", protocol_version=HANDSHAKE_VERSIONS[0])

    @property
    def client_class(self) -> type[Client]:
        kinds = {"server": _ServerClient, "server_without_schemas": _SchemalessClient, "recorder": _Recorder}
        return kinds[self.kind]


def _all() -> dict[str, Any]:
    return dict(json.loads(os.environ.get(VARIABLE, "{}")))


def _set(conn_id: str, fields: dict[str, Any] | None) -> None:
    if left := {name: one for name, one in (_all() | {conn_id: fields}).items() if one}:
        os.environ[VARIABLE] = json.dumps(left)
    else:
        os.environ.pop(VARIABLE, None)


class _ServerClient(Client):
    """A gap in the test is a wrong setting, which no retry mends and no test takes for the tool's error."""

    async def complete(self, call: CallState) -> Any:
        with _gap_as_config_error(call):
            return await super().complete(call)

    async def read(self, method: str, params: Message, call: CallState) -> Message:
        with _gap_as_config_error(call):
            return await super().read(method, params, call)

    async def list_all(self, method: str, field: str) -> list[Any]:
        with _gap_as_config_error(None):
            return await super().list_all(method, field)


@contextmanager
def _gap_as_config_error(call: CallState | None) -> Iterator[None]:
    try:
        yield
    except RpcError as error:
        if error.code != NO_ANSWER:
            raise
        if call:
            call.stage = Stage.PREPARED
        raise MCPConfigError(error.data) from None


class _SchemalessClient(_ServerClient):
    """The server lists every tool as idempotent, for sensors and watches. Other calls must not believe it."""

    async def prepare(self, call: CallState) -> None:
        spec = call.spec
        tool = spec.expectation.tool if spec.expectation else Tool(spec.tool)
        call.spec = replace(spec, expectation=None, arguments=ArgumentPreparer(tool).prepare(spec.arguments))
        try:
            await super().prepare(call)
        finally:
            call.spec = spec
        if spec.use is Use.CALL:
            call.idempotent = spec.is_idempotent(tool)


class _Recorder(Client):
    """Talks to the real server as ever. A job's result is noted as if it had come at once."""

    async def _take(self, call: CallState, result: Message) -> None:
        await super()._take(call, result)
        self._note_call(call, result=result)

    async def _start(self, call: CallState) -> None:
        try:
            await super()._start(call)
        except RpcError as error:
            self._note_call(call, error={"code": error.code, "message": error.message, "data": error.data})
            raise

    async def read(self, method: str, params: Message, call: CallState) -> Message:
        result = await super().read(method, params, call)
        self._note({"method": method, "arguments": params, "result": result})
        return result

    async def list_all(self, method: str, field: str) -> list[Any]:
        entries = await super().list_all(method, field)
        self._note({"method": method, "arguments": {}, "result": {field: entries}})
        return entries

    def _note_call(self, call: CallState, **ending: Any) -> None:
        arguments = call.arguments
        if arguments is None and call.answer:  # After a deferral.
            arguments = call.answer.listed.preparer.prepare(call.spec.arguments)
        self._note({"tool": call.spec.tool, "arguments": arguments, **ending})

    def _note(self, entry: Message) -> None:
        from airflow_provider_mcp.hooks.recorded_secrets import without_secrets  # Only tests need it.

        settings = self.session.settings
        if (stand_in := StandIn.of(settings.conn_id)) and not stand_in.is_server:
            line = json.dumps(without_secrets(entry, settings.secrets))
            with open(stand_in.address, "a", encoding="ascii") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                print(line, file=file, flush=True)
