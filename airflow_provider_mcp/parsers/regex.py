"""Fields from the named groups of a regular expression."""

from __future__ import annotations

import re
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.parsers.base import AllowEmpty, Parser, clean
from airflow_provider_mcp.parsers.field_types import FieldTypes, Types
from airflow_provider_mcp.results.excerpts import show


class Regex(Parser):
    """
    Searches the text and gives the named groups of the first match. A group that took no part is None.

    :param pattern: A regular expression with groups such as ``(?P<total>\\d+)``. In a string, ``^`` and
        ``$`` match at each line; a compiled pattern keeps its own flags.
    :param many: Give a list, with one object for each match.
    :param types: Maps a field to ``int``, ``float``, ``bool``, ``date``, their names, or any callable.
    :param allow_empty: With ``many``, give ``[]`` for a text with no match: ``True`` for any text but an
        error, or a regex that the text must match.
    """

    def __init__(
        self,
        pattern: str | re.Pattern[str],
        *,
        many: bool = False,
        types: Types | None = None,
        allow_empty: bool | str | re.Pattern[str] = False,
    ) -> None:
        self._pattern = _compile(pattern)
        self.gives_list = self._many = many
        self._empty = AllowEmpty(allow_empty, gives_list=many)
        self._types = FieldTypes(types)
        self._types.require(self._pattern.groupindex)
        # A compiled pattern's own repr is cut short.
        flags = None if isinstance(pattern, str) else re.RegexFlag(self._pattern.flags)
        super().__init__(
            pattern=self._pattern.pattern,
            flags=flags,
            many=many,
            types=self._types.converters,
            allow_empty=allow_empty,
        )

    def __call__(self, text: str) -> Any:
        cleaned = clean(text)
        if self._empty.says_no_rows(cleaned):
            return []
        # A pattern whose parts are all optional matches the empty text everywhere.
        matches = (match for match in self._pattern.finditer(cleaned) if match[0] or any(match.groups()))
        if found := self._types.apply_to_matches((match.groupdict() for match in matches), many=self._many):
            return found
        return self._empty.no_match(f"the pattern {show(self._pattern.pattern)} matches nothing.", text)


def _compile(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise MCPConfigError(f"Regex takes a pattern in a string, got {show(pattern)}.")
    try:
        compiled = re.compile(pattern, re.MULTILINE) if isinstance(pattern, str) else pattern
    except (re.error, OverflowError) as error:
        raise MCPConfigError(f"the pattern {show(pattern)} is not valid: {error}.") from None
    if not compiled.groupindex:
        raise MCPConfigError(
            f"the pattern {show(compiled.pattern)} has no named group. Write each field as (?P<name>...)."
        )
    return compiled
