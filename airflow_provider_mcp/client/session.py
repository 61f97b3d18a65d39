"""Requests that outlast passing faults: deadlines, retries and new channels to the same server."""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
import time
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import TypeVar

from msgspec import Struct

from airflow_provider_mcp.client.auth.credentials import Credentials
from airflow_provider_mcp.client.call import Answer, Attempt, CallState, Seam, Stage
from airflow_provider_mcp.client.channel import Channel, Peer
from airflow_provider_mcp.client.faults import (
    HEADER_MISMATCH,
    Refused,
    RpcError,
    SessionLost,
    SharedSessionLost,
    Throttled,
    Unreachable,
)
from airflow_provider_mcp.client.negotiation import Negotiation
from airflow_provider_mcp.client.policy import RateLimit
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.retry import Pace, retry_delay
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import Exchange, Receiver, Transport
from airflow_provider_mcp.client.transports.http_origin import HttpOrigin
from airflow_provider_mcp.client.transports.streamable_http import StreamableHttpTransport
from airflow_provider_mcp.client.wire import Message, encode
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPError, MCPOutcomeUnknownError

log = logging.getLogger(__name__)

T = TypeVar("T")


class Request(Struct, frozen=True):
    method: str
    params: Message
    headers: dict[str, str] | None = None
    questions: Questions | None = None
    call: CallState | None = None

    @property
    def repeatable(self) -> bool:
        return self.call is None or bool(self.call.idempotent and not self.call.spec.consumes)


class Session:
    """Connects on first use. Any number of requests may be in flight at once."""

    def __init__(self, settings: Settings, credentials: Credentials, call_timeout: float, seam: Seam) -> None:
        self.settings, self.seam = settings, seam
        self.call_timeout = call_timeout
        self.retries = True
        self.stays_open = False
        self.is_shared = False
        # Whether calls build on what earlier ones have left in the session, so that it cannot be replaced.
        self.holds_state = False
        self._owns_origin = True
        self._credentials = credentials
        self._channel: Channel | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._connecting = asyncio.Lock()
        self.pace = Pace()

    def join(self, peer: Peer, *, shared: bool = False) -> None:
        """Use an HTTP session that another process opened. A shared one is never replaced or ended."""
        self._channel = self._new_channel("http")
        self._channel.join(peer)
        self.is_shared = self.stays_open = shared

    def with_peer(self, peer: Peer) -> Session:
        """Return another process's session, on the connections of this one."""
        other = Session(self.settings, self._credentials, self.call_timeout, self.seam)
        other._origin, other._owns_origin, other.retries = self._origin, False, self.retries
        other.join(peer, shared=True)
        return other

    @property
    def transport(self) -> str:
        """The transport in use, which for ``http`` may have fallen back."""
        is_legacy = self._channel and not self._channel.transport.is_streamable_http
        return "sse" if is_legacy and self.settings.transport == "http" else self.settings.transport

    @property
    def channel(self) -> Channel | None:
        """None until it has connected."""
        return self._channel

    @property
    def shared_peer(self) -> Peer | None:
        return self._channel.peer if self.is_shared and self._channel else None

    async def respond(self, request_id: str, result: Message) -> None:
        """Answer a request, named by its id as JSON, that the server sent to another process."""
        channel = self._channel or await self._connected()
        await channel.transport.send(encode({"id": json.loads(request_id), "result": result}))

    async def peer(self) -> Peer:
        channel = self._channel or await self._retrying(self._connected, self._deadline(), repeatable=True)
        return channel.peer

    async def mirrors_headers(self) -> bool:
        return (await self.peer()).is_stateless and self.settings.transport == "http"

    async def request(self, request: Request) -> Message:
        await self.peer()  # Starting a server has its own time limit.
        deadline = self._deadline()
        try:
            return await self._retrying(
                lambda: self._attempt(request, deadline), deadline, request.repeatable
            )
        except MCPOutcomeUnknownError as error:
            if request.method == "tools/call":
                raise
            raise MCPConnectionError(str(error)) from None
        except MCPConnectionError as error:
            if request.call and request.call.may_have_run:
                raise MCPOutcomeUnknownError(str(error)) from None
            raise

    async def close(self) -> None:
        try:
            await asyncio.gather(*self._closing, return_exceptions=True)
            if self._channel:
                await self._channel.close(end_session=not self.stays_open)
        finally:
            if self._owns_origin and "_origin" in vars(self):
                await self._origin.close()

    def _deadline(self) -> float:
        return asyncio.get_running_loop().time() + self.call_timeout

    async def _retrying(self, attempt: Callable[[], Awaitable[T]], deadline: float, repeatable: bool) -> T:
        now = asyncio.get_running_loop().time
        for number in itertools.count(1):
            try:
                return await attempt()
            except MCPError as error:
                delay = retry_delay(error, number, repeatable=repeatable) if self.retries else None
                if isinstance(error, Throttled):  # Also when this call gives up: the others must wait too.
                    self.pace.pause(delay or error.retry_after or 0)
                if delay is None:
                    raise
                if now() + delay >= deadline:
                    if isinstance(error, Throttled):
                        wait = f"The next attempt would be in {delay:.0f} s, past call_timeout."
                        raise Throttled(f"{error} {wait}", error.retry_after) from None
                    raise
                cause = self.settings.secrets.scrub(str(error))
                level = logging.DEBUG if self.settings.is_quiet else logging.WARNING
                log.log(level, "Attempt %d failed, next in %.1f s: %s", number, delay, cause)
            await asyncio.sleep(delay)
        raise AssertionError

    async def _attempt(self, request: Request, deadline: float) -> Message:
        started, exchange, channel = time.time(), None, None
        failure: BaseException | None = None
        try:
            try:
                async with asyncio.timeout_at(deadline):
                    channel = await self._ready(request, deadline)
                    exchange = channel.prepare(
                        request.method, request.params, channel.peer.protocol_version, request.headers
                    )
                    return await self._exchange(channel, exchange, request)
            except TimeoutError:
                raise self._timed_out(exchange) from None
        except BaseException as error:
            failure = error
            if isinstance(error, SessionLost) and self.is_shared:
                raise SharedSessionLost(
                    "the server no longer knows the shared session, and a new one would lack its state. "
                    "Clear the task that opens it, with those downstream."
                ) from None
            if isinstance(error, SessionLost) and self.holds_state:
                raise Unreachable(
                    f"the session was lost, and a new one would lack the earlier steps' state: {error}"
                ) from None
            if isinstance(error, SessionLost) and channel and channel is self._channel:
                self._channel = None
                self._closing.add(closing := asyncio.create_task(channel.close(end_session=False)))
                closing.add_done_callback(self._closing.discard)
            if (
                isinstance(error, MCPConnectionError)
                and exchange
                and exchange.sent
                and not request.repeatable
            ):
                raise MCPOutcomeUnknownError(str(error)) from None
            raise
        finally:
            if call := request.call:
                if is_sent := bool(exchange and exchange.sent and not _is_header_mismatch(failure)):
                    call.advance(Stage.SENT)
                cause = None if failure is None else self.settings.secrets.scrub(str(failure)) or "cancelled"
                call.attempts.append(Attempt(started, time.time() - started, cause, is_sent))

    async def _exchange(self, channel: Channel, exchange: Exchange, request: Request) -> Message:
        call = request.call if request.call and request.call.spec.shaping.has_refusals else None
        try:
            result = await self.seam.attempt(exchange, partial(channel.attempt, exchange, request.questions))
        except RpcError as error:
            said = {"code": error.code, "message": error.message, "data": error.data}
            if not (refusal := call and call.spec.shaping.refusal_in(said)):
                raise
        else:
            is_final = result.get("resultType") in (None, "complete") and "task" not in result
            if not (
                is_final
                and call
                and call.listed
                and (refusal := Answer(call.listed, result).refusal(call.spec.shaping))
            ):
                return result
        exchange.sent = False  # On the word of the DAG's author.
        raise Refused(*refusal)

    async def _ready(self, request: Request, deadline: float) -> Channel:
        if (left := self.pace.pause_left) and asyncio.get_running_loop().time() + left >= deadline:
            raise Throttled("the server has asked for a pause.", left)
        await self.pace.pause_ended()
        channel = self._channel or await self._connected()
        if request.questions:
            await channel.transport.listen()
        if request.call and (rate := self.settings.policy.rate_limit):
            await RateLimit.of(self.settings.conn_id).start(rate)
        return channel

    def _timed_out(self, exchange: Exchange | None) -> MCPError:
        limit = f"call_timeout ({self.call_timeout:g} s)"
        if exchange and exchange.sent:
            return MCPOutcomeUnknownError(f"no answer came within {limit}, so the request was cancelled.")
        return MCPConnectionError(f"the request could not be sent within {limit}.")

    async def _connected(self) -> Channel:
        async with self._connecting:
            if self._channel is None:
                settings = self.settings
                is_stdio = settings.transport == "stdio"
                seconds = settings.timeout if is_stdio else min(settings.timeout, self.call_timeout)
                self._channel = await Negotiation(settings, self._new_channel, seconds).connect()
                peer = self._channel.peer
                level = logging.DEBUG if settings.is_quiet else logging.INFO
                log.log(
                    level,
                    "Connected to %s at %s (MCP %s).",
                    settings.secrets.scrub(peer.server),
                    settings.address,
                    peer.protocol_version,
                )
            return self._channel

    def _new_channel(self, kind: str) -> Channel:
        def make_transport(receive: Receiver) -> Transport:
            if kind == "http":
                return StreamableHttpTransport(self.settings, receive, self._origin)
            # Imported here, like all that most calls never need: each task is a new process.
            from airflow_provider_mcp.client.transports.legacy_sse import LegacySseTransport
            from airflow_provider_mcp.client.transports.stdio import StdioTransport

            if kind == "stdio":
                return StdioTransport(self.settings, receive)
            return LegacySseTransport(self.settings, receive, self._origin)

        return Channel(make_transport, self.settings)

    @cached_property
    def _origin(self) -> HttpOrigin:
        return HttpOrigin(self.settings, self._credentials)


def _is_header_mismatch(failure: BaseException | None) -> bool:
    """The protocol has a server check the mirrored headers before it does anything else."""
    return isinstance(failure, RpcError) and failure.code == HEADER_MISMATCH
