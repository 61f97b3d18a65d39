"""A mapped write is known by its arguments, and each pass of a loop is a call of its own."""

from collections import Counter
from itertools import count

import pytest
from airflow.sdk import task, task_group

from airflow_provider_mcp import Incremental, MCPBatchOperator, MCPExtractOperator, MCPToolOperator
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.issues import BY_CURSOR, Issues


def broken(text):
    raise ValueError


def directly(rows, **options):
    MCPToolOperator.partial(task_id="call", **options).expand(
        arguments=rows.map(lambda row: {"name": row["name"]})
    )


def in_a_group(rows, **options):
    @task_group(prefix_group_id=False)
    def each(row):
        MCPToolOperator(
            task_id="call", arguments=task(lambda row: {"name": row["name"]}, task_id="pick")(row), **options
        )

    each.expand(row=rows)


def over_a_mapped_task(rows, **options):
    picked = task(lambda row: {"name": row["name"]}, task_id="pick").expand(row=rows)
    MCPToolOperator.partial(task_id="call", **options).expand(arguments=picked)


@pytest.mark.parametrize(
    ("mapping", "before", "after", "has_volatile_field"),
    [
        (directly, "abc", "dcab", False),
        (directly, "aab", "baaa", False),
        (in_a_group, "ab", "cba", True),
        (over_a_mapped_task, "ab", "ba", False),
    ],
)
@pytest.mark.parametrize("once", [True, False])
def test_finished_writes_follow_their_items(
    run_dag, conn, sent, mapping, before, after, has_volatile_field, once
):
    def build(names, parser=None):
        with new_dag(dag_id) as dag:
            rows = [{"name": name, "read_at": names * has_volatile_field} for name in names]
            mapping(
                task(lambda: rows, task_id="rows")(), mcp_conn_id=conn, tool="write", once=once, parser=parser
            )
        return dag

    dag_id = new_dag().dag_id
    run_dag(build(before, None if once else broken))
    assert sent == Counter(before)
    run = clear_and_run(build(after))
    assert (run.state, sent) == ("success", Counter(after))
    values = [run.value("call", map_index=index) for index in range(len(after))]
    assert [value[0] for value in values] == list(after)
    assert len(set(values)) == len(after)
    clear_and_run(build(after))
    assert sent == Counter(after * (1 if once else 2))


def test_mapped_batch_with_one_item_mended_keeps_its_other_writes(run_dag, conn, sent):
    def build(*names):
        with new_dag(dag_id) as dag:
            chunks = task(lambda: [[{"name": name} for name in names]], task_id="chunks")()
            options = {
                "mcp_conn_id": conn,
                "tool": "write",
                "fail_if": "starts_with(@, 'x')",
                "concurrency": 1,
            }
            MCPBatchOperator.partial(task_id="call", **options).expand(arguments=chunks)
        return dag

    dag_id = new_dag().dag_id
    assert run_dag(build("a", "x")).state == "failed"
    assert clear_and_run(build("a", "b")).value("call", map_index=0) == ["a1", "b1"]
    assert clear_and_run(build("a", "b")).value("call", map_index=0) == ["a2", "b2"]


def test_retry_repeats_no_write_though_its_item_differs_each_time(run_dag, conn, sent):
    numbers = count()
    with new_dag() as dag:
        names = task(lambda: ["a"], task_id="names")().map(lambda name: {"name": name, "n": next(numbers)})
        options = {"mcp_conn_id": conn, "tool": "write", "parser": broken, "retries": 1}
        MCPToolOperator.partial(task_id="call", **options).expand(arguments=names)
    assert "arguments have changed" in run_dag(dag).error("call", 0)
    assert sent == {"a": 1}


def test_window_follows_its_item(run_dag, conn, server):
    def build(*repos):
        with new_dag(dag_id) as dag:
            since = Incremental("since", field="at", key="id")
            options = {"tool": "list_issues", "rows": "issues", "paging": BY_CURSOR, "incremental": since}
            arguments = task(lambda: [{"repo": repo} for repo in repos], task_id="repos")()
            MCPExtractOperator.partial(task_id="t", mcp_conn_id=conn, **options).expand(arguments=arguments)
        return dag

    issues, dag_id = Issues(server, 3), new_dag().dag_id
    run_dag(build("a", "b"))
    run = clear_and_run(build("b", "a"))
    assert run.value("t", map_index=0) == run.value("t", map_index=1) == issues.rows


@pytest.mark.skipif(not AIRFLOW_V_3_4_PLUS, reason="Loops came with Airflow 3.4.")
@pytest.mark.parametrize("once", [True, False])
def test_each_pass_of_a_loop_is_a_call_of_its_own(run_dag, conn, sent, once):
    with new_dag() as dag:

        @task_group
        def again():
            MCPToolOperator(
                task_id="call", mcp_conn_id=conn, tool="write", arguments={"name": "a"}, once=once
            )

        again.loop(max_iterations=3)
    assert (run_dag(dag).state, sent) == ("success", {"a": 3})
    assert (clear_and_run(dag).state, sent) == ("success", {"a": 3 if once else 6})
