"""A server of contacts that never refuses a double, and the nights of a sync against it."""

import itertools
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from airflow_provider_mcp import Bulk, Lookup, MCPSyncOperator, sync
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_2_PLUS
from airflow_provider_mcp.triggers.base import read_payload
from tests.faults.fake_airflow import Try
from tests.servers.scripted import structured, text

if AIRFLOW_V_3_2_PLUS:
    from airflow.sdk.exceptions import TaskDeferred
else:
    from airflow.exceptions import TaskDeferred

SINGLE = {
    "create": sync.Call("create", "{email: email, name: name}", id="id"),
    "update": sync.Call("update", "{id: _id, name: name}"),
    "delete": sync.Call("delete", "{id: _id}"),
}
BULK = {
    action: sync.Call(
        f"{action}_many",
        call.arguments,
        id=call.id,
        bulk=Bulk("rows", size=3, results="results", failed="error"),
    )
    for action, call in SINGLE.items()
}
# The server rejects it.
BAD_NAME = "?"


def lookup(lag=0):
    return Lookup("search", "{email: email}", found="ids[0]", lag=timedelta(seconds=lag))


def people(*names):
    return [{"email": f"{name}@example.com", "name": name} for name in names]


class Contacts:
    """Its search is ``lag`` seconds behind. With ``fails_whole``, a bulk call stops at its first bad row."""

    def __init__(self, server, lag=0):
        self.lag, self.fails_whole = lag, False
        self.records, self.doubled, self.lock = {}, [], threading.RLock()
        self.clock = time.time
        self._server, self._ids, self._index = server, itertools.count(1), []
        for action in SINGLE:
            server.add_tool(action, self._one(getattr(self, action)))
            server.add_tool(f"{action}_many", self._many(getattr(self, action)))
        server.add_tool("search", self._search, annotations={"readOnlyHint": True})

    @property
    def rows(self):
        return sorted(self.records.values(), key=lambda row: row["email"])

    def writes(self):
        """Those since the last look."""
        calls, self._server.calls = self._server.calls, []
        return [call for call in calls if call[0] != "search"]

    def create(self, row):
        if row["name"] == BAD_NAME:
            return {"error": "bad name"}
        if any(one["email"] == row["email"] for one in self.records.values()):
            self.doubled.append(row["email"])
        self.records[number := next(self._ids)] = dict(row)
        self._index.append((self.clock(), number, row["email"].lower()))
        return {"id": number}

    def update(self, row):
        if row["id"] not in self.records or row["name"] == BAD_NAME:
            return {"error": "bad name" if row["id"] in self.records else "not found"}
        self.records[row["id"]] |= {name: value for name, value in row.items() if name != "id"}
        return {"id": row["id"]}

    def delete(self, row):
        if not self.records.pop(row["id"], None):
            return {"error": "not found"}
        self._index.append((self.clock(), row["id"], None))
        return row

    def _search(self, arguments):
        with self.lock:
            seen = {number: email for at, number, email in self._index if at <= time.time() - self.lag}
        return structured({"ids": [n for n, email in seen.items() if email == arguments["email"].lower()]})

    def _one(self, work):
        def handle(row):
            with self.lock:
                result = work(row)
            return _error(result) if "error" in result else structured(result)

        return handle

    def _many(self, work):
        def handle(arguments):
            results = []
            with self.lock:
                for row in arguments["rows"]:
                    results.append(work(row))
                    if self.fails_whole and "error" in results[-1]:
                        return _error(results[-1])
            return structured({"results": results})

        return handle


def _error(result):
    return text(result["error"]) | {"isError": True}


class Nights:
    """Runs tries of one task under the fake Airflow."""

    def __init__(self, conn, folder):
        self.folder, self.variables = folder, {}
        self.options = {"mcp_conn_id": conn, "key": "email", "state_path": str(folder), **SINGLE}
        self._numbers = itertools.count(1)

    def task(self, rows, **options):
        return MCPSyncOperator(task_id="contacts", for_each=rows, **self.options | options)

    def new_try(self, rows, night=None, number=1, clears=0, trouble=(), **options):
        night = night or next(self._numbers)
        attempt = SyncTry(self.task(rows, **options), self.variables, number, clears, "timeout", *trouble)
        attempt.run_id, attempt.started = f"night{night}", datetime(2026, 1, 1, tzinfo=UTC) + timedelta(night)
        return attempt

    def run(self, rows, **options):
        """Return the value of a try, or raise its error."""
        self.last = self.new_try(rows, **options)
        self.last.run()
        if self.last.error:
            raise self.last.error
        return self.last.value

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}


class SyncTry(Try):
    """It also stands in for the triggerer, and ``person`` for whoever answers a form."""

    person, pauses, sleep = None, 0, time.sleep

    def run(self):
        self._execute, self.task.execute = self.task.execute, self._to_the_end
        super().run()

    def _to_the_end(self, context):
        context["dag_run"] = SimpleNamespace(start_date=self.started, clear_number=0)
        step, given = self._execute, ()
        while True:
            try:
                return step(context, *given)
            except TaskDeferred as deferral:
                step = getattr(self.task, deferral.method_name)
                self._ti_context_from_server = SimpleNamespace(next_method=deferral.method_name)
                given = [self.person(self.task) if deferral.trigger is None else self._wait(deferral.trigger)]

    def _wait(self, trigger):
        (payload,) = trigger.serialize()[1].values()
        self.pauses += 1
        self.sleep(max(0, read_payload(payload)["until"] - time.time()))
        return payload
