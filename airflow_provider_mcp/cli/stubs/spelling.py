"""
A server's text in Python source.

Only printable characters are ever written, and inside quotes every backslash and quote is escaped.
"""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Collection


def is_name(text: str) -> bool:
    """Whether it means itself in a class's body, where Python normalizes names and mangles ``__x``."""
    return (
        text.isidentifier()
        and text.isprintable()
        and not keyword.iskeyword(text)
        and not text.startswith("__")
        and unicodedata.is_normalized("NFKC", text)
    )


def attributes_of(tools: Collection[str]) -> dict[str, str]:
    """The attribute by which ``MCPTools`` finds each tool, for those that have one."""
    spelt = {tool: re.sub(r"\W", "_", tool) for tool in tools}
    uses = Counter(spelt.values())
    return {
        tool: name
        for tool, name in spelt.items()
        if is_name(name) and not name.startswith("_") and (name == tool or uses[name] == 1)
    }


def literals(texts: Collection[str]) -> list[str]:
    """Text that cannot be printed is left out, so each use needs ``str`` beside these."""
    return [f'"{_escaped(text)}"' for text in texts if text.isprintable()]


def docstring(text: str, indent: str) -> list[str]:
    """``indent`` must not be empty: mypy obeys a line that starts with ``# mypy:``, even in a string."""
    lines = [_escaped(_printable(line)).rstrip() for line in text.strip().splitlines()]
    if len(lines) <= 1:
        return [f'{indent}"""{line}"""' for line in lines if line]
    return [line and indent + line for line in ('"""', *lines, '"""')]


def _printable(line: str) -> str:
    return line if line.isprintable() else "".join(char if char.isprintable() else " " for char in line)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
