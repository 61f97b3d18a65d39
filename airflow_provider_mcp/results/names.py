"""The names of fields, however a server spells them."""

from __future__ import annotations

import re


def bare_name(name: object) -> str:
    """``next_cursor``, ``nextCursor`` and ``Next-Cursor`` are one name."""
    return re.sub(r"[^a-z]", "", str(name).lower())
