import json
import tracemalloc
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_mcp import Bulk, MCPBatchOperator, MCPToolOperator
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPConfigError,
    MCPOutcomeUnknownError,
    MCPOutputError,
    MCPToolError,
)
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.scripted import structured, text

READ_ONLY = {"readOnlyHint": True}
DAY = timedelta(days=1)
ROWS = [{"id": 1, "town": "Oslo"}, {"id": 2, "town": "?"}, {"id": 3, "town": "Rome"}]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def enrich(server, conn):
    def place(arguments):
        return text("no such town") | {"isError": True} if arguments["q"] == "?" else structured(arguments)

    schema = {"type": "object", "properties": {"q": {"type": "string"}, "lang": {}}, "required": ["q"]}
    server.add_tool("place", place, schema, annotations=READ_ONLY)

    def run(rows, **options):
        options = {"tool": "place", "row_arguments": "{q: town}"} | options
        return MCPBatchOperator(task_id="t", mcp_conn_id=conn, for_each=rows, **options).execute({})

    return run


def test_each_row_comes_out_in_order_with_its_result_or_null(enrich):
    assert enrich(ROWS, arguments={"lang": "en"}, into="place", on_error="collect") == [
        ROWS[0] | {"place": {"q": "Oslo", "lang": "en"}},
        ROWS[1] | {"place": None},
        ROWS[2] | {"place": {"q": "Rome", "lang": "en"}},
    ]
    assert enrich([]) == []
    assert enrich(ROWS[:1], row_arguments="{q: town, lang: lang || 'en'}", select="lang")[0]["result"] == "en"
    assert enrich(["Oslo"], row_arguments="{q: @}", select="q") == [{"value": "Oslo", "result": "Oslo"}]


def test_parquet_rows_keep_their_types_over_several_pages(enrich, tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.batches.batch.PAGE_ITEMS", 7)
    at = datetime(2026, 1, 1, tzinfo=UTC)
    rows = [{"town": f"t{n}", "at": at, "price": Decimal("1.10")} for n in range(50)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in.parquet")
    value = enrich(
        {"uri": str(tmp_path / "in.parquet")}, select="q", concurrency=1, output_path=tmp_path / "o.parquet"
    )
    assert value["rows"] == 50
    assert pq.read_table(tmp_path / "o.parquet").to_pylist() == [
        row | {"result": row["town"]} for row in rows
    ]


def test_results_do_not_pile_up_in_memory(enrich, server, tmp_path):
    server.add_tool("large", lambda _: text("x" * 100_000), annotations=READ_ONLY)
    enrich(ROWS[:1], tool="large", output_path=tmp_path / "warm.jsonl")
    tracemalloc.start()
    try:
        value = enrich([{"town": n} for n in range(300)], tool="large", output_path=tmp_path / "o.jsonl")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < value["bytes"] / 2


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        (ROWS, {"row_arguments": "{q: twon}"}, "Did you mean 'town'"),
        (ROWS, {"row_arguments": "{q: town, lang: dialect}"}, "no row of for_each has"),
        (ROWS, {"into": "id"}, "which its result would replace"),
        (ROWS, {"row_arguments": "town"}, "must build an object"),
        ([*ROWS, {"town": None}], {}, "item 3"),
        (ROWS, {"arguments": {"q": "x"}}, "given both"),
    ],
)
def test_rows_that_cannot_work_send_nothing(enrich, server, rows, options, said):
    with pytest.raises(MCPArgumentError, match=said):
        enrich(rows, **options)
    assert not server.calls


def test_rejects_can_be_mended_and_fed_back(enrich, tmp_path):
    rejects = tmp_path / "rejects.jsonl"
    enrich([*ROWS, {"id": 4, "town": None}], rejects_path=rejects)
    assert [(one["index"], one["row"]["id"], one["type"]) for one in lines(rejects)] == [
        (1, 2, "MCPToolError"),
        (3, 4, "MCPArgumentError"),
    ]
    mended = tmp_path / "mended.jsonl"
    mended.write_text(rejects.read_text().replace('"?"', '"Bern"').replace(":null", ':"Riga"'))
    assert enrich(str(mended), select="q", rejects_path=rejects) == [
        {"id": 2, "town": "Bern", "result": "Bern"},
        {"id": 4, "town": "Riga", "result": "Riga"},
    ]
    assert lines(rejects) == []
    with pytest.raises(MCPConfigError, match="would replace the file of for_each"):
        enrich(str(mended), rejects_path=mended)
    unknown = {"row": ROWS[0], "index": 0, "type": "MCPOutcomeUnknownError", "message": ""}
    with pytest.raises(MCPArgumentError, match="may have run"):
        enrich([unknown])


def test_task_that_fails_still_writes_its_rejects(enrich, tmp_path):
    with pytest.raises(MCPToolError):
        enrich(ROWS, rejects_path=tmp_path / "r.jsonl", on_error="fail")
    assert [one["row"] for one in lines(tmp_path / "r.jsonl")] == ROWS[1:2]


def test_file_without_for_each_says_which_item_each_row_is_of(server, conn, tmp_path):
    server.add_tool("rows", lambda given: structured({"rows": [{"n": 1}] * given["count"]}))
    items, path = [{"count": 2}, {"count": 0}, {"count": 1}], tmp_path / "o.jsonl"
    MCPBatchOperator(
        task_id="t", mcp_conn_id=conn, tool="rows", arguments=items, select="rows", output_path=path
    ).execute({})
    assert [row["_index"] for row in lines(path)] == [0, 0, 2]


def test_rows_from_another_task_stay_data(run_dag, server, conn):
    server.add_tool("list", lambda _: structured({"rows": [{"q": "{{ 1 + 1 }}"}]}), annotations=READ_ONLY)
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        rows = MCPToolOperator(task_id="rows", tool="list", select="rows").output
        MCPBatchOperator(task_id="t", tool="read", for_each=rows)
    assert run_dag(dag).value("t") == [{"q": "{{ 1 + 1 }}", "result": {"q": "{{ 1 + 1 }}"}}]


class TestReuse:
    def test_read_is_paid_for_once_and_a_failure_each_time(self, enrich, server, tmp_path):
        options = {"reuse_for": DAY, "state_path": tmp_path / "kept", "on_error": "collect"}
        first = enrich(ROWS * 2, **options)
        assert sorted(given["q"] for _, given in server.calls) == ["?", "?", "Oslo", "Rome"]
        assert enrich(ROWS * 2, **options) == first
        assert [given["q"] for _, given in server.calls[4:]] == ["?", "?"]
        assert enrich(ROWS[:1], select="q", **options)[0]["result"] == "Oslo"
        assert len(server.calls) == 6

    def test_old_and_spoilt_results_are_asked_for_again(self, enrich, server, tmp_path):
        enrich(ROWS[:1], reuse_for=DAY, state_path=tmp_path)
        enrich(ROWS[:1], reuse_for=timedelta(microseconds=1), state_path=tmp_path)
        for path in tmp_path.rglob("*.gz"):
            path.write_bytes(b"torn")
        assert enrich(ROWS[:1], reuse_for=DAY, state_path=tmp_path)[0]["result"] == {"q": "Oslo"}
        assert len(server.calls) == 3

    def test_write_is_refused(self, enrich, server, tmp_path):
        with pytest.raises(MCPConfigError, match="reuse_for is for reads"):
            enrich(ROWS, tool="write", reuse_for=DAY, state_path=tmp_path)
        assert not server.calls


class TestBulk:
    BULK = Bulk("rows", size=2, results="results")

    @pytest.fixture
    def made(self, server):
        made = []

        def create(arguments):
            made.extend(row["q"] for row in arguments["rows"] if row["q"] != "?")
            results = [
                {"n": 0, "error": "bad"} if row["q"] == "?" else {"id": row["q"]} for row in arguments["rows"]
            ]
            return structured({"results": results, "first": results[:1]})

        server.add_tool("create", create)
        return made

    def task(self, conn, rows, bulk, **options):
        with new_dag(options.pop("dag_id")) as dag:
            MCPBatchOperator(
                task_id="t",
                mcp_conn_id=conn,
                tool="create",
                for_each=rows,
                row_arguments="{q: town}",
                bulk=bulk,
                concurrency=1,
                **options,
            )
        return dag

    def test_reply_is_read_row_by_row(self, enrich, server, made, tmp_path):
        rows = enrich(ROWS, tool="create", bulk=self.BULK, rejects_path=tmp_path / "r.jsonl")
        assert [row["result"] for row in rows] == [{"id": "Oslo"}, None, {"id": "Rome"}]
        assert server.executions["create"] == 2
        assert "bad" in lines(tmp_path / "r.jsonl")[0]["message"]

    def test_misspelt_failed_lets_no_failure_pass(self, enrich, made):
        rows = enrich(
            ROWS,
            tool="create",
            bulk=Bulk("rows", size=3, results="results", failed="eror"),
            on_error="collect",
        )
        assert [row["result"] for row in rows] == [{"id": "Oslo"}, None, {"id": "Rome"}]

    @pytest.mark.parametrize("reply", [text("row 2 is bad") | {"isError": True}, structured({"results": []})])
    def test_rows_that_may_have_been_written_cannot_be_fed_back(self, enrich, server, tmp_path, reply):
        server.add_tool("create", lambda _: reply)
        with pytest.raises((MCPOutcomeUnknownError, MCPOutputError)):
            enrich(ROWS[:2], tool="create", bulk=self.BULK, rejects_path=tmp_path / "r.jsonl")
        with pytest.raises(MCPArgumentError, match="may have run"):
            enrich(str(tmp_path / "r.jsonl"), tool="create", bulk=self.BULK)
        assert server.executions["create"] == 1

    def test_rejects_in_a_reply_that_is_not_read_are_an_error(self, enrich, made):
        with pytest.raises(MCPOutputError, match="give Bulk the option results"):
            enrich(ROWS, tool="create", bulk=Bulk("rows", size=3), on_error="collect")

    def test_clear_sends_only_the_mended_and_added_rows(self, run_dag, conn, made):
        assert run_dag(self.task(conn, ROWS, self.BULK, dag_id="bulk_mended")).state == "failed"
        rows = [{"town": "Riga"}, ROWS[0], {"town": "Bern"}, ROWS[2]]
        run = clear_and_run(self.task(conn, rows, self.BULK, dag_id="bulk_mended"))
        assert [row["result"]["id"] for row in run.value("t")] == ["Riga", "Oslo", "Bern", "Rome"]
        assert sorted(made) == ["Bern", "Oslo", "Riga", "Rome"]

    def test_wrong_count_is_an_error_and_a_mended_task_reads_the_kept_reply(self, run_dag, conn, made):
        rows, options = [{"town": town} for town in "abcd"], {"dag_id": "bulk_count", "on_error": "collect"}
        run = run_dag(self.task(conn, rows, Bulk("rows", size=2, results="first"), **options))
        assert "gives 1 results for 2 rows" in run.error("t")
        run = clear_and_run(self.task(conn, rows, self.BULK, **options))
        assert [row["result"]["id"] for row in run.value("t")] == made == list("abcd")

    def test_reads_in_bulk_are_reused(self, enrich, server, made, tmp_path):
        options = {
            "tool": "create",
            "bulk": self.BULK,
            "idempotent": True,
            "reuse_for": DAY,
            "state_path": tmp_path,
        }
        enrich(ROWS[:1], **options)
        assert [row["result"] for row in enrich(ROWS[::2], **options)] == [{"id": "Oslo"}, {"id": "Rome"}]
        assert made == ["Oslo", "Rome"]


def test_catalog_checks_what_is_built_from_rows(enrich, server, locked):
    entry = {"type": "object", "properties": {"email": {}}, "required": ["email"]}
    server.add_tool(
        "many", schema={"type": "object", "properties": {"rows": {"type": "array", "items": entry}}}
    )
    tools = locked()
    with new_dag():
        tools.place.partial(lang="en").override(for_each=ROWS, row_arguments="{q: town}").batch()
        tools.many.override(for_each=ROWS, row_arguments="{email: town}", bulk=Bulk("rows", size=5)).batch()
        with pytest.raises(MCPArgumentError, match="no argument 'query'"):
            tools.place.override(for_each=ROWS, row_arguments="{query: town}").batch()
        with pytest.raises(MCPArgumentError, match="Did you mean 'email'"):
            tools.many.override(
                for_each=ROWS, row_arguments="{emial: town}", bulk=Bulk("rows", size=5)
            ).batch()
