"""``fake_server``."""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.catalog import events_in_catalog, read_catalog
from airflow_provider_mcp.schema.checker import SchemaChecker
from airflow_provider_mcp.schema.event import EventType, read_events
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Tool
from airflow_provider_mcp.testing.loopback import NoAnswer, serving

_ENCODER = msgspec.json.Encoder(decimal_format="number")


class FakeServer:
    """``calls`` has the name and the arguments of each call of a tool that came, in order."""

    def __init__(
        self, results: Mapping[str, Any], tools: list[Tool], events: Mapping[str, EventType]
    ) -> None:
        self.calls: list[tuple[str, dict[str, Any]]] = []
        self._results = results
        self._tools = {tool.name: tool for tool in tools}
        self._events, self._id = events, uuid.uuid4().hex
        self._emitted: list[Message] = []

    def emit(self, event: str, data: Mapping[str, Any]) -> None:
        """Let an event happen. Every watch of it gets it, whatever its arguments."""
        if event not in self._events:
            raise MCPConfigError(f"fake_server has no event {event!r}. Name it in events, or in the catalog.")
        payload, tool = json.loads(_text_of(dict(data))), self._events[event].as_tool
        try:
            payload = _fitted(tool, payload) if tool.output_schema else payload
        except NoAnswer as misfit:
            raise MCPConfigError(f"Event {event!r}: {misfit}") from None
        at = datetime.now(UTC).isoformat()
        self._emitted.append({"eventId": uuid.uuid4().hex, "name": event, "timestamp": at, "data": payload})

    def _poll(self, name: str, cursor: str | None) -> Message:
        emitted = self._emitted[:]
        # The cursor of an earlier block lies before all that this one emits.
        whose, _, count = (cursor or f"{self._id} {len(emitted)}").partition(" ")
        events = [one for one in emitted[int(count) if whose == self._id else 0 :] if one["name"] == name]
        return {"events": events, "cursor": f"{self._id} {len(emitted)}"}

    def _answer(self, method: str, params: Message) -> Message:
        if method == "events/list":
            return {
                "result": {"events": [one.listed | {"delivery": ["poll"]} for one in self._events.values()]}
            }
        if method == "events/poll":
            return {"result": self._poll(params["name"], params["cursor"])}
        if method == "tools/list":
            return {"result": {"tools": [tool.to_wire() for tool in self._tools.values()]}}
        if method == "tools/call":
            return {"result": self._call(self._tools[params["name"]], params.get("arguments") or {})}
        if method == "resources/list":
            return {"result": {"resources": [{"uri": u, "name": u} for u in self._results if _is_uri(u)]}}
        if method == "resources/read":
            uri = params["uri"]
            if isinstance(value := self._value(Tool(uri), {}), BaseException):
                return {"error": {"code": -32603, "message": str(value)}}
            return {"result": {"contents": [{"uri": uri, "text": _text_of(value)}]}}
        raise NoAnswer(f"fake_server does not answer {method}. testing.recording does.")

    def _call(self, tool: Tool, arguments: dict[str, Any]) -> Message:
        self.calls.append((tool.name, json.loads(json.dumps(arguments))))
        if isinstance(value := self._value(tool, arguments), BaseException):
            return {
                "content": [{"type": "text", "text": str(value) or type(value).__name__}],
                "isError": True,
            }
        text = _text_of(value)
        result: Message = {"content": [{"type": "text", "text": text}]}
        value = value if isinstance(value, str) else json.loads(text)
        if tool.output_schema:
            return result | {"structuredContent": _fitted(tool, value)}
        return result if isinstance(value, str) else result | {"structuredContent": value}

    def _value(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        if tool.name not in self._results:
            raise NoAnswer(f"fake_server has no result for it. Add {tool.name!r} to its results.")
        given = self._results[tool.name]
        if isinstance(given, type) and issubclass(given, BaseException):
            return BaseException(given.__name__)
        if not callable(given):
            return given
        bound = _bound(given, tool, arguments)
        try:
            value = given(*bound.args, **bound.kwargs)
            return asyncio.run(value) if inspect.iscoroutine(value) else value
        except BaseException as error:  # pytest.fail() raises no Exception, and the call must not hang.
            if isinstance(error, AssertionError) or not isinstance(error, Exception):
                raise NoAnswer(
                    f"the function in fake_server's results failed its own check: {error}"
                ) from None
            return error


@contextmanager
def fake_server(
    conn_id: str,
    *,
    results: Mapping[str, Any],
    catalog: str | os.PathLike[str] | None = None,
    events: Sequence[str] = (),
) -> Iterator[FakeServer]:
    """
    Stand in for a connection inside the block, for this process and its children.

    :param conn_id: The connection's id. It need not be defined, and if it is, it is not read.
    :param results: By a tool's name or a resource's URI: a value, a function of the arguments, or an
        exception. A string is a text result, any other value is JSON, and an exception is the tool's error.
    :param catalog: A catalog file, against whose schemas the arguments and the results are checked.
    :param events: The names of the events that it can ``emit``, beside those of the catalog.
    """
    names = [name for name in results if not _is_uri(name)]
    if catalog is None:
        tools = [Tool(name, annotations={"idempotentHint": True}) for name in names]
    else:
        # A Task's result comes at once.
        tools = [Tool.from_wire(one.to_wire() | {"execution": None}) for one in read_catalog(Path(catalog))]
        known = [tool.name for tool in tools]
        if unknown := [name for name in names if name not in known]:
            hint = did_you_mean(unknown[0], known)
            raise MCPConfigError(f"fake_server: the catalog {catalog} has no tool {unknown[0]!r}.{hint}")
    kinds = read_events({"name": name, "inputSchema": {"additionalProperties": True}} for name in events)
    kinds |= events_in_catalog(Path(catalog)) if catalog else {}
    server = FakeServer(results, tools, kinds)
    with serving(
        conn_id,
        "fake_server",
        server._answer,
        "server" if catalog else "server_without_schemas",
        has_events=bool(kinds),
    ):
        yield server


def _is_uri(name: str) -> bool:
    return "://" in name


def _bound(function: Callable[..., Any], tool: Tool, arguments: dict[str, Any]) -> inspect.BoundArguments:
    """By keyword, or as one dict to a function whose only required parameter is named after no argument."""
    signature = inspect.signature(function)
    required = [
        one
        for one in signature.parameters.values()
        if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
    names = {*arguments, *(tool.input_schema.get("properties") or ())}
    try:
        if len(required) == 1 and required[0].name not in names:
            return signature.bind(arguments)
        return signature.bind(**arguments)
    except TypeError as error:
        raise NoAnswer(f"the function in fake_server's results cannot take the arguments: {error}.") from None


def _text_of(value: Any) -> str:
    try:
        return value if isinstance(value, str) else _ENCODER.encode(value).decode()
    except (TypeError, ValueError, RecursionError) as error:
        raise NoAnswer(f"the result that fake_server was given is not JSON: {error}.") from None


def _fitted(tool: Tool, value: Any) -> Any:
    """The structured content in which the real server would send the value."""
    checker = SchemaChecker(tool.output_schema, label=f"Output schema of tool {tool.name!r}")
    forms = [{"result": value}, value] if tool.wraps_result else [value]
    if fitting := [form for form in forms if checker.is_valid(form)]:
        return fitting[0]
    faults = "; ".join(fault.rstrip(".") for fault in checker.faults(forms[0], noun="field")[:10])
    raise NoAnswer(f"the result that fake_server was given does not fit the tool's output schema: {faults}.")
