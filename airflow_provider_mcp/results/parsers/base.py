"""What every parser shares: equality, a stable ``repr``, and the cleaning of its text."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.results.excerpts import show, unreadable

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*+m")
_FENCE = re.compile(r"^[ \t]*+```++([^`\n]*+)\n", re.MULTILINE)


class Parser(ABC):
    """A ``callable(text)`` that is described in full by the options it was built with."""

    # Such a parser gives [] for blank text.
    gives_list = False

    def __init__(self, **options: Any) -> None:
        # Every option's default is empty, so these are the ones that the user gave.
        self._options = {name: value for name, value in options.items() if value}

    @abstractmethod
    def __call__(self, text: str) -> Any:
        """Return the fields of the text, or raise :class:`MCPOutputError`."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other)["_options"] == self._options

    def __hash__(self) -> int:
        return hash((type(self), *self._options))

    def __repr__(self) -> str:
        # Airflow serializes this, and a memory address in it would make a new DAG version at each parse.
        options = ", ".join(f"{name}={stable_repr(value)}" for name, value in self._options.items())
        return f"{type(self).__name__}({options})"


class AllowEmpty:
    """The option ``allow_empty``: which texts, beside blank ones, mean that there are no rows."""

    def __init__(self, option: bool | str | re.Pattern[str], *, gives_list: bool) -> None:
        if option is not False and not gives_list:
            raise MCPConfigError("allow_empty is for a parser that gives a list. Add many=True.")
        if not isinstance(option, bool | str | re.Pattern) or option == "":
            raise MCPConfigError(f"allow_empty must be True, False or a regex, got {show(option)}.")
        try:
            self._option = re.compile(option) if isinstance(option, str) else option
        except re.error as error:
            raise MCPConfigError(f"allow_empty={show(option)} is not a valid regex: {error}.") from None
        self._gives_list = gives_list

    def no_match(self, cause: str, text: str) -> list[Any]:
        """Return ``[]`` for a text in which the parser found nothing, or raise ``cause``."""
        if self._gives_list:
            said = clean(text).strip()
            if not said or (self._option if isinstance(self._option, bool) else self._option.search(said)):
                return []
            cause += " If this text means that there are no rows, give allow_empty a regex that matches it."
        raise unreadable(cause, text)


def stable_repr(value: Any) -> str:
    """Return a ``repr`` that is the same in every process."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {stable_repr(item)}" for key, item in value.items()) + "}"
    if not callable(value):
        return repr(value)
    if not hasattr(value, "__qualname__"):
        return _ADDRESS.sub("", repr(value))
    return str(value.__qualname__)


def clean(text: str) -> str:
    """Drop a byte order mark and terminal colours, and end every line with ``\\n``. U+2028 is data."""
    if "\x1b" in text:
        text = _COLOUR_CODE.sub("", text)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def fenced_blocks(text: str) -> list[tuple[str, str]]:
    """Return the language and the body of each Markdown code block in a clean text."""
    if "```" not in text:
        return []
    fences = _FENCE.finditer(text + "\n")
    return [
        (opening[1].strip().lower(), text[opening.end() : closing.start()])
        for opening, closing in zip(fences, fences, strict=False)
    ]


def names(given: Sequence[str] | None, *, option: str) -> list[str]:
    """Check an option that lists the names of fields."""
    if given is None:
        return []
    is_list = isinstance(given, list | tuple) and all(isinstance(name, str) and name for name in given)
    if not is_list or not given or len(set(given)) < len(given):
        raise MCPConfigError(f"{option} must be a list of different names, got {show(given)}.")
    return list(given)
