"""What an HTTP reply that is not an MCP answer means."""

from __future__ import annotations

import html
import re
import time
from email.utils import mktime_tz, parsedate_tz

from httpx import Headers, codes

from airflow_provider_mcp.client.faults import (
    Forbidden,
    Rejected,
    RpcError,
    SessionLost,
    Throttled,
    Unauthorized,
)
from airflow_provider_mcp.client.transports.reply import Reply
from airflow_provider_mcp.client.wire import decode
from airflow_provider_mcp.exceptions import (
    MCPAuthError,
    MCPConnectionError,
    MCPError,
    MCPOutcomeUnknownError,
    MCPProtocolError,
)

# Not compiled here: most tasks never see a refusal.
_LOGIN = r"""(?i)type=["']?password|\b(sign|log)[ -]?[io]n\b"""
_UNKNOWN_SESSION = (
    r"(?i)(no|no valid|invalid|unknown|could not find|no transport found for) session"
    r"|session (id )?(is |has been |has |was )?(not found|expired|terminated|unknown|invalid)"
)


def is_challenge(status: int, headers: Headers) -> bool:
    """Whether the server asks for other credentials, which it does before any work."""
    return status == 401 or (status == 403 and "insufficient_scope" in headers.get("www-authenticate", ""))


def proves_not_run(reply: Reply, body: str, *, had_session: bool) -> bool:
    """With challenges and followed redirects, these are the answers that docs/writes.md lists."""
    return _is_throttling(reply) or (had_session and _says_session_is_lost(reply, body))


def _is_throttling(reply: Reply) -> bool:
    return reply.status == 429 or (
        reply.status == 503 and _seconds(reply.headers.get("retry-after")) is not None
    )


def _says_session_is_lost(reply: Reply, body: str) -> bool:
    # The specification says 404, but widely copied sample servers answer 400.
    return (
        reply.status in (400, 404) and not _is_page(reply, body) and bool(re.search(_UNKNOWN_SESSION, body))
    )


def status_fault(reply: Reply, body: str, address: str, *, had_session: bool, auth_advice: str) -> MCPError:
    status = reply.status
    said = f"{address} answered HTTP {status} {codes.get_reason_phrase(status)}".rstrip() + _gist(reply, body)
    retry_after = _seconds(reply.headers.get("retry-after"))
    if status in (401, 403):
        return (Unauthorized if status == 401 else Forbidden)(f"{said}. {auth_advice}")
    if status == 407:
        return MCPAuthError(f"{said}. Put the proxy's login and password in the extra 'proxy'.")
    if _is_throttling(reply):
        return Throttled(f"{said}.", retry_after)
    if status >= 500:
        return MCPOutcomeUnknownError(f"{said}.")
    if status in (408, 425):
        return MCPConnectionError(f"{said}.")
    if had_session and _says_session_is_lost(reply, body):
        return SessionLost(f"{address} no longer knows the session (HTTP {status}).")
    if had_session and status in (404, 410):
        return SessionLost(f"{said}.")
    for message in decode(body):
        if "error" in message:
            return RpcError(message["error"], status, address)
    return Rejected(f"{said}.", status)


def not_mcp(reply: Reply, body: str, address: str) -> MCPError:
    """The fault for a success status whose body holds no response."""
    if _is_page(reply, body) and re.search(_LOGIN, body):
        return MCPAuthError(
            f"{address} answered with a login page{_title(body)}, not MCP. "
            "A gateway wants a person to sign in: give the connection a token or header that it accepts."
        )
    if not body.strip():
        return MCPOutcomeUnknownError(f"{address} answered HTTP {reply.status} with no response in it.")
    return MCPProtocolError(
        f"the answer of {address} is not an MCP response to the request{_gist(reply, body)}. "
        "Check that the URL is the server's MCP endpoint."
    )


def _gist(reply: Reply, body: str) -> str:
    if _is_page(reply, body):
        return f" with a web page{_title(body)}, perhaps from a proxy or gateway"
    words = " ".join(body[:1000].split())
    return f": {words[:300].rstrip('.')}" if words else ""


def _is_page(reply: Reply, body: str) -> bool:
    return reply.content_type == "text/html" and "<" in body[:200]


def _title(page: str) -> str:
    found = re.search(r"<(?:title|h1)[^<>]{0,200}>([^<]{1,200})<", page, re.I)
    return f" ({' '.join(html.unescape(found[1]).split())!r})" if found else ""


def _seconds(retry_after: str | None) -> float | None:
    if retry_after and re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    moment = parsedate_tz(retry_after)
    return max(0.0, mktime_tz(moment) - time.time()) if moment else None
