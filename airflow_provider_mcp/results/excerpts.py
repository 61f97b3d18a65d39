"""Short views of a result for error messages, at a cost that does not grow with the result."""

from __future__ import annotations

import reprlib
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError

_SHORT = reprlib.Repr()
_SHORT.maxlevel = 3
_SHORT.maxdict = 12
_SHORT.maxstring = _SHORT.maxother = 300


def cut(text: str, limit: int = 1000) -> str:
    """Return the start of a text, and say how much is left out."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}... ({len(text) - limit:,} more characters)"


def show(value: Any, limit: int = 1000) -> str:
    """Return a short ``repr``, in which a stray space or line break can be seen."""
    if isinstance(value, str):
        more = len(value) - limit
        return repr(value[:limit]) + (f"... ({more:,} more characters)" if more > 0 else "")
    try:
        return cut(_SHORT.repr(value), limit)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return f"a very large {type(value).__name__}"


def unreadable(cause: str, text: str) -> MCPOutputError:
    """Return the error for a text that a parser cannot read."""
    return MCPOutputError(f"{cause} The text was: {show(text)}")
