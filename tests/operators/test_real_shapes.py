"""Answers in the shapes that widely used servers send, through a real task."""

import json
import threading

import pytest

from airflow_provider_mcp import MCPBatchOperator, MCPToolOperator, parsers
from tests.dag_runs import new_dag
from tests.servers.scripted import structured, text

pytestmark = pytest.mark.usefixtures("quick_retries")

LIMITED = "contains(@, 'rate limit')"
REFUSAL = text("429 rate limit exceeded") | {"isError": True}
FILE = {"type": "resource", "resource": {"uri": "repo://list", "text": "a.csv\nb.csv"}}
WITH_FILE = {"content": [*text("got the file (SHA: 0a1b)")["content"], FILE]}


def blocks(rows):
    return {"content": [text(json.dumps(row, indent=2))["content"][0] for row in rows]}


@pytest.fixture
def call(run_dag, conn, server):
    def run(answer=None, operator=MCPToolOperator, **options):
        if answer is not None:
            server.add_tool("write", lambda _: answer)
        with new_dag() as dag:
            operator(task_id="call", mcp_conn_id=conn, tool="write", **options)
        return run_dag(dag)

    return run


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("count", [0, 1, 2])
def test_number_of_rows_does_not_decide_the_shape(call, count, is_wrapped):
    rows = [{"id": n} for n in range(count)]
    answer = blocks(rows) | ({"structuredContent": {"result": rows}} if is_wrapped else {})
    assert call(answer, parser=parsers.Json(many=True), select="[*].id").value("call") == list(range(count))


def test_one_block_for_each_row_warns_with_two_and_fails_with_one(call, caplog):
    assert call(blocks([{"id": 1}, {"id": 2}]), select="[*].id").value("call") == [1, 2]
    assert "only because the tool sent several blocks" in caplog.text
    assert "Json(many=True)" in call(blocks([{"id": 1}]), select="[*].id").error("call")


@pytest.mark.parametrize(
    "wrap", [lambda b: {"result": b}, lambda b: {"content": b}, lambda b: {"result": b[0]}]
)
def test_structured_content_that_repeats_the_blocks_counts_as_none(call, wrap):
    answer = text('[{"id": 1}]')
    copies = [block | {"annotations": None} for block in answer["content"]]
    assert call(answer | {"structuredContent": wrap(copies)}).value("call") == [{"id": 1}]


def test_structured_content_that_only_looks_like_blocks_is_kept(call):
    data = {"result": [{"type": "text", "text": "A paragraph of the page."}]}
    assert call(text("Found 1 block.") | {"structuredContent": data}).value("call") == data


def test_parse_from_picks_the_file_and_without_it_the_join_is_told(call, caplog):
    assert call(WITH_FILE, parse_from="resources[0]", parser=parsers.Lines()).value("call") == [
        "a.csv",
        "b.csv",
    ]
    assert call(WITH_FILE, parse_from="text").value("call") == "got the file (SHA: 0a1b)"
    assert "were joined" not in caplog.text
    call(WITH_FILE)
    assert "were joined" in caplog.text


def test_parse_from_reaches_a_text_inside_the_value(call):
    answer = structured({"result": 'Rows follow.\n<data>\n[{"id": 1}]\n</data>'})
    assert call(answer, parse_from="value.result", parser=parsers.Json()).value("call") == [{"id": 1}]
    assert "must pick a text, but picks None" in call(answer, parse_from="resources[0]").error("call")


@pytest.mark.parametrize(
    ("refusal", "retry_if"),
    [
        (REFUSAL, LIMITED),
        (text('{"code": 429}') | {"isError": True}, "code == `429`"),
        (structured({"status": "throttled"}), "status == 'throttled'"),
    ],
)
def test_refused_write_is_sent_again(call, server, refusal, retry_if):
    server.script("tools/call", *[lambda request: request.answer(refusal)] * 3)
    run = call(arguments={"n": 1}, retry_if=retry_if)
    assert (run.value("call"), len(run.record("call")["attempts"]), server.executions["write"]) == (
        {"n": 1},
        4,
        1,
    )


def test_other_error_is_not_sent_again(call, server):
    run = call(text("no such table") | {"isError": True}, retry_if=LIMITED, retries=1)
    assert (run.error("call").split(":")[0], server.executions["write"]) == ("MCPToolError", 1)


def test_write_that_stays_refused_has_not_run_and_is_retried_by_airflow(call, server, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.retry.MAX_THROTTLED_ATTEMPTS", 2)
    record = call(REFUSAL, retry_if=LIMITED, retries=1).record("call")
    assert (record["error"]["type"], record["try_number"], record["may_have_run"]) == (
        "MCPConnectionError",
        2,
        False,
    )


def test_batch_outlasts_the_refusal_of_most_items(call, server):
    seen, lock = set(), threading.Lock()

    def refuse_once(request):
        n = request.params.get("arguments", {}).get("n", 0)
        with lock:
            is_new, _ = n not in seen, seen.add(n)
        return n >= 5 and is_new and not request.answer(REFUSAL)

    server.gate, items = refuse_once, [{"n": n} for n in range(20)]
    run = call(None, MCPBatchOperator, arguments=items, retry_if=LIMITED)
    assert (run.value("call"), server.executions["write"], len(server.seen("tools/call"))) == (items, 20, 35)


def test_drift_compares_whole_field_names(run_dag, server, locked):
    def offer(*fields):
        schema = {"type": "object", "properties": {field: {"type": "integer"} for field in fields}}
        server.add_tool("size", lambda _: structured(dict.fromkeys(fields, 3)), outputSchema=schema)

    offer("id", "width")
    with new_dag() as dag:
        for field in ("width", "id"):
            locked().size.override(task_id=field, select=field)()
    offer("width")
    run = run_dag(dag)
    assert (run.value("width"), run.error("id").split(":")[0]) == (3, "MCPDriftError")
