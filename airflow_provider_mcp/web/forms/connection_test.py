"""
Lets the Test button reach a connection of ours that has no port, before Airflow 3.4.

Airflow's UI sends a missing port as 0, and its API then refuses to test a port that differs from the stored
one. Without the field, the API uses the stored port, as it does for any client that leaves it out.
"""

from __future__ import annotations

from airflow_provider_mcp.provider_info import CONN_TYPE
from airflow_provider_mcp.web.access import Visitor
from airflow_provider_mcp.web.forms.submission import Submission


def check(visitor: Visitor, submission: Submission) -> None:
    if submission.fields.get("conn_type") == CONN_TYPE and submission.fields.get("port") == 0:
        del submission.fields["port"]
