import time
from datetime import timedelta

import pytest

from airflow_provider_mcp import Bulk, Lookup, MCPBatchOperator, MCPToolOperator
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutcomeUnknownError
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.scripted import structured, text

LAG = 0.2
LOST = AFTER_RUNNING["dropped socket"]


def never_ran(request):
    request.drop()


def lookup(found="hits[0].id", tool="search"):
    return Lookup(tool, "{email: email}", found=found, lag=timedelta(seconds=LAG))


@pytest.fixture
def made(server):
    """A search finds a record only some time after it was made."""
    made = []

    def create(arguments):
        made.extend((row["email"], time.time()) for row in arguments.get("rows", [arguments]))
        return structured({"id": f"id-{arguments.get('email')}"})

    def search(arguments):
        seen = [email for email, at in made if email == arguments["email"] and at <= time.time() - LAG]
        return structured({"hits": [{"id": f"id-{email}"} for email in seen]})

    server.add_tool("create", create)
    server.add_tool("search", search, annotations={"readOnlyHint": True})
    return made


def tool(conn, **options):
    options = {"arguments": {"email": "a"}, "select": "id", "lookup": lookup()} | options
    return MCPToolOperator(task_id="t", mcp_conn_id=conn, tool="create", **options)


def batch(conn, emails, **options):
    items = [{"email": email} for email in emails]
    return MCPBatchOperator(
        task_id="t",
        mcp_conn_id=conn,
        tool="create",
        arguments=items,
        concurrency=1,
        lookup=lookup(),
        **options,
    )


@pytest.mark.parametrize("fault", [LOST, never_ran])
def test_lost_write_runs_once(server, conn, made, fault):
    server.script("tools/call", fault)
    assert (tool(conn).execute({}), len(made)) == ("id-a", 1)


@pytest.mark.parametrize("found", ["hist[0].id", "hits[0].Id", "hits[0].key", "records[0].id"])
def test_misspelt_found_does_not_pass_for_an_absence(server, conn, made, found):
    server.script("tools/call", LOST)
    with pytest.raises(MCPOutcomeUnknownError, match="which this result lacks"):
        tool(conn, lookup=lookup(found)).execute({})
    assert len(made) == 1


def test_search_that_was_cut_short_does_not_pass_for_an_absence(server, conn, made):
    server.handlers["search"] = lambda _: structured({"hits": [], "errors": ["shard timeout"]})
    server.script("tools/call", LOST)
    with pytest.raises(MCPOutcomeUnknownError, match="has not searched all"):
        tool(conn).execute({})
    assert len(made) == 1


def test_lookup_that_cannot_serve_is_refused_before_the_write(server, conn, made):
    server.add_tool("purge", annotations={"destructiveHint": True})
    for name in ("serach", "purge", "create"):
        with pytest.raises(MCPConfigError, match=name):
            tool(conn, lookup=lookup(tool=name)).execute({})
    assert not server.calls


def test_failed_lookup_leaves_it_unknown_and_a_retry_and_a_clear_search_first(run_dag, server, conn, made):
    search, server.handlers["search"] = server.handlers["search"], lambda _: text("down") | {"isError": True}
    server.script("tools/call", LOST)
    with new_dag() as dag:
        tool(conn, retries=1)
    run = run_dag(dag)
    assert (run.tries("t"), run.record("t")["writes"]["unknown"]) == (2, 1)
    assert "the lookup failed" in run.error("t")
    server.handlers["search"] = search
    run = clear_and_run(dag)
    assert (run.value("t"), run.record("t")["writes"]["finished"], len(made)) == ("id-a", 1, 1)


def test_long_wait_is_deferred_and_the_batch_goes_on(run_dag, server, conn, made, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.hooks.lookup.LONGEST_WAIT_IN_WORKER", 0)
    server.script("tools/call", server.serve, LOST, never_ran)
    with new_dag() as dag:
        batch(conn, "abcd", select="id")
    run = run_dag(dag)
    assert run.value("t") == ["id-a", "id-b", "id-c", "id-d"]
    assert sorted(email for email, _ in made) == list("abcd")
    assert len(server.seen("initialize")) == 2


def test_arguments_that_change_over_a_deferral_send_nothing(run_dag, server, conn, made, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.hooks.lookup.LONGEST_WAIT_IN_WORKER", 0)
    server.script("tools/call", LOST)
    with new_dag() as dag:
        tool(conn, arguments={"email": "a", "at": "{{ macros.time.time() }}"})
    assert "arguments have changed" in run_dag(dag).error("t")
    assert len(made) == 1


def test_twin_is_not_taken_for_the_lost_write(server, conn, made):
    server.script("tools/call", server.serve, never_ran)
    with pytest.raises(MCPOutcomeUnknownError, match="cannot tell it from another item"):
        batch(conn, "aa").execute({})


def test_rows_of_a_lost_bulk_call_are_each_settled(server, conn, made):
    server.script("tools/call", LOST, never_ran)
    assert batch(conn, "abcd", bulk=Bulk("rows", size=2)).execute({}) == ["id-a", "id-b", True, True]
    assert [email for email, _ in made] == list("abcd")
