"""``login``."""

from __future__ import annotations

import argparse
import asyncio
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO
from urllib.parse import parse_qsl, urlsplit

from airflow.configuration import conf

from airflow_provider_mcp.cli.output import write_text
from airflow_provider_mcp.cli.target import connector_for, open_airflow
from airflow_provider_mcp.client.auth.grant import Grant
from airflow_provider_mcp.client.auth.sign_in import begin, can_sign_in, end
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.state.sign_in import SignInStore
from airflow_provider_mcp.state.store import read

_PAGE = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nGo back to the terminal."


def login(options: argparse.Namespace, out: TextIO) -> None:
    open_airflow()
    connector = connector_for(options)
    settings, store = connector.settings, SignInStore(connector.conn_id)
    with ErrorScope(connector.conn_id, secrets=settings.secrets).failures():
        if not can_sign_in(settings):
            raise MCPConfigError("login is for an HTTP connection that has no token or password of its own.")
        read(store.name)  # Fails now, and not after the person has signed in.
        grant = asyncio.run(_sign_in(settings, store, options))
        asyncio.run(store.save_first(grant))
    if not grant.refresh_token:
        print("Warning: the server gave no refresh token, so the sign-in will expire.", file=sys.stderr)
    if not conf.get("core", "fernet_key", fallback=""):
        print("Warning: Airflow has no [core] fernet_key, so the Variable is not encrypted.", file=sys.stderr)
    write_text(out, f"Signed in at {grant.issuer}. The tokens are in the Variable {store.name!r}.")


async def _sign_in(settings: Settings, store: SignInStore, options: argparse.Namespace) -> Grant:
    loop = asyncio.get_running_loop()
    replies: asyncio.Queue[dict[str, str]] = asyncio.Queue()

    def take(url: str) -> None:
        if "state" in (query := dict(parse_qsl(urlsplit(url.strip()).query))):
            loop.call_soon_threadsafe(replies.put_nowait, query)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, IndexError, asyncio.LimitOverrunError):
            request = await reader.readuntil(b"\r\n\r\n")
            writer.write(_PAGE)
            take(request.decode().split()[1])
        writer.close()

    async def visit(url: str) -> dict[str, str]:
        print(f"Open this address to sign in:\n\n  {url}\n", file=sys.stderr)
        print(
            "If the browser is on another machine, paste here the address that it ends on.", file=sys.stderr
        )
        threading.Thread(target=_read_pasted, args=(take,), daemon=True).start()
        if not options.no_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        try:
            async with asyncio.timeout(options.timeout):
                return await replies.get()
        except TimeoutError:
            raise MCPAuthError(f"nobody signed in within {options.timeout:g} s.") from None

    try:
        listener = await asyncio.start_server(serve, "127.0.0.1", options.port)
    except (OSError, OverflowError) as error:
        raise MCPConfigError(f"port {options.port} cannot be used: {error}") from None
    try:
        redirect_uri = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/callback"
        address, pending = await begin(settings, store, redirect_uri, options.scope)
        return await end(settings, pending, await visit(address))
    finally:
        listener.close()


def _read_pasted(take: Callable[[str], None]) -> None:
    # Unbuffered: Python cannot exit while a thread holds the lock of sys.stdin.
    with (
        suppress(OSError, ValueError, RuntimeError),
        open(sys.stdin.fileno(), "rb", 0, closefd=False) as lines,
    ):
        for line in lines:
            take(line.decode())
