"""A server's text made fit to show: short in an error, whatever its size, and inert on a page."""

from __future__ import annotations

import re
import reprlib
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError

_SHORT = reprlib.Repr()
_SHORT.maxlevel = 3
_SHORT.maxdict = 12
_SHORT.maxstring = _SHORT.maxother = 300
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_MARKUP = (("&", "&amp;"), ("<", "&lt;"), *((mark, "\\" + mark) for mark in "\\`*_[]{}|#$~"))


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


def plain_text(text: str) -> str:
    """Without the characters that a database or a page cannot hold."""
    return text if text.isprintable() else _UNPRINTABLE.sub(" ", text)


def escape_markdown(text: str, *, cleaned: bool = False) -> str:
    text = text if cleaned else plain_text(text)
    for mark, escaped in _MARKUP:
        if mark in text:
            text = text.replace(mark, escaped)
    return text
