"""Long calls on a scripted server, in each of the three forms."""

import itertools
from collections import defaultdict

from airflow_provider_mcp import JobPolling
from tests.servers.scripted import RpcFailure, structured, text

FORMS = ("extension", "session", "vendor")
POLLING = JobPolling(
    status_tool="job_status",
    status_arguments="{id: jobId}",
    state="state",
    finished="Completed",
    failed=["failed", "cancelled"],
    result_tool="job_result",
    cancel_tool="job_cancel",
    poll_interval=0.05,
)
QUESTION = {
    "method": "elicitation/create",
    "params": {
        "message": "How many?",
        "requestedSchema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
    },
}


class Jobs:
    """The tool ``long`` starts a job, which works for ``polls`` polls and then has the status ``end``."""

    def __init__(self, server, form, polls=3):
        self.server, self.form, self.polls, self.end = server, form, polls, "completed"
        self.options = {"job": POLLING} if form == "vendor" else {}
        self.arguments, self.cancelled, self.updates = {}, [], []
        self._ids, self._polled = itertools.count(1), defaultdict(int)
        server.stateless = form == "extension"
        if form == "vendor":
            server.add_tool("long", lambda arguments: structured({"jobId": self._start(arguments)}))
            server.add_tool("job_status", self._vendor_status)
            server.add_tool("job_result", lambda job: structured(self.arguments[job["id"]]))
            server.add_tool("job_cancel", lambda job: self.cancelled.append(job["id"]) or text("ok"))
            return
        server.capabilities["tasks"] = {"requests": {"tools": {"call": {}}}}
        server.add_tool("long", self._start_task, execution={"taskSupport": "required"})
        server.methods |= {
            "tasks/get": lambda request: self._task(request.params["taskId"]),
            "tasks/result": self._task_result,
            "tasks/cancel": lambda request: self.cancelled.append(request.params["taskId"]) or {},
            "tasks/update": lambda request: self.updates.append(request.params["inputResponses"]) or {},
        }

    def is_poll(self, request):
        return request.method == "tasks/get" or request.params.get("name") == "job_status"

    def _start(self, arguments):
        self.arguments[job := f"job-{next(self._ids)}"] = arguments
        return job

    def _start_task(self, arguments):
        task = {"taskId": self._start(arguments), "status": "working"}
        return task | {"resultType": "task"} if self.form == "extension" else {"task": task}

    def _status(self, job):
        self._polled[job] += 1
        return "working" if self._polled[job] <= self.polls else self.end

    def _vendor_status(self, job):
        if job["id"] not in self.arguments:
            return text("No such job") | {"isError": True}
        return structured({"state": self._status(job["id"]).upper(), "note": "out of disk"})

    def _task(self, job):
        if job not in self.arguments:
            raise RpcFailure(-32602, "No such task")
        task = {"taskId": job, "status": self._status(job), "statusMessage": "step one"}
        if self.form == "session":
            return task | {"pollInterval": 50}
        ends = {
            "result": structured(self.arguments[job]),
            "error": {"code": -32603, "message": "out of disk"},
        }
        return task | ends | {"pollIntervalMs": 50, "inputRequests": {"count": QUESTION}}

    def _task_result(self, request):
        if self.end == "failed":
            return text("out of disk") | {"isError": True}
        return structured(self.arguments[request.params["taskId"]])
