import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from airflow.sdk import Asset

from airflow_provider_mcp.assets.mcp import convert_asset_to_openlineage, create_asset
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_2_PLUS
from airflow_provider_mcp.hooks.task_try import TaskTry
from airflow_provider_mcp.operators.lineage import file_dataset, lineage_of
from demo.processes import ROOT
from tests.servers.issues import Issues
from tests.servers.jobs import Jobs

ODD = "a/b c?#%41é"


def named(dataset):
    return dataset.namespace, dataset.name


@pytest.mark.parametrize("tool", ["get_weather", ODD, "..", "ends/"])
def test_tools_name_stays_text(tool):
    asset = create_asset(conn_id="Geo", tool=tool)
    assert Asset(asset.uri).uri == asset.uri
    assert named(convert_asset_to_openlineage(asset, None)) == ("mcp://Geo", f"tools/{tool}")


def test_spellings_of_one_tool_are_one_asset():
    assert Asset("mcp://geo/tools/a/b c/").uri == create_asset(conn_id="geo", tool="a/b c").uri


@pytest.mark.parametrize(
    "rest", ["geo", "geo/tools/", "geo/a", "/tools/a", "s3cret@geo/tools/a", "geo/tools/a?key=s3cret"]
)
def test_uri_of_another_form_is_refused(rest):
    if "@" in rest and not AIRFLOW_V_3_2_PLUS:
        pytest.skip("Early releases of Airflow 3.1 drop a login before we see it.")
    with pytest.raises(ValueError, match="must be mcp://<conn_id>/tools/<name>") as raised:
        Asset(f"mcp://{rest}")
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("uri", "dataset"),
    [
        ("s3://aws@lake/a@b/c#1.jsonl", ("s3://lake", "a@b/c#1.jsonl")),
        ("gcs://lake/a.jsonl", ("gs://lake", "a.jsonl")),
        ("sftp://me:s3cret@host/a.jsonl", ("sftp://host", "a.jsonl")),
    ],
)
def test_file_is_named_without_its_connection(uri, dataset):
    assert named(file_dataset(uri)) == dataset


def test_many_files_are_named_by_their_folder(monkeypatch):
    task = SimpleNamespace(ti=object(), tools={}, files={}, sources={"s3://lake/in.parquet"})
    monkeypatch.setattr(TaskTry, "_latest", task)
    for number in range(101):
        TaskTry.note_file(task, f"s3://aws@lake/images/{number}.png")
    assert [named(output) for output in lineage_of(task.ti, [], []).outputs] == [("s3://lake", "images")]
    assert [named(source) for source in lineage_of(task.ti, [], []).inputs] == [("s3://lake", "in.parquet")]
    assert lineage_of(object(), [], []).outputs == []


def test_operators_load_no_lineage_module():
    script = (
        "import sys; from airflow_provider_mcp import MCPExtractOperator, MCPToolOperator; "
        "assert not [name for name in sys.modules if 'mcp.assets' in name or '.lineage' in name]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_openlineage_gets_what_each_task_read_and_wrote(run_dag, connect, server, tmp_path):
    connect(f"{server.url}?key=s3cret-of-the-url", conn_id="Geo", password="s3cret-token")
    Issues(server, 60)
    Jobs(server, "vendor")
    server.tools["long"]["annotations"] = {"readOnlyHint": True}
    server.add_tool(ODD)
    image = {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}
    server.add_tool("draw", lambda _: image, {"properties": {"size": {"type": "integer"}}})
    log = tmp_path / "events.jsonl"
    transport = {"type": "file", "log_file_path": str(log), "append": True}
    done = subprocess.run(
        [sys.executable, "-m", "tests.assets.lineage_dag", tmp_path],
        env=os.environ | {"AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport)},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

    ends = {
        event["job"]["name"].removeprefix("lineage."): (
            event["eventType"],
            *([(one["namespace"], one["name"]) for one in event[side]] for side in ("inputs", "outputs")),
        )
        for event in map(json.loads, log.read_text().splitlines())
        if event["eventType"] in ("COMPLETE", "FAIL") and event["job"]["name"] != "lineage"
    }
    read, write, draw, long, issues, odd = (
        ("mcp://Geo", f"tools/{name}") for name in ("read", "write", "draw", "long", "list_issues", ODD)
    )
    assert ends == {
        "read": ("COMPLETE", [read], [("file", "/declared")]),
        "draw": ("COMPLETE", [], [draw, ("file", str(next(tmp_path.glob("images/*"))))]),
        "unsent": ("FAIL", [], []),
        "failed": ("FAIL", [], [write]),
        "deferred": ("COMPLETE", [long], []),
        "batch": ("COMPLETE", [], [write, ("file", f"{tmp_path}/b.jsonl")]),
        "extract": ("COMPLETE", [issues], [("file", f"{tmp_path}/e.jsonl")]),
        "sensor": ("COMPLETE", [write], []),
        "own": ("COMPLETE", [read, issues], [odd]),
    }
    assert "s3cret" not in log.read_text()
