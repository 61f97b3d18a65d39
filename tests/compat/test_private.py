"""Each test fails when Airflow changes a private part that ``compat/private.py`` relies on."""

import os
import signal
import time

import pytest
from airflow.models.taskinstance import clear_task_instances
from airflow.sdk import XComArg, get_current_context, task
from airflow.sdk.log import mask_secret
from airflow.utils.session import create_session

from airflow_provider_mcp.compat import private
from tests.dag_runs import new_dag


class Probe(private.FieldRendering):
    template_fields = ("given", "written")

    def __init__(self, *, given=None, written=None, **kwargs):
        super().__init__(**kwargs)
        self.given, self.written = given, written

    def render_fields(self, names, context, render):
        render(
            [name for name in names if not private.came_from_upstream(self, name, context["ti"].map_index)]
        )

    def execute(self, context):
        return [self.given, self.written]


@pytest.fixture
def in_task(run_dag):
    def run(function, **options):
        with new_dag() as dag:
            task(function, task_id="probe", **options)()
        return run_dag(dag)

    return run


def test_dag_and_task_ids():
    assert private.current_dag() is None
    with new_dag() as dag:
        probe = Probe(task_id="probe")
        assert (private.current_dag(), private.get_unique_task_id("probe")) == (dag, "probe__1")
    assert (type(probe.output), probe.output.key) == (private.PlainXComArg, "return_value")
    assert (private.is_mappable(probe.output), private.is_mappable("text")) == (True, False)


def test_mapping_over_any_name_and_over_a_function():
    with new_dag():
        mapped = private.expand_any_names(private.partial_of(Probe, {"task_id": "probe"}), {"a:b": [1]})
        function = task(lambda n: n, task_id="function").expand_kwargs(XComArg(Probe(task_id="rows")))
    assert (mapped.operator_class, private.mapped_over(mapped)) == (Probe, {"a:b": [1]})
    assert private.mapped_over(function.operator, of_function=True).operator.task_id == "rows"


def test_fields_from_upstream_can_be_kept_from_rendering(run_dag):
    with new_dag() as dag:
        rows = task(lambda: [{"given": "{{ 1 + 1 }}"}], task_id="rows")()
        Probe.partial(task_id="probe", written="{{ 1 + 1 }}").expand_kwargs(rows)
    assert run_dag(dag).value("probe", map_index=0) == ["{{ 1 + 1 }}", "2"]


def test_execute_of_a_base_class_runs_without_a_warning(caplog):
    assert private.execute_as(Probe, Probe(task_id="probe", given=1), {}) == [1, None]
    assert "cannot be called outside" not in caplog.text


def test_clear_changes_the_mark_and_a_retry_does_not(in_task):
    marks = []
    run = in_task(lambda ti: marks.append(private.clear_mark(ti)) or 1 / 0, retries=1)
    with create_session() as session:
        clear_task_instances([ti := session.merge(run.instances["probe", -1])], session)
        session.flush()
        (cleared,) = session.query(type(ti)).filter_by(dag_id=ti.dag_id, task_id="probe", state=None)
        assert marks[0] == marks[1] != private.clear_mark(cleared)


def test_id_tells_when_the_task_instance_was_made(in_task):
    before, seen = time.time(), []
    in_task(lambda ti: seen.append(private.created_at(ti)))
    assert before - 1 < seen[0] < time.time()


def test_tries_are_counted_down(in_task):
    seen = []

    def probe():
        ti = get_current_context()["ti"]
        seen.append((private.has_retries(ti), private.tries_left(ti)))
        raise ConnectionError

    in_task(probe, retries=1)
    in_task(probe)
    assert seen == [(True, 1), (True, 0), (False, 0)]


def test_option_is_found_in_a_mapped_task_too():
    with new_dag():
        plain = Probe(task_id="plain", given=1)
        mapped = Probe.partial(task_id="mapped", given=1).expand(written=[2])
    assert [private.option_of(operator, "given") for operator in (plain, mapped)] == [1, 1]


def test_running_task_takes_callbacks_and_on_kill(in_task):
    heard = []

    def probe():
        running = get_current_context()["task"]
        private.call_at_end(running, ["success"], lambda context: heard.append("success"))
        private.call_on_kill(running, lambda: heard.append("kill"))
        if signal.getsignal(signal.SIGTERM) is not before:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0)

    before = signal.getsignal(signal.SIGTERM)
    in_task(probe)
    assert heard == ["kill", "success"]


def test_object_storage_backend_says_what_it_takes_for_a_reference(monkeypatch, tmp_path):
    from airflow.providers.common.io.xcom import backend
    from airflow.sdk import ObjectStoragePath

    inside = f"file://{tmp_path}/value.json"
    assert not private.is_xcom_reference(inside)
    monkeypatch.setattr("airflow.sdk.execution_time.xcom.XCom", backend.XComObjectStorageBackend)
    monkeypatch.setattr(backend, "_get_base_path", lambda: ObjectStoragePath(f"file://{tmp_path}"))
    assert private.is_xcom_reference(inside)
    assert not any(map(private.is_xcom_reference, ["text", "Note: text", "file:///other", "s3://bucket/a"]))


def test_masker():
    mask_secret("a-secret-of-this-test")
    assert private.redact("is a-secret-of-this-test") == "is ***"
    assert [private.should_hide_value_for_key(name) for name in ("password", "city")] == [True, False]


def test_command_is_sent_to_the_database(monkeypatch):
    from airflow.sdk.execution_time.supervisor import ensure_secrets_backend_loaded

    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "")
    monkeypatch.delenv("_AIRFLOW_PROCESS_CONTEXT")
    private.use_the_database()
    assert "MetastoreBackend" in [type(backend).__name__ for backend in ensure_secrets_backend_loaded()]
