"""A server run as a child process: one message a line on its stdin and stdout."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections import deque
from typing import cast

from airflow_provider_mcp.client.questions import ELICIT
from airflow_provider_mcp.client.server_log import MAX_LINE
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.transports.base import DuplexTransport, Exchange, Receiver
from airflow_provider_mcp.client.wire import Message, decode, find_messages, too_large
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutcomeUnknownError

GRACE_SECONDS = 1.0

# Its stdin closes when we die, however we die. It runs apart from our group, which may be killed as a whole.
_WATCHDOG = f"""
import os, sys, time
os.read(0, 1)
try:
    os.killpg(int(sys.argv[1]), {signal.SIGTERM:d})
    time.sleep({GRACE_SECONDS})
    os.killpg(int(sys.argv[1]), {signal.SIGKILL:d})
except OSError:
    pass
"""
INHERITED_VARIABLES = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_MAX_STDERR_LINE = 64 * 1024
# The exit and the ends of the pipes are reported in any order, and a grandchild may hold a pipe open.
_LAST_WORDS_SECONDS = 0.25
# An answer amid other text may be a log line's quotation, so one on a line of its own gets time to win.
_QUOTATION_SECONDS = 0.25


class ProcessGroup:
    def __init__(self, leader: int, exited: asyncio.Event) -> None:
        self._leader = leader
        self._exited = exited
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(leader)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    async def end(self) -> None:
        """Give the leader time to notice its closed stdin, then terminate, then kill."""
        try:
            await self._wait()
            self._signal(signal.SIGTERM)
            await self._wait()
        finally:
            self.kill()
        await self._wait()

    def kill(self) -> None:
        # Only once: afterwards the group's number may belong to a stranger.
        if self._watchdog.returncode is None:
            self._signal(signal.SIGKILL)
            with self._watchdog:
                self._watchdog.kill()

    async def _wait(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self._exited.wait()

    def _signal(self, number: signal.Signals) -> None:
        if self._watchdog.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader, number)


class StdioTransport(DuplexTransport, asyncio.SubprocessProtocol):
    def __init__(self, settings: Settings, receive: Receiver) -> None:
        super().__init__(settings, receive)
        self._partial = {_STDOUT: bytearray(), _STDERR: bytearray()}
        self._last_stderr: deque[str] = deque(maxlen=10)
        self._own_messages: deque[Message] = deque(maxlen=100)
        self._held: dict[str, Message] = {}
        self._exited = asyncio.Event()
        self._group: ProcessGroup | None = None

    async def open(self) -> None:
        settings = self._settings
        if settings.cwd and not os.path.isdir(settings.cwd):  # noqa: ASYNC240
            raise MCPConfigError(f"the extra 'cwd' names {settings.cwd!r}, which is not a folder.")
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                settings.command,
                *settings.args,
                stderr=subprocess.PIPE,
                env=inherited | settings.env,
                cwd=settings.cwd,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise MCPConfigError(
                f"the command {settings.command!r} cannot be started: {cause}. "
                "It must be installed on the worker and be on its PATH."
            ) from None

    async def send(self, body: bytes) -> None:
        self._own_messages.extend(decode(body.decode()))
        self._write(body)

    async def _send_request(self, exchange: Exchange) -> None:
        exchange.sent = True
        self._write(exchange.body)

    def _write(self, body: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(body + b"\n")

    async def close(self, *, end_session: bool = True) -> None:
        if self._group is None:
            return
        self._stdin.close()
        try:
            await self._group.end()
        finally:
            self._process.close()
            self._log.report_left_out()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(_STDIN))
        self._group = ProcessGroup(self._process.get_pid(), self._exited)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDOUT and self._broken:
            return
        line = self._partial[fd]
        limit = self._settings.max_response_bytes if fd == _STDOUT else _MAX_STDERR_LINE
        for piece in data.splitlines(keepends=True):
            line += piece
            if fd == _STDOUT and len(line) > limit:
                line.clear()
                self._break(too_large(limit))
                return
            if piece.endswith(b"\n") or len(line) > limit:
                self._take_line(fd)

    def _take_line(self, fd: int) -> None:
        text = self._partial[fd].decode("utf-8-sig", "replace")
        self._partial[fd].clear()
        if fd == _STDOUT:
            self._take(text)
        elif text := text.rstrip():
            self._last_stderr.append(text)
            self._log.write(f"Server stderr: {text}")

    def _take_stray(self, text: str) -> None:
        """A print with no line break shares its line with a message. Servers also log what they were sent."""
        stray, position = [], 0
        for message, start, end in find_messages(text):
            key = str(message.get("id"))
            if message.get("method") in ("ping", ELICIT):
                self._deliver(message)
            elif "method" not in message and key in self._waiting and message not in self._own_messages:
                self._held[key] = message
                asyncio.get_running_loop().call_later(_QUOTATION_SECONDS, self._release, key)
            else:
                continue
            stray.append(text[position:start])
            position = end
        super()._take_stray("".join(stray) + text[position:])

    def _release(self, key: str) -> None:
        if message := self._held.pop(key, None):
            self._deliver(message)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != _STDIN:
            self._take_line(fd)
        if fd == _STDOUT:
            asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self._report_end)

    def process_exited(self) -> None:
        self._exited.set()
        asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self._report_end)

    def connection_lost(self, exc: Exception | None) -> None:
        self._report_end()

    def _report_end(self) -> None:
        for key in list(self._held):
            self._release(key)
        code = self._process.get_returncode()
        if code is None:
            end = "closed its stdout"
        else:
            end = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        stderr = "".join(f"\n  {self._settings.secrets.scrub(line)[:MAX_LINE]}" for line in self._last_stderr)
        last_words = f" Its last lines on stderr:{stderr}" if stderr else ""
        self._break(MCPOutcomeUnknownError(f"the server {self._settings.command!r} {end}.{last_words}"))
