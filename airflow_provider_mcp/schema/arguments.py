"""Turn what a DAG author passed into the arguments that are sent, or say all that is wrong with it."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.schema.checker import SchemaChecker
from airflow_provider_mcp.schema.findings import UNDECLARED, UNSENDABLE, Finding, Path, unfold
from airflow_provider_mcp.schema.json_values import MAX_DEPTH, JsonConverter, TooDeepError, read_container
from airflow_provider_mcp.schema.patterns import SlowPatternError, pattern_limit
from airflow_provider_mcp.schema.references import Schema
from airflow_provider_mcp.schema.repair import NOTHING
from airflow_provider_mcp.schema.shapes import Shape
from airflow_provider_mcp.schema.suggestions import nearest
from airflow_provider_mcp.schema.tool import Tool

log = logging.getLogger(__name__)

_LEFT_OUT = object()

# The rules that judge each argument alone, and so hold whatever the others turn out to be.
_PER_ARGUMENT = ("properties", "patternProperties", "additionalProperties", "propertyNames")


class ArgumentPreparer:
    """
    Prepares the arguments of one tool. Build it once and use it for every call.

    :param tool: The tool whose input schema applies.
    """

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self._label = f"Input schema of tool {tool.name!r}"
        self._checker = SchemaChecker(tool.input_schema, label=self._label)
        self._warned_about: set[str] = set()

    def prepare(self, arguments: Mapping[str, Any] | None) -> dict[str, Any]:
        """
        A copy of ``arguments`` as JSON, coerced by the schema and valid against it.

        :raises MCPArgumentError: With every fault that was found.
        """
        return self._prepare(arguments, self._root, ())

    def refuse_lost(self, paths: Iterable[tuple[str, ...]], prepared: dict[str, Any]) -> None:
        """Raise if one of these arguments was left out, or is a null that means the same to the tool."""
        for path in paths:
            value: Any = prepared
            for name in path:
                value = value.get(name, _LEFT_OUT) if isinstance(value, dict) else value
            schema = (
                (self._tool.input_schema.get("properties") or {}).get(path[0]) if len(path) == 1 else None
            )
            is_default = (
                value is None and isinstance(schema, dict) and schema.get("default", _LEFT_OUT) is None
            )
            if value is _LEFT_OUT or is_default:
                raise MCPArgumentError(
                    f"argument {'.'.join(path)!r} comes from another task, and is null or blank. Without it "
                    "the call could cover far more than was meant. If it may be left out, have that task "
                    "give all the arguments as one object, as with select='{name: field}' and "
                    "arguments=task.output."
                )

    def check_known(
        self, arguments: Mapping[str, Any] | None, *, unknown: Collection[str] = (), complete: bool = True
    ) -> None:
        """
        Raise for the faults that are certain before the task runs.

        :param unknown: Arguments that will be given, but whose values are not known yet.
        :param complete: False if more arguments may follow, so that none is missing yet.
        """
        if complete and not unknown:
            self._prepare(arguments, self._root, ())
        else:
            given = {**_as_mapping(arguments), **dict.fromkeys(unknown)}
            self._prepare(given, self._per_argument_and_required if complete else self._per_argument, unknown)

    def _prepare(self, arguments: object, root: Schema, unknown: Collection[str]) -> dict[str, Any]:
        try:
            with pattern_limit():
                return self._checked(arguments, root, unknown)
        except SlowPatternError as error:
            raise MCPArgumentError(
                f"{error} A value that nearly fits is the usual cause: correct or shorten it, "
                "or have the server's pattern simplified."
            ) from None

    def _checked(self, arguments: object, root: Schema, unknown: Collection[str]) -> dict[str, Any]:
        converter = JsonConverter()
        try:
            given: dict[str, Any] = converter.convert(_as_mapping(arguments))
        except TooDeepError as error:
            problem = f"is nested more than {MAX_DEPTH} levels deep, or contains itself"
            raise self._error([Finding(error.path[:1], UNSENDABLE, problem)]) from None

        prepared = given
        validation = self._checker.start()
        if found := self._checker.findings(given, root, validation):
            from airflow_provider_mcp.schema.coercion import Coercion  # Valid arguments never need it.

            try:
                coercion = Coercion(self._checker.shapes, validation, converter.spelling)
                prepared = coercion.coerce(given, (root,)).value
            except RecursionError:
                log.warning("%s: the arguments are nested too deeply to be coerced.", self._label)
            found = self._checker.findings(prepared, root, validation)

        # None stands in for these values, so what the schema says about them means nothing.
        stand_ins: set[Path] = {(name,) for name in unknown}
        stand_ins.update(finding.path for finding in converter.findings)
        findings = converter.findings + [
            finding
            for finding in unfold(found)
            if finding.kind == UNDECLARED or finding.path not in stand_ins
        ]
        if undeclared := list(self._undeclared(given, {f.path for f in findings if f.kind == UNDECLARED})):
            # These name the arguments that unevaluatedProperties only says are there.
            findings = [f for f in findings if f.path or f.kind != "unevaluatedProperties"] + undeclared
        if findings:
            raise self._error(findings)
        return prepared

    def _undeclared(self, given: dict[str, Any], refused: set[Path]) -> Iterator[Finding]:
        """An open schema takes any name, but a server then ignores a misspelt one without a word."""
        for name in given:
            if name in self._declared or (name,) in refused or any(s.mentions(name) for s in self._shapes):
                continue
            absent = [declared for declared in self._declared if declared not in given]
            if nearest(name, absent) is not None:
                yield Finding((name,), UNDECLARED, absent)
            elif self._closed_after_merging:
                yield Finding((name,), UNDECLARED, self._declared)
            elif name not in self._warned_about:
                self._warned_about.add(name)
                log.warning("Tool %r declares no argument %r; it is sent as given.", self._tool.name, name)

    def _error(self, findings: list[Finding]) -> MCPArgumentError:
        faults = self._checker.describe(findings, noun="argument")
        if len(faults) == 1:
            return MCPArgumentError(faults[0])
        return MCPArgumentError("\n  - ".join(["the arguments have several faults:", *faults]))

    @cached_property
    def _root(self) -> Schema:
        root = self._checker.repaired.root
        if any("object" in shape.types for shape in self._checker.shapes.of((root,))):
            return root
        log.warning("%s: it does not describe an object, so only its properties are checked.", self._label)
        return {keyword: root[keyword] for keyword in (*_PER_ARGUMENT, "required") if keyword in root}

    @cached_property
    def _shapes(self) -> list[Shape]:
        return self._checker.shapes.of((self._root,))

    @cached_property
    def _declared(self) -> dict[str, None]:
        return {name: None for shape in self._shapes for name in shape.declared}

    @cached_property
    def _closed_after_merging(self) -> bool:
        nodes = self._checker.shapes.unconditional([self._root])
        opened = any("additionalProperties" in node for shape in self._shapes for node in shape.nodes)
        return not opened and any(node.get("unevaluatedProperties") is NOTHING for node in nodes)

    @cached_property
    def _per_argument(self) -> Schema:
        return self._only(*_PER_ARGUMENT)

    @cached_property
    def _per_argument_and_required(self) -> Schema:
        return self._only(*_PER_ARGUMENT, "required")

    def _only(self, *keywords: str) -> Schema:
        nodes = self._checker.shapes.unconditional([self._root])
        return {"allOf": [{key: node[key] for key in keywords if key in node} for node in nodes]}


def _as_mapping(arguments: object) -> Mapping[Any, Any]:
    if arguments is None:
        return {}
    # A template that renders the whole of the arguments gives text.
    parsed = read_container(arguments, MAX_DEPTH) if isinstance(arguments, str) else arguments
    if not isinstance(parsed, Mapping):
        raise MCPArgumentError(f"the arguments must map names to values, got {type(arguments).__name__}.")
    return parsed
