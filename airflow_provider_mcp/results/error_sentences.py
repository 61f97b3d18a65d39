"""Errors that a server sends as ordinary text, without ``isError``. Many look like a field or hold JSON."""

from __future__ import annotations

import re

_OPENING = r"""[^\w\n"'\#-]{0,4}+(?:
    Traceback\ \(most | An?\ (?:\w++\ )?error\ (?:has\ )?occurred | (?:Failed|Unable)\ to\ | Could\ not\b
    | Error\ (?!(?:handl|track|report|logg|monitor)ing\b[^:\n]*+$)(?:[a-z]+ing|from|while|in)\ \S
    | Request\ failed\ with\ status\b | ERROR\ \d++\ \(\w{5}\): | (?:\w++\.){1,4}?errors\.\w++:\ \S
    | (?:\w++\ ){0,3}?(?:failed|denied|fatal|unauthorized|forbidden):\ ++(?!(?:none|no|false|true)$)[a-z]
    | (?:access|permission)\ denied:\ ++['"]?[.~]*+/ | Errno\ \d++\]\ [a-z]
    | E(?:NOENT|ACCES|PERM|EXIST|ISDIR|NOTDIR|NOTEMPTY|NOSPC|CONNREFUSED|CONNRESET|TIMEDOUT):\ [a-z]++\ [a-z]
    | Invalid\ (?:argument|filter|input|JSON|parameter|query|request|value):?\ ++[\[{]
    | (?!last|no\ )(?:\w++\ ){0,2}?[\w.]{0,80}?(?:error|exception)(?:\ \(?-?\d++\)?)?\**+[:：]\**+
      # "Error: none" and "Standard error: 0.5" report no failure.
      (?:\ *+\n[\[{] | \ *+(?:[45]\d\d\b | (?!(?:none|null|nil|n/a|no|false|''|""|[-\d.%]++(?:e-?\d++)?
        | \d++\.\d++\ ?\w++)\ *+$)\S))
)"""
# Not compiled at import: that takes milliseconds, and a call with a structured result needs none of them.
_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
_FIRST_LINE, _ANY_LINE = rf"\s*+{_OPENING}", rf"^{_OPENING}"
# These could be a cell, a title or a line of a log, so they count only where they stand without data.
_BARE = r"""\s*+(?: \[(?:error|fatal)\] | error(?:\.?$ | \ -\ | :(?=\ *+\n[^\n:=]++$))
    | (?:HTTP\ )?(?:[45]\d\d:?\ )?
      (?: (?:access|permission)\ denied | (?:API\ )?rate\ limit\ exceeded | too\ many\ requests | unauthorized
        | forbidden | internal\ server\ error | bad\ (?:request|gateway) | service\ unavailable
        | gateway\ timeout | (?:request|connection|query)\ (?:timed\ out|refused|failed)
      )(?:$ | [.,!] | \ [-(] | \ (?:for|to|after)\ ))"""
# A field that is not one of those which databases and APIs add to an error.
_OTHER_FIELD = (
    r"(?i)\n(?!(?:line \d++|hint|details?|context|code|message|reason|caused by|sqlstate|stack):)"
    r"[^\s:=][^\n:=]*+[:=]"
)


def opens_with_error(text: str) -> bool:
    return bool(re.match(_FIRST_LINE, text, _FLAGS))


def is_error_message(text: str) -> bool:
    """Judge a text that holds no data."""
    return bool(_opening(text))


def has_error_line(text: str) -> bool:
    return bool(re.search(_ANY_LINE, text, _FLAGS))


def is_only_an_error(text: str) -> bool:
    """Tell an error and its details from a record whose first field is named ``Error``."""
    opening = _opening(text)
    return bool(opening and ("Traceback" in opening[0] or not re.search(_OTHER_FIELD, text[opening.end() :])))


def _opening(text: str) -> re.Match[str] | None:
    return re.match(_FIRST_LINE, text, _FLAGS) or re.match(_BARE, text, _FLAGS)
