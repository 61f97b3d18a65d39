"""The body of an HTTP reply, read within the size limit."""

from __future__ import annotations

import zlib
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING

import httpcore
import httpx

from airflow_provider_mcp.client.wire import too_large
from airflow_provider_mcp.exceptions import MCPProtocolError

if TYPE_CHECKING:
    from httpx_sse import ServerSentEvent

EVENT_STREAM = "text/event-stream"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_SMALLEST_MEMBER = 20


class Reply:
    def __init__(self, url: httpx.URL, response: httpcore.Response, limit: int) -> None:
        self.status = response.status
        self.url = url
        self.headers = httpx.Headers(response.headers)
        self.content_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        self._response = response
        self._limit = limit
        self._size = 0

    async def text(self, *, first: int | None = None) -> str:
        """Return the body, or about its ``first`` bytes."""
        declared = self.headers.get("content-length", "")
        if first is None and declared.isdigit() and int(declared) > self._limit:
            raise too_large(self._limit)
        body = bytearray()
        async with aclosing(self._chunks()) as chunks:
            async for chunk in chunks:
                body += chunk
                if first is not None and len(body) >= first:
                    break
        return body.decode("utf-8-sig", "replace")

    async def events(self) -> AsyncGenerator[ServerSentEvent]:
        from httpx_sse import EventSource  # Many servers answer with JSON alone.

        async with aclosing(self._chunks()) as chunks:
            plain = httpx.Response(
                200, headers={"content-type": EVENT_STREAM}, content=chunks, default_encoding="utf-8-sig"
            )
            async with aclosing(EventSource(plain).aiter_sse()) as events:
                async for event in events:
                    self._size = 0  # The limit is for one message, and a stream may last for hours.
                    yield event

    async def close(self) -> None:
        await self._response.aclose()

    async def _chunks(self) -> AsyncGenerator[bytes]:
        # httpx would inflate each chunk whole, so a small reply could fill the memory before it is counted.
        is_packed = self.headers.get("content-encoding", "identity").lower() not in ("identity", "")
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB) if is_packed else None
        async for chunk in self._response.aiter_stream():
            while chunk:
                part, chunk = chunk, b""
                if inflater:
                    # A gzip stream may have any number of members.
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB) if inflater.eof else inflater
                    try:
                        part = inflater.decompress(part, self._limit - self._size + 1)
                    except zlib.error as error:
                        raise MCPProtocolError(f"the server's answer is not valid gzip: {error}.") from None
                    chunk = inflater.unused_data
                # An empty member counts too, or a reply of those alone would have no end.
                self._size += len(part) or bool(inflater and inflater.eof) * _SMALLEST_MEMBER
                if self._size > self._limit:
                    raise too_large(self._limit)
                yield part
