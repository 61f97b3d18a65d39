"""One transport to one server: single attempts at requests, in the era that was negotiated."""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from airflow_provider_mcp import __version__
from airflow_provider_mcp.client.faults import INTERNAL_ERROR, METHOD_NOT_FOUND, RpcError
from airflow_provider_mcp.client.mirrored_headers import standard_headers
from airflow_provider_mcp.client.questions import ELICIT, NeedsPerson, Questions, Unanswered
from airflow_provider_mcp.client.server_log import ServerLog
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import Exchange, Receiver, Transport
from airflow_provider_mcp.client.wire import (
    META_PREFIX,
    RELATED_TASK,
    STATELESS_VERSIONS,
    SUBSCRIPTION_ID,
    TASKS_EXTENSION,
    Message,
    as_object,
    encode,
)
from airflow_provider_mcp.exceptions import MCPError, MCPProtocolError

log = logging.getLogger(__name__)

CLIENT_INFO = {"name": "airflow-provider-mcp", "version": __version__}
CAPABILITIES: Message = {"elicitation": {"form": {}}}
_STATELESS_META = {
    META_PREFIX + "clientInfo": CLIENT_INFO,
    META_PREFIX + "clientCapabilities": CAPABILITIES | {"extensions": {TASKS_EXTENSION: {}}},
    META_PREFIX + "logLevel": "info",
}
_CANCEL_SECONDS = 2.0


def stateless_meta(version: str) -> Message:
    return _STATELESS_META | {META_PREFIX + "protocolVersion": version}


class Peer(Struct, frozen=True):
    """What negotiation found. With it, another process can join the same HTTP session."""

    protocol_version: str
    server: str = "unnamed server"
    capabilities: dict[str, Any] = field(default_factory=dict)
    session_id: str | None = None

    @property
    def is_stateless(self) -> bool:
        return self.protocol_version in STATELESS_VERSIONS


class Channel:
    peer: Peer

    def __init__(self, make_transport: Callable[[Receiver], Transport], settings: Settings) -> None:
        self.transport = make_transport(self._receive)
        self._log = ServerLog(settings)
        self._ids = itertools.count(1)
        self._takes_requests = True
        self._asking: dict[Exchange, Questions] = {}
        self.on_resource_updated: Callable[[str], None] | None = None
        # By the id of its request, who hears of each stream of events.
        self.event_streams: dict[int, Callable[[Message], None]] = {}
        self._replies: set[asyncio.Task[None]] = set()

    def settle(self, peer: Peer) -> None:
        self.peer = peer
        self._takes_requests = not peer.is_stateless
        self.transport.protocol_version = peer.protocol_version
        self.transport.session_id = peer.session_id

    def join(self, peer: Peer) -> None:
        self.settle(peer)
        # Ids must be unique in a session, and other processes use this one too.
        self._ids = itertools.count(random.SystemRandom().randrange(2**20, 2**30))

    def prepare(
        self, method: str, params: Message, version: str, headers: dict[str, str] | None = None
    ) -> Exchange:
        request_id = next(self._ids)
        meta = dict(params.get("_meta", {}))
        if method == "tools/call":
            meta["progressToken"] = request_id
        sent_headers = {}
        if version in STATELESS_VERSIONS:
            meta |= stateless_meta(version)
            sent_headers = standard_headers(version, method, params) | (headers or {})
        body = encode(
            {"id": request_id, "method": method, "params": params | ({"_meta": meta} if meta else {})}
        )
        return Exchange(request_id, body, sent_headers, starts_task="task" in params)

    async def ask(self, exchange: Exchange) -> Message:
        """Return the result of a request that is never cancelled at the server."""
        response = await self.transport.request(exchange)
        if response.get("error") is not None:
            raise RpcError(response["error"])
        if not isinstance(response.get("result"), dict):
            raise MCPProtocolError("the server's response holds no result object.")
        return as_object(response["result"])

    async def attempt(self, exchange: Exchange, questions: Questions | None) -> Message:
        if questions:
            self._asking[exchange] = questions
        try:
            return await self.ask(exchange)
        except asyncio.CancelledError:
            # For a stateless HTTP server, the closed stream is the cancellation.
            is_cancelled = self.peer.is_stateless and self.transport.is_streamable_http
            if exchange.sent and not is_cancelled and not exchange.starts_task:
                with suppress(MCPError, TimeoutError):
                    async with asyncio.timeout(_CANCEL_SECONDS):
                        await self.notify("notifications/cancelled", {"requestId": exchange.id})
            raise
        finally:
            self._asking.pop(exchange, None)

    async def notify(self, method: str, params: Message | None = None) -> None:
        await self.transport.send(encode({"method": method} | ({"params": params} if params else {})))

    async def close(self, *, end_session: bool = True) -> None:
        self._log.report_left_out()
        for reply in self._replies:
            reply.cancel()
        await asyncio.gather(*self._replies, return_exceptions=True)
        await self.transport.close(end_session=end_session)

    def _receive(self, message: Message, exchange: Exchange | None) -> None:
        if message.get("id") is None:
            if message["method"] == "notifications/resources/updated" and self.on_resource_updated:
                self.on_resource_updated(str(as_object(message.get("params")).get("uri")))
            if str(message["method"]).startswith("notifications/events/"):
                named = as_object(as_object(message.get("params")).get("_meta")).get(SUBSCRIPTION_ID)
                for request_id, hear in self.event_streams.items():
                    if str(request_id) == str(exchange.id if exchange else named):
                        hear(message)
            self._log.notification(message)
            return
        if not self._takes_requests:
            log.warning("The server sent a request, which MCP %s does not allow.", self.peer.protocol_version)
            return
        candidates = [self._asking[exchange]] if exchange in self._asking else list(self._asking.values())
        if (response := _response_to(message, candidates)) is None:
            return
        reply = asyncio.create_task(self._reply(message, response))
        self._replies.add(reply)
        reply.add_done_callback(self._replies.discard)

    async def _reply(self, request: Message, response: Message) -> None:
        try:
            await self.transport.send(encode({"id": request["id"], **response}))
        except MCPError as error:
            log.warning("Could not answer the server's request: %s", error)


def _response_to(request: Message, candidates: list[Questions]) -> Message | None:
    """
    Return the response to a server's request, or None if a person will give it later.

    ``candidates`` are the calls that it may belong to.
    """
    if request["method"] == "ping":
        return {"result": {}}
    if request["method"] != ELICIT:
        return {"error": {"code": METHOD_NOT_FOUND, "message": "This client does not offer that method."}}
    if not candidates or any(other.answers != candidates[0].answers for other in candidates):
        log.warning("The server asked a question, and it is not clear for which call. It gets no answer.")
        return {"error": {"code": INTERNAL_ERROR, "message": "The question belongs to no single call."}}
    question = as_object(request.get("params"))
    task = as_object(question.get("_meta")).get(RELATED_TASK)
    # A task lives on without this process, and so does its question.
    if candidates[0].asks_person and task:
        candidates[0].unanswered = NeedsPerson({json.dumps(request["id"]): question})
        return None
    try:
        result = candidates[0].reply(question)
    except Unanswered as error:
        for questions in candidates:
            questions.unanswered = error
        result = {"action": "cancel"}
    return {"result": result | ({"_meta": {RELATED_TASK: task}} if task else {})}
