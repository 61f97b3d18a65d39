"""A server's word that a resource has changed, in either era. It is a hint, so no fault of it is raised."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airflow_provider_mcp.client.channel import Channel
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.exceptions import MCPError

log = logging.getLogger(__name__)

# Those who ask within this time share one request.
_GATHER_SECONDS = 0.2


class Subscriptions:
    """All those of one session, which share a stream."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._events: dict[asyncio.Event, str] = {}
        self._task: asyncio.Task[None] | None = None
        self._channel: Channel | None = None
        self._uris: set[str] = set()

    @contextmanager
    def to(self, uri: str, updated: asyncio.Event) -> Iterator[None]:
        self._events[updated] = uri
        try:
            yield
        finally:
            del self._events[updated]

    def renew(self, uri: str) -> None:
        """Call this after each read: the stream may have ended, or the session been replaced."""
        channel = self._session.channel
        if channel is None or not as_object(channel.peer.capabilities.get("resources")).get("subscribe"):
            return
        if self._task and not self._task.done() and channel is self._channel and uri in self._uris:
            return
        if self._task:
            self._task.cancel()
        self._channel, self._uris = channel, set(self._events.values())
        channel.on_resource_updated = self._tell
        self._task = asyncio.create_task(self._listen(channel, sorted(self._uris)))

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _listen(self, channel: Channel, uris: list[str]) -> None:
        async def ask(method: str, params: Message) -> None:
            try:
                await channel.attempt(channel.prepare(method, params, channel.peer.protocol_version), None)
            except MCPError as error:
                log.debug("%s failed: %s", method, self._session.settings.secrets.scrub(str(error)))

        await asyncio.sleep(_GATHER_SECONDS)
        if channel.peer.is_stateless:
            await ask("subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}})
            return
        with suppress(MCPError):
            await channel.transport.listen()
            for uri in uris:
                await ask("resources/subscribe", {"uri": uri})
            await asyncio.Future()  # They last as long as the session.

    def _tell(self, updated_uri: str) -> None:
        for event, uri in self._events.items():
            if updated_uri.startswith(uri):  # The server may name a part of the resource.
                event.set()
