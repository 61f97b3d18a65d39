"""What a DAG's author writes to serve it as an MCP tool."""

from __future__ import annotations

import inspect
import json
import re
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any, Literal

from airflow.sdk import Param

from airflow_provider_mcp.compat.private import PlainXComArg
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.schema.geojson import MEDIA_TYPE, read_feature_collection

# The tag lets the API server find published DAGs without reading the others.
TAG = "mcp-tool"
# Among a DAG's fields, only default_args carries free text into the serialized DAG.
SETTINGS_KEY = "mcp_tool"
STATUS_TOOL, RESULT_TOOL, CANCEL_TOOL = JOB_TOOLS = ("get_job_status", "get_job_result", "cancel_job")

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


@dataclass(frozen=True, kw_only=True)
class PublishedSettings:
    name: str
    description: str
    mode: str
    reuse_seconds: float | None
    enabled: bool
    output_schema: dict[str, Any] | None
    task_id: str
    key: str
    is_mapped: bool
    title: str | None = None
    # The tool's annotations, under their names in MCP.
    hints: dict[str, bool] = field(default_factory=dict)

    def to_text(self) -> str:
        return json.dumps({"version": Format.PUBLISHED_SETTINGS.version, **asdict(self)}, sort_keys=True)

    @classmethod
    def from_text(cls, text: str) -> PublishedSettings:
        fields = json.loads(text)
        Format.PUBLISHED_SETTINGS.check(fields.pop("version"))
        return cls(**fields)


def publish_as_tool(
    output: Any,
    *,
    name: str | None = None,
    description: str | None = None,
    mode: Literal["sync", "async"] = "sync",
    reuse_for: timedelta | None = None,
    enabled: bool = True,
    output_schema: dict[str, Any] | None = None,
    title: str | None = None,
    read_only: bool | None = None,
    idempotent: bool | None = None,
    destructive: bool | None = None,
) -> None:
    """
    Serve the DAG as a tool at ``/mcp-provider/mcp``, with its Params as the arguments. It adds no task.

    :param output: The task, or its output or one key of that, whose value is the answer.
    :param name: The tool's name. The default is the DAG's id.
    :param description: What agents read. The default is the DAG's description, or else its docs.
    :param mode: ``sync`` answers with the result, and ``async`` with a Task or a job's id.
    :param reuse_for: How long a successful run also answers later calls with the same arguments.
    :param enabled: False hides the tool from agents, and leaves it in the test console.
    :param output_schema: JSON Schema of the answer, which is served and enforced.
    :param title: The name that clients show to people.
    :param read_only: Tells clients that the DAG changes nothing, so they may call it without asking.
    :param idempotent: Tells clients that a second call with the same arguments does no harm.
    :param destructive: False tells clients that the DAG only adds. They assume that it may also delete.
    """
    reference = getattr(output, "output", output)
    dag = reference.operator.get_dag() if isinstance(reference, PlainXComArg) else None
    if dag is None:
        raise MCPConfigError(
            f"publish_as_tool needs a task of a DAG, or its output, got a {type(output).__name__}. "
            "For the result of map() or zip(), pass it through a task."
        )
    task = reference.operator
    name = dag.dag_id if name is None else name
    description = inspect.cleandoc(description or dag.description or dag.doc_md or "").strip()
    given = {"readOnlyHint": read_only, "idempotentHint": idempotent, "destructiveHint": destructive}
    hints = {hint: value for hint, value in given.items() if value is not None}
    faults = {
        "it is called twice, and a DAG is one tool": SETTINGS_KEY in dag.default_args,
        f"the name {name!r} must be 1 to 128 ASCII letters, digits, '_', '-' or '.'": not _NAME.fullmatch(
            name
        ),
        f"the name {name!r} is taken by a tool for jobs": name in JOB_TOOLS,
        "agents need a description. Pass one, or give the DAG a description or docs": not description,
        f"mode must be 'sync' or 'async', got {mode!r}": mode not in ("sync", "async"),
        f"reuse_for must be a timedelta above zero, got {reuse_for!r}": not _is_span(reuse_for),
        f"title must be a string, got {title!r}": not isinstance(title, str | None),
        "read_only, idempotent and destructive must be True or False": set(map(type, hints.values()))
        - {bool},
        "a DAG cannot be both read_only and destructive": read_only and destructive,
        f"output_schema is not a valid JSON Schema: {(flaw := schema_flaw(output_schema))}": flaw,
    }
    for fault, holds in faults.items():
        if holds:
            raise MCPConfigError(f"publish_as_tool in DAG {dag.dag_id!r}: {fault}.")
    settings = PublishedSettings(
        name=name,
        description=description,
        mode=mode,
        reuse_seconds=reuse_for and reuse_for.total_seconds(),  # type: ignore[arg-type]
        enabled=bool(enabled),
        output_schema=output_schema,
        task_id=task.task_id,
        key=reference.key,
        is_mapped=bool(task.is_mapped or task.get_closest_mapped_task_group()),
        title=title,
        hints=hints,
    )
    dag.default_args = {**dag.default_args, SETTINGS_KEY: settings.to_text()}
    dag.tags = {*dag.tags, TAG}


def geojson_param(default: dict[str, Any] | str | None = None, description: str | None = None) -> Param:
    """
    A Param for a GeoJSON FeatureCollection. Agents send it as a string, and tasks get it as an object.

    :param default: A FeatureCollection, or its JSON. Without one the argument is required.
    :param description: What it stands for.
    """
    schema = {
        "type": "object",
        "contentMediaType": MEDIA_TYPE,
        # Shallow, because Airflow checks it again as each task starts.
        "properties": {"type": {"const": "FeatureCollection"}, "features": {"type": "array"}},
        "required": ["type", "features"],
    }
    if default is None:
        return Param(description=description, schema=schema)
    try:
        return Param(read_feature_collection("default", default), description, schema=schema)
    except MCPArgumentError as error:
        raise MCPConfigError(f"geojson_param: {error}") from None


def _is_span(reuse_for: object) -> bool:
    return reuse_for is None or (isinstance(reuse_for, timedelta) and reuse_for > timedelta(0))


def schema_flaw(schema: Any) -> str | None:
    if schema is None:
        return None
    if not isinstance(schema, dict):
        return "it must be a dict"
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return error.message
    return None
