"""From an agent's trace to the source of a DAG. Whatever comes from the trace is written with ``repr``."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from airflow_provider_mcp.secrets.connection import MASK
from airflow_provider_mcp.secrets.masking import CUT

_RESERVED = {"DAG", "Param", "MCPTools", "dag", *keyword.kwlist, *dir(builtins)}
_HEAD = """\
\"\"\"An agent's tool calls, without the model. Written by airflow-mcp freeze.\"\"\"

from airflow.sdk import DAG{param}

from airflow_provider_mcp import MCPTools

"""


@dataclass
class _Source:
    """An earlier result, or a field of it. ``is_wirable`` is false below the top level."""

    code: str
    value: Any
    step: str
    is_wirable: bool
    is_used: bool = False


class FrozenDag:
    def __init__(self, record: dict[str, Any], catalogs: dict[str, str]) -> None:
        self._prompt = str((record.get("arguments") or {}).get("prompt") or "")
        self._catalogs = catalogs
        self._names = set(_RESERVED)
        self._servers = {conn_id: self._new_name(conn_id) for conn_id in catalogs}
        self._sources: list[_Source] = []
        self._params: list[str] = []
        self._calls: list[str] = []
        self._needs_param = False
        self._previous: str | None = None
        self._upstream: set[str] = set()
        for step in successful_steps(record):
            self._add(step)

    def source(self, dag_id: str) -> str:
        lines = [f"# The prompt was: {self._prompt[:300]!r}"] if self._prompt else []
        lines += [
            f"{name} = MCPTools({conn!r}, catalog={self._catalogs[conn]!r})"
            for conn, name in self._servers.items()
        ]
        lines += [
            "",
            "with DAG(",
            f"    {dag_id!r},",
            "    params={",
            *self._params,
            "    },",
            ") as dag:",
            *self._calls,
        ]
        return _HEAD.format(param=", Param" * self._needs_param) + "\n".join(lines) + "\n"

    def _add(self, step: dict[str, Any]) -> None:
        tool, name = step["tool"], self._new_name(step["tool"])
        self._upstream.clear()
        member = f".{tool}" if _is_plain(tool) else f"[{tool!r}]"
        lines = [f"    {name} = {self._servers[step['conn_id']]}{member}("]
        for argument, value in (step["arguments"] or {}).items():
            if argument == CUT:
                lines.append("        # The trace was cut here, and lacks the other arguments.")
                continue
            notes: list[str] = []
            code = self._wired(value, notes) or self._param(f"{name}_{argument}", value)
            given = f"{argument}={code}" if _is_plain(argument) else f"**{{{argument!r}: {code}}}"
            lines += [*(f"        # {note}" for note in notes), f"        {given},"]
        lines.append("    )")
        if "result" in step["truncated"]:
            lines.append("    # Its result was cut in the trace, so a later use of it may have been missed.")
        if self._previous and self._previous not in self._upstream:
            lines.append(f"    {self._previous} >> {name}")
        self._calls += lines
        self._previous = name
        self._sources += _sources_in(name, step["result"], name, depth=0)

    def _wired(self, value: Any, notes: list[str]) -> str | None:
        if isinstance(value, bool) or value in (None, "", [], {}, MASK):
            return None
        equal = [
            source for source in self._sources if source.value == value and not isinstance(source.value, bool)
        ]
        wirable = [source for source in equal if source.is_wirable]
        if not wirable:
            notes += [
                f"This equals {source.code}. To wire a nested field, use select." for source in equal[-1:]
            ]
            return self._wired_inside(value, notes)
        source = next((source for source in reversed(wirable) if not source.is_used), wirable[-1])
        is_in_prompt = re.search(rf"(?<![\w.]){re.escape(_spelt(value))}(?!\w|\.\d)", self._prompt)
        if is_in_prompt and source.is_used:
            notes.append(f"A guess: taken from the prompt, though it also equals {source.code}.")
            return None
        rivals = [other.code for other in wirable if other is not source] + ["a value in the prompt"] * bool(
            is_in_prompt
        )
        if rivals:
            notes.append(f"A guess: it also equals {', '.join(rivals[-3:])}.")
        if _is_damaged(value):
            notes.append(
                "A guess: the two are equal as far as the trace, which is masked or cut, shows them."
            )
        source.is_used = True
        self._upstream.add(source.step)
        return source.code

    def _wired_inside(self, value: Any, notes: list[str]) -> str | None:
        if not isinstance(value, (list, dict)) or _is_damaged(value):
            return None
        members = value if isinstance(value, dict) else dict(enumerate(value))
        wired = {key: self._wired(member, notes) for key, member in members.items()}
        if not any(wired.values()):
            return None
        codes = {key: code or self._param(f"item_{key}", members[key]) for key, code in wired.items()}
        if isinstance(value, list):
            return f"[{', '.join(codes.values())}]"
        return f"{{{', '.join(f'{key!r}: {code}' for key, code in codes.items())}}}"

    def _param(self, wanted: str, value: Any) -> str:
        name = self._new_name(wanted)
        if _is_damaged(value):
            self._needs_param = True
            self._params.append(
                f"        {name!r}: Param(),  # Masked or cut in the trace: give it for each run."
            )
        else:
            self._params.append(f"        {name!r}: {value!r},")
        return f"dag.param({name!r})"

    def _new_name(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).lstrip("_0123456789")[:60] or "value"
        name, number = stem, 1
        while name in self._names:
            name = f"{stem}_{(number := number + 1)}"
        self._names.add(name)
        return name


def successful_steps(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [step for step in record["steps"] if step["status"] == "success"]


def _sources_in(code: str, value: Any, step: str, depth: int) -> Iterator[_Source]:
    yield _Source(code, value, step, is_wirable=depth < 2)
    if isinstance(value, (dict, list)):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _sources_in(
                f"{code}[{key!r}]", member, step, depth + (1 if isinstance(key, str) else 2)
            )


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")


def _is_damaged(value: Any) -> bool:
    return MASK in repr(value) or CUT in repr(value)


def _spelt(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
