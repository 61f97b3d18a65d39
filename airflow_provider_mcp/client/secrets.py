"""The secrets of one connection, and their removal from text and results."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
# Shorter values occur in ordinary text, which masking them would destroy.
MIN_LENGTH_IN_TEXT = 5
MIN_LENGTH_IN_RESULTS = 8

_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth(?!or\b)|credential|cookie|sig|dsn|pat$", re.I)
_SECRET_SHAPE = re.compile(r"[^\s/]{16,}|(?=.*\d)(?=.*[A-Za-z])[\w+=-][\w+/=.-]{11,}")
_PLACE_NAME = re.compile(r"(path|dir|file|home|host|region|zone)$", re.I)
_URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@")


class Secrets:
    """
    Two circles of secrets.

    Credentials are hidden everywhere, a tool's result included. Other values of headers, ``env`` and the
    URL's query (a region, a project name) are hidden in logs and errors, but stay in results as data.
    """

    def __init__(self) -> None:
        self.credentials: set[str] = set()
        self._in_text: list[str] = []
        self._in_results: list[str] = []

    def add(self, credential: str | None) -> None:
        if not credential or credential in self.credentials:
            return
        self.credentials.add(credential)
        self._hide_in_text(credential)
        if len(credential) >= MIN_LENGTH_IN_RESULTS:
            self._in_results = _longest_first([*self._in_results, *_spellings(credential)])

    def add_setting(self, name: str, value: str) -> None:
        """Add a named value that may or may not be a credential."""
        for password in _URL_PASSWORD.findall(value):
            self.add(password)
        if _PLACE_NAME.search(name) and "key" not in name.lower():
            return
        if _SECRET_NAME.search(name) or _SECRET_SHAPE.fullmatch(value):
            self.add(value)
            self.add(value.partition(" ")[2])  # "Bearer abc" may be echoed as "abc".
        else:
            self._hide_in_text(value)

    def include(self, other: Secrets) -> None:
        self._in_text = _longest_first([*self._in_text, *other._in_text])

    def _hide_in_text(self, value: str) -> None:
        if len(value) >= MIN_LENGTH_IN_TEXT:
            self._in_text = _longest_first([*self._in_text, *_spellings(value)])

    def scrub(self, text: str) -> str:
        """Return ``text`` fit for a log or an error."""
        return _masked(text, self._in_text)

    def scrub_data(self, value: Any) -> Any:
        """Return a JSON value without credentials: the same object if it holds none."""
        if not self._in_results:
            return value
        if isinstance(value, str):
            return _masked(value, self._in_results)
        clean: Any = value
        if isinstance(value, list):
            clean = [self.scrub_data(item) for item in value]
        elif isinstance(value, dict):
            clean = {self.scrub_data(key): self.scrub_data(item) for key, item in value.items()}
        return value if clean == value else clean


def _masked(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _spellings(secret: str) -> set[str]:
    return {secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1]}


def _longest_first(secrets: Iterable[str]) -> list[str]:
    return sorted(set(secrets), key=len, reverse=True)
