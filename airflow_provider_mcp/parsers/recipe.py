"""A parser as JSON, from which a process that never reads the DAG file builds an equal one."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable
from typing import Any

from airflow_provider_mcp import parsers
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.parsers.base import Parser, stable_repr
from airflow_provider_mcp.results.import_paths import import_path_of


def recipe_of(parser: Callable[[str], Any]) -> dict[str, Any]:
    if not isinstance(parser, Parser):
        if path := import_path_of(parser):
            return {"function": path}
        raise MCPConfigError(
            f"the triggerer cannot import {stable_repr(parser)}. Use one of parsers, or a top-level function "
            "of a module that is installed there."
        )
    if type(parser) is not getattr(parsers, type(parser).__name__, None):
        raise MCPConfigError(
            f"the triggerer cannot build your subclass {type(parser).__name__}. Call it in a top-level "
            "function of a module that is installed there, and give that as the parser."
        )
    options = dict(parser.options)
    if "flags" in options:
        options["pattern"] = re.compile(options["pattern"], options.pop("flags"))
    for name, value in options.items():
        if isinstance(value, re.Pattern):
            options[name] = {"pattern": value.pattern, "flags": int(value.flags)}
        elif name == "types":
            options[name] = {field: recipe_of(converter) for field, converter in value.items()}
    return {"parser": type(parser).__name__, "options": options}


def parser_from(recipe: dict[str, Any]) -> Any:
    if "function" in recipe:
        return pkgutil.resolve_name(recipe["function"])
    options = dict(recipe["options"])
    for name, value in options.items():
        if name == "types":
            options[name] = {field: parser_from(converter) for field, converter in value.items()}
        elif isinstance(value, dict):
            options[name] = re.compile(**value)
    return getattr(parsers, recipe["parser"])(**options)
