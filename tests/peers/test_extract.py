"""Extracts from Redis's own MCP server, and into an S3 store through Amazon's provider."""

import gzip
import io
import json
import subprocess
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_mcp import MCPExtractOperator, paging
from demo.local_airflow import LocalAirflow
from demo.processes import ROOT, Service, free_port, wait_for
from tests.cluster.backends import redis
from tests.dag_runs import new_dag
from tests.live.airflow_api import LiveAirflow
from tests.peers.programs import program
from tests.servers.issues import Issues
from tests.servers.scripted import ScriptedServer

KEYS = {f"user:{number}" for number in range(5000)}


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with redis(tmp_path_factory.mktemp("redis")) as url:
        address = urlsplit(url)
        pairs = " ".join(f"{key} 1" for key in KEYS)
        command = ["redis-cli", "-h", "127.0.0.1", "-p", str(address.port), "-a", address.password]
        said = subprocess.run(command, input=f"MSET other 1 {pairs}", capture_output=True, text=True)
        assert said.stdout.strip() == "OK"
        yield url


@pytest.fixture
def scan(run_dag, connect, redis_url):
    conn = connect(command=program("redis/bin/redis-mcp-server"), args=["--url", redis_url])

    def run(**end):
        with new_dag() as dag:
            MCPExtractOperator(
                task_id="keys",
                mcp_conn_id=conn,
                tool="scan_keys",
                arguments={"pattern": "user:*"},
                rows="keys",
                paging=paging.Cursor("cursor", next="cursor", **end),
            )
        return run_dag(dag)

    return run


@pytest.mark.parametrize("end", [{}, {"more": "cursor != `0`"}])
def test_every_key_of_redis_arrives(scan, end):
    run = scan(**end)
    assert sorted(run.value("keys")) == sorted(KEYS)
    assert run.record("keys")["extract"]["pages"] > 40


class Store:
    """A bucket of moto's server, seen without the libraries that the task uses."""

    def __init__(self, origin):
        self.http = httpx.Client(base_url=f"{origin}/lake", trust_env=False, timeout=60)
        self.http.headers["authorization"] = (
            "AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/s3/aws4_request"
        )
        self.http.put("").raise_for_status()

    def read(self, key):
        return self.http.get(f"/{key}").raise_for_status().content

    def keys(self, prefix):
        return self._listed("", "Key", prefix=prefix)

    def uploads(self, prefix):
        """The number of parts of each upload that is neither complete nor aborted."""
        keys, ids = (self._listed("", tag, uploads="", prefix=prefix) for tag in ("Key", "UploadId"))
        return [len(self._listed(key, "PartNumber", uploadId=id)) for key, id in zip(keys, ids, strict=True)]

    def _listed(self, key, tag, **query):
        listing = ElementTree.fromstring(self.http.get(f"/{key}", params=query).raise_for_status().content)
        return [element.text for element in listing.findall(f".//{{*}}{tag}")]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """A running Airflow that has Amazon's provider, with the store as ``store``."""
    home, port = tmp_path_factory.mktemp("lake"), free_port()
    origin = f"http://127.0.0.1:{port}"
    keys = {"login": "dummy", "password": "dummy-secret"}
    extra = {"endpoint_url": origin, "region_name": "us-east-1"}
    command = [program("s3/bin/moto_server"), "--host", "127.0.0.1", "--port", str(port)]
    offline = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": origin, "HOME": str(home)}
    with Service(command, home / "moto.log", offline) as moto, ScriptedServer() as server:
        env = offline | {
            "PYTHONPATH": str(ROOT),
            "AIRFLOW_CONN_AWS": json.dumps({"conn_type": "aws", **keys, "extra": extra}),
            "AIRFLOW_CONN_ISSUES": json.dumps({"conn_type": "mcp_server", "host": server.url}),
        }
        python = Path(program("s3/bin/python"))
        with LocalAirflow(home, Path(__file__).with_name("dags"), env, python=python) as airflow:
            live = LiveAirflow(airflow.start(), server)
            moto.wait_for_port(port)
            live.store = Store(origin)
            with live.api, closing(live.store.http):
                live.wait_for_dag("to_s3")
                yield live


def serve(lake, count, padding=0):
    issues = Issues(lake.server)
    issues.rows = [{"id": n, "at": n, "body": "x" * padding} for n in range(count)]
    lake.server.calls.clear()
    return issues


def watermarks(lake):
    variables = lake.api.get("/variables").raise_for_status().json()["variables"]
    return {v["key"]: json.loads(v["value"])["watermark"] for v in variables if "mcp_watermark" in v["key"]}


@pytest.mark.parametrize("name", ["issues.jsonl.gz", "issues.parquet"])
def test_file_arrives_whole_in_s3(lake, name):
    issues, key = serve(lake, 2500), f"{name}-at-2026-01-01T00:00:00+00:00/{name}"
    run = lake.trigger("to_s3", path=f"lake/{key}", repo=name)
    assert run.wait() == "success", run.log("extract")
    data = lake.store.read(key)
    assert run.value("extract") == {
        "uri": f"s3://aws@lake/{key}",
        "rows": 2500,
        "pages": 3,
        "bytes": len(data),
    }
    if name.endswith(".gz"):
        assert rows_of(gzip.decompress(data)) == issues.rows
    else:
        assert pq.read_table(io.BytesIO(data)).to_pylist() == issues.rows
    assert lake.store.keys(name) == [key]


@pytest.mark.parametrize("path", ["no-such-bucket/issues.jsonl", "lake/spark.parquet"])
def test_missing_bucket_or_a_folder_of_that_name_fails_before_the_first_call(lake, path):
    serve(lake, 10)
    lake.store.http.put("spark.parquet/part-0.parquet", content=b"PAR1").raise_for_status()
    run = lake.trigger("to_s3", path=path, repo="missing")
    assert run.wait() == "failed"
    assert "MCPConfigError: " in run.error("extract")
    assert f"{path}' cannot be written" in run.error("extract")
    assert not lake.server.calls


def test_worker_killed_in_mid_file_leaves_no_half_file_and_loses_no_row(lake):
    store, server = lake.store, lake.server
    serve(lake, 10)
    assert lake.trigger("to_s3", path="lake/first.jsonl", repo="killed").wait() == "success"
    wait_for(lambda: 9 in watermarks(lake).values(), "the watermark")  # It is stored after the success.
    before = watermarks(lake)

    # Each page has 1 MB. The second try waits at its first page.
    issues, may_retry = serve(lake, 20_000, padding=1000), threading.Event()
    steps = [server.serve] * 12 + [lambda request: request.hang()]
    server.script("tools/call", *steps, lambda request: may_retry.wait(90) and server.serve(request))
    seen = len(server.seen("tools/call"))
    run = lake.trigger("to_s3", path="lake/killed/issues.jsonl", repo="killed")
    wait_for(lambda: len(server.seen("tools/call")) == seen + 13, "the last page of the first try")
    assert [key for key in store.keys("killed/") if "/." not in key] == []
    run.kill("extract")

    wait_for(lambda: len(server.seen("tools/call")) == seen + 14, "the retry")
    assert store.http.head("killed/issues.jsonl").status_code == 404
    assert watermarks(lake) == before

    may_retry.set()
    assert (run.wait(), run.instance("extract")["try_number"]) == ("success", 2)
    # The row at the watermark has a longer body now.
    assert rows_of(store.read("killed/issues.jsonl")) == issues.rows[9:]
    assert (store.keys("killed/"), store.uploads("killed/")) == (["killed/issues.jsonl"], [])
    wait_for(lambda: 19_999 in watermarks(lake).values(), "the watermark")


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """A store with no Airflow. ``write`` runs ``s3_writer.py`` against it."""
    home, port = tmp_path_factory.mktemp("bucket"), free_port()
    origin = f"http://127.0.0.1:{port}"
    env = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": origin, "HOME": str(home)}
    env |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AIRFLOW_HOME": str(home)}

    def write(*words):
        command = [program("s3/bin/python"), "-m", "tests.peers.s3_writer", *words]
        return subprocess.run(command, env=env, cwd=ROOT, timeout=180).returncode

    command = [program("s3/bin/moto_server"), "--host", "127.0.0.1", "--port", str(port)]
    with Service(command, home / "moto.log", env) as moto:
        moto.wait_for_port(port)
        store = Store(origin)
        store.write = write
        with closing(store.http):
            yield store


def test_upload_that_fails_or_is_killed_shows_nothing_and_the_next_run_tidies_up(bucket):
    assert bucket.write("fail", "die") == 9
    assert [key for key in bucket.keys("up/") if "/." not in key] == []
    assert bucket.uploads("up/") == [2]
    assert bucket.write("nights") == 0
    assert (bucket.keys("up/"), bucket.uploads("up/")) == ([f"up/{n}.parquet" for n in range(3)], [])
    tables = [pq.read_table(io.BytesIO(bucket.read(key))) for key in bucket.keys("up/")]
    assert pa.concat_tables(tables)["price"].to_pylist() == [20, 19.99]


def rows_of(data):
    return [json.loads(line) for line in data.splitlines()]
