"""The Events extension: a subscription that is polled with a cursor, or streamed."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.client.client import Client
from airflow_provider_mcp.client.faults import RpcError
from airflow_provider_mcp.client.mirrored_headers import argument_headers, mirrored_arguments
from airflow_provider_mcp.client.session import Request
from airflow_provider_mcp.client.wire import EVENTS_EXTENSION, SUBSCRIPTION_ID, Message, as_object
from airflow_provider_mcp.exceptions import MCPConfigError, MCPConnectionError, MCPError, MCPProtocolError
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.event import EventType, read_events
from airflow_provider_mcp.schema.suggestions import did_you_mean

# The protocol asks for this floor, and recommends this heartbeat.
MIN_POLL_SECONDS, _HEARTBEAT_SECONDS = 1.0, 30.0
_LONGEST_POLL_SECONDS = 86_400.0
_STALE_CURSOR = re.compile(r"(?is)(?=.*cursor)(?=.*(expire|invalid|stale|unknown|too old))|schema_changed")


class Batch(Struct):
    events: list[Message]
    # The position after them. None if the server keeps no history.
    cursor: str | None
    # Whether events were lost before these.
    is_truncated: bool = False
    has_more: bool = False
    next_poll: float | None = None


async def list_events(client: Client) -> dict[str, EventType] | None:
    """None if the server lacks the extension."""
    if EVENTS_EXTENSION not in as_object((await client.session.peer()).capabilities.get("extensions")):
        return None
    return read_events(
        client.session.settings.secrets.scrub_data(await client.list_all("events/list", "events"))
    )


class Subscription:
    def __init__(self, client: Client, kind: EventType, arguments: Mapping[str, Any]) -> None:
        self._session, tool = client.session, kind.as_tool
        self.can_poll, self.can_stream = "poll" in kind.delivery, "push" in kind.delivery
        self._params: Message = {"name": kind.name, "arguments": ArgumentPreparer(tool).prepare(arguments)}
        self._headers = argument_headers(mirrored_arguments(tool.input_schema), self._params["arguments"])

    @classmethod
    async def to(cls, client: Client, name: str, arguments: Mapping[str, Any]) -> Subscription:
        if (kinds := await list_events(client)) is None:
            tools = ", ".join(list(await client.list_tools())[:20]) or "none"
            raise MCPConfigError(
                f"the server does not offer the extension {EVENTS_EXTENSION}, which needs MCP 2026-07-28. "
                f"Watch one of its tools instead: {tools}."
            )
        if name not in kinds:
            listed = ", ".join(list(kinds)[:50]) or "none"
            raise MCPConfigError(
                f"the server has no such event.{did_you_mean(name, kinds)} It has: {listed}."
            )
        if {"poll", "push"}.isdisjoint(kinds[name].delivery):
            raise MCPConfigError("the server sends this event only to webhooks, which Airflow does not take.")
        return cls(client, kinds[name], arguments)

    async def poll(self, cursor: str | None) -> Batch:
        call = CallState(CallSpec(tool=self._params["name"]), idempotent=True)
        try:
            request = Request("events/poll", self._params | {"cursor": cursor}, self._headers, call=call)
            result = await self._session.request(request)
        except RpcError as error:
            if cursor is None or not _STALE_CURSOR.search(str(error)):
                raise
            fresh = await self.poll(None)
            fresh.is_truncated = True
            return fresh
        if not isinstance(events := result.get("events"), list):
            raise MCPProtocolError(f"the answer to events/poll has no list of events: {show(result)}")
        pace = _seconds_in(result.get("nextPollMs"))
        return Batch(
            list(map(self._checked, events)),
            result.get("cursor"),
            result.get("truncated") is True,
            result.get("hasMore") is True,
            None if pace is None else min(max(pace, MIN_POLL_SECONDS), _LONGEST_POLL_SECONDS),
        )

    async def stream(self, cursor: str | None, take: Callable[[Batch], None]) -> None:
        """Give ``take`` each message until the server ends the stream, the first of which opens it."""
        await self._session.peer()
        channel, loop = self._session.channel, asyncio.get_running_loop()
        assert channel
        params = self._params | {"cursor": cursor}
        exchange = channel.prepare("events/stream", params, channel.peer.protocol_version, self._headers)
        messages: asyncio.Queue[Message | None] = asyncio.Queue()
        channel.event_streams[exchange.id] = messages.put_nowait
        request = loop.create_task(channel.attempt(exchange, None))
        request.add_done_callback(lambda _: messages.put_nowait(None))
        heartbeat = _HEARTBEAT_SECONDS
        try:
            while message := await _next_in(messages, 3 * heartbeat):
                kind, params = message["method"].rpartition("/")[2], as_object(message.get("params"))
                heartbeat = max(_seconds_in(params.get("heartbeatMs")) or heartbeat, MIN_POLL_SECONDS)
                if kind == "terminated":
                    raise RpcError(params.get("error"))
                if kind in ("active", "heartbeat", "event"):
                    events = [self._checked(_as_polled(params))] if kind == "event" else []
                    take(Batch(events, params.get("cursor"), params.get("truncated") is True))
            request.result()
        finally:
            del channel.event_streams[exchange.id]
            request.cancel()
            with suppress(asyncio.CancelledError, MCPError):
                await request

    def _checked(self, event: Any) -> Message:
        if not isinstance(event, dict) or event.get("eventId") in (None, ""):
            raise MCPProtocolError(f"an event has no eventId, by which repeats are known: {show(event)}")
        clean: Message = self._session.settings.secrets.scrub_data(event)
        return clean


async def _next_in(messages: asyncio.Queue[Message | None], seconds: float) -> Message | None:
    try:
        async with asyncio.timeout(seconds):
            return await messages.get()
    except TimeoutError:
        raise MCPConnectionError(f"the stream of events has been silent for {seconds:g} s.") from None


def _as_polled(params: Message) -> Message:
    """Without what belongs to the stream, so that an event is the same however it comes."""
    meta = {name: value for name, value in as_object(params.get("_meta")).items() if name != SUBSCRIPTION_ID}
    event = {name: value for name, value in params.items() if name not in ("cursor", "_meta")}
    return event | ({"_meta": meta} if meta else {})


def _seconds_in(milliseconds: Any) -> float | None:
    return milliseconds / 1000 if type(milliseconds) in (int, float) and milliseconds >= 0 else None
