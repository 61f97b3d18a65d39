"""One HTTP connection at a time, for one request at a time."""

from __future__ import annotations

import select
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpcore
import httpx

from airflow_provider_mcp.client.transports.reply import Reply
from airflow_provider_mcp.exceptions import MCPConfigError

# gunicorn closes an idle connection after 2 s. A write sent just then would have an unknown outcome.
_IDLE_SECONDS = 1


class Lane:
    """
    Connects to the origin of ``url`` when it must.

    The pool only makes the connections. Sending through it costs a third more with one connection, and
    several times as much with many, since it scans them all at every request.
    """

    def __init__(
        self, url: httpx.URL, tls: ssl.SSLContext, proxy: httpx.Proxy | None, connect_seconds: float
    ) -> None:
        self._backend = _Backend()
        self._pool = httpcore.AsyncConnectionPool(
            ssl_context=tls,
            proxy=httpcore.Proxy(_core_url(proxy.url), proxy.raw_auth) if proxy else None,
            keepalive_expiry=_IDLE_SECONDS,
            network_backend=self._backend,
        )
        self._origin = _core_url(url).origin
        self._extensions = {"timeout": {"connect": connect_seconds}}
        try:
            self._connection = self._pool.create_connection(self._origin)
        except ImportError:
            raise MCPConfigError(
                "a SOCKS proxy needs one more package: pip install 'httpx[socks]'."
            ) from None

    @property
    def has_left(self) -> bool:
        """Whether any of the last request was written. What was said to a proxy first does not count."""
        return self._backend.has_left

    async def send(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None, limit: int
    ) -> Reply:
        """Header names are given in lower case. The caller closes the reply."""
        self._backend.method, self._backend.has_left = method.encode(), False
        if not self._connection.is_available() or self._connection.has_expired():
            await self.close()
            self._connection = self._pool.create_connection(self._origin)
        framing = {"host": url.netloc.decode()} | ({"content-length": str(len(body))} if body else {})
        request = httpcore.Request(
            method,
            _core_url(url),
            headers=[(name.encode(), value.encode()) for name, value in {**framing, **headers}.items()],
            content=body,
            extensions=self._extensions,
        )
        try:
            return Reply(url, await self._connection.handle_async_request(request), limit)
        except (httpcore.ReadError, httpcore.WriteError, httpcore.RemoteProtocolError) as error:
            if self.has_left:
                raise
            await self.close()
            self._connection = self._pool.create_connection(self._origin)
            raise httpcore.ConnectError(str(error) or "the tunnel was dropped") from error

    async def close(self) -> None:
        await self._connection.aclose()


class _Backend(httpcore.AnyIOBackend):
    method, has_left = b"", False

    async def connect_tcp(self, *args: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _Stream(await super().connect_tcp(*args, **options), self)


class _Stream(httpcore.AsyncNetworkStream):
    """Sends a request's head and body in one piece, when its answer is first asked for."""

    def __init__(self, stream: httpcore.AsyncNetworkStream, backend: _Backend) -> None:
        self._stream, self._backend = stream, backend
        self._socket = stream.get_extra_info("socket")
        self._unsent: list[bytes] = []

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent.append(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent:
            request, self._unsent = b"".join(self._unsent), []
            self._backend.has_left |= request.startswith(self._backend.method)
            with suppress(httpcore.WriteError):  # A server may refuse before it has read it all.
                await self._stream.write(request, timeout)
        return await self._stream.read(max_bytes, timeout)

    async def start_tls(self, *args: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _Stream(await self._stream.start_tls(*args, **options), self._backend)

    async def aclose(self) -> None:
        await self._stream.aclose()

    def get_extra_info(self, info: str) -> Any:
        if info != "is_readable":
            return self._stream.get_extra_info(info)
        # This is asked before each request, and anyio would gather every fact about the socket for it.
        if self._socket.fileno() < 0:
            return True
        (poll := select.poll()).register(self._socket, select.POLLIN)
        return bool(poll.poll(0))


def _core_url(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
