"""The person is stood in for here. ``tests/peers`` has one who clicks."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from airflow.sdk import Asset
from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_provider_mcp import MCPBatchOperator, MCPToolOperator
from airflow_provider_mcp.operators import review
from tests.dag_runs import new_dag

AT = datetime(2026, 1, 1, tzinfo=UTC)


class Replying(BaseTrigger):
    def __init__(self, option):
        super().__init__()
        self.option = option

    def serialize(self):
        return f"{__name__}.Replying", {"option": self.option}

    async def run(self):
        reply = {"chosen_options": [self.option], "responded_by_user": {"name": "ann"}}
        yield TriggerEvent(reply if self.option else {"error": "timed out"})


@pytest.fixture
def person(monkeypatch):
    class Person:
        option, forms = "Approve", []

        def meanwhile(self):
            pass

    def post_form(**fields):
        person.forms.append(fields)
        return posting(**fields)

    def wait(task, *_, method_name):
        person.meanwhile()
        task.defer(trigger=Replying(person.option), method_name=method_name)

    person, posting = Person(), review.post_form
    monkeypatch.setattr(review, "post_form", post_form)
    monkeypatch.setattr(review, "wait_for_form", wait)
    return person


def test_plan_only_sends_nothing_and_tells_no_outlet(run_dag, server, conn, tmp_path):
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session

    items = [{"n": n, "password": "hunter2-Zq8"} for n in range(12)]
    options = {
        "mcp_conn_id": conn,
        "tool": "write",
        "plan_only": "{{ params.plan }}",
        "outlets": [Asset("planned")],
    }
    with new_dag(params={"plan": True}, default_args=options) as dag:
        MCPBatchOperator(
            task_id="many", arguments=[*items, 7], on_error="collect", plan_path=tmp_path / "p.jsonl"
        )
        MCPToolOperator(task_id="one", arguments={"n": 1})
    run = run_dag(dag)
    plan, masked = run.value("many"), [item | {"password": "***"} for item in items]
    assert (plan["calls"], plan["rejected"], len(plan["sample"])) == (12, 1, 10)
    assert plan["sample"][0]["arguments"] == {"n": 0, "password": "***"}
    assert [
        json.loads(line)["arguments"] for line in (tmp_path / "p.jsonl").read_text().splitlines()
    ] == masked
    assert run.value("one")["sample"] == [{"tool": "write", "arguments": {"n": 1}}]
    assert not server.calls
    with create_session() as session:
        assert not session.query(AssetEvent).filter_by(source_dag_id=dag.dag_id).count()


@pytest.mark.parametrize("room", [2**20, 0])
def test_what_was_approved_is_sent_though_the_source_changes(
    run_dag, server, conn, person, tmp_path, monkeypatch, room
):
    monkeypatch.setattr("airflow_provider_mcp.state.plan.MAX_BYTES_IN_STORE", room)
    source, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(pa.table({"n": [1, 2], "at": [AT, AT]}), source)
    person.meanwhile = lambda: pq.write_table(pa.table({"n": [666]}), source)
    server.script("tools/call", server.serve, lambda request: request.reply(429, retry_after=900))
    with new_dag() as dag:
        MCPBatchOperator(
            task_id="t",
            mcp_conn_id=conn,
            tool="write",
            for_each=str(source),
            row_arguments="{n: n}",
            select="n",
            approve=True,
            output_path=out,
            plan_path=tmp_path / "plan.jsonl",
            retries=1,
            concurrency=1,
        )
    run = run_dag(dag)
    assert (run.tries("t"), len(person.forms), person.forms[0]["options"][0]) == (2, 1, "Approve")
    assert server.calls == [("write", {"n": 1}), ("write", {"n": 2})]
    assert pq.read_table(out).to_pylist() == [{"n": n, "at": AT, "result": n} for n in (1, 2)]
    assert run.record("t")["plan"]["approved_by"] == "ann"
    assert not list(tmp_path.glob(".plan-*"))


def test_tool_sends_the_arguments_that_were_shown(run_dag, server, conn, person):
    with new_dag() as dag:
        MCPToolOperator(
            task_id="t",
            mcp_conn_id=conn,
            tool="write",
            arguments={"at": "{{ macros.time.time() }}"},
            approve=True,
        )
    assert str(run_dag(dag).value("t")["at"]) in person.forms[0]["body"]


def test_refusal_sends_nothing_and_an_empty_plan_asks_nobody(run_dag, server, conn, person):
    person.option = "Reject"
    with new_dag(default_args={"mcp_conn_id": conn, "tool": "write", "approve": True}) as dag:
        MCPBatchOperator(task_id="refused", arguments=[{"n": 1}])
        MCPBatchOperator(task_id="empty", arguments=[])
    run = run_dag(dag)
    assert (run.instances["refused", -1].state, run.value("empty")) == ("skipped", [])
    assert (len(person.forms), server.calls) == (1, [])


def test_plan_that_nobody_approved_stays_in_the_record(run_dag, server, conn, person):
    person.option = None
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", approve=True)
    run = run_dag(dag)
    (question,) = run.record("call")["questions"]
    assert (question["message"][:17], question["action"]) == ("Send these writes", None)
    assert ("nobody approved" in run.error("call"), server.calls) == (True, [])
