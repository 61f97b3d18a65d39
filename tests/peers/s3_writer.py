"""Writes into the bucket ``lake`` as tasks would. It runs in the environment that has s3fs."""

import os
import sys
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.files.row_file import RowFile


def write(name, rows, columns=None, has_scratch=False):
    names = {"dag_id": "d", "task_id": "t", "run_id": name, "map_index": -1, "try_number": 1}
    ti = SimpleNamespace(**names, get_task_states=lambda run_ids, **_: {run_ids[0]: {"t": "failed"}})
    with RowFile(f"s3://lake/up/{name}", ti, columns=columns) as file:
        if has_scratch:
            fs, folder = file.scratch()
            fs.pipe_file(f"{folder}/segment", b"rows")
        file.write(rows)
        file.publish()


def stop_before_the_last_part(name, stop):
    with (
        patch("airflow_provider_mcp.files.draft.fail_if_replaced", side_effect=stop),
        suppress(MCPOutputError),
    ):
        write(name, ["x" * 10**6] * 18, has_scratch=True)


if "fail" in sys.argv:
    stop_before_the_last_part("failed.jsonl", OSError)
if "die" in sys.argv:
    stop_before_the_last_part("killed.jsonl", lambda: os._exit(9))
if "nights" in sys.argv:
    write("0.parquet", [], has_scratch=True)
    write("1.parquet", [{"price": 20}])
    write("2.parquet", [{"price": 19.99}], {"price": float})
