"""
What a transport does for a session.

``Exchange.sent`` is true from just before a request leaves, and a transport takes it back only on proof that
the server did not act. The rule that a write is never repeated rests on this, and on no error's class.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from msgspec import Struct, field

from airflow_provider_mcp.client.wire import Message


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
