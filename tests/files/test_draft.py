import gc
import time
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile

from airflow_provider_mcp import MCPToolOperator
from airflow_provider_mcp.files.draft import Draft
from airflow_provider_mcp.files.draft_folder import DraftFolder
from airflow_provider_mcp.files.row_file import RowFile
from tests.dag_runs import new_dag


def instance(run_id, try_number=1, state=None):
    """``state`` is what Airflow says of the task in other runs."""

    def get_task_states(run_ids, **_):
        if isinstance(state, Exception):
            raise state
        return {run_ids[0]: {"t": state}} if state else {}

    names = {"dag_id": "d", "task_id": "t", "run_id": run_id, "map_index": -1, "try_number": try_number}
    return SimpleNamespace(**names, get_task_states=get_task_states)


def publish(path, ti):
    with RowFile(path, ti) as file:
        file.write([{"id": 1}])
        file.publish()


def leave_scratch(path, ti):
    with RowFile(path, ti) as file:
        fs, folder = file.scratch()
        fs.pipe_file(f"{folder}/segment", b"rows")
    return Path(folder, "segment")


def test_reader_of_the_folder_sees_neither_draft_nor_scratch(tmp_path):
    publish(tmp_path / "1.jsonl", instance("1"))
    leave_scratch(tmp_path / "2.jsonl", instance("2"))
    with RowFile(tmp_path / "2.jsonl", instance("2", 2)) as file, duckdb.connect() as database:
        file.write([{"id": 2}] * 10_000)
        assert database.sql(f"from glob('{tmp_path}/*')").fetchall() == [(f"{tmp_path}/1.jsonl",)]


def test_scratch_waits_for_the_retry_and_goes_with_its_success(tmp_path):
    path = tmp_path / "a.jsonl"
    segment = leave_scratch(path, instance("1"))
    with RowFile(path, instance("1", 2)) as file:
        assert (Path(file.scratch()[1]), segment.read_bytes()) == (segment.parent, b"rows")
    publish(path, instance("1", 3))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("state", "days", "stays"),
    [
        ("failed", 0, False),
        ("running", 30, True),
        ("up_for_retry", 30, True),
        (OSError("no answer"), 30, True),
        (None, 6, True),
        (None, 8, False),
    ],
)
def test_next_run_removes_only_what_an_ended_run_left(tmp_path, monkeypatch, state, days, stays):
    segment, later = leave_scratch(tmp_path / "1.jsonl", instance("1")), time.time() + days * 86400
    monkeypatch.setattr("airflow_provider_mcp.files.draft_folder.time", SimpleNamespace(time=lambda: later))
    publish(tmp_path / "2.jsonl", instance("2", state=state))
    assert (segment.exists(), len(list(tmp_path.iterdir()))) == (stays, 1 + stays)


def test_airflow_tells_the_next_run_that_a_draft_is_dead(run_dag, conn, tmp_path):
    segments = []

    def die_once(context):
        if not segments:
            segments.append(leave_scratch(tmp_path / "dead.jsonl", context["ti"]))
            raise RuntimeError("killed")

    with new_dag() as dag:
        path = f"{tmp_path}/a.jsonl"
        MCPToolOperator(
            task_id="t", mcp_conn_id=conn, tool="write", select="`[]`", output_path=path, pre_execute=die_once
        )
    assert (run_dag(dag).state, segments[0].exists()) == ("failed", True)
    assert run_dag(dag).state == "success"
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


class Upload(AbstractBufferedFile):
    """As adlfs's file: ``discard`` does nothing, and ``close`` and ``__del__`` commit."""

    def _upload_chunk(self, final=False):
        if final:
            self.fs.committed.append(self.path)


class Container(MemoryFileSystem):
    protocol, cachable = "abfs", False

    def _open(self, path, mode="rb", **_):
        return Upload(self, path, mode)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_upload_that_fails_is_never_committed(monkeypatch, error):
    def fail():
        raise error

    fs = Container()
    fs.committed = []
    failing, whole = (Draft(DraftFolder(fs, name, None), name) for name in ("lake/half", "lake/whole"))
    whole.commit()
    monkeypatch.setattr("airflow_provider_mcp.files.draft.fail_if_replaced", fail)
    failing.file.write(b"rows")
    with pytest.raises(error):
        failing.commit()
    failing.close()
    whole.close()
    gc.collect()
    assert fs.committed == ["/lake/whole"]
