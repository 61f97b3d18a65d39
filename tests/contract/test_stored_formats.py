"""
What users have stored must open in every later release.

The files in version_1 are never edited. A new format gets a folder of its own.
"""

import ast
import asyncio
import gzip
import hashlib
import inspect
import itertools
import json
import pkgutil
import runpy
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from airflow.sdk import BaseOperator, task

from airflow_provider_mcp import (
    Incremental,
    MCPBatchOperator,
    MCPExtractOperator,
    MCPHook,
    MCPToolOperator,
    MCPTools,
    MCPToolSensor,
    MCPWatch,
    publish_as_tool,
    shared_session,
    testing,
)
from airflow_provider_mcp.authoring.shared_session import OpenSessionOperator
from airflow_provider_mcp.cli.stubs.files import StubFiles
from airflow_provider_mcp.compat import database, storage
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS
from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.files.draft_folder import DraftFolder
from airflow_provider_mcp.files.row_file import RowFile
from airflow_provider_mcp.schema.catalog import catalog_text, read_catalog
from airflow_provider_mcp.state import pending_sign_ins
from airflow_provider_mcp.state.journal import pages_of
from airflow_provider_mcp.state.sign_in import SignInStore
from airflow_provider_mcp.state.task import Place
from airflow_provider_mcp.web.pages.health import Health
from airflow_provider_mcp.web.pages.records import summary_in
from airflow_provider_mcp.web.serving.published import PublishedDag
from airflow_provider_mcp.web.sign_in import grants, seals
from airflow_provider_mcp.web.sign_in.provider import Provider
from demo.processes import ROOT
from tests.dag_runs import new_dag, serialized
from tests.servers.issues import BY_CURSOR, Issues
from tests.servers.jobs import FORMS, Jobs
from tests.servers.scripted import structured, text
from tests.watch.watching import Watching

FOLDER = Path(__file__).with_name("version_1")
VARYING = ("started_at", "duration", "median_duration", "deadline", "session_id", "earlier_tries")


def stored(name, version=1):
    return json.loads((FOLDER.with_name(f"version_{version}") / f"{name}.json").read_text())


def steady(value):
    if isinstance(value, dict):
        return {key: ... if key in VARYING else steady(member) for key, member in value.items()}
    return list(map(steady, value)) if isinstance(value, list) else value


@pytest.fixture
def dag(connect, server):
    return new_dag(default_args={"mcp_conn_id": connect(server.url, conn_id="stored")})


def test_catalog_opens_whole_and_is_written_the_same():
    path = FOLDER / "catalog.json"
    assert MCPTools("stored", catalog=path).get_weather.tool.read_only
    assert catalog_text(read_catalog(path)) == path.read_text()


def test_stubs_import_and_are_known_as_ours():
    catalog = FOLDER / "stubs" / "weather.mcp.json"
    assert runpy.run_path(str(catalog.with_name("weather_mcp.py")))["weather"].get_weather.tool.read_only
    files = StubFiles(catalog)
    assert (files.exist, files.stale(read_catalog(catalog))) == (True, None)


def test_stubs_find_the_names_that_they_import():
    def body(path):
        return ast.parse(path.read_bytes()).body

    imports = [node for node in body(FOLDER / "stubs/weather_mcp.pyi") if isinstance(node, ast.ImportFrom)]
    (typed,) = (node for node in imports if node.module == "airflow_provider_mcp.typed")
    defined = {getattr(node, "name", None) for node in body(ROOT / "airflow_provider_mcp/typed.pyi")}
    assert {alias.name for alias in typed.names} <= defined


def test_records_keep_every_field(dag, run_dag, server):
    server.add_tool("refuse", lambda _: text("no") | {"isError": True})
    with dag:
        MCPToolOperator(task_id="tool", tool="write", arguments={"n": 1})
        MCPToolOperator(task_id="failed", tool="refuse", arguments={"n": 1})
        MCPBatchOperator(task_id="batch", tool="write", arguments=[{"n": 1}])
    run = run_dag(dag)
    for name in dag.task_ids:
        record, old = run.record(name), stored("mcp_call")[name]
        if old["error"]:  # Advice may follow the cause.
            record["error"]["message"] = record["error"]["message"][: len(old["error"]["message"])]
        assert steady({field: record[field] for field in old}) == steady(old)


def test_records_are_counted_and_frozen(dag, cli, tmp_path):
    health = Health(datetime(2026, 1, 2, tzinfo=UTC), timedelta(days=1))
    row = SimpleNamespace(dag_id="d", run_id="r", task_id="t", map_index=-1)
    health.count((row, summary_in(record)) for record in stored("mcp_call").values())
    figures = [(tool["tool"], tool["calls"], tool["failures"], tool["p50"]) for tool in health.tools()]
    assert figures == [("refuse", 1, 1, 0.5), ("write", 3, 0, 0.5)]
    (tmp_path / "record.json").write_text(json.dumps(stored("mcp_call")["agent"]))
    assert cli("freeze", tmp_path / "record.json", "-o", tmp_path / "frozen.py")[0] == 0
    assert ".write(" in (tmp_path / "frozen.py").read_text()


def test_clients_sign_in_and_what_the_client_holds_still_open(run_dag, monkeypatch):
    sample = stored("grant")
    for name, value in sample["settings"].items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(seals, "_signing_key", seals._signing_key.__wrapped__)
    database.add_sealed_variable(*sample["variable"], "")
    client = asyncio.run(Provider().get_client(sample["client_id"]))
    assert asyncio.run(Provider().load_refresh_token(client, sample["refresh_token"])).scopes == ["any"]
    assert asdict(grants.find(seals.unseal("refresh", sample["refresh_token"])["grant"])) == sample["grant"]


def test_published_settings_open_whole():
    with new_dag("greet", description="Greets.") as dag:
        answer = task(lambda: None, task_id="greeting")()["text"]
        options = {"mode": "async", "reuse_for": timedelta(minutes=1), "output_schema": {"type": "string"}}
        publish_as_tool(answer, **options, title="Greet", read_only=True)
    assert (json.loads(dag.default_args["mcp_tool"]), dag.tags) == (stored("published", 2), {"mcp-tool"})
    for version, defaults in ((1, {"title": None, "hints": {}}), (2, {})):
        dag.default_args["mcp_tool"] = json.dumps(stored("published", version))
        settings = PublishedDag.from_serialized(serialized(dag)["dag"], "").settings
        assert asdict(settings) | {"version": version} == stored("published", version) | defaults


@pytest.fixture
def defers_as_stored(monkeypatch):
    """Make a task wait on a stored trigger in place of its own, and return the list of its own."""

    def replace(operator, name):
        own, saved = [], stored("triggers")[name]

        def defer(self, *, trigger, method_name):
            path, keywords = trigger.serialize()
            own.append({"class": path, "method": method_name, "payload": json.loads(keywords["payload"])})
            trigger = pkgutil.resolve_name(saved["class"])(payload=json.dumps(saved["payload"]))
            BaseOperator.defer(self, trigger=trigger, method_name=saved["method"])

        monkeypatch.setattr(operator, "defer", defer)
        return own

    return replace


@pytest.mark.parametrize("form", FORMS)
def test_deferred_job_resumes_and_is_written_the_same(dag, run_dag, server, defers_as_stored, form):
    jobs, own = Jobs(server, form), defers_as_stored(MCPToolOperator, form)
    server.sessions.add("stored-session")
    with dag:
        MCPToolOperator(task_id="call", tool="long", arguments={"a": 1}, deferrable=True, **jobs.options)
    assert (run_dag(dag).value("call"), server.executions["long"]) == ({"a": 1}, 1)
    assert steady(own) == [steady(stored("triggers")[form])]


def test_deferred_sensor_resumes_and_is_written_the_same(dag, run_dag, server, defers_as_stored):
    counts, own = itertools.count(), defers_as_stored(MCPToolSensor, "sensor")
    server.add_tool("count", lambda _: structured({"n": next(counts)}), annotations={"readOnlyHint": True})
    options = {"until": "n > `2`", "poke_interval": 0.05, "timeout": 60, "deferrable": True}
    with dag:
        MCPToolSensor(task_id="wait", tool="count", arguments={"a": 1}, **options)
    assert run_dag(dag).value("wait") == {"n": 4}
    assert steady(own) == [steady(stored("triggers")["sensor"])]


def leave_as_earlier_releases_did(context, state, home=None, said="The MCP state"):
    ti = context["ti"]
    owner = f"{ti.dag_id} {ti.task_id} {ti.run_id} {ti.map_index}"
    suffix = hashlib.sha256(owner.encode()).hexdigest()[:32]
    for key, value in state.items():
        if home == "task state store":
            context["task_state_store"].set(key, value)
        else:
            storage.put_variable(f"{key}_{suffix}", json.dumps(value), f"{said} of {owner}")


def after_a_try_that_left(state, home=None):
    def leave_it(context):
        if context["ti"].try_number == 1:
            leave_as_earlier_releases_did(context, state, home)
            raise ConnectionError

    return {"retries": 1, "pre_execute": leave_it}


@pytest.fixture(params=["Variables", "task state store"][: 1 + AIRFLOW_V_3_3_PLUS])
def home(request):
    """Variables are also where Airflow 3.3 finds the state of a task that began on 3.2."""
    return request.param


def sample(version, name):
    return json.loads((FOLDER.with_name(f"version_{version}") / f"{name}.json").read_text())


def test_state_of_an_earlier_try_keeps_writes_from_running_again(dag, run_dag, server, home):
    def after(key):
        return after_a_try_that_left({key: stored("task_state")[key]}, home)

    items = [{"n": n} for n in range(3)]
    Jobs(server, "extension").arguments["job-1"] = {"a": 1}
    with dag:
        MCPToolOperator(task_id="write", tool="write", **after("mcp_writes"))
        MCPToolOperator(task_id="job", tool="long", **after("mcp_job"))
        MCPBatchOperator(
            task_id="batch", tool="write", arguments=items, on_error="collect", **after("mcp_batch_0")
        )
    run = run_dag(dag)
    assert "has already written with this tool" in run.error("write")
    assert (run.value("job"), run.value("batch", "mcp_partial")) == ({"a": 1}, [{"n": 0}, None, {"n": 2}])
    assert server.calls == [("write", {"n": 2})]


@pytest.fixture
def three_fates(server):
    server.add_tool("refuse", lambda item: structured(item) | {"isError": item["n"] == 1})
    server.gate = lambda r: r.params.get("arguments") == {"n": 2} and r.execute() and not r.drop()
    return {
        "tool": "refuse",
        "arguments": [{"n": n} for n in range(3)],
        "concurrency": 1,
        "on_error": "collect",
    }


def assert_three_fates_were_read(run):
    assert run.record("read")["batch"]["resumed"] == 1
    assert run.record("read")["writes"] == {"finished": 1, "failed": 1, "unknown": 1, "not_run": 0}


def test_ledger_of_version_2_opens_whole(dag, run_dag, server, three_fates, home):
    with dag:
        MCPBatchOperator(
            task_id="read", **after_a_try_that_left(sample(2, "task_state"), home), **three_fates
        )
    assert_three_fates_were_read(run_dag(dag))
    assert server.calls == []


def test_ledger_opens_whole_and_is_written_the_same(dag, run_dag, server, three_fates):
    def leave_it(context):
        if context["ti"].try_number == 1:
            storage.put_variable(Place.of(context["ti"]).stored("ledger").name, json.dumps(page), "")
            raise ConnectionError

    page = sample(3, "ledger")
    with dag:
        MCPBatchOperator(task_id="written", **three_fates)
        MCPBatchOperator(task_id="read", retries=1, pre_execute=leave_it, **three_fates)
    run = run_dag(dag)
    assert_three_fates_were_read(run)
    assert server.executions["refuse"] == 3
    pages = [fields for _, fields in pages_of(Place.of(run.instances["written", -1]))]
    assert "".join(fields["secret"] for fields in pages).startswith(page["secret"])
    assert pages[0].keys() | {"version"} == page.keys()


@pytest.mark.skipif(not AIRFLOW_V_3_3_PLUS, reason="The task state store came with Airflow 3.3.")
def test_ledger_whose_object_is_missing_holds_the_write_back(dag, run_dag, server, three_fates, monkeypatch):
    monkeypatch.setattr("airflow.sdk.execution_time.context.TaskStateStoreAccessor.get", lambda *_: None)
    left = after_a_try_that_left(sample(2, "task_state"), "task state store")
    with dag:
        MCPBatchOperator(task_id="read", **left, **three_fates)
    assert "state_store_backend has lost the object" in run_dag(dag).error("read")
    assert server.calls == []


def test_shared_session_is_joined_and_written_the_same(dag, run_dag, server, monkeypatch):
    own, execute = [], inspect.unwrap(OpenSessionOperator.execute)

    def open_as_stored(self, context):
        own.append(execute(self, context))
        return stored("shared_session")

    monkeypatch.setattr(OpenSessionOperator, "execute", open_as_stored)
    server.sessions.add("stored-session")
    with dag, shared_session("stored"):
        MCPToolOperator(task_id="call", tool="read")
    assert run_dag(dag).state == "success"
    assert server.seen("tools/call")[0].headers["mcp-session-id"] == "stored-session"
    assert steady(own) == [steady(stored("shared_session"))]


def test_failed_tries_of_version_1_open_whole(dag, run_dag, home):
    with dag:
        MCPToolOperator(
            task_id="call", tool="read", **after_a_try_that_left({"mcp_tries": stored("mcp_tries")}, home)
        )
    assert run_dag(dag).record("call")["earlier_tries"] == json.loads(stored("mcp_tries")["tries"])


def test_failed_tries_open_whole_and_are_written_the_same(dag, run_dag, server):
    own = []

    def replace_them(context):
        if context["ti"].try_number == 2:
            name = Place.of(context["ti"]).at_try(0).stored("tries").name
            own.append(json.loads(storage.get_variable(name)))
            storage.put_variable(name, json.dumps(sample(2, "tries")), "")

    server.script("tools/call", lambda request: request.answer(text("no") | {"isError": True}))
    with dag:
        MCPToolOperator(task_id="call", tool="read", retries=1, pre_execute=replace_them)
    tries = json.loads(sample(2, "tries")["secret"])["tries"]
    assert run_dag(dag).record("call")["earlier_tries"] == tries
    assert (own[0]["version"], steady(json.loads(own[0]["secret"])["tries"])) == (2, steady(tries))


def test_sign_in_opens_whole(run_dag):
    storage.put_variable("mcp_oauth_secret_stored", json.dumps(stored("sign_in")), "")
    assert asdict(asyncio.run(SignInStore("stored").load())) | {"version": 1} == stored("sign_in")


def test_pending_sign_in_opens_whole(run_dag, monkeypatch):
    monkeypatch.setattr(pending_sign_ins, "SECONDS", float("inf"))
    name = "mcp_pending_sign_in.005da0eb4a93fba08ee9a68143c5b2742a1239e9db2fd195592654a19ab1a0d5"
    storage.put_variable(name, json.dumps(sample := stored("pending_sign_in")), "")
    assert asdict(pending_sign_ins.take("ada", "the-state")) == json.loads(sample["secret"])


def test_recording_is_replayed_and_written_the_same(conn, server, tmp_path):
    def calls():
        with MCPHook(conn).session() as session:
            return session.call_tool("write", {"password": "any-password-1", "n": 1}).value

    with testing.recording(conn, Path(__file__).with_name("version_1") / "recording.json"):
        assert calls() == {"password": "<secret>", "n": 1}
    with testing.recording(conn, tmp_path / "new.json", record=True):
        calls()
    assert json.loads((tmp_path / "new.json").read_text()) == stored("recording")


def after_a_try_that_kept(kind):
    def leave_it(context):
        if context["ti"].try_number == 1:
            name = Place.of(context["ti"]).stored(kind).name
            storage.put_variable(name, json.dumps(stored(kind, 2)), "")
            raise ConnectionError

    return {"retries": 1, "pre_execute": leave_it}


@pytest.mark.parametrize(
    ("version", "options", "ids"), [(1, {}, [3]), (2, {}, [3]), (2, after_a_try_that_kept("window"), [1, 2])]
)
def test_watermark_goes_on(dag, run_dag, server, version, options, ids):
    from airflow.models import Variable

    Issues(server, 4)
    for name, value in stored("watermark", version).items():
        Variable.set(name, json.dumps(value))
    listing = {"tool": "list_issues", "rows": "issues", "paging": BY_CURSOR}
    with new_dag("stored_extract", default_args=dag.default_args) as dag:
        MCPExtractOperator(
            task_id="t", incremental=Incremental("since", field="at", key="id"), **listing | options
        )
    assert run_dag(dag).value("t") == [{"id": n, "at": n} for n in ids]


def test_changes_of_an_earlier_try_come_again(dag, run_dag, server):
    with dag:
        MCPWatch("stored", name="stored_changes", tool="read", key="id").changes(
            **after_a_try_that_kept("changes")
        )
    assert (run_dag(dag).value("changes"), server.calls) == ([{"id": 7}], [])


def test_checkpoint_is_resumed(dag, run_dag, server, tmp_path):
    def leave_it(context):
        if context["ti"].try_number == 1:
            fs = fsspec.filesystem("file")
            fs.makedirs(folder := DraftFolder(fs, str(path), context["ti"]).claim() + "/kept")
            lines = "\n".join(map(json.dumps, stored("checkpoint")))
            fs.pipe_file(f"{folder}/0", gzip.compress(lines.encode()))
            raise ConnectionError

    issues, path = Issues(server, 4), tmp_path / "a.jsonl"
    listing = {"tool": "list_issues", "arguments": {"perPage": 1}, "rows": "issues", "paging": BY_CURSOR}
    with dag:
        MCPExtractOperator(task_id="t", output_path=str(path), retries=1, pre_execute=leave_it, **listing)
    run_dag(dag)
    assert list(map(json.loads, path.read_text().splitlines())) == issues.rows
    assert [given["after"] for _, given in server.calls] == ["1", "2", "3"]


def test_watch_goes_on(dag, run_dag, server):
    from airflow.models import Variable

    Issues(server, 4, annotations={"readOnlyHint": True})
    sample = stored("watch")
    for name, value in sample["variables"].items():
        Variable.set(name, json.dumps(value))
    watch = MCPWatch("stored", name="stored", tool="list_issues", rows="issues", paging=BY_CURSOR, key="id")
    assert json.loads(watch.asset.watchers[0].trigger.payload) == sample["trigger"]
    with Watching(watch) as watching:
        assert watching.wait_for_events(1) == ["change"]
    with new_dag("stored_watch") as dag:
        watch.changes()
    assert run_dag(dag).value("changes") == [{"id": 3, "at": 3}]


def test_parquet_file_is_known_as_the_tasks_own(tmp_path):
    pq.write_table(pa.table({"price": [20]}, metadata=stored("parquet_notes")), tmp_path / "1.parquet")
    with RowFile(tmp_path / "2.parquet", None) as file, pytest.raises(MCPOutputError, match="Set columns="):
        file.store({}, [{"price": 19.99}])


def test_draft_of_an_ended_run_is_removed(tmp_path):
    def folder_of(run_id):
        ti = SimpleNamespace(dag_id="d", task_id="t", run_id=run_id, map_index=-1, try_number=1)
        ti.get_task_states = lambda **_: {"earlier": {"t": "failed"}}
        return DraftFolder(fsspec.filesystem("file"), f"{tmp_path}/a.jsonl", ti)

    left = Path(folder_of("earlier").claim())
    (left / "owner").write_text(json.dumps(stored("draft_owner")))
    folder_of("later").prepare()
    assert not left.exists()
