"""A task's form under Required Actions, and the wait for its answer."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

from airflow_provider_mcp.compat.private import ask_supervisor
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS, AIRFLOW_V_3_4_PLUS


def post_form(**fields: Any) -> Any:
    """Return the form that the task then has. Before Airflow 3.4 that is its first."""
    if not AIRFLOW_V_3_4_PLUS:
        # In place of a null, the forms of 3.1 and 3.2 show the whole Param, and send it as the answer.
        blank = {
            name: param | {"value": ""} for name, param in fields["params"].items() if param["value"] is None
        }
        fields["params"] = fields["params"] | blank
    return ask_supervisor("CreateHITLDetailPayload", fields)


def wait_for_form(
    task: Any, ti: Any, options: list[str], deadline: float | None, **resumption: Any
) -> NoReturn:
    if AIRFLOW_V_3_3_PLUS:
        from airflow.sdk.exceptions import TaskAwaitingInput

        left = None if deadline is None else timedelta(seconds=max(1, deadline - time.time()))
        raise TaskAwaitingInput(**resumption, timeout=left)
    from airflow.providers.standard.triggers.hitl import HITLTrigger

    end = None if deadline is None else datetime.fromtimestamp(deadline, UTC)
    task.defer(
        trigger=HITLTrigger(ti_id=ti.id, options=options, params={}, timeout_datetime=end), **resumption
    )
    raise AssertionError
