"""HTTP requests to one origin: connections, credentials, cookies and redirects."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx

from airflow_provider_mcp.client.auth.credentials import Credentials
from airflow_provider_mcp.client.faults import Unauthorized
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import Exchange
from airflow_provider_mcp.client.transports.lane import Lane
from airflow_provider_mcp.client.transports.network import (
    NETWORK_ERRORS,
    USER_AGENT,
    network_fault,
    proxy_for,
    proxy_name,
    tls_context,
)
from airflow_provider_mcp.client.transports.refusals import is_challenge, proves_not_run, status_fault
from airflow_provider_mcp.client.transports.reply import Reply
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError, MCPError, MCPOutcomeUnknownError

MAX_REDIRECTS = 5
_ERROR_BODY_BYTES = 64 * 1024
_REDIRECTS = (301, 302, 303, 307, 308)


class HttpOrigin:
    """Each request in flight has a lane of its own."""

    def __init__(self, settings: Settings, credentials: Credentials) -> None:
        try:
            self.url = self._given_url = httpx.URL(settings.url)
        except httpx.InvalidURL as error:
            raise MCPConfigError(f"its host is not a valid URL: {error}") from None
        self._settings = settings
        self._credentials = credentials
        self._tls = tls_context(settings, self.url)
        self._proxy = proxy_for(settings, self.url)
        self._headers = {"user-agent": USER_AGENT, "accept-encoding": "gzip"}
        self._headers |= {name.lower(): value for name, value in settings.headers.items()}
        self._cookies = httpx.Cookies()  # Load balancers keep a session on one replica with these.
        self._lanes: list[Lane] = []
        self._idle: list[Lane] = []

    @asynccontextmanager
    async def open(
        self,
        method: str,
        headers: dict[str, str],
        body: bytes | None = None,
        *,
        url: httpx.URL | None = None,
        exchange: Exchange | None = None,
    ) -> AsyncIterator[Reply]:
        """Yield a reply whose status is a success. Header names are given in lower case."""
        exchange = exchange or Exchange(0, b"")
        lane = self._idle.pop() if self._idle else self._new_lane()
        try:
            reply = await self._send(lane, method, headers, body, url, exchange)
            try:
                if reply.status >= 300:
                    # The old SSE transport has its session in the URL.
                    raise await self._refusal(
                        reply, exchange, had_session="mcp-session-id" in headers or bool(url)
                    )
                yield reply
            finally:
                await reply.close()
        except NETWORK_ERRORS as error:
            fault = network_fault(error, self.address(url), self._proxy)
            exchange.sent &= isinstance(fault, MCPOutcomeUnknownError)  # Otherwise it did not connect.
            raise fault from None
        except asyncio.CancelledError:
            exchange.sent &= lane.has_left
            # Cancelled between connecting and sending, httpcore leaves the connection open.
            await lane.close()
            raise
        finally:
            self._idle.append(lane)

    def address(self, url: httpx.URL | None = None) -> str:
        """``url``, or else where redirects have led, fit for a message."""
        url = url or self.url
        return self._settings.address if url == self._given_url else self._settings.shown(str(url))

    def on_own_origin(self, base: httpx.URL, reference: str, what: str) -> httpx.URL:
        """Resolve a URL that the server named. Credentials go to no other origin than the connection's."""
        try:
            target = base.join(reference)
        except (httpx.InvalidURL, ValueError):
            raise MCPConfigError(f"{self.address(base)} {what} an invalid URL.") from None
        if (self.url.scheme, target.scheme) == ("https", "http"):
            # Behind a proxy that ends TLS, a server takes its own address for http.
            if target.host == self.url.host and target.port in (None, 443, self.url.port):
                return target.copy_with(scheme="https", port=self.url.port)
            raise MCPConfigError(
                f"{self.address(base)} {what} {self.address(target)}, which has no TLS, so nothing was sent "
                "there. If a proxy is in front of the server, have it pass on Host and X-Forwarded-Proto."
            )
        if (target.scheme, target.netloc) != (self.url.scheme, self.url.netloc):
            raise MCPConfigError(
                f"{self.address(base)} {what} another origin, {self.address(target)}. "
                "If that is the MCP server, put its URL in the connection; "
                "if it is a login page, the connection lacks credentials."
            )
        return target

    async def close(self) -> None:
        for lane in self._lanes:
            await lane.close()

    def _new_lane(self) -> Lane:
        self._lanes.append(lane := Lane(self.url, self._tls, self._proxy, self._settings.timeout))
        return lane

    async def _send(
        self,
        lane: Lane,
        method: str,
        headers: dict[str, str],
        body: bytes | None,
        url: httpx.URL | None,
        exchange: Exchange,
    ) -> Reply:
        target = url or self.url
        renewals = redirects = 0
        while True:
            authorization = await self._credentials.authorization()
            sent_headers = (
                self._headers | headers | ({"authorization": authorization} if authorization else {})
            )
            if self._cookies:
                request = httpx.Request(method, target)
                request.headers.encoding = "utf-8"  # A cookie need not be ASCII.
                self._cookies.set_cookie_header(request)
                if cookie := request.headers.get("cookie"):
                    sent_headers.setdefault("cookie", cookie)
            exchange.sent = True
            reply = await lane.send(method, target, sent_headers, body, self._settings.max_response_bytes)
            if "set-cookie" in reply.headers:
                self._cookies.extract_cookies(
                    httpx.Response(reply.status, headers=reply.headers, request=httpx.Request(method, target))
                )
            if is_challenge(reply.status, reply.headers):
                exchange.sent = False
                if exchange.renews_credentials and await self._renewed(authorization, reply, renewals):
                    renewals += 1
                    continue
            elif reply.status in _REDIRECTS and "location" in reply.headers:
                await reply.close()
                target = self._redirected(reply, redirects)
                exchange.sent = False
                redirects += 1
                if url is None and method == "POST":
                    self.url = target
                continue
            return reply

    async def _renewed(self, rejected: str | None, refusal: Reply, renewals: int) -> bool:
        keep = False
        try:
            keep = not await self._credentials.renew(rejected, refusal, renewals)
        except MCPAuthError as error:
            raise Unauthorized(*error.args) from None
        finally:
            if not keep:
                await refusal.close()
        return not keep

    def _redirected(self, reply: Reply, redirects: int) -> httpx.URL:
        target = self.on_own_origin(reply.url, reply.headers["location"], "redirects to")
        if reply.status in (307, 308) and redirects < MAX_REDIRECTS:
            return target
        raise MCPConfigError(
            f"{self.address(reply.url)} redirects (HTTP {reply.status}) to "
            f"{self.address(target)}. Only 307 and 308 are followed, "
            f"{MAX_REDIRECTS} times at most. If that is the MCP server, put its URL in the connection."
        )

    async def _refusal(self, reply: Reply, exchange: Exchange, *, had_session: bool) -> MCPError:
        try:
            body = await reply.text(first=_ERROR_BODY_BYTES)
        except (*NETWORK_ERRORS, MCPError):
            body = ""  # The status says enough.
        exchange.sent &= not proves_not_run(reply, body, had_session=had_session)
        address = self.address(reply.url)
        if self._proxy and reply.url.scheme == "http":  # With no tunnel, the answer may be the proxy's own.
            proxy = proxy_name(self._proxy)
            address = proxy if reply.status == 407 else f"{address} (through {proxy})"
        return status_fault(
            reply,
            self._settings.secrets.scrub(body),
            address,
            had_session=had_session,
            auth_advice=self._credentials.advice,
        )
