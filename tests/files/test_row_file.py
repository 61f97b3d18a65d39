import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_mcp import MCPBatchOperator, MCPToolOperator
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.files.row_file import RowFile
from tests.dag_runs import new_dag
from tests.servers.scripted import structured, text


def try_number(number):
    return SimpleNamespace(dag_id="d", task_id="t", run_id="r", map_index=-1, try_number=number)


def write(path, *pages):
    with RowFile(path, try_number(1)) as file:
        for page in pages:
            file.write(page)
        return file.publish()


def lines_of(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in data.splitlines()]


@pytest.mark.parametrize("name", ["rows.jsonl", "new/scheduled__2026-01-01T00:00:00+00:00.jsonl.gz"])
@pytest.mark.parametrize(
    "rows", [[], [{"n": 2**70, "text": "a\nb\u2028é\0"}, {"odd": "\ud800"}, "key", None]]
)
def test_json_lines_hold_every_row(tmp_path, name, rows):
    path = tmp_path / name
    assert write(str(path), rows[:1], [], rows[1:]) == {
        "uri": f"file://{path}",
        "rows": len(rows),
        "bytes": path.stat().st_size,
    }
    assert lines_of(path) == rows
    assert list(path.parent.iterdir()) == [path]


# A pool must outlive what it has allocated.
COUNTING_POOL = pa.proxy_memory_pool(pa.default_memory_pool())
MOMENT = datetime(2026, 1, 2, 3, 4, 5, 6, UTC)


@pytest.mark.parametrize(
    ("early", "late", "kind", "read"),
    [
        (None, 1, "int64", [None, 1]),
        (None, None, "string", [None, None]),
        (2**63 - 1, -5, "int64", [2**63 - 1, -5]),
        (1, 0.5, "double", [1.0, 0.5]),
        (2**53 + 1, 0.5, "string", ["9007199254740993", "0.5"]),
        (1, 2**64, "decimal128(38, 0)", [1, 2**64]),
        (1, 10**40, "string", ["1", str(10**40)]),
        (7, Decimal("9.505"), "decimal128(38, 3)", [7, Decimal("9.505")]),
        (1, "n/a", "string", ["1", "n/a"]),
        (True, 1, "string", ["true", "1"]),
        (True, False, "bool", [True, False]),
        ({"a": 1}, [2**70], "string", ['{"a":1}', f"[{2**70}]"]),
        ("a", "\ud800", "string", ["a", "\\ud800"]),
        (date(2026, 1, 2), None, "date32[day]", [date(2026, 1, 2), None]),
        (MOMENT, MOMENT, "timestamp[us, tz=UTC]", [MOMENT, MOMENT]),
        (MOMENT, datetime(2026, 1, 2), "string", ["2026-01-02T03:04:05.000006Z", "2026-01-02T00:00:00"]),
    ],
)
def test_parquet_column_that_changes_late_loses_no_digit(tmp_path, early, late, kind, read):
    write(tmp_path / "a.parquet", [{"x": early}], [{"x": late}])
    column = pq.read_table(tmp_path / "a.parquet")["x"]
    assert (str(column.type), column.to_pylist()) == (kind, read)


@pytest.mark.parametrize(
    ("early", "late", "read"),
    [(1, 0.5, [1.0, 0.5]), (1, "a", ["1", "a"]), (1, 2**64, [1, 2**64]), (True, 2, ["true", "2"])],
)
def test_long_pages_of_different_types_join_as_short_ones_do(tmp_path, early, late, read):
    write(tmp_path / "a.parquet", [{"x": early}] * 100, [{"x": None}] * 100, [{"x": late}] * 100)
    expected = [read[0]] * 100 + [None] * 100 + [read[1]] * 100
    assert pq.read_table(tmp_path / "a.parquet")["x"].to_pylist() == expected


def test_values_of_sparse_rows_stay_in_their_rows_across_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.files.parquet._GROUP_BYTES", 0)
    rows = [{"id": n, f"rare{n % 50}": f"r{n}", f"often{n % 3}": n / 2} for n in range(3000)]
    write(tmp_path / "a.parquet", *(rows[start : start + 200] for start in range(0, 3000, 200)))
    read = pq.read_table(tmp_path / "a.parquet").to_pylist()
    assert [{name: value for name, value in row.items() if value is not None} for row in read] == rows
    assert pq.read_metadata(tmp_path / "a.parquet").num_row_groups > 1


def test_sparse_rows_cost_what_they_hold(tmp_path):
    rows = [{"id": n, f"c{n % 4000}": n} for n in range(8000)]
    usual = pa.default_memory_pool()
    pa.set_memory_pool(COUNTING_POOL)
    try:
        write(tmp_path / "a.parquet", rows)
    finally:
        pa.set_memory_pool(usual)
    assert 0 < COUNTING_POOL.max_memory() < 20e6  # All cells would take 256 MB.
    assert pq.read_table(tmp_path / "a.parquet", columns=["c7"])["c7"].drop_null().to_pylist() == [7, 4007]


def test_parquet_keeps_a_column_that_first_appears_on_page_500(tmp_path):
    write(tmp_path / "a.parquet", *([{"id": n}] for n in range(499)), [{}, {"id": 499, "late": "x"}])
    rows = pq.read_table(tmp_path / "a.parquet").to_pylist()
    assert (len(rows), rows[0], rows[-1]) == (501, {"id": 0, "late": None}, {"id": 499, "late": "x"})


@pytest.mark.parametrize("rows", [[], ["a", "b"]])
def test_parquet_always_has_a_column(tmp_path, rows):
    write(tmp_path / "a.parquet", rows)
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {"value": rows}


def test_reader_sees_the_old_file_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "a.jsonl"
    write(path, ["old"])
    killed = RowFile(path, try_number(1))
    killed.write(["half"] * 100_000)
    with RowFile(path, try_number(2)) as failing:
        failing.write(["half"] * 100_000)
        assert lines_of(path) == ["old"]
    assert list(tmp_path.iterdir()) == [path]
    assert lines_of(path) == ["old"]


def test_wrong_suffix_fails_when_the_dag_is_parsed():
    with pytest.raises(MCPConfigError, match=r"must end in one of \.jsonl"):
        MCPToolOperator(task_id="t", tool="t", output_path="/data/{{ ds }}.csv")


@pytest.mark.parametrize("path", ["{tmp}/file/a.jsonl", "{tmp}/folder.jsonl", "nosuch://a/b.jsonl"])
def test_path_that_cannot_be_written_fails_before_the_call(run_dag, conn, server, tmp_path, path):
    (tmp_path / "file").touch()
    (tmp_path / "folder.jsonl").mkdir()
    with new_dag() as dag:
        MCPToolOperator(task_id="t", mcp_conn_id=conn, tool="write", output_path=path.format(tmp=tmp_path))
    assert run_dag(dag).error("t").startswith("MCPConfigError")
    assert not server.calls


def test_tool_and_batch_write_their_rows(run_dag, conn, server, tmp_path):
    server.add_tool("rows", lambda given: structured({"rows": [{"n": 2**70}] * given["count"]}))
    server.add_tool("say", lambda _: text("Nothing here"))
    options = {"mcp_conn_id": conn, "tool": "rows", "select": "rows"}
    with new_dag() as dag:
        path = f"{tmp_path}/{{{{ ti.task_id }}}}.jsonl"
        MCPToolOperator(task_id="one", arguments={"count": 2}, output_path=path, **options)
        MCPBatchOperator(
            task_id="many", arguments=[{"count": n} for n in range(3)], output_path=path, **options
        )
        MCPToolOperator(task_id="text", mcp_conn_id=conn, tool="say", output_path=path)
    run = run_dag(dag)
    for task_id, count in ("one", 2), ("many", 3):
        assert [row["n"] for row in lines_of(tmp_path / f"{task_id}.jsonl")] == [2**70] * count
        assert (run.value(task_id, "uri"), run.value(task_id)["rows"]) == (
            f"file://{tmp_path}/{task_id}.jsonl",
            count,
        )
    assert "needs rows, but the value is the text 'Nothing here'" in run.error("text")
    assert len(list(tmp_path.iterdir())) == 2
