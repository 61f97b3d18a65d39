"""An audit, reused results and an approved plan, as version 1 has stored them."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from airflow_provider_mcp import MCPBatchOperator
from airflow_provider_mcp.compat import storage
from airflow_provider_mcp.state.audit import AuditTrail
from airflow_provider_mcp.state.plan import KeptPlan
from airflow_provider_mcp.state.task import Place

SAMPLES = Path(__file__).with_name("version_1")
AT = datetime(2026, 1, 1, tzinfo=UTC)


def test_audit_is_listed_with_its_last_outcomes(tmp_path):
    (day := tmp_path / "crm/2026-01-01").mkdir(parents=True)
    (day / "080000.000000-00000000.jsonl").write_bytes((SAMPLES / "audit.jsonl").read_bytes())
    assert [one["outcome"] for one in AuditTrail(str(tmp_path), "crm").writes()] == [
        "failed",
        "unknown",
        "finished",
    ]


def test_reused_result_stands_in_for_its_call(conn, server, tmp_path):
    options = {
        "mcp_conn_id": conn,
        "tool": "read",
        "reuse_for": timedelta(days=36_500),
        "state_path": tmp_path,
    }
    MCPBatchOperator(task_id="t", arguments=[{}], **options).execute({})
    (path,) = tmp_path.rglob("*.jsonl.gz")
    path.write_bytes(gzip.compress((SAMPLES / "reused.jsonl").read_bytes()))
    assert MCPBatchOperator(task_id="t", arguments=[{"n": 1}], **options).execute({}) == [{"kept": True}]


def test_approved_plan_is_carried_out_by_a_retry(monkeypatch):
    sample, first = json.loads((SAMPLES / "plan.json").read_text()), Place("d", "r", "t", try_number=1)
    stored = {
        first.stored("plan", n).name: json.dumps(sample[part]) for n, part in enumerate(("head", "page"))
    }
    monkeypatch.setattr(storage, "get_variable", stored.get)
    ti = SimpleNamespace(max_tries=0, _ti_context_from_server=None)
    context = {"ti": ti, "dag_run": SimpleNamespace(start_date=AT)}
    plan = KeptPlan(SimpleNamespace(context=context, place=first.at_try(2)), None)
    assert (plan.approved_by, list(plan.lines())) == ("ann", [[{"n": 1, "at": AT}, {"n": 1}, None]])
