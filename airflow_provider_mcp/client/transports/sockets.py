"""
The network under httpcore.

Its own backend wraps each read and write in a timeout, which costs a tenth of a call. The session has the
deadline here, so only connecting is timed.
"""

from __future__ import annotations

import select
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import httpcore
from anyio.abc import ByteStream, SocketAttribute
from anyio.streams.tls import TLSStream

_BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError)


class Sockets(httpcore.AsyncNetworkBackend):
    # The method of the request that is being sent, and whether any of that request was written.
    method, has_left = b"", False

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> httpcore.AsyncNetworkStream:
        with _connecting(timeout):
            return _Stream(await anyio.connect_tcp(host, port), self)


class _Stream(httpcore.AsyncNetworkStream):
    """Sends a request's head and body in one piece, when its answer is first asked for."""

    def __init__(self, stream: ByteStream, sockets: Sockets) -> None:
        self._stream, self._sockets = stream, sockets
        self._socket = stream.extra(SocketAttribute.raw_socket)
        self._unsent: list[bytes] = []

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent.append(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent:
            request, self._unsent = b"".join(self._unsent), []
            self._sockets.has_left |= request.startswith(self._sockets.method)
            with suppress(*_BROKEN):  # A server may refuse before it has read it all.
                await self._stream.send(request)
        try:
            return await self._stream.receive(max_bytes)
        except anyio.EndOfStream:
            return b""
        except _BROKEN as error:
            raise httpcore.ReadError(error) from error

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.AsyncNetworkStream:
        try:
            with _connecting(timeout):
                secured = await TLSStream.wrap(
                    self._stream, hostname=server_hostname, ssl_context=ssl_context, standard_compatible=False
                )
        except BaseException:
            await self.aclose()
            raise
        return _Stream(secured, self._sockets)

    async def aclose(self) -> None:
        await self._stream.aclose()

    def get_extra_info(self, info: str) -> Any:
        """The other facts that httpcore asks for serve HTTP/2."""
        if info != "is_readable":
            return None
        if self._socket.fileno() < 0:
            return True
        (poll := select.poll()).register(self._socket, select.POLLIN)
        return bool(poll.poll(0))


@contextmanager
def _connecting(seconds: float | None) -> Iterator[None]:
    try:
        with anyio.fail_after(seconds):
            yield
    except TimeoutError as error:
        raise httpcore.ConnectTimeout(error) from error
    except (OSError, anyio.EndOfStream, *_BROKEN) as error:
        raise httpcore.ConnectError(error) from error
