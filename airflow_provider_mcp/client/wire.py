"""JSON-RPC messages as bytes, and the protocol's names."""

from __future__ import annotations

import gc
import json
import re
from typing import Any

import msgspec

from airflow_provider_mcp.exceptions import MCPArgumentError, MCPProtocolError

Message = dict[str, Any]

STATELESS_VERSIONS = ("2026-07-28",)
HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
META_PREFIX = "io.modelcontextprotocol/"
EVENTS_EXTENSION = META_PREFIX + "events"
SUBSCRIPTION_ID = META_PREFIX + "subscriptionId"
TASKS_EXTENSION = META_PREFIX + "tasks"
RELATED_TASK = META_PREFIX + "related-task"
MAX_NESTING = 256
# Each false start can cost a pass over the line.
_MAX_FALSE_STARTS = 32
_OBJECT_START = r'\{\s*"(?=((?:jsonrpc|id|result|error)")?)'

# Unlike json.dumps, msgspec can write a Decimal as a bare number with all its digits.
_encoder = msgspec.json.Encoder(decimal_format="number")


def encode(message: Message) -> bytes:
    try:
        return _encoder.encode({"jsonrpc": "2.0", **message})
    except (TypeError, ValueError) as error:
        raise MCPArgumentError(f"the request cannot be written as JSON: {error}.") from None


def decode(text: str) -> list[Message]:
    """Return the JSON-RPC messages in ``text``: none if it is something else, several if it is a batch."""
    too_deep = MCPProtocolError(f"the server's answer is nested more than {MAX_NESTING} levels deep.")
    try:
        parsed = _parse(text)
    except ValueError:
        return []
    except RecursionError:
        raise too_deep from None
    if _is_too_deep(parsed):
        raise too_deep
    return [entry for entry in (parsed if isinstance(parsed, list) else [parsed]) if _is_message(entry)]


def find_messages(line: str) -> list[tuple[Message, int, int]]:
    """Return the messages that stand amid other text, each with its start and end."""
    found: list[tuple[Message, int, int]] = []
    if '"jsonrpc"' not in line:
        return found
    search, decoder = re.compile(_OBJECT_START).search, json.JSONDecoder()
    end = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (opening := search(line, end)):
        start = opening.start()
        try:
            entry, end = decoder.raw_decode(line, start)
        except (ValueError, RecursionError) as error:
            false_starts += 1
            # What lies inside a broken message is its data, and no message.
            end = max(start + 1, getattr(error, "pos", 0) if opening[1] else 0)
        else:
            if "jsonrpc" in entry and _is_message(entry) and not _is_too_deep(entry):
                found.append((entry, start, end))
    return found


def _parse(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError):  # It is a ValueError only since msgspec 0.21.
        # Several times slower, but it accepts the NaN and lone surrogates that real servers send.
        return json.loads(text)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        # The members of every list and dict of one level, gathered in C.
        level = gc.get_referents(*level)
        if not level:
            return False
    return True


def _is_message(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    if "jsonrpc" in entry:
        return "method" in entry or "result" in entry or "error" in entry
    return "id" in entry and ("result" in entry or "error" in entry)


def as_object(value: Any) -> dict[str, Any]:
    """Read an optional object of a server's message, where anything else counts as empty."""
    return value if isinstance(value, dict) else {}


def too_large(limit: int) -> MCPProtocolError:
    return MCPProtocolError(
        f"the server's answer is larger than {limit:,} bytes. "
        "Ask for less, or raise the connection's extra 'max_response_bytes'."
    )
