"""Draws tasks and their faults from a seed, and takes each through its retries, resets and clears."""

import contextlib
import json
import random
import socket
import sys
from collections import defaultdict, namedtuple
from dataclasses import dataclass, field

from airflow.sdk import DAG, BaseOperator

from airflow_provider_mcp import MCPBatchOperator, MCPHook, MCPToolOperator
from airflow_provider_mcp.exceptions import MCPError
from tests.conftest import ERAS
from tests.faults import stdio_server
from tests.faults.fake_airflow import TROUBLES, Try
from tests.faults.http_server import AFTER_RUNNING, BEFORE_RUNNING, PROOFS, FaultyServer

CALL_TIMEOUT = 20
CONN_ID = "faulty"
FAULTS = {
    "http": [*AFTER_RUNNING, *BEFORE_RUNNING, *PROOFS, *["interrupt", "tool error"] * 3],
    "stdio": ["crash before", "crash", "cut line", "interrupt", "tool error"],
}
INTERRUPTIONS = ("kill", "sigterm", "timeout")
Execution = namedtuple("Execution", "n fault receipt")


class UsersTask(BaseOperator):
    """Calls the hook, and goes on after an error as careless code would."""

    def __init__(self, *, numbers, **kwargs):
        super().__init__(**kwargs)
        self.numbers, self.errors = numbers, {}

    def execute(self, context):
        values = []
        with MCPHook(CONN_ID, call_timeout=CALL_TIMEOUT).session() as session:
            for n in self.numbers:
                try:
                    values.append(session.call_tool("write", {"n": n}).value)
                except MCPError as error:
                    self.errors[n] = error
        if self.errors:
            raise RuntimeError(f"{len(self.errors)} calls failed.")
        return values


@dataclass
class Task:
    kind: str
    transport: str
    era: str
    numbers: range
    options: dict
    # Each clear starts a new series of tries.
    series: list = field(default_factory=list, repr=False)

    def operator(self):
        options = {"task_id": f"task{self.numbers[0]}", "dag": DAG("faults"), **self.options}
        if self.kind == "hook":
            return UsersTask(numbers=self.numbers, **options)
        options |= {"mcp_conn_id": CONN_ID, "tool": "write", "call_timeout": CALL_TIMEOUT}
        if self.kind == "tool":
            return MCPToolOperator(arguments={"n": self.numbers[0]}, **options)
        return MCPBatchOperator(arguments=[{"n": n} for n in self.numbers], **options)


class Campaign(contextlib.ExitStack):
    def __init__(self, seed, log, connect):
        super().__init__()
        self.seed, self.log, self.connect = seed, str(log), connect
        self.tasks, self.tries = [], []
        self.servers = {era: self.enter_context(FaultyServer(era, self.log)) for era in ERAS}
        self.closed_port = self.enter_context(socket.socket())
        self.closed_port.bind(("127.0.0.1", 0))

    def run(self, writes):
        start = 0
        while start < writes:
            # A task's faults do not depend on the timing of those before it.
            dice = random.Random(f"{self.seed} {start}")
            self.tasks.append(task := _draw_task(dice, start, writes))
            self._live_through(task, dice)
            start = task.numbers.stop

    def read_log(self):
        """Give each try its ``executions``. Not sooner: a request may be run after its try has ended."""
        executions = defaultdict(list)
        with open(self.log) as lines:
            for try_id, *execution in map(json.loads, lines):
                executions[try_id].append(Execution(*execution))
        for try_id, attempt in enumerate(self.tries):
            attempt.executions = executions[try_id]

    def _live_through(self, task, dice):
        """A person clears each failure, and some successes. From the second clear on, nothing goes wrong."""
        stored, number = {}, 0
        for clears in range(3):
            task.series.append(tries := [])
            max_tries, goes_on = number + task.options["retries"], True
            while goes_on:
                number += 1
                tries.append(last := self._try(task, dice, stored, number, max_tries, is_calm=clears == 2))
                is_reset = dice.random() < 0.7
                goes_on = last.state == "up_for_retry" or (
                    last.state == "killed" and (is_reset or number <= max_tries)
                )
            if last.state == "success" and dice.random() < 0.8:
                return

    def _try(self, task, dice, stored, number, max_tries, *, is_calm):
        size, trouble, plan = len(task.numbers), {}, {}
        if not is_calm and dice.random() < 0.35:
            patience = dice.choice([0, 1, 2, dice.randrange(2 * size + 4)])
            trouble = {"trouble": dice.choice([*TROUBLES, "kill"]), "patience": patience}
            trouble["length"] = dice.choice([1, 1, 2, 10**6])
        faults = [f for f in FAULTS[task.transport] if f != "lost session" or task.era == ERAS[0]]
        for n in task.numbers:
            if not is_calm and dice.random() < min(0.4, 1.2 / size):
                plan[n] = [dice.choice(faults)]
                while plan[n][-1] in PROOFS and dice.random() < 0.4:
                    plan[n].append(dice.choice(faults))
        attempt = Try(task.operator(), stored, number, max_tries, dice.choice(INTERRUPTIONS), **trouble)
        attempt.faults = {fault for planned in plan.values() for fault in planned}
        attempt.is_calm, is_away = is_calm, not is_calm and dice.random() < 0.06
        self._point_connection(task, len(self.tries), plan, is_away)
        self.tries.append(attempt)
        attempt.run()
        return attempt

    def _point_connection(self, task, try_id, plan, is_away):
        if task.transport == "stdio":
            script = [stdio_server.__file__, task.era, self.log, str(try_id), json.dumps(plan)]
            args = ["-I", "-S", *(["-c", "raise SystemExit(1)"] if is_away else script)]
            self.connect(conn_id=CONN_ID, command=sys.executable, args=args)
            return
        server = self.servers[task.era]
        server.plans[try_id] = plan
        url = f"http://127.0.0.1:{self.closed_port.getsockname()[1]}/mcp" if is_away else server.url
        self.connect(url, conn_id=CONN_ID, password="token-of-the-campaign", headers={"x-try": str(try_id)})


def _draw_task(dice, start, end):
    kind = dice.choice(["hook", "tool", "tool", "batch"])
    size = {"hook": dice.randint(1, 8), "tool": 1, "batch": dice.randint(2, 50)}[kind]
    options = {"retries": dice.choice([0, 1, 2])}
    if kind != "hook" and dice.random() < 0.25:
        options["once"] = True
    if kind == "batch":
        options |= {"concurrency": dice.choice([1, 3, 8]), "on_error": dice.choice(["fail", "collect"])}
    transport = dice.choice(["http", "http", "http", "stdio"])
    return Task(kind, transport, dice.choice(ERAS), range(start, min(start + size, end)), options)
