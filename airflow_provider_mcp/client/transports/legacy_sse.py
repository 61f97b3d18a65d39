"""The HTTP+SSE transport of 2024-11-05: one GET stream carries every answer to our POSTs."""

from __future__ import annotations

import asyncio
from contextlib import aclosing

import httpx

from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import Exchange, Receiver
from airflow_provider_mcp.client.transports.duplex import DuplexTransport
from airflow_provider_mcp.client.transports.http_origin import HttpOrigin
from airflow_provider_mcp.client.transports.refusals import not_mcp
from airflow_provider_mcp.client.transports.reply import EVENT_STREAM
from airflow_provider_mcp.exceptions import MCPError, MCPOutcomeUnknownError


class LegacySseTransport(DuplexTransport):
    def __init__(self, settings: Settings, receive: Receiver, origin: HttpOrigin) -> None:
        super().__init__(settings, receive)
        self._origin = origin
        self._reader: asyncio.Task[None] | None = None
        self._post_url: httpx.URL | None = None
        self._opened = asyncio.Event()

    async def open(self) -> None:
        self._reader = asyncio.create_task(self._read())
        await self._opened.wait()
        if self._broken:
            raise self._broken

    async def send(self, body: bytes, exchange: Exchange | None = None) -> None:
        headers = {"content-type": "application/json"}
        async with self._origin.open("POST", headers, body, url=self._post_url, exchange=exchange) as reply:
            await reply.text()

    async def _send_request(self, exchange: Exchange) -> None:
        await self.send(exchange.body, exchange)

    async def close(self, *, end_session: bool = True) -> None:
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])

    async def _read(self) -> None:
        address = self._settings.address
        try:
            async with self._origin.open("GET", {"accept": EVENT_STREAM}) as reply:
                if reply.content_type != EVENT_STREAM:
                    raise not_mcp(
                        reply, self._settings.secrets.scrub(await reply.text(first=100_000)), address
                    )
                async with aclosing(reply.events()) as events:
                    async for event in events:
                        if event.event == "endpoint" and self._post_url is None:
                            base, named = self._origin.url, event.data.strip()
                            self._post_url = self._origin.on_own_origin(base, named, "wants messages sent to")
                            self._opened.set()
                        else:
                            self._take(event.data)
        except MCPError as error:
            self._break(error)
        finally:
            self._break(MCPOutcomeUnknownError(f"{address} ended its stream before the answer came."))
            self._opened.set()
