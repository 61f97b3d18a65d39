"""The entries of ``tools/list``."""

from __future__ import annotations

from typing import Any

from airflow_provider_mcp.authoring.publishing import CANCEL_TOOL, RESULT_TOOL, STATUS_TOOL
from airflow_provider_mcp.web.serving.published import PublishedDag

_JOB_SCHEMA = {
    "type": "object",
    "properties": {
        "job_id": {"type": "string"},
        "status": {"type": "string", "enum": ["working", "completed", "failed", "cancelled"]},
        "message": {"type": "string"},
        "url": {"type": "string", "description": "The run's page in Airflow."},
    },
    "required": ["job_id", "status", "message", "url"],
}
_JOB_ID = {"type": "object", "properties": {"job_id": {"type": "string"}}, "required": ["job_id"]}

JOB_DEFINITIONS = [
    {
        "name": STATUS_TOOL,
        "description": "Say whether a job is working, completed, failed or cancelled.",
        "inputSchema": _JOB_ID,
        "outputSchema": _JOB_SCHEMA,
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": RESULT_TOOL,
        "description": "Return the result of a job that has ended.",
        "inputSchema": _JOB_ID,
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": CANCEL_TOOL,
        "description": "Cancel a job. Its run stops, unless another caller waits for it.",
        "inputSchema": _JOB_ID,
        "outputSchema": _JOB_SCHEMA,
        "annotations": {"idempotentHint": True},
    },
]


def definition_of(dag: PublishedDag, *, takes_tasks: bool) -> dict[str, Any]:
    settings = dag.settings
    entry = {"name": dag.listed_name, "description": settings.description, "inputSchema": dag.listed_schema}
    entry |= {
        name: value for name, value in (("title", settings.title), ("annotations", settings.hints)) if value
    }
    if settings.mode == "async" and not takes_tasks:
        how = f"\n\nIt returns a job_id. Call {STATUS_TOOL} until the job has ended, then {RESULT_TOOL}."
        return entry | {"description": settings.description + how, "outputSchema": _JOB_SCHEMA}
    return entry | ({"outputSchema": dag.output_schema} if dag.output_schema else {})
