"""What a connection allows. No option of a task overrules it."""

from __future__ import annotations

import asyncio
import re
import threading
import time
from fnmatch import fnmatchcase
from typing import ClassVar

from msgspec import Struct

from airflow_provider_mcp.client.extras import Extras, squeezed
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.tool import Tool

POLICIES = ("read_only", "allowed_tools", "rate_limit", "audit_path")
# What people write for them that is not near their spelling.
_LOOKALIKES = {
    "read_only": r".*readonly.*|onlyreads?|(no|allow|deny|block|disable)writes?|writable",
    "allowed_tools": r"(allow|white|den[yi]|disa|block|black|enable|include|exclude|permit)\w*tools?\w*"
    r"|tools?(allow|white|deny|denied|block|black|filter)\w*|(allow|white|deny|block|black)list",
    "rate_limit": r".*ratelimit.*|(max)?rate|(max)?(calls|requests)per(sec|second|minute)|rps|qps",
    "audit_path": r"audit.*",
}


class Policy(Struct, frozen=True):
    read_only: bool = False
    allowed_tools: tuple[str, ...] | None = None
    rate_limit: float | None = None
    audit_path: str | None = None

    def refusal(self, name: str, tool: Tool | None = None) -> str | None:
        """Without the tool's definition, its name alone is judged."""
        globs = self.allowed_tools
        if globs is not None and not any(name == glob or fnmatchcase(name, glob) for glob in globs):
            return f"the connection's allowed_tools ({', '.join(globs) or 'none'}) do not include {name!r}"
        if self.read_only and tool and not tool.read_only:
            return f"the connection has read_only, and the server does not mark {name!r} as read-only"
        return None

    def check(self, name: str, tool: Tool | None = None) -> None:
        if refusal := self.refusal(name, tool):
            raise MCPConfigError(f"{refusal}. Nothing was sent. Ask the connection's owner, or use another.")


def read_policy(extras: Extras, known: tuple[str, ...]) -> Policy:
    for name in extras.unknown(known):
        # For the type http it is a header, such as X-MCP-Readonly.
        is_list_of_tools = squeezed(name) == "tools" and extras.given[name] not in ("*", ["*"])
        if not name.lower().startswith("x-") and (
            meant := "allowed_tools" if is_list_of_tools else _policy_like(name)
        ):
            raise MCPConfigError(
                f"the extra {name!r} looks like a policy, and would guard nothing. Use {meant!r} for that."
            )
    if not isinstance(read_only := extras.switch_or_text("read_only", default=False), bool):
        raise MCPConfigError("the extra 'read_only' must be true or false.")
    globs = [glob for word in extras.words("allowed_tools") for glob in re.findall(r"[^\s,;]+", word)]
    if any(glob.startswith(("!", "^")) for glob in globs):
        raise MCPConfigError("the extra 'allowed_tools' cannot exclude a tool. Name those that it allows.")
    path = extras.text("audit_path")
    if path and (not re.match(r"/|[\w+.-]+://", path) or "{{" in path):
        raise MCPConfigError("the extra 'audit_path' must be an absolute path or a URL, with no template.")
    return Policy(
        read_only,
        None if extras.raw("allowed_tools") is None else tuple(globs),
        None if extras.raw("rate_limit") is None else extras.number("rate_limit", 0),
        path,
    )


def _policy_like(name: str) -> str | None:
    alike = (policy for policy, pattern in _LOOKALIKES.items() if re.fullmatch(pattern, squeezed(name)))
    import difflib  # Only an unknown extra needs it.

    # Closer than a suggestion need be, since "api_path" and "page_limit" are other settings.
    spelt = {squeezed(policy): policy for policy in POLICIES}
    near = difflib.get_close_matches(squeezed(name), spelt, 1, cutoff=0.85)
    near = [one for one in near if one[0] == squeezed(name)[0]]
    return next(alike, None) or (
        spelt[near[0]] if near else "read_only" if squeezed(name) == "policy" else None
    )


class RateLimit:
    """One for each connection in a process, since a task may open many sessions, in many threads."""

    _all: ClassVar[dict[str, RateLimit]] = {}

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_in_queue = self._next_start = 0.0

    @classmethod
    def of(cls, conn_id: str) -> RateLimit:
        return cls._all.setdefault(conn_id, cls())

    async def queue(self, rate: float) -> None:
        """The long wait, which comes before a write's note and does not count towards call_timeout."""
        with self._lock:
            start = max(self._next_in_queue, time.monotonic())
            self._next_in_queue = start + 1 / rate
        await asyncio.sleep(start - time.monotonic())

    async def start(self, rate: float) -> None:
        """Before each attempt. Calls that have shared a note would otherwise leave at once."""
        while True:
            with self._lock:
                if (wait := self._next_start - time.monotonic()) <= 0:
                    self._next_start = time.monotonic() + 1 / rate
                    return
            await asyncio.sleep(wait)
