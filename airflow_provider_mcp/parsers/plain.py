"""Parsers that look for no structure."""

from __future__ import annotations

import re

from airflow_provider_mcp.parsers.base import AllowEmpty, Parser, clean, lines
from airflow_provider_mcp.results.error_sentences import is_only_an_error


class Text(Parser):
    """Gives the text exactly as it was sent, even where it is JSON."""

    knows_errors = False

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, text: str) -> str:
        return text


class Lines(Parser):
    """
    Gives a list of the lines, without blank ones and without the spaces around each.

    :param keep_spaces: Keep the spaces around each line.
    :param keep_blank: Keep blank lines.
    :param allow_empty: A regex for the one line that the tool sends when it has nothing to list. With this
        option, a text that is only an error is refused.
    """

    gives_list, knows_errors = True, False

    def __init__(
        self,
        *,
        keep_spaces: bool = False,
        keep_blank: bool = False,
        allow_empty: bool | str | re.Pattern[str] = False,
    ) -> None:
        super().__init__(keep_spaces=keep_spaces, keep_blank=keep_blank, allow_empty=allow_empty)
        self._keep_spaces = keep_spaces
        self._keep_blank = keep_blank
        self._empty = AllowEmpty(allow_empty, gives_list=True)

    def __call__(self, text: str) -> list[str]:
        text = clean(text)
        if not text.strip() or ("\n" not in text.strip() and self._empty.names(text)):
            return []
        # Without the option, the lines may be those of a log.
        if "allow_empty" in self.options and is_only_an_error(text):
            return self._empty.no_match("it is no list. To read such lines, leave out allow_empty.", text)
        return [
            line if self._keep_spaces else line.strip()
            for line in lines(text.removesuffix("\n"))
            if self._keep_blank or line.strip()
        ]
