"""A server's note, under its data, that it left some of the data out."""

from __future__ import annotations

import re

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.results.excerpts import show

LEFT_OUT = re.compile(
    r"\d shown\)|showing (?:only )?(?:the )?first \d|\d more rows?\b"
    r"|(?<!not )\btruncated\b(?!\W*+(?:false|no)\b)",
    re.IGNORECASE,
)


def check_complete(below: str) -> None:
    """Refuse data if the text below it says that some is missing."""
    if note := LEFT_OUT.search(below):
        line = below[below.rfind("\n", 0, note.start()) + 1 :].partition("\n")[0]
        raise MCPOutputError(
            f"the server left out part of the data: {show(line, 200)}. Ask the tool for less. To accept a "
            "part, pick the text with parse_from, or read it with Regex."
        )
