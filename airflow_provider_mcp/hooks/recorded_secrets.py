"""Takes the secrets out of a recording, which is kept in version control."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from airflow_provider_mcp.client.wire import decode, encode
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.secrets.connection import MASK, Secrets, spellings
from airflow_provider_mcp.secrets.masking import masked_text
from airflow_provider_mcp.secrets.names import is_secret_field, secrecy

# In an argument it matches any text. It is not ***, which Markdown has.
HIDDEN = "<secret>"


def without_secrets(entry: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    """Hide what only the calling process knows: the secrets of its connection, and of Airflow's masker."""
    as_sent = decode(encode({"method": "", "params": entry["arguments"]}).decode())[0]["params"]
    given = entry | {"arguments": as_sent}
    # Names and schemas must stay as they are, or the replay would find drift.
    hide = secrets.scrub_data if entry.get("method") == "tools/list" else partial(_masked, secrets)
    return {name: part if name in ("tool", "method") else hide(part) for name, part in given.items()}


def without_secret_fields(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """
    Hide the values of arguments and fields that are named like secrets, wherever they stand.

    One that the caller brought becomes ``HIDDEN``, which matches any value. One that the server handed out
    gets a number, which comes back in the replay as it did in life, and still tells two calls apart.
    """
    masks: dict[str, str] = {}
    for entry in entries:
        for value in _secret_values(entry["arguments"]):
            masks.setdefault(value, HIDDEN)
        for value in _secret_values(entry.get("result")):
            masks.setdefault(value, f"<secret {len(masks) + 1}>")
    spelt = {
        spelling: mask
        for value, mask in masks.items()
        if secrecy("", value, is_declared=True)  # A shorter one would be found in ordinary text.
        for spelling in spellings(value)
    }
    pattern = re.compile("|".join(map(re.escape, sorted(spelt, key=len, reverse=True))) or "(?!)")

    def hide(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: hide(member, key) for key, member in value.items()}
        if isinstance(value, list):
            return [hide(member, name) for member in value]
        if not isinstance(value, str):
            return value
        if value in masks and _is_secret(name, value):
            return masks[value]
        return pattern.sub(lambda found: spelt[found[0]], value)

    return [
        {name: part if name in ("tool", "method") else hide(part) for name, part in entry.items()}
        for entry in entries
    ]


def _masked(secrets: Secrets, value: Any) -> Any:
    if isinstance(value, dict):
        return {secrets.scrub_data(key): _masked(secrets, member) for key, member in value.items()}
    if isinstance(value, list):
        return [_masked(secrets, member) for member in value]
    if isinstance(value, str) and (masked := masked_text(value, secrets)) != value:
        return masked.replace(MASK, HIDDEN)
    return value


def _secret_values(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        if _is_secret(name, value):
            yield value
        elif not isinstance(inner := container_or_text(value), str):
            yield from _secret_values(inner)
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from _secret_values(member, key)
    elif isinstance(value, list):
        for member in value:
            yield from _secret_values(member, name)


def _is_secret(name: str, value: str) -> bool:
    return value not in ("", MASK, HIDDEN) and is_secret_field(name, value)
