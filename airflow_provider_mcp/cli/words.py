"""What ``call`` and ``extract`` read from the command line: the arguments, and the parser."""

from __future__ import annotations

import argparse
import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any

from airflow_provider_mcp import parsers
from airflow_provider_mcp.cli.options import PARSERS
from airflow_provider_mcp.exceptions import MCPConfigError

_TYPES = {"int": int, "float": float, "bool": bool, "str": str}


def named_values(pairs: Iterable[str]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for position, pair in enumerate(pairs, start=1):
        key, equals, value = pair.partition("=")
        name = key.removesuffix(":")
        if not equals or not name:
            raise MCPConfigError(f"Word {position} is not name=value. Put quotes around a value with spaces.")
        if name in named:
            raise MCPConfigError(f"{name!r} is given twice. For a list, write {name}='[1, 2]'.")
        try:
            named[name] = value if name == key else json.loads(value)
        except ValueError as error:
            raise MCPConfigError(f"The value after {key}= is not JSON: {error}.") from None
    return named


def parser_of(options: argparse.Namespace) -> Callable[[str], Any] | None:
    given: dict[str, Any] = {"many": True} if options.many else {}
    if options.allow_empty:
        given["allow_empty"] = options.allow_empty
    if types := named_values(options.type):
        if not _TYPES.keys() >= set(map(str, types.values())):
            raise MCPConfigError(f"--type takes FIELD=TYPE, where TYPE is one of {', '.join(_TYPES)}.")
        given["types"] = {field: _TYPES[name] for field, name in types.items()}
    if options.regex is not None:
        return parsers.Regex(options.regex, **given)
    if options.template is not None:
        return parsers.Template(options.template, **given)
    kind = getattr(parsers, PARSERS[options.parser]) if options.parser else None
    if given and (kind is None or not inspect.signature(kind).parameters.keys() >= given.keys()):
        raise MCPConfigError("--many, --type and --allow-empty need a parser that takes them.")
    return kind(**given) if kind else None
