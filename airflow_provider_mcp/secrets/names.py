"""The one rule for what is secret. ``docs/connections.md`` states it."""

from __future__ import annotations

import re
from enum import IntEnum
from itertools import pairwise

# Shorter values occur in ordinary text, which masking them would destroy.
_MIN_LENGTH_IN_LOGS, _MIN_LENGTH_IN_RESULTS = 5, 8

_CREDENTIALS = {
    "token",
    "secret",
    "password",
    "passphrase",
    "credential",
    "apikey",
    "api key",
    "authorization",
}
_LIKELY = {"passwd", "pwd", "auth", "bearer", "cookie", "credentials", "dsn", "secrets"}
_LIKELY |= {"access key", "private key", "connection string"}
_LIKELY_IN_SETTINGS = {"key", "pass", "pat", "sig", "signature"}
# TOKEN_FILE says where a token is, and is none.
_PLACES = {"dir", "endpoint", "file", "home", "host", "name", "path", "region", "type", "uri", "url", "zone"}
# TOKEN_TABLE is about tokens too. These stay hidden in logs, since AUTH_HEADER may hold the header's value.
_SUBJECTS = {"bucket", "column", "email", "field", "header", "prefix", "project", "table", "username"}
# TENANT_ID is as random as a key, and rows hold it.
_IDENTIFIERS = {"id", "ids", "account", "audience", "domain", "issuer", "server", "tenant", "user", "version"}
_SWITCHES = {"true", "false", "none", "null", "enabled", "disabled", "default", "required", "error"}
# A page's token is data: without it, one page could not be told from another.
_PAGING = re.compile(r"pag(e|in)|next|continu|cursor|sync", re.IGNORECASE)
_SENSITIVE = re.compile(
    r"(?i)token|secret|pass(?:w|phrase)|bearer|dsn|prox(?:y|ies)|keyfile|webhook.url|service.account|authorization"
    r"|(?:api|access|private|service).?key|auth.header|connection.string"
)


class Secrecy(IntEnum):
    NONE = 0
    IN_LOGS = 1
    IN_RESULTS_TOO = 2


def secrecy(name: str, value: str, *, is_declared: bool = False, is_hidden: bool = False) -> Secrecy:
    """
    How far the value of a setting is hidden.

    :param is_declared: It is a credential for certain.
    :param is_hidden: It stands where Airflow's UI hides it, as all of the form's headers and variables do.
    """
    words, last = _words(name)
    if len(value) < _MIN_LENGTH_IN_LOGS or value.lower() in _SWITCHES:
        return Secrecy.NONE
    is_plain = _is_plain(value)
    if is_declared or (words & _CREDENTIALS and last not in _PLACES):
        is_about_one = not is_declared and last in _SUBJECTS and "authorization header" not in words
        if not is_plain and not is_about_one and len(value) >= _MIN_LENGTH_IN_RESULTS:
            return Secrecy.IN_RESULTS_TOO
        # DB_PASSWORD=swordfish is a password, and TOKEN_CACHE=memory is not.
        return Secrecy(is_declared or not is_plain or last in _CREDENTIALS or last == "key")
    if is_plain:
        return Secrecy(last == "pass" or name.lower().endswith(("password", "passwd")))
    is_suggested = last not in _PLACES and suggests_a_secret(name)
    if (is_suggested or is_hidden) and last not in _PLACES | _SUBJECTS | _IDENTIFIERS and _is_random(value):
        return Secrecy.IN_RESULTS_TOO
    if is_suggested:
        return Secrecy.IN_LOGS
    is_made_of_words = all(map(_is_plain, re.findall(r"[^\W_]+", value)))
    return Secrecy(not is_made_of_words and (last not in _PLACES or last in ("uri", "url", "endpoint")))


def names_a_secret(name: str) -> bool:
    """Whether an argument or a field of this name is hidden in logs, errors and records."""
    letters = name.lower()
    is_run_together = letters.endswith(("password", "secret", "token", "apikey"))
    return is_run_together or not _words(name)[0].isdisjoint(_CREDENTIALS | _LIKELY)


def suggests_a_secret(name: str) -> bool:
    """Whether a setting of this name may hold one. Among a tool's fields, ``key`` and the like are data."""
    return names_a_secret(name) or name.lower().endswith("key") or bool(_words(name)[0] & _LIKELY_IN_SETTINGS)


def is_secret_field(name: str, value: str) -> bool:
    """Whether an argument or a field is taken out of a recording, which must still replay."""
    if not names_a_secret(name) or _PAGING.search(name):
        return False
    if "token" in name.lower():  # Also the word of parsers and of coins.
        return secrecy(name, value) is Secrecy.IN_RESULTS_TOO
    return name.lower().endswith("password") or bool(secrecy(name, value))


def airflow_would_hide(name: str) -> bool:
    """Stands in for Airflow's judgement of a name, where Airflow is not loaded."""
    return bool(_SENSITIVE.search(name))


def _words(name: str) -> tuple[set[str], str]:
    """The words of a name with each pair of neighbours, and its last word."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[:200])]
    return {*words, *map(" ".join, pairwise(words))}, words[-1] if words else ""


def _is_random(value: str) -> bool:
    """Long enough, and not made of words. A word may end in a number, as in ``erc20_transfers``."""
    parts = re.findall(r"[^\W_]+", value)
    is_made_of_words = all(_is_plain(part.rstrip("0123456789")) for part in parts)
    return len(value) >= _MIN_LENGTH_IN_RESULTS and not is_made_of_words


def _is_plain(value: str) -> bool:
    """A word or two, or a number or a date: ordinary text could hold it."""
    if not value.strip("0123456789.,:/+- "):
        return True
    words = value.split(" ")
    return len(words) <= 2 and all(
        word.isalpha() and len(word) < 16 and word in (word.lower(), word.upper(), word.title())
        for word in words
    )
