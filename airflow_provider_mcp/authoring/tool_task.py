"""One tool of a catalog, used as TaskFlow functions are."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import XComArg

from airflow_provider_mcp.authoring.ids import valid_id
from airflow_provider_mcp.authoring.literals import LiteralChecker
from airflow_provider_mcp.authoring.operators import (
    MAPPED_PREFIX,
    CatalogBatchOperator,
    CatalogExtractOperator,
    CatalogToolOperator,
)
from airflow_provider_mcp.compat.private import (
    current_dag,
    expand_any_names,
    get_unique_task_id,
    is_mappable,
    option_of,
)
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.lookup import Lookup
from airflow_provider_mcp.operators.output import FILES_KEY, RETURN_KEY, MCPOutput
from airflow_provider_mcp.paging.walk import Paging
from airflow_provider_mcp.records.record import RECORD_KEY
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.schema.drift import Expectation
from airflow_provider_mcp.schema.outline import field_of, outline
from airflow_provider_mcp.schema.references import Schema, flatten
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Tool, Use, may_repeat

if TYPE_CHECKING:
    from airflow_provider_mcp.authoring.watch import MCPWatch


def value_fields(tool: Tool) -> tuple[list[str], bool]:
    """The declared fields of the tool's default value, and whether it can have no others."""
    root: Schema = tool.output_schema or {}
    schema = flatten(root, root)
    if tool.wraps_result:
        result = field_of("result", root["properties"]["result"], root)
        if result.types and not {"object", "string"} & set(result.types):
            return [], True
        # The references inside still point into the root.
        schema = {key: root[key] for key in ("$defs", "definitions") if key in root} | result.schema
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    return [field.name for field in outline(schema)], is_closed


class CatalogOutput(MCPOutput):
    """Checks field names against the output schema, and notes which of them the DAG reads."""

    def __getitem__(self, item: str) -> MCPOutput:
        output = super().__getitem__(item)
        declared, is_closed = self._fields()
        if is_closed and item not in (*declared, RETURN_KEY, RECORD_KEY, FILES_KEY):
            hint = did_you_mean(item, declared) or f" It has: {', '.join(declared) or 'no fields'}."
            raise MCPConfigError(
                f"The output of tool {option_of(self.operator, 'tool')!r} has no field {item!r}.{hint}"
            )
        return output

    def iter_references(self) -> Iterator[Any]:
        # Airflow calls this for each task that the XComArg is given to.
        if not self._is_shaped():
            option_of(self.operator, "expectation").fields_read.add(
                None if self.key == RETURN_KEY else self.key
            )
        yield from super().iter_references()

    def _missing(self, value: Any) -> Any:
        is_optional = isinstance(value, dict) and self.key in self._fields()[0]
        return None if is_optional else super()._missing(value)

    def _fields(self) -> tuple[list[str], bool]:
        return (
            ([], False) if self._is_shaped() else value_fields(option_of(self.operator, "expectation").tool)
        )

    def _is_shaped(self) -> bool:
        return any(
            option_of(self.operator, name) is not None
            for name in ("parser", "parse_from", "select", "output_path")
        ) or option_of(self.operator, "plan_only") not in (None, False)


def expectation_of(tool: Tool, options: Mapping[str, Any]) -> Expectation:
    """What a task with these options needs the tool to remain."""
    is_parsed = options.get("parser") is not None or options.get("parse_from") is not None
    expectation = Expectation(tool, reads_output=not is_parsed)
    picking = "rows" if "paging" in options else "select"
    paging = vars(options["paging"]) if isinstance(options.get("paging"), Paging) else {}
    sources = {**paging, **options} if options.get(picking) else {}
    for option in {picking, "fail_if", "retry_if", "next", "more", "total"} & sources.keys():
        with suppress(MCPConfigError):  # The operator reports it, with its task's name.
            expectation.fields_read |= Expression(sources[option] or "`null`", option=option).fields_read()
    return expectation


@dataclass(frozen=True, repr=False)
class ToolTask:
    """Calling it adds a task. Its keywords are the tool's arguments; other options go in ``override``."""

    _conn_id: str
    tool: Tool
    _checker: LiteralChecker
    _options: dict[str, Any] = field(default_factory=dict)
    _fixed: dict[str, Any] = field(default_factory=dict)
    # The checker of another tool of the same catalog.
    _checker_of: Callable[[str], LiteralChecker] | None = None

    def __repr__(self) -> str:
        return f"<tool {self.tool.name!r} on connection {self._conn_id!r}>"

    def __call__(self, /, **arguments: Any) -> XComArg:
        arguments = self._joined(arguments)
        self._checker.check(arguments)
        return CatalogOutput(CatalogToolOperator(**self._operator_options(), arguments=arguments))

    def override(self, /, **options: Any) -> ToolTask:
        """Return a copy with options of ``MCPToolOperator`` or of any Airflow task."""
        if taken := {"tool", "arguments"} & options.keys():
            raise MCPConfigError(f"override() cannot set {taken.pop()!r}. Pass arguments in the call itself.")
        return replace(self, _options=self._options | options)

    def partial(self, /, **arguments: Any) -> ToolTask:
        """Return a copy with the arguments that all mapped tasks share."""
        arguments = self._joined(arguments)
        self._checker.check(arguments, complete=False)
        return replace(self, _fixed=arguments)

    def expand(self, /, **lists: Any) -> XComArg:
        """Add one task for each combination of the lists' items."""
        self._joined(lists)
        if not lists:
            raise MCPConfigError(f"expand() of {self} needs an argument to map over.")
        self._checker.check(self._fixed, later=lists)
        for name, items in lists.items():
            self._require_list(f"expand({name}=...)", items)
            for item in items if isinstance(items, Sequence) else ():
                self._checker.check({name: item}, complete=False)
        mapping = {MAPPED_PREFIX + name: items for name, items in lists.items()}
        return CatalogOutput(expand_any_names(self._partial(), mapping))

    def expand_kwargs(self, rows: Sequence[Any] | XComArg, /) -> XComArg:
        """Add one task for each object of arguments in a list."""
        self._check_rows("expand_kwargs()", rows)
        return CatalogOutput(self._partial().expand(mapped_arguments=rows))

    def batch(self, items: Sequence[Any] | XComArg | str | None = None, /) -> XComArg:
        """Add one ``MCPBatchOperator`` task, for a list of arguments or for the rows of ``for_each``."""
        options = self._options
        if (items is None) == (options.get("for_each") is None):
            raise MCPConfigError(f"batch() of {self} needs either a list, or override(for_each=...).")
        if items is None or options.get("bulk"):
            building = Expression(options.get("row_arguments", "@"), option="row_arguments")
            self._checker.check_built(building, self._fixed, options.get("bulk"))
        elif not isinstance(items, str):
            self._check_rows("batch()", items)
        arguments, shared = (self._fixed, {}) if items is None else (items, self._fixed)
        return CatalogBatchOperator(
            **self._operator_options(), arguments=arguments, mapped_arguments=shared
        ).output

    def extract(self, /, **arguments: Any) -> XComArg:
        """Add one ``MCPExtractOperator`` task, which reads every page. ``override`` must set ``paging``."""
        if "paging" not in self._options:
            raise MCPConfigError(f"extract() of {self} needs override(paging=...). For one page, it is None.")
        arguments = self._joined(arguments)
        if self._options.get("for_each") is None:  # Otherwise each parent row brings more.
            self._check_beside(arguments, self._options["paging"], self._options.get("incremental"))
        return CatalogExtractOperator(**self._operator_options(), arguments=arguments).output

    def watch(self, /, *, name: str, arguments: Mapping[str, Any] | None = None, **options: Any) -> MCPWatch:
        """Return an ``MCPWatch`` of the tool. The keywords are those of that class."""
        from airflow_provider_mcp.authoring.watch import MCPWatch  # Most DAG files never need it.

        arguments, options = self._joined(arguments or {}), self._options | options
        conn_id = options.pop("mcp_conn_id", self._conn_id)
        watch = MCPWatch(conn_id, name=name, tool=self.tool.name, arguments=arguments, **options)
        self._check_beside(arguments, options.get("paging"))
        try:
            may_repeat(self.tool, options.get("idempotent"), Use.POLLS)
        except MCPConfigError as error:
            raise MCPConfigError(f"Watch {name!r}: {error}") from None
        watch._expectation = expectation_of(self.tool, {"paging": None} | options)
        return watch

    def _check_beside(self, arguments: Mapping[str, Any], *setters: Any) -> None:
        """Check the arguments of a call to which paging or an increment adds its own."""
        later = {setter.argument.partition(".")[0] for setter in setters if hasattr(setter, "argument")}
        # An object in which a field is still to be set cannot be judged yet.
        self._checker.check(
            {name: arguments[name] for name in arguments if name not in later}, later=sorted(later)
        )

    def _check_rows(self, method: str, rows: Any) -> None:
        self._require_list(method, rows)
        for row in rows if isinstance(rows, Sequence) else ():
            if isinstance(row, Mapping):
                self._checker.check(self._joined(row))

    def _require_list(self, method: str, items: Any) -> None:
        if not is_mappable(items):
            raise MCPConfigError(
                f"{method} of {self} needs a list or a task's output, got {type(items).__name__}."
            )

    def _joined(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if twice := sorted(self._fixed.keys() & arguments.keys()):
            raise MCPConfigError(f"Argument {twice[0]!r} of {self} is already given in partial().")
        return {**self._fixed, **arguments}

    def _partial(self) -> Any:
        return CatalogToolOperator.partial(**self._operator_options(), arguments=self._fixed)

    def _operator_options(self) -> dict[str, Any]:
        options = {"mcp_conn_id": self._conn_id, "task_id": valid_id(self.tool.name)} | self._options
        dag: Any = options.get("dag") or current_dag()
        if dag is None:
            raise MCPConfigError(
                f"Calling {self} adds a task, so it needs a DAG. In a task, use tools.session()."
            )
        task_id = get_unique_task_id(options["task_id"], dag, options.get("task_group"))
        if isinstance(lookup := options.get("lookup"), Lookup) and self._checker_of:
            self._checker_of(lookup.tool).check_built(lookup.building, {})
        expectation = expectation_of(self.tool, options)
        return options | {"task_id": task_id, "tool": self.tool.name, "expectation": expectation}
