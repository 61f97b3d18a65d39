"""Airflow's side of a task, with faults: real tasks would take hours."""

import contextlib
import json
import signal
import time
from types import SimpleNamespace
from unittest import mock

import uuid6
from airflow.sdk._shared.secrets_masker import reset_secrets_masker
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import comms, task_runner
from airflow.sdk.execution_time.context import set_current_context

from airflow_provider_mcp.compat.version import AirflowFailException, AirflowTaskTimeout

TROUBLES = ("get", "get that lies", "set", "set that lands", "delete", "xcom", "kill")


class Try:
    """
    One try of a task. It stands in for the task instance and the supervisor.

    ``trouble`` begins after ``patience`` requests that it could strike, and strikes ``length`` of them.
    A killed try runs on in this process, but Airflow hears nothing more from it. ``interruption`` is what
    SIGUSR1 stands for, which a server sends in mid-call.
    """

    dag_id, run_id, map_index = "faults", "run", -1
    _ti_context_from_server = None

    def __init__(self, task, stored, try_number, max_tries, interruption, trouble=None, patience=0, length=1):
        self.task, self.task_id, self.id = task, task.task_id, uuid6.uuid7()
        self.try_number, self.max_tries, self.state = try_number, max_tries, "running"
        self.stored, self.xcoms, self.struck = stored, {}, set()
        self.value = self.error = None
        self.descriptions = {}
        self._interruption, self._trouble = interruption, trouble
        self._patience, self._length = patience, length

    def run(self):
        context = {"ti": self, "task_instance": self, "task": self.task, "dag_run": SimpleNamespace(conf={})}
        reset_secrets_masker()  # As in a new process. It would grow slower with each try.
        started = time.monotonic()
        with mock.patch.object(task_runner, "SUPERVISOR_COMMS", self, create=True):
            try:
                with set_current_context(context), self._interruptible():
                    self.value = self.task.execute(context)
                self.xcom_push("return_value", self.value)
            except (Exception, AirflowTaskTimeout) as error:
                self.error = context["exception"] = error
            self.state, callbacks = self._ending()
            for callback in callbacks:
                with contextlib.suppress(Exception):
                    callback(context)
        self.seconds = time.monotonic() - started

    def _ending(self):
        if "kill" in self.struck:
            return "killed", ()
        if self.error is None:
            return "success", self.task.on_success_callback
        if isinstance(self.error, AirflowFailException) or self.try_number > self.max_tries:
            return "failed", self.task.on_failure_callback
        return "up_for_retry", self.task.on_retry_callback

    @contextlib.contextmanager
    def _interruptible(self):
        def interrupt(*_):
            is_first = self._interruption not in self.struck
            self.struck.add(self._interruption)
            if self._interruption == "timeout" and is_first:
                raise AirflowTaskTimeout("Timeout")
            self.task.on_kill()

        before = signal.signal(signal.SIGUSR1, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGUSR1, before)

    def _may_fail(self, step):
        if self._trouble in (step, "kill"):
            self._patience -= 1
            if -self._length <= self._patience < 0:
                self.struck.add(self._trouble)
                self._fail()
        if "kill" in self.struck:
            self._fail()

    def _fail(self):
        raise AirflowRuntimeError(comms.ErrorResponse(error=ErrorType.API_SERVER_ERROR))

    def _is_lying(self):
        """The API server answers "not found" when a read of its database fails."""
        if self._trouble != "get that lies":
            return False
        self._patience -= 1
        if is_lying := -self._length <= self._patience < 0:
            self.struck.add("get")
        return is_lying

    def send(self, msg):
        match type(msg).__name__:
            case "GetVariable":
                self._may_fail("get")
                if msg.key not in self.stored or self._is_lying():
                    return comms.ErrorResponse(error=ErrorType.VARIABLE_NOT_FOUND)
                return comms.VariableResult(key=msg.key, value=self.stored[msg.key])
            case "GetVariableKeys":
                self._may_fail("get")
                keys = [key for key in self.stored if key.startswith(msg.prefix)]
                return comms.VariableKeysResult(keys=keys, total_entries=len(keys))
            case "GetTaskStateStore":
                self._may_fail("get")
                return comms.ErrorResponse(error=ErrorType.TASK_STORE_NOT_FOUND)
            case "PutVariable":
                self._may_fail("set")
                self.stored[msg.key], self.descriptions[msg.key] = msg.value, msg.description
                self._may_fail("set that lands")
            case "DeleteVariable":
                self._may_fail("delete")
                self.stored.pop(msg.key, None)
        return comms.OKResponse(ok=True)

    def xcom_push(self, key, value):
        self._may_fail("xcom")
        self.xcoms[key] = json.loads(json.dumps(value))

    def xcom_pull(self, task_ids=None, key="return_value", **_):
        return self.xcoms.get(key)

    def get_ti_count(self, *_, states, **__):
        self._may_fail("get")
        return int(self.state in states)
