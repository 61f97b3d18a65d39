"""Parsers that look for no structure."""

from __future__ import annotations

from airflow_provider_mcp.results.parsers.base import Parser, clean


class Text(Parser):
    """Gives the text exactly as it was sent, even where it is JSON."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, text: str) -> str:
        return text


class Lines(Parser):
    """
    Gives a list of the lines, without blank ones and without the spaces around each.

    :param keep_spaces: Keep the spaces around each line.
    :param keep_blank: Keep blank lines.
    """

    def __init__(self, *, keep_spaces: bool = False, keep_blank: bool = False) -> None:
        super().__init__(keep_spaces=keep_spaces, keep_blank=keep_blank)
        self._keep_spaces = keep_spaces
        self._keep_blank = keep_blank

    def __call__(self, text: str) -> list[str]:
        lines = clean(text).split("\n")
        if not lines[-1]:
            lines.pop()
        return [
            line if self._keep_spaces else line.strip() for line in lines if self._keep_blank or line.strip()
        ]
