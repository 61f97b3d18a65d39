"""One DAG for each tool of a catalog."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from airflow.sdk import DAG, Param, get_parsing_context

from airflow_provider_mcp.authoring.ids import valid_id
from airflow_provider_mcp.authoring.literals import is_literal
from airflow_provider_mcp.authoring.operators import FormToolOperator
from airflow_provider_mcp.authoring.tool_docs import docs_of, effect_of, summary_of
from airflow_provider_mcp.authoring.tool_task import expectation_of
from airflow_provider_mcp.authoring.tools import MCPTools
from airflow_provider_mcp.authoring.trigger_form import FORM_KEY, TAG, TriggerForm
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.operators.form import UNSET, is_bare_switch, param_of
from airflow_provider_mcp.results.excerpts import plain_text
from airflow_provider_mcp.schema.outline import Field, outline
from airflow_provider_mcp.schema.tool import Tool

log = logging.getLogger(__name__)

_MAX_TAG = 100
# Each DAG would look these up in Airflow's configuration, which is a fifth of its cost.
_CONFIGURED = (
    "catchup",
    "disable_bundle_versioning",
    "max_active_runs",
    "max_active_tasks",
    "max_consecutive_failed_dag_runs",
)


def build_dags(
    tools: MCPTools,
    *,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    prefix: str | None = None,
    read_only: bool = False,
    dag_options: Mapping[str, Any] | None = None,
    task_options: Mapping[str, Any] | None = None,
    per_tool: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[DAG]:
    """
    Register one DAG for each tool, with the tool's input schema as its trigger form, and return them.

    While a task runs, only its own DAG is built.

    :param tools: The catalog.
    :param include: Globs of the tools to take. The default is all.
    :param exclude: Globs of the tools to leave out.
    :param prefix: Ids are ``<prefix>__<tool>``. The default is the connection's id.
    :param read_only: Take only the tools that are marked read-only.
    :param dag_options: Keywords for every ``DAG``.
    :param task_options: Keywords for every ``MCPToolOperator``.
    :param per_tool: By tool name: its ``schedule``, preset ``arguments``, and options of its task.
    """
    for name in per_tool or ():
        tools[name]
    start = valid_id(tools._conn_id if prefix is None else prefix) + "__"
    running = get_parsing_context().dag_id
    plain = DAG("never_registered")
    of_all = {name: getattr(plain, name) for name in _CONFIGURED} | dict(dag_options or {})
    dags = []
    for tool in _chosen(tools, include, exclude):
        dag_id = start + valid_id(tool.name)
        if (tool.read_only or not read_only) and running in (None, dag_id):
            of_task = {**(task_options or {}), **(per_tool or {}).get(tool.name, {})}
            of_dag = of_all | {"dag_id": dag_id}
            if "schedule" in of_task:
                of_dag["schedule"] = of_task.pop("schedule")
            dags.append(_build(tools, tool, of_dag, of_task))
    return dags


def _chosen(tools: MCPTools, *globs: str | Iterable[str] | None) -> list[Tool]:
    include, exclude = ([given] if isinstance(given, str) else given and list(given) for given in globs)
    for glob in include or ():
        if not any(fnmatchcase(name, glob) for name in tools):
            tools[glob]
    return [
        tool
        for name, tool in tools._tools.items()
        if (include is None or _matches(name, include)) and not _matches(name, exclude or ())
    ]


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def _build(tools: MCPTools, tool: Tool, of_dag: dict[str, Any], of_task: dict[str, Any]) -> DAG:
    presets = of_task.pop("arguments", None) or {}
    fields = outline(tool.input_schema)
    if presets:
        tools[tool.name]._checker.check(presets, complete=False)
    params, shown = _form(tool, fields, presets)
    if of_dag.get("schedule") is not None:
        _check_schedule(tool, fields, params, presets)
    of_dag["tags"] = [TAG, tools._conn_id[:_MAX_TAG], effect_of(tool), *of_dag.get("tags", ())]
    of_dag.setdefault("description", summary_of(tool) or None)
    of_dag.setdefault("doc_md", docs_of(tools._conn_id, tool, fields))
    of_task = {"task_id": valid_id(tool.name), "mcp_conn_id": tools._conn_id} | of_task
    unseen = {name: value for name, value in presets.items() if name not in shown}
    with DAG(**of_dag) as dag:
        task = FormToolOperator(**of_task, tool=tool.name, arguments=unseen)
        task.expectation = expectation_of(tool, of_task)
        task.form = TriggerForm(tool.input_schema, shown, list(unseen))
    dag.default_args = {**dag.default_args, FORM_KEY: task.form.to_text()}
    # Only now: an operator's constructor copies the DAG's Params once for each of its base classes.
    dag.params.update(params)
    return dag


def _form(tool: Tool, fields: list[Field], presets: Mapping[str, Any]) -> tuple[dict[str, Param], list[str]]:
    """Return the Params, and the names of the presets that show as their defaults."""
    params, shown = {}, []
    for field in fields:
        if plain_text(field.name) != field.name:
            log.warning("Tool %r: the argument %r has a name that no form can hold.", tool.name, field.name)
            continue
        preset = presets.get(field.name, UNSET)
        param = param_of(field, tool.input_schema, preset if is_literal(preset) else None)
        if preset is not UNSET:
            if param.has_value and not (is_bare_switch(field) and not isinstance(preset, bool)):
                shown.append(field.name)
            else:  # A template, or a value that needs coercion: it applies while the field is blank.
                param = param_of(field, tool.input_schema, None)
        params[field.name] = param
    return params, shown


def _check_schedule(
    tool: Tool, fields: list[Field], params: dict[str, Param], presets: Mapping[str, Any]
) -> None:
    filled = {*presets, *(name for name, param in params.items() if param.has_value)}
    filled -= {field.name for field in fields if is_bare_switch(field)} - presets.keys()
    if missing := [field.name for field in fields if field.required and field.name not in filled]:
        raise MCPConfigError(
            f"Tool {tool.name!r} has a schedule, but no value for its required argument {missing[0]!r}. "
            f"Preset it: per_tool={{{tool.name!r}: {{'arguments': {{{missing[0]!r}: ...}}}}}}."
        )
