"""The secrets of one connection, and their removal from text and results."""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from msgspec import Struct

from airflow_provider_mcp.secrets.names import Secrecy, secrecy

MASK = "***"


class SecretFields(Struct, frozen=True):
    """A record that shows none of its fields, also in a traceback with local variables."""

    def __repr__(self) -> str:
        return object.__repr__(self)

    def __rich_repr__(self) -> list[Any]:
        return []  # Rich prefers this to repr(), and a Struct's own lists every field.


class Secrets:
    def __init__(self) -> None:
        # Declared credentials, which Airflow's own masker is told of.
        self.credentials: set[str] = set()
        # Each spelling, the longest first. Those for results have the name of their setting.
        self._in_text: dict[str, str] = {}
        self._in_results: dict[str, str] = {}

    def add(self, credential: str | None, name: str) -> None:
        """Add a value that is a credential for certain."""
        if credential and credential not in self.credentials:
            self._add(name, credential, secrecy(name, credential, is_declared=True), is_credential=True)

    def add_setting(
        self, name: str, value: str, *, is_declared: bool = False, is_hidden: bool = False
    ) -> None:
        """Add a named value that may or may not be a credential."""
        for password in re.findall(r"://[^/\s:]*:([^/\s]+)@", value) if "://" in value else ():
            self.add(password, f"the password in {name}")
            self.add(unquote(password), f"the password in {name}")
        scheme, _, rest = value.partition(" ")
        # "Bearer abc" may be echoed as "abc".
        for part in (value, rest) if rest and scheme.lower() in ("basic", "bearer", "token") else (value,):
            level = secrecy(name, part, is_declared=is_declared, is_hidden=is_hidden)
            self._add(name, part, level, is_credential=is_declared or level is Secrecy.IN_RESULTS_TOO)

    def hide_in_logs(self, *values: str) -> None:
        self._in_text = _joined(self._in_text, {spelling: "" for v in values for spelling in spellings(v)})

    def include(self, other: Secrets) -> None:
        self._in_text = _joined(self._in_text, other._in_text)

    def scrub(self, text: str) -> str:
        """Return ``text`` fit for a log or an error."""
        for secret in self._in_text:
            text = text.replace(secret, MASK)
        return writable(text)

    def scrub_data(self, value: Any, found: set[str] | None = None) -> Any:
        """Return a JSON value without credentials, and add the names of their settings to ``found``."""
        if not self._in_results:
            return value
        clean: Any = value
        if isinstance(value, str):
            for secret, name in self._in_results.items():
                if secret in clean:
                    clean = clean.replace(secret, MASK)
                    if found is not None:
                        found.add(name)
        elif isinstance(value, list):
            clean = [self.scrub_data(item, found) for item in value]
        elif isinstance(value, dict):
            clean = {self.scrub_data(key, found): self.scrub_data(item, found) for key, item in value.items()}
        return value if clean == value else clean

    def _add(self, name: str, value: str, level: Secrecy, *, is_credential: bool) -> None:
        if level:
            self.hide_in_logs(value)
            if is_credential:
                self.credentials.add(value)
        if level is Secrecy.IN_RESULTS_TOO:
            self._in_results = _joined(self._in_results, dict.fromkeys(spellings(value), name))


def writable(text: str) -> str:
    """Half of a surrogate pair, which JSON can carry, kills a task that writes it to Airflow's log."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    in_json = {json.dumps(secret, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)}
    # repr escapes an apostrophe only if the text around the secret has a double quote.
    in_repr = {repr(secret)[1:-1], repr(f'"{secret}')[2:-1]}
    return {secret, quote(raw, safe=""), quote_plus(raw), *in_json, *in_repr}


def _joined(known: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    return dict(sorted((new | known).items(), key=lambda entry: -len(entry[0])))
