"""What every parser shares: equality, a stable ``repr``, and the cleaning of its text."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.results.error_sentences import is_error_message
from airflow_provider_mcp.results.excerpts import show, unreadable

MAX_DEPTH = 100
_CHUNK_CHARS = 65_536

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*+m")
_SENTENCE = re.compile(r"\s*+(\w++ \w++ .*+)\s*+")
_FENCE = re.compile(r"^[ \t]*+```++([^`\n]*+)\n", re.MULTILINE)
LEFT_OUT = re.compile(
    r"\d shown\)|showing (?:only )?(?:the )?first (\d[\d,]*+)(?! (?:\w++ )?of \1(?![\d,]))|\d more rows?\b"
    r"|(?<!not )\btruncated\b(?!\W*+(?:false|no)\b)",
    re.IGNORECASE,
)

# Above the data a word proves less, since a title may quote a query or warn of what could happen.
_ANNOUNCED = re.compile(
    r"showing (?:only )?(?:the )?first ([\d,]++)(?! (?:\w++ )?of \1(?![\d,]))"
    r"|\d more (?:rows|results|records)\b"
    r"|\b(?:results?|output|response|data|list|rows) (?:(?:is|are|was|were|has been|have been) )?truncated\b"
    r"(?!\W*+(?:false|no)\b)|(?:^|[(\[])truncated(?:[)\]]| to \d|: true)",
    re.IGNORECASE | re.MULTILINE,
)


class Parser(ABC):
    """A ``callable(text)`` that is described in full by the options it was built with."""

    # Such a parser gives [] for blank text.
    gives_list = False
    # Such a parser refuses an error message itself, or was told to read one.
    knows_errors = True

    def __init__(self, **options: Any) -> None:
        # Every option's default is empty, so these are the ones that the user gave.
        self.options = {name: value for name, value in options.items() if value}

    @abstractmethod
    def __call__(self, text: str) -> Any:
        """Return the fields of the text, or raise :class:`MCPOutputError`."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other)["options"] == self.options

    def __hash__(self) -> int:
        return hash((type(self), *self.options))

    def __repr__(self) -> str:
        # Airflow serializes this, and a memory address in it would make a new DAG version at each parse.
        options = ", ".join(f"{name}={stable_repr(value)}" for name, value in self.options.items())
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

    def names(self, text: str) -> bool:
        """Say whether the option is a regex that matches the text."""
        return not isinstance(self._option, bool) and bool(self._option.search(clean(text).strip()))

    def says_no_rows(self, text: str) -> bool:
        """Say whether the text needs no parsing, which would find a field in "No rows for: today"."""
        if not self._gives_list:
            return False
        if isinstance(self._option, re.Pattern) and (sentence := _SENTENCE.fullmatch(text)):
            return bool(self._option.match(sentence[1].rstrip()))
        return text.isspace()

    def no_match(self, cause: str, text: str) -> list[Any]:
        """Return ``[]`` for a text in which the parser found nothing, or raise ``cause``."""
        said = clean(text).strip()
        if is_error := is_error_message(said):
            cause = f"the tool seems to report an error: {cause}"
        if self._gives_list:
            if not said or self.names(said) or (self._option is True and not is_error):
                return []
            cause += " If this text means that there are no rows, give allow_empty a regex that matches it."
        raise unreadable(cause, text)


class ValuesParser(Parser):
    """A parser of a format that spells whole values. ``many`` decides the shape, never their number."""

    _format: str

    def __init__(self, *, many: bool = False, allow_empty: bool | str | re.Pattern[str] = False) -> None:
        super().__init__(many=many, allow_empty=allow_empty)
        self.gives_list = self._many = many
        self._empty = AllowEmpty(allow_empty, gives_list=many)

    @abstractmethod
    def _values(self, text: str) -> list[Any]:
        """Return every value. The text is added to any error that this raises."""

    @abstractmethod
    def _advice(self, text: str) -> str:
        """Name the way out for a text that holds no value."""

    def __call__(self, text: str) -> Any:
        if self._empty.says_no_rows(text):
            return []
        try:
            values = self._values(text)
        except RecursionError:
            cause = f"the {self._format} is nested too deeply to be read. Ask the tool for a part of it."
            raise unreadable(cause, text) from None
        except MCPOutputError as error:
            raise unreadable(str(error), text) from None
        except ValueError as error:
            raise unreadable(f"the {self._format} is not valid: {error}.", text) from None
        if not values and is_error_message(clean(text)):
            return self._empty.no_match("nothing in it counts as data. To read a part, use Regex.", text)
        if not values:
            return self._empty.no_match(f"no {self._format} data was found. {self._advice(text)}", text)
        if self._many:
            return values
        if len(values) > 1:
            way_out = f"Use {type(self).__name__}(many=True) for a list."
            raise unreadable(f"found {len(values)} {self._format} values. {way_out}", text)
        return values[0]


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


def chunks(text: str) -> Iterator[list[str]]:
    """Yield the lines of a clean text, some at a time: all at once, short lines take 20 times its room."""
    start = 0
    while (end := text.find("\n", start + _CHUNK_CHARS)) >= 0:
        yield text[start:end].split("\n")
        start = end + 1
    yield text[start:].split("\n")


def lines(text: str) -> Iterator[str]:
    return (line for chunk in chunks(text) for line in chunk)


def unfenced(text: str) -> str:
    """Return the body of a clean text's only code block, or else the text. An indented fence is data."""
    if text.startswith("```") + text.count("\n```") == 2 and len(blocks := fenced_blocks(text)) == 1:
        check_not_announced_as_part(text.partition("```")[0])
        check_complete(text.rpartition("\n```")[2])
        return blocks[0][1]
    return text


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


def check_complete(below: str) -> None:
    """Refuse data if the text below it says that some is missing."""
    _refuse(LEFT_OUT.search(below))


def check_not_announced_as_part(beside: str) -> None:
    """As ``check_complete``, for a text such as a title, in which only a plain statement counts."""
    _refuse(_ANNOUNCED.search(beside))


def _refuse(note: re.Match[str] | None) -> None:
    if note:
        line = note.string[note.string.rfind("\n", 0, note.start()) + 1 :].partition("\n")[0]
        raise MCPOutputError(
            f"the server left out part of the data: {show(line, 200)}. Ask the tool for less. To accept a "
            "part, pick the text with parse_from, or read it with Regex."
        )
