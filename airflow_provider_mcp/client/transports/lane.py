"""One HTTP connection at a time, for one request at a time."""

from __future__ import annotations

import ssl
from collections.abc import Mapping

import httpcore
import httpx

from airflow_provider_mcp.client.transports.reply import Reply
from airflow_provider_mcp.client.transports.sockets import Sockets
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
        self._sockets = Sockets()
        self._pool = httpcore.AsyncConnectionPool(
            ssl_context=tls,
            proxy=httpcore.Proxy(_core_url(proxy.url), proxy.raw_auth) if proxy else None,
            keepalive_expiry=_IDLE_SECONDS,
            network_backend=self._sockets,
        )
        self._url, self._target = url, _core_url(url)
        self._origin = self._target.origin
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
        return self._sockets.has_left

    async def send(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None, limit: int
    ) -> Reply:
        """Header names are given in lower case. The caller closes the reply."""
        self._sockets.method, self._sockets.has_left = method.encode(), False
        if not self._connection.is_available() or self._connection.has_expired():
            await self.close()
            self._connection = self._pool.create_connection(self._origin)
        framing = {"host": url.netloc.decode()} | ({"content-length": str(len(body))} if body else {})
        request = httpcore.Request(
            method,
            self._target if url is self._url else _core_url(url),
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


def _core_url(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
