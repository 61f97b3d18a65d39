"""What the endpoint relies on: the extra ``server``, and our section of Airflow's configuration."""

from __future__ import annotations

import math
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from urllib.parse import urlsplit

from airflow.configuration import conf

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.provider_info import CONFIG_OPTIONS, CONFIG_SECTION
from airflow_provider_mcp.web.sign_in.addresses import listed_hosts, listed_uris

_MAX_GRANT_DAYS = 36_500
SDK_MISSING = "Serving DAGs as MCP tools needs an extra: pip install 'airflow-provider-mcp[server]'"


def _are_origins(name: str) -> bool:
    entries = conf.get(CONFIG_SECTION, name).replace(",", " ").split()
    parts = [urlsplit(entry.rstrip("/")) for entry in entries if entry != "null"]
    return all(each.scheme and each.netloc and not any(each[2:]) for each in parts)


def _is_count(name: str) -> bool:
    return conf.getint(CONFIG_SECTION, name) > 0


# What each option must be, and the test of that. A test may also fail by raising.
_RULES: dict[str, tuple[str, Callable[[str], bool]]] = {
    "sync_timeout": ("a number of seconds", lambda name: 0 <= conf.getfloat(CONFIG_SECTION, name) < math.inf),
    "max_request_bytes": ("a whole number above 0", _is_count),
    "max_queued_runs": ("a whole number above 0", _is_count),
    "allowed_origins": ("a list of origins such as https://example.com", _are_origins),
    "oauth": ("True or False", lambda name: isinstance(conf.getboolean(CONFIG_SECTION, name), bool)),
    "oauth_redirect_uris": (
        "a list of addresses, none of them plain http unless it is on loopback",
        lambda _: isinstance(listed_uris(), list),
    ),
    "oauth_client_hosts": (
        "a list of hosts such as example.com, with no scheme, path or wildcard",
        lambda _: isinstance(listed_hosts(), list),
    ),
    "oauth_grant_days": (
        f"a number of days above 0, and at most {_MAX_GRANT_DAYS}",
        lambda name: 0 < float(conf.get(CONFIG_SECTION, name) or 1) <= _MAX_GRANT_DAYS,
    ),
}


def check_settings() -> None:
    """The error names every wrong option, so that one restart is enough."""
    if wrong := [name for name in CONFIG_OPTIONS if not _is_right(name)]:
        raise MCPConfigError(
            " ".join(f"[{CONFIG_SECTION}] {name} must be {_RULES[name][0]}." for name in wrong)
        )


def _is_right(name: str) -> bool:
    try:
        return _RULES[name][1](name)
    except Exception:  # Airflow's parser has its own errors, in each version others.
        return False


def has_sdk() -> bool:
    try:
        return tuple(map(int, version("mcp").split(".")[:2])) >= (2, 2)
    except PackageNotFoundError:
        return False
