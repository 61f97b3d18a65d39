"""Streamable HTTP: one POST for each message, answered with JSON or a stream of events."""

from __future__ import annotations

import asyncio
import logging
from contextlib import aclosing, suppress

from msgspec import Struct

from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import Exchange, Receiver, Transport
from airflow_provider_mcp.client.transports.http_origin import HttpOrigin
from airflow_provider_mcp.client.transports.network import NETWORK_ERRORS
from airflow_provider_mcp.client.transports.refusals import not_mcp
from airflow_provider_mcp.client.transports.reply import EVENT_STREAM, Reply
from airflow_provider_mcp.client.wire import STATELESS_VERSIONS, Message, decode
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPError, MCPOutcomeUnknownError

log = logging.getLogger(__name__)

_POST_HEADERS = {"accept": f"application/json, {EVENT_STREAM}", "content-type": "application/json"}
_MAX_FRUITLESS_RESUMPTIONS = 3
_STREAM_END_SECONDS = 0.05
_LISTEN_SECONDS = 0.25
_DELETE_SECONDS = 3.0


class _Position(Struct):
    """How far a stream has been read."""

    event_id: str = ""
    retry_seconds: float = 0.5


class StreamableHttpTransport(Transport):
    is_streamable_http = True

    def __init__(self, settings: Settings, receive: Receiver, origin: HttpOrigin) -> None:
        self._settings = settings
        self._receive = receive
        self._origin = origin
        self._listener: asyncio.Task[None] | None = None
        self._listening = asyncio.Event()

    async def open(self) -> None:
        """Connections are made as requests need them."""

    async def request(self, exchange: Exchange) -> Message:
        position = _Position()
        headers = self._headers(_POST_HEADERS) | exchange.headers
        try:
            async with self._origin.open("POST", headers, exchange.body, exchange=exchange) as reply:
                if self.protocol_version is None and "mcp-method" not in headers:
                    self.session_id = reply.headers.get("mcp-session-id")
                if reply.content_type != EVENT_STREAM:
                    return await self._read_json(reply, exchange)
                if response := await self._read_events(reply, exchange, position):
                    return response
            raise MCPOutcomeUnknownError(f"{self._origin.address()} ended its stream before the answer came.")
        except MCPOutcomeUnknownError as cut:
            if not position.event_id or self.protocol_version in STATELESS_VERSIONS:
                raise
            return await self._resume(exchange, position, cut)

    async def send(self, body: bytes) -> None:
        async with self._origin.open("POST", self._headers(_POST_HEADERS), body) as reply:
            if reply.content_type != EVENT_STREAM:
                await reply.text()  # Read to its end, the connection can be used again.

    async def listen(self) -> None:
        if self._listener is None and self.session_id:
            self._listener = asyncio.create_task(self._keep_listening())
            # Some servers hold the reply's headers back until they have something to say.
            with suppress(TimeoutError):
                async with asyncio.timeout(_LISTEN_SECONDS):
                    await self._listening.wait()

    async def close(self, *, end_session: bool = True) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        if end_session and self.session_id:
            # A server may refuse this, and will then expire the session by itself.
            with suppress(MCPError, TimeoutError):
                async with asyncio.timeout(_DELETE_SECONDS), self._origin.open("DELETE", self._headers({})):
                    pass

    def _headers(self, base: dict[str, str]) -> dict[str, str]:
        headers = dict(base)
        if self.protocol_version:
            headers["mcp-protocol-version"] = self.protocol_version
        if self.session_id:
            headers["mcp-session-id"] = self.session_id
        return headers

    async def _read_json(self, reply: Reply, exchange: Exchange) -> Message:
        text = await reply.text()
        if response := self._sort(text, exchange):
            return response
        raise not_mcp(reply, self._settings.secrets.scrub(text[:100_000]), self._origin.address(reply.url))

    async def _read_events(
        self, reply: Reply, exchange: Exchange | None, position: _Position
    ) -> Message | None:
        async with aclosing(reply.events()) as events:
            async for event in events:
                position.event_id = event.id or position.event_id
                if event.retry is not None:
                    position.retry_seconds = event.retry / 1000
                if event.data and (response := self._sort(event.data, exchange)):
                    # Read to its end, the connection can be used again.
                    with suppress(TimeoutError, MCPError, *NETWORK_ERRORS):
                        async with asyncio.timeout(_STREAM_END_SECONDS):
                            await anext(events, None)
                    return response
        return None

    def _sort(self, text: str, exchange: Exchange | None) -> Message | None:
        """Pass on the server's own messages, and return the response to ``exchange`` if it is there."""
        response = None
        for message in decode(text):
            if "method" in message:
                self._receive(message, exchange)
            elif exchange and (exchange.is_answered_by(message) or message.get("id") is None):
                response = message
        return response

    async def _read_on(self, exchange: Exchange | None, position: _Position) -> Message | None:
        headers = self._headers({"accept": EVENT_STREAM})
        if position.event_id.isascii() and position.event_id:
            headers["last-event-id"] = position.event_id
        async with self._origin.open("GET", headers) as reply:
            self._listening.set()
            if reply.content_type != EVENT_STREAM:
                raise MCPOutcomeUnknownError("the server offers no stream.")
            return await self._read_events(reply, exchange, position)

    async def _resume(self, exchange: Exchange, position: _Position, cut: MCPOutcomeUnknownError) -> Message:
        fruitless = 0
        while fruitless < _MAX_FRUITLESS_RESUMPTIONS:
            await asyncio.sleep(max(position.retry_seconds, 0.01))
            before = position.event_id
            try:
                if response := await self._read_on(exchange, position):
                    return response
            except (MCPConnectionError, MCPOutcomeUnknownError):
                fruitless = fruitless + 1 if position.event_id == before else 0
            except MCPError as error:
                # Whatever stops the resumption, the request itself was accepted.
                raise MCPOutcomeUnknownError(f"{cut} Resuming it failed: {error}") from None
        raise cut

    async def _keep_listening(self) -> None:
        position = _Position()
        try:
            while True:
                await self._read_on(None, position)
                await asyncio.sleep(max(position.retry_seconds, 0.5))
        except MCPError as error:
            log.debug("Not listening for the server's own messages: %s", error)
        finally:
            self._listening.set()
