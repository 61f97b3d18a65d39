import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from airflow_provider_mcp import JobPolling, Lookup, MCPBatchOperator, MCPHook, MCPToolOperator
from airflow_provider_mcp.exceptions import MCPConfigError, MCPConnectionError
from tests.dag_runs import new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.scripted import structured


@pytest.mark.parametrize(
    "policy",
    [{"read_only": True}, {"Read-Only": "true"}, {"allowed_tools": ["re*"]}, {"allowed_tools": "list, read"}],
    ids=str,
)
def test_no_caller_and_no_option_gets_past_the_policy(connect, server, cli, policy):
    conn = connect(server.url, **policy)
    options = {"task_id": "t", "mcp_conn_id": conn, "idempotent": True}
    job = JobPolling(
        status_tool="read", status_arguments="@", state="s", finished="ok", failed="no", cancel_tool="write"
    )
    for attempt in (
        lambda: MCPHook(conn).call_tool("write", idempotent=True),
        lambda: list(MCPHook(conn).iter_rows("write", paging=None, idempotent=True)),
        lambda: MCPToolOperator(tool="read", job=job, **options).execute({}),
        lambda: MCPBatchOperator(tool="write", arguments=[{}], on_error="collect", **options).execute({}),
    ):
        with pytest.raises(MCPConfigError, match="Ask the connection's owner"):
            attempt()
    assert "Nothing was sent" in cli("call", conn, "write", "--idempotent")[2]
    assert not server.calls
    assert MCPHook(conn).call_tool("read", {"a": 1}).value == {"a": 1}


@pytest.mark.parametrize(
    "extra",
    [
        *({name: True} for name in ("readonly", "readOnly", "is_read_only", "allow_tools", "disabledTools")),
        *({name: 1} for name in ("ratelimit", "rate_limt", "audit", "audit_pth", "tool_allowlist")),
        {"read_only": "ture"},
        {"only_read": True},
        {"tools": ["read"]},
        {"alowed_tools": ["read"]},
        {"allowed_tools": ["*", "!write"]},
        {"rate_limit": 0},
        {"rate_limit": "fast"},
        {"audit_path": "audit"},
        {"allowed_tools": []},
    ],
    ids=str,
)
def test_policy_that_would_guard_nothing_is_refused(connect, server, extra):
    with pytest.raises(MCPConfigError, match=next(iter(extra))):
        MCPHook(connect(server.url, **extra)).call_tool("read")
    assert not server.calls


def test_other_extras_are_not_taken_for_a_policy(connect, server):
    names = "api_path", "auth_path", "page_limit", "date_limit", "allowed_hosts", "allowed_roles", "ready"
    assert MCPHook(connect(server.url, **dict.fromkeys(names, 1))).call_tool("write").value == {}


def test_header_of_an_http_connection_is_no_policy(connect, server):
    MCPHook(connect(server.url, conn_type="http", read_only="false", **{"X-MCP-Readonly": "true"})).call_tool(
        "write"
    )
    assert "read_only" not in (headers := server.seen("tools/call")[0].headers)
    assert headers["X-MCP-Readonly"] == "true"


def test_rate_limit_holds_over_sessions_and_threads(connect, server):
    conn, started = connect(server.url, rate_limit="20"), time.monotonic()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: MCPHook(conn).call_tool("read"), range(6)))
    MCPBatchOperator(task_id="t", mcp_conn_id=conn, tool="read", arguments=[{}] * 15, rate_limit=999).execute(
        {}
    )
    assert time.monotonic() - started >= 20 / 20


class TestAudit:
    @pytest.fixture
    def audited(self, connect, server, tmp_path):
        return connect(server.url, audit_path=str(tmp_path / "audit"), password="token-Zx81kq0")

    @pytest.fixture
    def writes(self, cli, audited):
        return lambda *filters: [
            json.loads(line) for line in cli("writes", audited, "--json", *filters)[1].splitlines()
        ]

    def test_each_write_is_listed_with_its_task_and_outcome(self, run_dag, server, audited, writes, cli):
        server.script("tools/call", server.serve, server.serve, AFTER_RUNNING["dropped socket"])
        long = ["x" * 3000] * 60
        items = [{"n": 0, "password": "hunter2", "note": "token-Zx81kq0", "long": long}, {"n": 1}, {"n": 2}]
        with new_dag(
            default_args={"mcp_conn_id": audited, "fail_if": "n == `1`", "trigger_rule": "all_done"}
        ) as dag:
            (
                MCPBatchOperator(
                    task_id="many", tool="write", arguments=items, concurrency=1, on_error="collect"
                )
                >> MCPToolOperator(task_id="one", tool="write", arguments={"n": 1}, idempotent=True)
                >> MCPToolOperator(task_id="reads", tool="read")
            )
        run_dag(dag)
        listed = writes()
        assert [(one["task_id"], one["outcome"]) for one in listed] == [
            ("many", "finished"),
            ("many", "failed"),
            ("many", "unknown"),
            ("one", "failed"),
        ]
        assert listed[0]["arguments"] == {"n": 0, "password": "***", "note": "***", "long": long}
        assert (listed[0]["dag_id"], listed[0]["try_number"], bool(listed[0]["triggered_by"])) == (
            dag.dag_id,
            1,
            True,
        )
        assert writes("--outcome", "unknown", "--task", "many") == [listed[2]]
        assert writes("--since", "2999-01-01") == []
        assert "many, run" in cli("writes", audited)[1]

    def test_many_writes_at_once_are_each_recorded_without_their_secrets(self, audited, writes):
        items = [{"n": n, "pin": 1234, "max_tokens": 5, "to": "postgres://u:s3cr3t@db/x"} for n in range(300)]
        MCPBatchOperator(task_id="t", mcp_conn_id=audited, tool="write", arguments=items).execute({})
        listed = sorted(
            writes("--outcome", "finished", "--tool", "write"), key=lambda one: one["arguments"]["n"]
        )
        assert [one["arguments"] for one in listed] == [
            item | {"pin": "***", "to": "postgres://u:***@db/x"} for item in items
        ]

    def test_write_is_recorded_before_it_arrives(self, server, audited, tmp_path):
        found = []
        server.handlers["write"] = lambda _: found.extend(tmp_path.rglob("*.jsonl")) or structured({})
        MCPHook(audited).call_tool("write")
        assert [json.loads(path.read_text())["outcome"] for path in found] == ["unknown"]

    def test_write_that_cannot_be_recorded_is_not_sent(self, server, audited, tmp_path):
        (tmp_path / "audit").write_text("a file")
        with pytest.raises(MCPConnectionError, match="cannot be audited"):
            MCPHook(audited).call_tool("write")
        assert MCPHook(audited).call_tool("read").value == {}
        assert server.executions["write"] == 0

    def test_write_that_was_turned_away_did_not_run(self, server, audited, writes):
        server.script("tools/call", lambda request: request.reply(429, retry_after=900))
        with pytest.raises(MCPConnectionError):
            MCPHook(audited).call_tool("write")
        assert [one["outcome"] for one in writes()] == ["not_run"]

    def test_outcome_that_another_process_learns_is_recorded(
        self, run_dag, server, audited, writes, monkeypatch
    ):
        monkeypatch.setattr("airflow_provider_mcp.hooks.lookup.LONGEST_WAIT_IN_WORKER", 0)
        server.script("tools/call", AFTER_RUNNING["dropped socket"])
        with new_dag() as dag:
            lookup = Lookup("read", "{n: n}", found="n", lag=timedelta(seconds=0.2))
            MCPToolOperator(task_id="t", mcp_conn_id=audited, tool="write", arguments={"n": 1}, lookup=lookup)
        assert run_dag(dag).state == "success"
        assert [one["outcome"] for one in writes()] == ["finished"]
