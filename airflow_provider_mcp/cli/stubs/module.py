"""
The two files of a catalog's stubs.

The ``.py`` file only builds ``MCPTools``. All of the server's text is in the ``.pyi``, which never runs.
"""

from __future__ import annotations

import builtins
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from airflow_provider_mcp.cli.stubs.spelling import (
    DEFINITIONS,
    attributes_of,
    docstring,
    hint_of,
    is_name,
    item_of,
    literals,
)
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.schema.argument_paths import declared_names
from airflow_provider_mcp.schema.catalog import catalog_text
from airflow_provider_mcp.schema.outline import Field, outline
from airflow_provider_mcp.schema.references import flatten
from airflow_provider_mcp.schema.tool import Tool

# Checkers do not read the keys of **{"from": x}, and would hold x against every other parameter.
# So a second signature takes such calls, and only those: nothing but ** can fill this parameter.
_UNPACKED = "_unpacked: Any"
_MORE = "**_more: Any"
_OUR_PARAMETERS = ("_self", "_unpacked", "_more")
_MARK = "# airflow-mcp stubs: "
# The mark comes third: in the first two lines, Python would obey a "coding:" in a file's name.
_NOTICE = "# Written by `airflow-mcp lock --stubs`. Do not edit it: `lock` replaces it.\n# ruff: noqa\n"
_IMPORTS = """\
# fmt: off
# mypy: disable-error-code="assignment, misc, override, overload-overlap, overload-cannot-match"
# pyright: reportIncompatibleMethodOverride=false, reportAssignmentType=false
# pyright: reportIncompatibleVariableOverride=false, reportOverlappingOverload=false
# pyright: reportUnusedImport=false
import builtins as _builtins
import datetime as _datetime
import typing as _typing
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager as _ContextManager
from decimal import Decimal
from enum import Enum
from os import PathLike
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, TypeVar, overload
from uuid import UUID

from airflow_provider_mcp import MCPTools
from airflow_provider_mcp.typed import Call, Output, Task
"""
# Not in the header, where an older mypy would refuse a code that it does not know.
_MANY_OVERLOADS, _NOT_TOO_MANY = 50, "  # type: ignore[performance-limit, unused-ignore]"
_WATCH = '''\
    def watch(
        self, *, name: _builtins.str, event: _typing.Literal[{}], **options: _typing.Any
    ) -> _typing.Any:
        """Return an MCPWatch of one of the server's events."""'''
_SESSION = '''\
    def session(self, *, call_timeout: _builtins.float = 300) -> _ContextManager[_Session]:
        """Inside a task, open one session in which calls give their values at once."""'''


class ToolClasses:
    """``label`` ends the classes' names, and is unique in the file."""

    def __init__(self, tool: Tool, label: str) -> None:
        self.tool = tool
        self.task, self.call = f"_Task_{label}", f"_Call_{label}"
        self._root = root = tool.input_schema
        self._fields = outline(root)
        self._named = [one for one in self._fields if is_name(one.name) and one.name not in _OUR_PARAMETERS]
        self._is_open = not declared_names(tool) and (
            bool(self._fields) or flatten(root, root).get("additionalProperties") is not False
        )
        self._partial = f"_Partial_{label}" if any(one.required for one in self._fields) else self.task

    def lines(self) -> list[str]:
        docs = self._docs()
        hints = [hint_of(field, self._root, in_task=True) for field in self._named]
        plain = [hint_of(field, self._root, in_task=False) for field in self._named]
        lists = [f"_List[{hint}] | _Later" for hint in hints]
        lines = [
            f"class {self._partial}(Task):",
            *self._method("__call__", hints, "Output", docs=docs * (self._partial == self.task)),
            *self._method("partial", hints, self._partial),
            *self._method("expand", lists, "Output"),
            # Paging or an increment may set a required argument.
            *self._method("extract", hints, "Output"),
            "",
        ]
        if self._partial != self.task:
            lines += [f"class {self.task}({self._partial}):"]
            lines += [*self._method("__call__", hints, "Output", complete=True, docs=docs), ""]
        lines += [f"class {self.call}(Call):"]
        return [*lines, *self._method("__call__", plain, "Any", complete=True, docs=docs), ""]

    def _method(
        self, name: str, hints: list[str], returns: str, *, complete: bool = False, docs: str = ""
    ) -> list[str]:
        keywords = [
            f"{field.name}: {hint}{'' if complete and field.required else ' = ...'}"
            for field, hint in zip(self._named, hints, strict=True)
        ]
        unnamed = [field for field in self._fields if field not in self._named]
        if complete and any(field.required for field in unnamed):
            keywords.append(_UNPACKED)
        lines = self._signature(name, keywords + [_MORE] * self._is_open, returns, docs)
        if not unnamed:
            return lines
        return ["    @overload", *lines, "    @overload", *self._signature(name, [_UNPACKED, _MORE], returns)]

    def _signature(self, name: str, keywords: list[str], returns: str, docs: str = "") -> list[str]:
        own = "_self" if any(field.name == "self" for field in self._named) else "self"
        star = ["*"] * (keywords not in ([], [_MORE]))
        head = f"    def {name}({', '.join([own, '/', *star, *keywords])}) -> {returns}:"
        body = docstring(docs, " " * 8)
        return [head, *body] if body else [f"{head} ..."]

    def _docs(self) -> str:
        arguments = [
            f":param {field.name}: {about}"
            for field in self._fields
            if (about := self._about(field)) or field not in self._named
        ]
        return "\n".join([self.tool.description.strip(), "", *arguments])

    def _about(self, field: Field) -> str:
        sentences = [" ".join(field.description.split())]
        if (default := field.schema.get("default")) is not None:
            sentences.append(f"Default: {json.dumps(default, ensure_ascii=False)}.")
        inner = item_of(field, self._root) if "array" in field.types else field
        if isinstance(members := inner.schema.get("properties"), dict) and members:
            sentences.append(f"Fields: {', '.join(members)}.")
        return " ".join(filter(None, sentences))


class Origin(NamedTuple):
    """What a file was written from. It is kept in a comment, which survives a formatter."""

    catalog: str
    connection: str
    digest: str


class Names(NamedTuple):
    """``git.mcp.json`` gives ``from git_mcp import git``."""

    module: str
    variable: str


def stem_of(catalog: str) -> str:
    return catalog.removesuffix(".json").removesuffix(".mcp")


def names_for(catalog: str) -> Names:
    stem = re.sub(r"[\W_]+", "_", stem_of(catalog)).strip("_").lower()
    if not is_name(f"{stem}_mcp") or not stem:
        stem = "_".join(["tools", *re.findall(r"[a-z0-9]+", stem)])
    is_free = is_name(stem) and not hasattr(builtins, stem) and stem != "overload"
    return Names(f"{stem}_mcp", stem if is_free else f"{stem}_tools")


def digest_of(tools: Iterable[Tool]) -> str:
    return hashlib.sha256(catalog_text(tools).encode(errors="backslashreplace")).hexdigest()[:16]


def origin_of(source: str, name: object) -> Origin | None:
    """None for a file that we did not write."""
    found = re.search(rf"(?m)^{_MARK}(\{{.*)", source)
    try:
        fields = json.loads(found[1] if found else "")
        Format.STUBS.check(fields["version"], name)
        return Origin(*(str(fields[key]) for key in Origin._fields))
    except (ValueError, KeyError):
        return None


def sources(tools: list[Tool], catalog: str, connection: str, events: Collection[str] = ()) -> dict[str, str]:
    """The files' texts, by their endings."""
    origin = Origin(catalog, connection, digest_of(tools))
    header = f"{_NOTICE}{_MARK}{json.dumps({'version': Format.STUBS.version} | origin._asdict())}\n"
    variable = names_for(catalog).variable
    built = f"{variable} = MCPTools({connection!r}, catalog={catalog!r})"
    return {
        ".py": f"{header}# fmt: off\nfrom airflow_provider_mcp import MCPTools\n\n{built}\n",
        ".pyi": header
        + "\n".join([_IMPORTS, DEFINITIONS, *_classes(tools, events), f"{variable}: _Tools\n"]),
    }


def _classes(tools: list[Tool], events: Collection[str]) -> list[str]:
    labelled: dict[str, ToolClasses] = {}
    for tool in sorted(tools, key=lambda tool: tool.name):
        label = re.sub(r"\W", "_", tool.name, flags=re.ASCII)
        while label in labelled:
            label += f"_{len(labelled)}"
        labelled[label] = ToolClasses(tool, label)
    each = labelled.values()
    attributes = attributes_of([tool.name for tool in tools])
    return [
        *(line for classes in each for line in classes.lines()),
        "class _Session:",
        *_members({classes.call: classes.tool for classes in each}, attributes),
        "",
        "class _Tools(MCPTools):",
        "    __getattr__: None  # Any other name is a mistake.",
        *_members({classes.task: classes.tool for classes in each}, attributes),
        *[_SESSION] * ("session" not in attributes.values()),
        *[_WATCH.format(", ".join(literals(events)))] * (bool(events) and "watch" not in attributes.values()),
        "",
    ]


def _members(tools: Mapping[str, Tool], attributes: Mapping[str, str]) -> list[str]:
    """A tool may be called ``str`` or ``overload``, so every other name here starts with an underscore."""
    lines = []
    by_key = []
    for kind, tool in tools.items():
        if tool.name in attributes:
            lines.append(f"    {attributes[tool.name]}: {kind}")
            lines += docstring(tool.description.strip().partition("\n\n")[0], " " * 4)
        by_key += [(f"_typing.Literal[{key}]", kind) for key in literals([tool.name])]
    for number, (key, kind) in enumerate([*by_key, ("_builtins.str", "_typing.Any")]):
        is_flagged = number == 0 and len(by_key) + 1 >= _MANY_OVERLOADS
        lines += [f"    @_typing.overload{_NOT_TOO_MANY * is_flagged}"] * bool(by_key)
        lines.append(f"    def __getitem__(self, name: {key}) -> {kind}: ...")
    return lines
