"""With no option set, a task is right or red."""

import gzip
import json
import os
import string
import subprocess
import time
import traceback

import pytest
from airflow.sdk import ObjectStoragePath, task

from airflow_provider_mcp import (
    MCPBatchOperator,
    MCPExtractOperator,
    MCPHook,
    MCPToolOperator,
    MCPToolSensor,
    MCPWatch,
    paging,
    parsers,
)
from airflow_provider_mcp.exceptions import MCPConfigError, MCPConnectionError, MCPError, MCPOutputError
from airflow_provider_mcp.files.row_file import RowFile
from airflow_provider_mcp.operators import batch as batch_module
from airflow_provider_mcp.operators import human
from tests.conftest import COMMAND
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.scripted import structured, text

pytestmark = pytest.mark.usefixtures("quick_retries")

READS = {"annotations": {"readOnlyHint": True}}
PAGED = {"type": "object", "properties": {"cursor": {"type": "string"}}}
NUMBERED = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def every_caller(conn, name, **picking):
    rows = {"rows": picking.get("select", "@")}
    with new_dag(default_args={"mcp_conn_id": conn, "tool": "look"}) as dag:
        MCPToolOperator(task_id="tool", **picking)
        MCPBatchOperator(task_id="batch", arguments=[{}], **picking)
        MCPToolSensor(task_id="sensor", until="@", **picking)
        MCPExtractOperator(task_id="extract", paging=None, **rows)
    with new_dag() as watching:
        MCPWatch(conn, name=name, tool="look", key="id", **rows).changes(retries=0)
    return dag, watching


@pytest.mark.parametrize(
    ("result", "picking", "words"),
    [
        (text("Error: 403 Forbidden"), {}, ["MCPToolError", "fail_if"]),
        (
            structured({"comments": [{"id": 1}], "next": "5"}),
            {"select": "comments"},
            ["one page", "allow_partial"],
        ),
    ],
    ids=["unmarked error", "first page"],
)
def test_plain_sign_fails_every_kind_of_task(run_dag, conn, server, tmp_path, result, picking, words):
    server.add_tool("look", lambda _: result, PAGED, **READS)
    for run in map(run_dag, every_caller(conn, tmp_path.name[-20:], **picking)):
        for task_id, _ in run.instances:
            assert [word for word in words if word not in run.error(task_id)] == []


def test_one_row_is_never_mapped_over_by_its_fields(run_dag, conn, server):
    server.add_tool("look", lambda _: text('{"id": 1, "name": "a"}'), **READS)
    with new_dag() as dag:
        rows = MCPToolOperator(task_id="rows", mcp_conn_id=conn, tool="look")
        task(lambda row: row, task_id="each").expand(row=rows.output)
    assert "which is one object" in run_dag(dag).error("rows")
    rows.parser = parsers.Json(many=True)
    assert run_dag(dag).value("each", map_index=0) == {"id": 1, "name": "a"}


def test_result_that_is_only_a_file_is_kept_until_it_has_a_folder(run_dag, conn, server, tmp_path):
    server.add_tool(
        "write", lambda _: {"content": [{"type": "image", "data": "aGk=", "mimeType": "image/png"}]}
    )
    with new_dag() as dag:
        call = MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write")
    assert "only a file (image). Set files_path" in run_dag(dag).error("call")
    call.files_path = str(tmp_path)
    assert (clear_and_run(dag).state, server.executions["write"]) == ("success", 1)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"hi"]


def test_parser_never_reads_a_remark_and_a_file_as_one(conn, server):
    file = {"type": "resource", "resource": {"uri": "a://b", "text": "a.csv\nb.csv"}}
    server.add_tool("look", lambda _: {"content": [*text("got the file")["content"], file]})
    with pytest.raises(MCPOutputError, match="parse_from"):
        MCPHook(conn).call_tool("look", parser=parsers.Lines())
    assert MCPHook(conn).call_tool("look", parser=parsers.Lines(), parse_from="resources[0]").value == [
        "a.csv",
        "b.csv",
    ]


def test_watch_refuses_one_key_for_different_rows_on_two_pages(run_dag, conn, server, tmp_path):
    pages = {None: {"rows": [{"id": 1, "of": "a"}], "next": "2"}, "2": {"rows": [{"id": 1, "of": "b"}]}}
    server.add_tool("look", lambda given: structured(pages[given.get("cursor")]), PAGED, **READS)
    options = {"rows": "rows", "key": "id", "paging": paging.Cursor("cursor", next="next")}
    with new_dag() as dag:
        MCPWatch(conn, name=tmp_path.name, tool="look", **options).changes(retries=0)
    assert "known by key='id'" in run_dag(dag).error("changes")


class TestCollectingBatch:
    @pytest.fixture
    def batch(self, conn, server):
        def build(numbers, **options):
            with new_dag() as dag:
                options = {
                    "on_error": "collect",
                    "concurrency": 1,
                    "arguments": [{"n": n} for n in numbers],
                } | options
                MCPBatchOperator(task_id="batch", mcp_conn_id=conn, tool="write", **options)
            return dag

        self.refused = set()
        server.add_tool(
            "write", lambda item: structured(item) | {"isError": item["n"] in self.refused}, NUMBERED
        )
        return build

    def test_is_red_while_an_item_never_ran_and_a_retry_sends_it(self, run_dag, batch, server):
        server.script("tools/call", server.serve, lambda request: request.reply(429, retry_after=900))
        run = run_dag(batch(range(6), retries=1))
        assert (run.state, run.tries("batch"), len(server.seen("tools/call"))) == ("success", 2, 7)
        assert run.value("batch") == [{"n": n} for n in range(6)]

    def test_is_red_while_a_write_is_unknown(self, run_dag, batch, server):
        server.script("tools/call", lambda request: request.execute() and request.drop())
        run = run_dag(batch(range(3), retries=1))
        assert (run.state, server.executions["write"]) == ("failed", 3)
        assert run.error("batch").startswith("MCPOutcomeUnknownError")

    @pytest.mark.parametrize(
        ("items", "max_failures", "state", "sent"),
        [
            (19, None, "success", 19),
            (20, None, "failed", 20),
            (20, 20, "success", 20),
            (9, 2, "failed", 3),
            (10, 0.3, "failed", 4),
        ],
    )
    def test_too_many_failures(self, run_dag, batch, server, items, max_failures, state, sent):
        self.refused = set(range(items))
        run = run_dag(batch(range(items), max_failures=max_failures))
        assert (run.state, server.executions["write"]) == (state, sent)
        assert state == "success" or "max_failures" in run.error("batch")

    def test_clear_sends_only_the_failures_and_a_wrong_item_is_one(self, run_dag, batch, server):
        self.refused, dag = {2}, batch([0, None, 2, 3])
        run = run_dag(dag)
        assert run.value("batch") == [{"n": 0}, None, None, {"n": 3}]
        assert [one["type"] for one in run.value("batch", "mcp_failures")] == [
            "MCPArgumentError",
            "MCPToolError",
        ]
        assert "keeps the finished writes" in run.record("batch")["on_clear"]
        self.refused, dag.get_task("batch").arguments = set(), [{"n": n} for n in range(4)]
        assert clear_and_run(dag).value("batch") == [{"n": n} for n in range(4)]
        assert [given["n"] for _, given in server.calls] == [0, 2, 3, 1, 2]

    def test_xcoms_beside_a_failure_are_bounded(self, run_dag, batch, monkeypatch):
        monkeypatch.setattr(batch_module, "MAX_LISTED_FAILURES", 2)
        monkeypatch.setattr(batch_module, "MAX_PARTIAL_BYTES", 20)
        self.refused = {3, 4, 5}
        run = run_dag(batch(range(6), max_failures=2))
        assert (len(run.value("batch", "mcp_failures")), run.value("batch", "mcp_partial")) == (2, None)
        assert run.record("batch")["batch"]["failed"] == 3


def test_stated_wait_is_kept_by_every_call_of_the_session(conn, server):
    def refusal(seconds):
        said = f"Error executing tool write: {json.dumps({'error': 'rate_limited', 'retry_after': seconds})}"
        return lambda request: request.answer(text(said) | {"isError": True})

    server.script("tools/call", refusal(0.5), server.serve, refusal(900))
    with MCPHook(conn).session() as session:
        started = time.monotonic()
        session.call_tool("write", retry_if="error == 'rate_limited'")
        assert time.monotonic() - started >= 0.5
        for _ in range(2):
            with pytest.raises(MCPConnectionError, match="past call_timeout"):
                session.call_tool("write", retry_if="error == 'rate_limited'")
    assert len(server.seen("tools/call")) == 3


def test_json_rpc_error_can_be_a_refusal(conn, server):
    server.script("tools/call", lambda request: request.fail(-32000, "rate limit exceeded"))
    MCPHook(conn).call_tool("write", retry_if="contains(@, 'rate limit')")
    assert (len(server.seen("tools/call")), server.executions["write"]) == (2, 1)


def test_child_process_writes_on_the_first_try_alone(run_dag, server):
    said = []

    def spawn():
        done = subprocess.run(
            [COMMAND, "call", server.url, "write"], capture_output=True, text=True, env=os.environ
        )
        said.append(done.stderr)
        raise RuntimeError

    with new_dag() as dag:
        task(spawn, retries=1)()
    run_dag(dag)
    assert server.executions["write"] == 1
    assert "this is try 2 of its task" in said[1]


def test_null_from_another_task_is_never_left_out(run_dag, conn, server):
    nullable = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    properties = {"owner": {"type": "string"}, "team": nullable | {"default": None}, "due": nullable}
    server.add_tool("write", schema={"type": "object", "properties": properties})
    with new_dag(default_args={"mcp_conn_id": conn, "tool": "write"}) as dag:
        found = MCPToolOperator(task_id="find", tool="read", arguments={"owner": None}).output
        for name in properties:
            MCPToolOperator(task_id=name, arguments={name: found["owner"]})
        found >> MCPToolOperator(task_id="pulled", arguments={"owner": "{{ ti.xcom_pull('find').owner }}"})
        MCPToolOperator(task_id="literal", arguments={"owner": None})
        MCPToolOperator(task_id="whole", arguments=found)
    run = run_dag(dag)
    for task_id in ("owner", "team", "pulled"):
        assert "comes from another task, and is null" in run.error(task_id)
    assert [run.value(task_id) for task_id in ("due", "literal", "whole")] == [{"due": None}, {}, {}]
    assert server.executions["write"] == 3


@pytest.mark.parametrize("parser", [None, lambda text: (_ for _ in ()).throw(ValueError(text))])
def test_half_an_emoji_from_a_server_can_be_logged(conn, server, parser):
    server.add_tool("write", lambda _: text("Party \ud83c") | {"isError": parser is None})
    with pytest.raises(MCPError, match="Party") as caught:
        MCPHook(conn).call_tool("write", parser=parser)
    assert "".join(traceback.format_exception(caught.value)).encode()


def test_question_shows_a_viewer_no_secret(run_dag, conn, server, monkeypatch):
    forms, schema = (
        [],
        {"type": "object", "properties": {"sure": {"type": "boolean", "description": "Is it hunter2-x9?"}}},
    )
    params = {"message": "Sign in with hunter2-x9?", "requestedSchema": schema}
    asking = {
        "resultType": "input_required",
        "inputRequests": {"q": {"method": "elicitation/create", "params": params}},
    }
    server.stateless = True
    server.script("tools/call", lambda request: request.answer(asking))
    monkeypatch.setattr(human, "post_form", lambda **form: forms.append(form) or 1 / 0)
    with new_dag() as dag:
        MCPToolOperator(
            task_id="call",
            mcp_conn_id=conn,
            tool="write",
            arguments={"password": "hunter2-x9"},
            answers="human",
        )
    run_dag(dag)
    assert "Sign in with" in forms[0]["body"]
    assert "hunter2" not in str(forms)


def test_gzip_reply_of_several_members_is_read_and_counted(connect, server):
    def in_members(request):
        body = json.dumps(request.response(text("x" * 5000))).encode()
        members = b"".join(gzip.compress(body[start : start + 500]) for start in range(0, len(body), 500))
        request.reply(200, members, content_encoding="gzip")

    server.script("tools/call", in_members, in_members)
    assert MCPHook(connect(server.url)).call_tool("write").value == "x" * 5000
    with pytest.raises(MCPError, match="max_response_bytes"):
        MCPHook(connect(server.url, max_response_bytes=4000)).call_tool("write")


@pytest.mark.parametrize(
    "mark", ["::", "://", "%20", "é", "\n", "\t", "\ud83c", "x" * 300, *string.punctuation, " "], ids=ascii
)
@pytest.mark.parametrize("root", ["{}", "file://{}"])
def test_path_names_its_own_file_or_is_refused_at_once(tmp_path, root, mark):
    path, uris = f"{root.format(tmp_path)}/a{mark}", []
    try:
        files = [RowFile(f"{path}{name}.jsonl", None) for name in "bc"]
    except MCPConfigError:
        assert mark in ("::", "\n", "\t", "\ud83c", "x" * 300)
        return
    for number, file in enumerate(files):
        file.write([number])
        uris.append(file.publish()["uri"])
    assert [ObjectStoragePath(uri).read_text() for uri in uris] == ["0\n", "1\n"]


@pytest.mark.parametrize(
    ("table", "way_out", "rows"),
    [
        ("Name\nSmith,Jo\nRay,Al", {"delimiter": "\t"}, [{"Name": "Smith,Jo"}, {"Name": "Ray,Al"}]),
        ("name\nSmith, Jo\nRay, Al", {"delimiter": "\t"}, [{"name": "Smith, Jo"}, {"name": "Ray, Al"}]),
        (
            "Customer,,Totals,\nid,name,net,tax\n1,Jo,5,1",
            {"skip_lines": 1},
            [{"id": "1", "name": "Jo", "net": "5", "tax": "1"}],
        ),
    ],
)
def test_table_whose_header_could_be_either_line_is_refused(table, way_out, rows):
    with pytest.raises(MCPOutputError, match=next(iter(way_out))):
        parsers.Table()(table)
    assert parsers.Table(**way_out)(table) == rows


def test_batch_neither_drops_a_wired_null_nor_collects_a_rate_limit(run_dag, conn, server):
    server.add_tool("write", schema={"type": "object", "properties": {"owner": {"type": "string"}}})
    server.add_tool("busy", lambda _: text("rate limit, try again in 900 s") | {"isError": True})
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        user = MCPToolOperator(task_id="user", tool="read", arguments={"owner": None, "id": 1})
        MCPBatchOperator(
            task_id="wired", tool="write", arguments=[{"owner": None}, {"owner": user.output["owner"]}]
        )
        MCPBatchOperator(task_id="busy", tool="busy", arguments=[{}] * 5, on_error="collect", concurrency=1)
    run = run_dag(dag)
    assert "item 1: argument 'owner' comes from another task" in run.error("wired")
    assert "Item 0 stopped the batch" in run.error("busy")
    assert (server.executions["write"], server.executions["busy"]) == (0, 1)


def test_batch_with_no_valid_item_is_red(run_dag, server, conn):
    server.add_tool("find", structured, {"properties": {"address": {}}, "required": ["address"]})
    options = {"tool": "find", "for_each": ["a", "b"], "row_arguments": "{adress: @}", "on_error": "collect"}
    with new_dag() as dag:
        MCPBatchOperator(task_id="typo", mcp_conn_id=conn, **options)
    assert "No item has valid arguments" in run_dag(dag).error("typo")
