"""A server's text, made fit for Airflow's database and pages."""

from __future__ import annotations

import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_MARKUP = (("&", "&amp;"), ("<", "&lt;"), *((mark, "\\" + mark) for mark in "\\`*_[]{}|#$~"))


def plain_text(text: str) -> str:
    """Without the characters that a database or a page cannot hold."""
    return text if text.isprintable() else _UNPRINTABLE.sub(" ", text)


def escape_markdown(text: str, *, cleaned: bool = False) -> str:
    text = text if cleaned else plain_text(text)
    for mark, escaped in _MARKUP:
        if mark in text:
            text = text.replace(mark, escaped)
    return text
