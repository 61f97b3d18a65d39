"""The HTTP+SSE transport of 2024-11-05: one GET stream carries every answer to our POSTs."""

from __future__ import annotations

import asyncio
from contextlib import aclosing, suppress

import httpx

from airflow_provider_mcp.client.faults import Forbidden, Rejected, RpcError, SessionLost
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import DuplexTransport, Exchange, Receiver
from airflow_provider_mcp.client.transports.http_origin import HttpOrigin
from airflow_provider_mcp.client.transports.refusals import not_mcp
from airflow_provider_mcp.client.transports.reply import EVENT_STREAM
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPOutcomeUnknownError

_WRONG_PLACE = (SessionLost, Rejected, RpcError, Forbidden)


class LegacySseTransport(DuplexTransport):
    def __init__(self, settings: Settings, receive: Receiver, origin: HttpOrigin) -> None:
        super().__init__(settings, receive)
        self._origin = origin
        self._reader: asyncio.Task[None] | None = None
        self._post_url: httpx.URL | None = None
        self._guesses: list[httpx.URL] = []
        self._is_greeted = False
        self._opened = asyncio.Event()

    async def open(self) -> None:
        self._reader = asyncio.create_task(self._read())
        await self._opened.wait()
        if self._broken:
            raise self._broken

    async def send(self, body: bytes, exchange: Exchange | None = None) -> None:
        await self._post(self._post_url, body, exchange)

    async def _post(self, url: httpx.URL | None, body: bytes, exchange: Exchange | None) -> None:
        headers = {"content-type": "application/json"}
        async with self._origin.open("POST", headers, body, url=url, exchange=exchange) as reply:
            await reply.text()

    async def _send_request(self, exchange: Exchange) -> None:
        if self._is_greeted:
            await self.send(exchange.body, exchange)
        else:
            self._is_greeted = True
            await self._greet(exchange)

    async def _greet(self, exchange: Exchange) -> None:
        """Find where messages go. The first request is the handshake, so it can be sent more than once."""
        try:
            await self.send(exchange.body, exchange)
        except _WRONG_PLACE as refusal:
            for url in self._guesses:
                with suppress(*_WRONG_PLACE):
                    await self._post(url, exchange.body, exchange)
                    self._post_url = url
                    return
            if isinstance(refusal, Forbidden):
                raise
            raise (SessionLost if isinstance(refusal, SessionLost) else MCPConfigError)(
                f"{refusal} The server's stream names that address for messages. "
                "If a gateway is in front of the server, have it route that path too."
            ) from None

    async def close(self, *, end_session: bool = True) -> None:
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])

    async def _read(self) -> None:
        address = self._origin.address()
        try:
            async with self._origin.open("GET", {"accept": EVENT_STREAM}) as reply:
                address = self._origin.address(reply.url)
                if reply.content_type != EVENT_STREAM:
                    raise not_mcp(
                        reply, self._settings.secrets.scrub(await reply.text(first=100_000)), address
                    )
                async with aclosing(reply.events()) as events:
                    async for event in events:
                        if event.event == "endpoint" and self._post_url is None:
                            base, named = reply.url, event.data.strip()
                            self._post_url = self._origin.on_own_origin(base, named, "wants messages sent to")
                            self._guesses = _under_prefixes(base, self._post_url)
                            self._opened.set()
                        else:
                            self._take(event.data)
        except MCPError as error:
            self._break(error)
        finally:
            self._break(MCPOutcomeUnknownError(f"{address} ended its stream before the answer came."))
            self._opened.set()


def _under_prefixes(stream: httpx.URL, named: httpx.URL) -> list[httpx.URL]:
    """``named`` under each prefix of the stream's path that a gateway may hide from the server."""
    steps = stream.raw_path.partition(b"?")[0].rstrip(b"/").split(b"/")
    prefixes = (b"/".join(steps[:count]) for count in range(len(steps), 1, -1))
    return [named.copy_with(raw_path=prefix + named.raw_path) for prefix in prefixes]
