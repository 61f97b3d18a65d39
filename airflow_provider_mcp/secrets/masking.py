"""Short copies of arguments and results, fit for a log or a record."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from airflow_provider_mcp.compat.channel import is_airflow_loaded
from airflow_provider_mcp.secrets.connection import MASK, Secrets, writable
from airflow_provider_mcp.secrets.names import airflow_would_hide, names_a_secret, secrecy

MAX_MESSAGE = 6000
MAX_CHARACTERS = 8000
MAX_TEXT = 2000
MAX_ITEMS = 50
MAX_DEPTH = 12
_MAX_LABEL = 60
# For the fields after a long one. They are often those that tell one call from another.
_SPARE = 600
CUT = "…[cut]"
# Masking comes before cutting, so that no half of a secret is left.
_LONGEST_SECRET = 8192
_PASSWORD_IN_URL = re.compile(r"""(://[^\s/:@"']{0,200}:)[^\s/@"']{1,200}@""")


class Preview:
    """A masked and shortened copy of a JSON value. ``is_cut`` says whether anything was left out."""

    def __init__(self, value: Any, secrets: Secrets, *, characters: int = MAX_CHARACTERS) -> None:
        self._secrets = secrets
        self._room = characters
        self.is_cut = False
        self.value = self._copy(value, depth=0)

    def __str__(self) -> str:
        return writable(json.dumps(self.value, ensure_ascii=False, default=str))

    def _copy(self, value: Any, depth: int) -> Any:
        self._room -= 8
        if value is None or isinstance(value, (bool, int, float)):
            return value
        if not isinstance(value, (dict, list, tuple)):
            return self._text(str(value))
        if depth >= MAX_DEPTH:
            return self._cut(CUT)
        members = value.items() if isinstance(value, dict) else enumerate(value)
        kept = {}
        for key, member in itertools.islice(members, MAX_ITEMS):
            if self._room <= (-_SPARE if isinstance(value, dict) else 0):
                break
            name = self._text(key) if isinstance(key, str) else key
            kept[name] = MASK if _is_secret(key, member) else self._copy(member, depth + 1)
        if len(kept) < len(value):
            kept[CUT] = self._cut(f"{CUT} {len(value) - len(kept):,} more")
        return kept if isinstance(value, dict) else list(kept.values())

    def _text(self, text: str) -> str:
        limit = max(80, min(MAX_TEXT, self._room))
        masked = masked_text(text[: limit + _LONGEST_SECRET], self._secrets)
        self._room -= min(len(masked), limit)
        return self._cut(masked[:limit] + CUT) if len(masked) > limit else masked

    def _cut(self, marker: str) -> str:
        self.is_cut = True
        return marker


def masked_whole(value: Any, secrets: Secrets) -> Any:
    """As a ``Preview``, with nothing left out."""
    if isinstance(value, dict):
        return {
            masked_text(key, secrets): MASK if _is_secret(key, member) else masked_whole(member, secrets)
            for key, member in value.items()
        }
    if isinstance(value, list):
        return [masked_whole(member, secrets) for member in value]
    return masked_text(value, secrets) if isinstance(value, str) else value


def label_of(value: Any, secrets: Secrets) -> str:
    shown = Preview(value, secrets, characters=200).value
    text = (
        ", ".join(f"{name}={item}" for name, item in shown.items()) if isinstance(shown, dict) else str(shown)
    )
    text = " ".join(text.split())
    return text if len(text) <= _MAX_LABEL else text[: _MAX_LABEL - 1] + "…"


def masked_text(text: str, secrets: Secrets, arguments: Any = None) -> str:
    """Hide the connection's secrets, those that Airflow knows, and the secret ones among ``arguments``."""
    text = with_secret_arguments(secrets, arguments).scrub(text)
    if "://" in text:
        text = _PASSWORD_IN_URL.sub(rf"\1{MASK}@", text)
    if not is_airflow_loaded():
        return text
    from airflow_provider_mcp.compat.private import redact

    return str(redact(text))


def with_secret_arguments(secrets: Secrets, arguments: Any) -> Secrets:
    if not (texts := set(_secret_texts(arguments, is_secret=False))):
        return secrets
    more = Secrets()
    more.include(secrets)
    more.hide_in_logs(*texts)
    return more


def _is_secret(key: object, value: Any) -> bool:
    # Other numbers are left, as Airflow leaves them: "max_tokens" is no secret.
    if type(value) is int and isinstance(key, str):
        return re.search(r"(?i)(password|passwd|passcode|secret|(^|[_-])pin)$", key) is not None
    if not isinstance(key, str) or not isinstance(value, (str, dict, list)):
        return False
    is_ours, is_airflows = _judged(key, is_airflow_loaded())
    return is_airflows or (is_ours and isinstance(value, str))


@lru_cache(maxsize=1024)
def _judged(name: str, has_airflow: bool) -> tuple[bool, bool]:
    if not has_airflow:
        return names_a_secret(name), airflow_would_hide(name)
    from airflow_provider_mcp.compat.private import should_hide_value_for_key

    return names_a_secret(name), should_hide_value_for_key(name)


def _secret_texts(value: Any, *, is_secret: bool) -> Iterator[str]:
    if isinstance(value, str) and is_secret and secrecy("", value, is_declared=True):
        yield value
    elif isinstance(value, (dict, list)):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secret_texts(member, is_secret=is_secret or _is_secret(key, member))
