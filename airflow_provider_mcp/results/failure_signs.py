"""What an object plainly says of a failure, and how long a refusal asks us to wait."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from airflow_provider_mcp.results.names import bare_name

_SUCCESS = {"success", "successful", "succeeded", "issuccess", "ok"}
_ERROR = {"error", "errormessage", "errormsg", "iserror", "haserror", "exception"}
_STATUS = {"status", "statuscode", "httpstatus", "code"}
# What stands around an error. Any other field that is set makes the object a record that mentions one.
_AROUND = re.compile(
    r"(error|http|status)?(code|message|msg|description|details?|type|text|name|class|status)?|errors|iserror|haserror"
    r"|reason|hint|suggestions?|help|title|cause|stack|traceback|exception|tool|retry\w*|documentationurl"
    r"|(request|trace|correlation)id|timestamp|extensions|jsonrpc|errormessages|object|category"
    r"|responsemetadata|query"
)
# APIs whose errors have these fields and no other, none of which is named as an error.
_SHAPES = (
    {"message", "documentation_url"},
    {"message", "errorCode"},
    {"message", "errorCode", "fields"},
    {"message", "code", "details", "hint"},
    {"message", "__type"},
)
_WAIT = re.compile(r"(?:retry(?:after|in|delay)|wait(?:time)?)(s|secs?|seconds|ms|millis|milliseconds)?")
_WAIT_IN_WORDS = (
    r"(?i)\b(?:(?:retry|try(?: again)?)[ _-](?:after|in)|wait(?: for)?)\W{1,3}(\d{1,9}(?:\.\d+)?)(?![\d:/-])"
    r" ?(?:(ms|milli|h|m|s)[a-z]*)?"
)
_SECONDS = {"ms": 0.001, "milli": 0.001, "m": 60, "h": 3600}


def failure_field(value: Mapping[Any, Any], arguments: Collection[str] = ()) -> str | None:
    """Name the field by which an object says that it failed. It may echo ``arguments`` beside its error."""
    if len(value) > 50:
        return None
    if value.keys() in _SHAPES and value["message"]:
        return "message"
    names = {key: bare_name(key) for key in value}
    for key, name in names.items():
        if (name in _SUCCESS and value[key] is False) or (key == "isError" and value[key] is True):
            return str(key)
    found = next((key for key, name in names.items() if _is_failure(name, value[key], value)), None)
    if found is None:
        return None
    is_record = any(
        value[key] and not _is_null(value[key]) and key not in arguments and not _AROUND.fullmatch(names[key])
        for key in value
    )
    return None if is_record else str(found)


def _is_null(data: Any) -> bool:
    return data is None or (isinstance(data, dict) and all(item is None for item in data.values()))


def _is_failure(name: str, said: Any, value: Mapping[Any, Any]) -> bool:
    if name in _ERROR:
        is_denied = isinstance(said, str) and said.strip().lower() in (
            "",
            "none",
            "null",
            "no",
            "false",
            "ok",
        )
        return said is True or (isinstance(said, str | dict) and bool(said) and not is_denied)
    if name in ("errors", "errormessages"):  # GraphQL's and Jira's. Elsewhere it is what a linter has found.
        return bool(said) and ("errorMessages" in value or ("data" in value and _is_null(value["data"])))
    if name in _STATUS and isinstance(said, str | int):
        has_message = any(bare_name(key) in ("message", "detail") for key in value)
        is_http = has_message and re.fullmatch(r"[45]\d\d", str(said))
        return bool(is_http) or str(said).lower() in ("error", "fail", "failed", "failure")
    return False


def is_rate_limit(text: str) -> bool:
    is_named = re.search(r"(?i)rate[ _-]?limit", text)
    is_met = stated_wait(text) is not None or re.search(r"(?i)limited|exceeded|reached|\b429\b", text)
    return bool(is_named and is_met) or "too many requests" in text.lower()


def stated_wait(said: Any, depth: int = 3) -> float | None:
    """The seconds that a refusal names in one of the usual ways."""
    if isinstance(said, str):
        found = re.search(_WAIT_IN_WORDS, said[:2000])
        return float(found[1]) * _SECONDS.get((found[2] or "").lower(), 1) if found else None
    if not (isinstance(said, Mapping) and depth):
        return None
    for key, item in said.items():
        if (name := _WAIT.fullmatch(bare_name(key))) and (seconds := seconds_in(item)) is not None:
            return seconds / 1000 if (name[1] or "").startswith("m") else seconds
    return next((wait for item in said.values() if (wait := stated_wait(item, depth - 1)) is not None), None)


def seconds_in(said: Any) -> float | None:
    try:
        seconds = float(said.removesuffix("s") if isinstance(said, str) else said)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < math.inf and not isinstance(said, bool) else None
