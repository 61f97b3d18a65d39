"""The part of a transport whose responses all arrive on one stream."""

from __future__ import annotations

import asyncio

from airflow_provider_mcp.client.faults import SessionLost
from airflow_provider_mcp.client.server_log import ServerLog
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import Exchange, Receiver, Transport
from airflow_provider_mcp.client.wire import Message, decode
from airflow_provider_mcp.exceptions import MCPError, MCPProtocolError


class DuplexTransport(Transport):
    def __init__(self, settings: Settings, receive: Receiver) -> None:
        self._settings = settings
        self._receive = receive
        self._log = ServerLog(settings)
        self._waiting: dict[str, asyncio.Future[Message | MCPError]] = {}
        self._broken: MCPError | None = None

    async def request(self, exchange: Exchange) -> Message:
        if self._broken:
            raise SessionLost(str(self._broken))
        answer: asyncio.Future[Message | MCPError] = asyncio.get_running_loop().create_future()
        self._waiting[str(exchange.id)] = answer
        try:
            await self._send_request(exchange)
            outcome = await answer
        finally:
            del self._waiting[str(exchange.id)]
        if isinstance(outcome, MCPError):
            raise type(outcome)(*outcome.args)
        return outcome

    async def _send_request(self, exchange: Exchange) -> None:
        exchange.sent = True
        await self.send(exchange.body)

    def _take(self, text: str) -> None:
        try:
            messages = decode(text)
        except MCPProtocolError as error:
            self._break(error)
            return
        if not messages:
            self._take_stray(text)
        for message in messages:
            self._deliver(message)

    def _take_stray(self, text: str) -> None:
        if text.strip():
            self._log.write(f"Server output that is not MCP: {text.rstrip()}")

    def _deliver(self, message: Message) -> None:
        if "method" in message:
            self._receive(message, None)
        elif (answer := self._waiting.get(str(message.get("id")))) and not answer.done():
            answer.set_result(message)

    def _break(self, error: MCPError) -> None:
        """Fail every waiting request: the stream is of no more use."""
        self._broken = self._broken or error
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_result(self._broken)
