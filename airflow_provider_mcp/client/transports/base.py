"""
What a transport does for a session.

``Exchange.sent`` is true from just before a request leaves, and a transport takes it back only on proof that
the server did not act. The rule that a write is never repeated rests on this, and on no error's class.
"""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from msgspec import Struct, field

from airflow_provider_mcp.client.faults import SessionLost
from airflow_provider_mcp.client.server_log import ServerLog
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.wire import Message, decode
from airflow_provider_mcp.exceptions import MCPError, MCPProtocolError


class Exchange(Struct, eq=False):
    """One request on its way."""

    id: int
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    sent: bool = False
    starts_task: bool = False  # Only tasks/cancel may stop such a request.
    renews_credentials: bool = True

    def is_answered_by(self, message: Message) -> bool:
        # Some servers echo the id as a string.
        return "method" not in message and str(message.get("id")) == str(self.id)


# Takes a server's notification or request, and the exchange on whose stream it came.
Receiver = Callable[[Message, Exchange | None], None]


class Transport(ABC):
    protocol_version: str | None = None
    session_id: str | None = None
    is_streamable_http = False

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def request(self, exchange: Exchange) -> Message:
        """Send a request and return its response."""

    @abstractmethod
    async def send(self, body: bytes) -> None:
        """Send a notification, or the response to a server's request."""

    @abstractmethod
    async def close(self, *, end_session: bool = True) -> None: ...

    async def listen(self) -> None:  # noqa: B027
        """Start to receive what the server sends outside any request."""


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
