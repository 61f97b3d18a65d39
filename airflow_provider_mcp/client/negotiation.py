"""Finds the transport and protocol era that a server speaks."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from airflow_provider_mcp.client.channel import CAPABILITIES, CLIENT_INFO, Channel, Peer
from airflow_provider_mcp.client.faults import (
    UNSUPPORTED_VERSION,
    Forbidden,
    Rejected,
    RpcError,
    Unauthorized,
    Unreachable,
)
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.wire import HANDSHAKE_VERSIONS, META_PREFIX, STATELESS_VERSIONS, as_object
from airflow_provider_mcp.exceptions import (
    MCPConfigError,
    MCPConnectionError,
    MCPError,
    MCPOutcomeUnknownError,
    MCPProtocolError,
)

_PROBE_SECONDS = 3.0
_NO_ENDPOINT = (400, 404, 405)


class Negotiation:
    def __init__(self, settings: Settings, new_channel: Callable[[str], Channel], seconds: float) -> None:
        self._settings = settings
        self._new_channel = new_channel
        self._seconds = seconds
        self._patience = min(_PROBE_SECONDS, seconds / 3)
        self._handshake_version = settings.protocol_version or HANDSHAKE_VERSIONS[0]
        # Gateways deny methods that they do not know, so this counts only if the handshake fails too.
        self._denial: Forbidden | Unauthorized | None = None

    async def connect(self) -> Channel:
        try:
            async with asyncio.timeout(self._seconds):
                return await self._connect()
        except TimeoutError:
            raise Unreachable(
                f"{self._settings.address} did not answer within {self._seconds:g} s. "
                "If it is slow to start, raise the connection's extra 'timeout'."
            ) from None
        except MCPOutcomeUnknownError as error:
            is_stdio = self._settings.transport == "stdio"
            raise (Unreachable if is_stdio else MCPConnectionError)(str(error)) from None

    async def _connect(self) -> Channel:
        transport, pinned = self._settings.transport, self._settings.protocol_version
        if pinned in STATELESS_VERSIONS:
            return await self._over(transport, self._discover_pinned)
        try:
            return await self._over(
                transport, self._handshake if pinned or transport == "sse" else self._either
            )
        except MCPOutcomeUnknownError:
            if transport != "stdio" or pinned:
                raise
            # Some servers exit when the first message is not "initialize".
            return await self._over(transport, self._handshake)
        except (Rejected, RpcError) as error:
            if transport == "http" and (error.status in (404, 405) or isinstance(error, Rejected)):
                return await self._fall_back_to_sse(error)
            raise self._refused(error) from None

    async def _fall_back_to_sse(self, refusal: Rejected | RpcError) -> Channel:
        if refusal.status in _NO_ENDPOINT:
            try:
                async with asyncio.timeout(self._seconds / 2):
                    return await self._over("sse", self._handshake)
            except (MCPProtocolError, MCPOutcomeUnknownError, TimeoutError):
                pass
        raise self._refused(refusal) from None

    def _refused(self, error: Rejected | RpcError) -> MCPError:
        if self._denial:
            return self._denial
        if error.status in (404, 405) or isinstance(error, Rejected):
            return MCPConfigError(f"{error} Check that the URL is the server's MCP endpoint, often /mcp.")
        if error.code == UNSUPPORTED_VERSION and self._settings.protocol_version:
            return self._wrong_pin(str(error))
        return MCPConnectionError(f"the handshake failed: {error}")

    def _wrong_pin(self, cause: str) -> MCPConfigError:
        return MCPConfigError(
            f"the extra 'protocol_version' asks for {self._settings.protocol_version}, "
            f"but {cause.rstrip('.')}. Remove it to have the version detected."
        )

    async def _over(self, transport: str, greet: Callable[[Channel], Awaitable[None]]) -> Channel:
        channel = self._new_channel(transport)
        try:
            await channel.transport.open()
            await greet(channel)
        except BaseException:
            await channel.close()
            raise
        return channel

    async def _either(self, channel: Channel) -> None:
        probe = asyncio.create_task(self._probe(channel))
        try:
            # A silent server may be an old one, or one that is still starting: let the handshake decide.
            await asyncio.wait([probe], timeout=self._patience)
            if probe.done() and (peer := probe.result()):
                channel.settle(peer)
                return
            try:
                await self._handshake(channel)
            except Unauthorized as error:
                # The probe's error also says why the credentials could not be renewed.
                raise (self._denial if isinstance(self._denial, Unauthorized) else error) from None
            except (RpcError, Rejected):
                await asyncio.wait([probe], timeout=self._patience)
                if not probe.done() or not (peer := probe.result()):
                    raise
                channel.settle(peer)
        finally:
            probe.cancel()
            await asyncio.gather(probe, return_exceptions=True)

    async def _probe(self, channel: Channel) -> Peer | None:
        try:
            return await self._discover(channel)
        except MCPProtocolError:
            return None
        except (Forbidden, Unauthorized) as denial:
            self._denial = denial
            return None
        except MCPOutcomeUnknownError:
            if self._settings.transport == "stdio":
                raise
            return None

    async def _discover_pinned(self, channel: Channel) -> None:
        try:
            peer = await self._discover(channel)
        except (Rejected, RpcError) as error:
            raise self._wrong_pin(str(error)) from None
        if peer is None:
            raise self._wrong_pin("the server does not offer it")
        channel.settle(peer)

    async def _discover(self, channel: Channel, *, may_repeat: bool = True) -> Peer | None:
        version = STATELESS_VERSIONS[0]
        try:
            result = await channel.ask(channel.prepare("server/discover", {}, version))
        except RpcError as error:
            if error.code != UNSUPPORTED_VERSION:
                raise
            offered = as_object(error.data).get("supported")
            if self._choose(offered) in STATELESS_VERSIONS and may_repeat:
                return await self._discover(channel, may_repeat=False)
            return None
        if self._choose(result.get("supportedVersions")) != version:
            return None
        info = as_object(result.get("_meta")).get(META_PREFIX + "serverInfo") or result.get("serverInfo")
        return Peer(version, self._server_name(info), as_object(result.get("capabilities")))

    def _choose(self, offered: Any) -> str | None:
        """Return the newest version that both sides speak, and note it for a handshake."""
        if not isinstance(offered, list) or not offered:
            return None
        ours = STATELESS_VERSIONS + HANDSHAKE_VERSIONS
        mutual = next((version for version in ours if version in offered), None)
        if mutual is None:
            raise MCPConfigError(f"the server speaks MCP {offered}, and this provider speaks {list(ours)}.")
        if mutual in HANDSHAKE_VERSIONS:
            self._handshake_version = mutual
        return mutual

    async def _handshake(self, channel: Channel) -> None:
        wanted = self._handshake_version
        params = {"protocolVersion": wanted, "capabilities": CAPABILITIES, "clientInfo": CLIENT_INFO}
        exchange = channel.prepare("initialize", params, wanted)
        exchange.renews_credentials = not isinstance(self._denial, Unauthorized)  # The probe has tried that.
        result = await channel.ask(exchange)
        version = result.get("protocolVersion")
        if self._settings.protocol_version not in (None, version):
            raise self._wrong_pin(f"the server answers with {version}")
        if version not in HANDSHAKE_VERSIONS:
            raise MCPConfigError(f"the server speaks MCP {version!r}, which this provider does not know.")
        server = self._server_name(result.get("serverInfo"))
        channel.settle(
            Peer(version, server, as_object(result.get("capabilities")), channel.transport.session_id)
        )
        await channel.notify("notifications/initialized")

    def _server_name(self, info: Any) -> str:
        name, version = as_object(info).get("name") or "unnamed server", as_object(info).get("version") or ""
        return self._settings.secrets.scrub(f"{name} {version}".strip())[:200]
