"""Starting, reusing and answering runs, while Airflow's API or its database fails or races."""

import asyncio
import dataclasses
import json
import re
import uuid
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import httpx
import pydantic
import pytest
from airflow import settings
from airflow.models import DagRun, Log
from airflow.sdk import Param, task
from airflow.utils.session import create_session
from sqlalchemy import event, insert, update
from sqlalchemy.exc import OperationalError

from airflow_provider_mcp import publish_as_tool
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPToolError
from airflow_provider_mcp.web.serving import jobs, runs
from airflow_provider_mcp.web.serving.definitions import definition_of
from airflow_provider_mcp.web.serving.published import PublishedDag
from tests.dag_runs import new_dag, serialized

ADA = SimpleNamespace(name="ada")


@dataclasses.dataclass
class Place:
    name: str
    since: date


class Report(pydantic.BaseModel):
    total: int
    names: list[str]


@pytest.fixture(autouse=True)
def database_and_settings(run_dag, monkeypatch):
    monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__MAX_QUEUED_RUNS", "1")


def publish(value=1, params=None, **options):
    with new_dag(description="Answers.", params=params) as dag:
        publish_as_tool(task(lambda: value, task_id="answer")(), **options)
    return dag, PublishedDag.from_serialized(serialized(dag)["dag"], "version")


def start(dag, *statuses, conf=None):
    """Return the claim, and the run ids that Airflow was asked for."""
    asked = []

    async def call_api(method, path, body):
        asked.append(body["dag_run_id"])
        return httpx.Response(statuses[len(asked) - 1])

    visitor = SimpleNamespace(name="ada", call_api=call_api)
    return asyncio.run(jobs.start(visitor, dag, conf or {}, uuid.uuid4().hex)), asked


def succeed(run_dag, dag, claim, conf=None):
    """Run the DAG under the claim's run id."""
    with mock.patch.object(DagRun, "generate_run_id", return_value=claim.run_id):
        assert run_dag(dag).state == "success"
    with create_session() as session:
        session.execute(update(DagRun).filter_by(dag_id=dag.dag_id).values(conf=conf or {}))


@pytest.mark.parametrize("second", [200, 409], ids=["not started", "started after all"])
def test_passing_fault_starts_one_run(second):
    claim, asked = start(publish()[1], 500, second)
    assert asked == [claim.run_id] * 2


def test_lasting_fault_is_reported_and_leaves_no_caller_behind():
    _, dag = publish(reuse_for=timedelta(hours=1))
    with pytest.raises(MCPToolError, match=r"did not start the run \(HTTP 500\)"):
        start(dag, 500, 500, 500)
    claim, _ = start(dag, 200)
    assert jobs.callers_of(dag.dag_id, claim.run_id).called == {claim.ticket}


@pytest.mark.parametrize("locks", [1, 100])
def test_locked_audit_log_never_leaves_a_run_without_a_job(locks):
    left = [locks]

    def lock(mapper, connection, row):
        if left[0]:
            left[0] -= 1
            raise OperationalError("INSERT", {}, Exception("database is locked"))

    event.listen(Log, "before_insert", lock)
    try:
        if locks == 1:
            claim, _ = start(publish()[1], 200)
            assert jobs.callers_of(claim.dag_id, claim.run_id).called == {claim.ticket}
        else:
            with pytest.raises(MCPToolError, match="Nothing was started"):
                start(publish()[1])  # A request to Airflow would find no status to answer with.
    finally:
        event.remove(Log, "before_insert", lock)


def test_large_conf_is_reused(run_dag):
    dag, published = publish(reuse_for=timedelta(hours=1))
    conf = {"points": [[n, n] for n in range(100_000)]}
    first, _ = start(published, 200, conf=conf)
    succeed(run_dag, dag, first, conf)
    second, asked = start(published, conf=conf)
    assert (second.run_id, asked) == (first.run_id, [])


def test_cancelled_run_that_ends_as_a_success_is_no_answer_and_is_not_reused(run_dag):
    dag, published = publish(reuse_for=timedelta(hours=1))
    first, _ = start(published, 200)
    succeed(run_dag, dag, first)
    assert runs.answer_of(published, first, runs.progress_of(first)) == {"result": 1}
    jobs._note(jobs.CANCELLED, first, ADA)
    with pytest.raises(MCPToolError, match="cancelled"):
        runs.answer_of(published, first, runs.progress_of(first))
    assert start(published, 200)[0].run_id != first.run_id


def test_poll_looks_up_its_own_rows_of_the_audit_log():
    row = {"dttm": datetime.now(UTC), "dag_id": "busy", "event": jobs.CALLED, "extra": '{"ticket": "t"}'}
    with create_session() as session:
        session.execute(insert(Log), [row | {"run_id": f"run{n}"} for n in range(5000)])
    sent = []
    event.listen(settings.engine, "before_cursor_execute", note := lambda *given: sent.append(given[2:4]))
    assert jobs.callers_of("busy", "run7").called == {"t"}
    event.remove(settings.engine, "before_cursor_execute", note)
    explain = "EXPLAIN QUERY PLAN" if database.IS_SQLITE else "EXPLAIN"
    with settings.engine.connect() as connection:
        plan = connection.exec_driver_sql(f"{explain} {sent[-1][0]}", sent[-1][1]).all()
    words = {"sqlite": "run_id=?", "postgresql": "Index Cond: .*run_id", "mysql": "const,const,const"}
    assert re.search(words[settings.engine.name], str(plan[:2])), plan


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        (Report(total=2, names=["a"]), {"total": 2, "names": ["a"]}),
        ([Place("Oslo", date(2026, 1, 2))], {"result": [{"name": "Oslo", "since": "2026-01-02"}]}),
    ],
)
def test_model_or_dataclass_answers_with_its_data(run_dag, value, answer):
    dag, published = publish(value)
    claim, _ = start(published, 200)
    succeed(run_dag, dag, claim)
    assert runs.answer_of(published, claim, runs.progress_of(claim)) == answer


def test_entry_of_the_list_is_one_that_strict_clients_take():
    params = {
        "the ids": Param(type="array"),
        "nested": Param({}, type="object", properties={"default": {"type": ["array", "null"]}}),
        "odd": Param(description="Odd.", type="integer", deprecated="soon"),
    }
    _, dag = publish(name="sales." + "x" * 100, params=params, title="Sales", read_only=True)
    entry = definition_of(dag, takes_tasks=False)
    assert re.fullmatch("sales_x{49}_[0-9a-f]{8}", entry["name"])
    assert (entry["title"], entry["annotations"]) == ("Sales", {"readOnlyHint": True})
    ids, nested, odd = entry["inputSchema"]["properties"].values()
    assert (ids["items"], nested["properties"]["default"]["items"], odd) == ({}, {}, {"description": "Odd."})
    listed, _ = entry["inputSchema"]["required"]
    assert re.fullmatch("the_ids_[0-9a-f]{8}", listed)
    assert ids["title"] == "the ids"
    with pytest.raises(MCPArgumentError, match="both of its names"):
        dag.conf_of({listed: [1], "the ids": [2], "odd": 1})
    for name in (listed, "the ids"):
        assert dag.conf_of({name: [1], "odd": 1}) == {"the ids": [1], "nested": {}, "odd": 1}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"at": "tomorrow"}, "'at' must be a date and time"),
        ({"days": ["2026-01-31", "2026-02-31"]}, r"'days\[1\]' must be a date"),
    ],
)
def test_time_that_is_none_starts_no_run(arguments, problem):
    days = Param([], type="array", items={"type": "string", "format": "date"})
    _, dag = publish(params={"at": Param(None, type=["string", "null"], format="date-time"), "days": days})
    with pytest.raises(MCPArgumentError, match=problem):
        dag.conf_of(arguments)
    assert dag.conf_of({"at": "2026-01-31 09:30"})["at"] == "2026-01-31 09:30"


def test_caller_who_has_withdrawn_can_come_back():
    dag_id = uuid.uuid4().hex
    for what, ticket in [(jobs.CALLED, "a"), (jobs.CALLED, "b"), (jobs.CANCELLED, "a"), (jobs.CALLED, "a")]:
        database.add_event(what, dag_id, "run", owner="ada", extra=json.dumps({"ticket": ticket}))
    database.add_event(jobs.CANCELLED, dag_id, "run", owner="bo", extra=json.dumps({"ticket": "b"}))
    assert jobs.callers_of(dag_id, "run") == jobs.Callers({"a", "b"}, {"b"}, have_stopped_it=False)
