"""
What programs are written against.

public_names.txt may gain lines and optional keywords. Any other change to it breaks users.
"""

import argparse
import dataclasses
import inspect
import re
from pathlib import Path

import airflow_provider_mcp as package
from airflow_provider_mcp import exceptions, paging, parsers, sync, testing
from airflow_provider_mcp.authoring.tool_task import ToolTask
from airflow_provider_mcp.cli.options import add_commands
from airflow_provider_mcp.hooks.sessions import AsyncSession, BlockingSession
from airflow_provider_mcp.provider_info import CONFIG_OPTIONS
from demo.processes import ROOT

PINNED = Path(__file__).with_name("public_names.txt")
CALLS = (
    "list_tools",
    "call_tool",
    "iter_rows",
    "list_resources",
    "read_resource",
    "list_prompts",
    "get_prompt",
)
METHODS = {
    "MCPHook": (package.MCPHook, (*CALLS, "session", "async_session", "test_connection")),
    "MCPTools": (package.MCPTools, ("session", "sync", "watch")),
    "MCPWatch": (package.MCPWatch, ("changes",)),
    "session": (BlockingSession, CALLS),
    "async_session": (AsyncSession, CALLS),
    "tools.name": (
        ToolTask,
        ("__call__", "override", "partial", "expand", "expand_kwargs", "batch", "extract", "watch"),
    ),
}


def parameters_of(thing):
    """For an operator, also the keywords that it hands on to our own base classes."""
    own = list(inspect.signature(thing).parameters.values())
    for base in getattr(thing, "__mro__", ())[1:]:
        is_ours = base.__module__.startswith(package.__name__) and "__init__" in vars(base)
        if is_ours and own and own[-1].kind is own[-1].VAR_KEYWORD:
            own = own[:-1] + list(inspect.signature(base).parameters.values())
    return [one.replace(annotation=one.empty) for one in own if one.name != "self"]


def callables():
    for name in package.__all__:
        if callable(thing := getattr(package, name)):
            yield name, thing
    yield from ((f"parsers.{name}", getattr(parsers, name)) for name in parsers.__all__)
    yield from ((f"paging.{name}", getattr(paging, name)) for name in paging.__all__)
    yield from ((f"sync.{name}", getattr(sync, name)) for name in sync.__all__)
    yield from ((f"testing.{name}", getattr(testing, name)) for name in testing.__all__)
    for label, (owner, names) in METHODS.items():
        yield from ((f"{label}.{name}", getattr(owner, name)) for name in names)


def commands(parser):
    for command in parser._subparsers._group_actions[0].choices.values():
        if command._subparsers:
            yield from commands(command)
            continue
        words = ["/".join(action.option_strings) or action.metavar for action in command._actions[1:]]
        yield f"{command.prog} {' '.join(words)}"


def surface():
    for name, thing in callables():
        yield f"{name}{inspect.Signature(parameters_of(thing))}"
        if fields := getattr(thing, "template_fields", None):
            yield from [f"{name} renders {', '.join(fields)}"] * (name != "MCPAgentOperator")
        if dataclasses.is_dataclass(thing) and not name.startswith("parsers."):
            yield from (f"{name}.{key}" for key, member in vars(thing).items() if is_property(key, member))
    for name in exceptions.__all__:
        yield f"exceptions.{name}({getattr(exceptions, name).__base__.__name__})"
    add_commands(parser := argparse.ArgumentParser(prog="airflow-mcp"))
    yield from commands(parser)
    yield from (f"[mcp_provider] {name}" for name in CONFIG_OPTIONS)


def is_property(name, member):
    return name in ("read_only", "idempotent", "destructive") and isinstance(member, property)


def test_names_and_signatures_are_as_pinned():
    assert list(surface()) == PINNED.read_text().splitlines()


def test_reference_has_every_name_and_parameter():
    written = set(re.findall(r"[\w-]+", (ROOT / "docs/reference.md").read_text()))
    pinned = re.sub(r"=('[^']*'|[^,)\s]+)|renders", "", PINNED.read_text())
    assert set(re.findall(r"[\w-]+", pinned)) - written == {"Exception", "__call__", "kwargs"}
