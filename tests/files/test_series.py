from contextlib import nullcontext
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import duckdb
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from airflow_provider_mcp import MCPToolOperator
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.files.draft import Draft
from airflow_provider_mcp.files.row_file import RowFile


def write(folder, name, rows, columns=None, task="t", index=-1):
    ti = SimpleNamespace(dag_id="d", task_id=task, run_id=f"run{hash(name)}", map_index=index, try_number=1)
    with RowFile(folder / f"{name}.parquet", ti, columns=columns) as file:
        file.write(rows)
        file.publish()


def read(folder):
    """What both readers give, with their default options."""
    rows = ds.dataset(folder).to_table().to_pylist()
    with duckdb.connect() as database:
        assert database.sql(f"from read_parquet('{folder}/*')").to_arrow_table().to_pylist() == rows
    return rows


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "nights",
    [
        [[], [], [{"id": 1, "price": 19.99}], [], [{"id": 2, "price": 20}]],
        [[{"id": 1, "price": None}], [{"id": 2, "price": None}], [{"id": 3, "price": 19.99}]],
        [[{"id": 1, "price": None}], [], [{"id": 2, "price": "free"}], [{"id": 3, "price": None}]],
        [[{"id": 1, "price": True}], [{"id": 2}], [{"price": False, "id": 3, "new": None}]],
    ],
)
def test_nights_read_together(tmp_path, nights, order):
    for number, rows in enumerate(nights):
        write(tmp_path, str(5 + order * number), rows)
    expected = [{"id": row["id"], "price": row.get("price")} for rows in nights[::order] for row in rows]
    assert read(tmp_path) == expected


@pytest.mark.parametrize(
    ("first", "second", "columns", "both"),
    [
        ({"price": 20}, {"price": 19.99}, {"price": float}, [20, 19.99]),
        ({"price": 20}, {"price": "n/a"}, {"price": str}, ["20", "n/a"]),
        ({"price": 20}, {"price": 2**70}, {"price": Decimal}, [20, 2**70]),
        ({"price": 0.25}, {"price": 2**60 + 1}, {"price": Decimal}, [0.25, 2**60 + 1]),
        ({"price": Decimal("0.5")}, {"price": Decimal("0.25")}, {"price": Decimal}, [0.5, 0.25]),
        ({"id": 1}, {"id": 2, "price": 5}, {"price": int}, [None, 5]),
    ],
)
def test_change_fails_and_names_the_columns_that_mend_it(tmp_path, first, second, columns, both):
    write(tmp_path, "1", [first])
    with pytest.raises(MCPOutputError, match=f"Set columns={{'price': {columns['price'].__name__}}}"):
        write(tmp_path, "2", [second])
    assert read(tmp_path) == [first]
    write(tmp_path, "2", [second], columns)
    assert [row["price"] for row in read(tmp_path)] == both


def test_declared_type_reads_text_and_never_rounds(tmp_path):
    write(tmp_path, "1", [{"at": "2026-01-02T04:00:00+01:00", "n": 2.0}], {"at": datetime, "n": int})
    assert pq.read_table(tmp_path).to_pylist() == [{"at": datetime(2026, 1, 2, 3, tzinfo=UTC), "n": 2}]
    with pytest.raises(MCPOutputError, match="columns gives 'n' the type int, which cannot hold"):
        write(tmp_path, "2", [{"n": 2.5}], {"n": int})


def test_no_earlier_file_changes_unless_all_can(tmp_path):
    for name, price in ("1", 1.0), ("2", 2.0), ("3", 2.5):
        write(tmp_path, name, [{"price": price}])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(MCPOutputError, match=r"3\.parquet has values that int64 cannot hold"):
        write(tmp_path, "4", [{"price": 4}], {"price": int})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_files_of_others_and_a_runs_own_file_do_not_bind_it(tmp_path):
    (tmp_path / "broken.parquet").write_text("no footer")
    write(tmp_path, "users", [{"id": "a"}], task="users")
    write(tmp_path, "teams-1", [{"id": True}], task="each", index=0)
    write(tmp_path, "items-1", [{"id": 1.5}], task="each", index=1)
    write(tmp_path, "orders", [{"id": 1}])
    write(tmp_path, "orders", [{"total": 1.5}])
    assert pq.read_table(tmp_path / "orders.parquet").to_pylist() == [{"total": 1.5}]
    with pytest.raises(MCPOutputError, match="column 'id' has values that their bool cannot hold"):
        write(tmp_path, "teams-2", [{"id": 1.5}], task="each", index=1)


def test_few_footers_are_read_among_a_thousand_files(tmp_path, monkeypatch):
    write(tmp_path, "users-0", [{"id": "a"}], task="users")
    write(tmp_path, "orders-0", [{"id": 1.5}])
    for name in "users", "orders":
        for number in range(1, 500):
            (tmp_path / f"{name}-{number}.parquet").hardlink_to(tmp_path / f"{name}-0.parquet")
    opened, real = [], pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda file: opened.append(file) or real(file))
    write(tmp_path, "orders-500", [{"id": 1}])
    assert (str(pq.read_schema(tmp_path / "orders-500.parquet").types[0]), len(opened)) == ("double", 4)


@pytest.mark.parametrize(("beside", "prices"), [([], [19.99]), ([None], [None, 19.99]), ([20], [20])])
def test_first_runs_that_overlap_agree_or_one_fails(tmp_path, monkeypatch, beside, prices):
    def commit_after_another_run(draft):
        monkeypatch.undo()
        write(tmp_path, "1", [{"price": price} for price in beside])
        return draft.commit()

    monkeypatch.setattr(Draft, "commit", commit_after_another_run)
    with nullcontext() if 19.99 in prices else pytest.raises(MCPOutputError, match="'price': float"):
        write(tmp_path, "2", [{"price": 19.99}])
    assert [row["price"] for row in read(tmp_path)] == prices


@pytest.mark.parametrize(
    ("columns", "path", "cause"),
    [
        (["price"], "a.parquet", "types by name"),
        ({"price": "float"}, "a.parquet", "Use one of bool, int"),
        ({"price": float}, "a.jsonl", "needs an output_path that ends in .parquet"),
        ({"price": float}, None, "needs an output_path that ends in .parquet"),
    ],
)
def test_wrong_columns_fail_when_the_dag_is_parsed(columns, path, cause):
    with pytest.raises(MCPConfigError, match=cause):
        MCPToolOperator(task_id="t", tool="t", output_path=path, columns=columns)
