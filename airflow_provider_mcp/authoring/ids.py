"""Airflow ids for names that servers chose."""

from __future__ import annotations

import hashlib
import re

_VALID = re.compile(r"[\w-]+(?:\.[\w-]+)*")
# Two of these and a separator fit Airflow's 250 characters, with room for a task group.
MAX_LENGTH = 100


def valid_id(name: str) -> str:
    """A valid name is kept. Any other gets a hash of itself, so no id depends on which other names exist."""
    if len(name) <= MAX_LENGTH and _VALID.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    readable = re.sub(r"[^\w-]+", "_", name[: MAX_LENGTH - 9]).strip("_")
    return f"{readable or 'tool'}-{digest}"
