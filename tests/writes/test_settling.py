"""A person's word on an unknown write, through the command, with executions counted at the server."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from airflow.sdk import task

from airflow_provider_mcp import Lookup, MCPBatchOperator, MCPHook, MCPToolOperator
from airflow_provider_mcp.compat import owners
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.state import inventory
from airflow_provider_mcp.state.ledgers import StoredLedger, ledger_of
from airflow_provider_mcp.writes import settling
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.scripted import structured
from tests.state.test_upkeep import run_id_of
from tests.stored_rows import change_instances

LOST = AFTER_RUNNING["dropped socket"]
ITEMS = [{"n": n} for n in range(4)]
BATCH = {"arguments": ITEMS, "concurrency": 1, "on_error": "collect"}


class Doubted:
    """A run whose task has unknown writes."""

    def __init__(self, dag, run, cli):
        self.dag, self.run, self._cli = dag, run, cli
        self.names = ["--dag", dag.dag_id, "--task", "call", "--run", run_id_of(run)]

    def settle(self, *words):
        return self._cli("state", "settle", *self.names, *words)

    def key(self, n):
        return re.search(rf'(\S+) +write +{{"n": {n}}}', self.settle()[1])[1]

    def say(self, n, *words):
        code, printed, error = self.settle("--key", self.key(n), *words)
        assert code == 0, error
        return printed

    @property
    def instance(self):
        (row,) = owners.instances([(self.dag.dag_id, "call", run_id_of(self.run))])
        return row


@pytest.fixture
def doubted(run_dag, conn, server, cli):
    def run(operator=MCPToolOperator, steps=(LOST,), **options):
        server.script("tools/call", *steps)
        with new_dag() as dag:
            operator(task_id="call", tool="write", **{"mcp_conn_id": conn, "arguments": {"n": 0}} | options)
        return Doubted(dag, run_dag(dag), cli)

    return run


@pytest.fixture
def batch(doubted, server):
    """The replies to its items 1 and 2 are lost."""
    return doubted(MCPBatchOperator, (server.serve, LOST, LOST), **BATCH)


def sent(server):
    return Counter(arguments["n"] for name, arguments in server.calls if name == "write")


def test_each_write_of_a_batch_follows_its_own_word(batch, server, cli):
    assert "airflow-mcp state settle --dag" in batch.run.error("call")
    batch.say(1, "--ran", '{"id": 1042}')
    assert "sends the unknown writes (1) again" in batch.say(2, "--send-again")
    shown = cli("state", "show", *batch.names)[1]
    assert (bool(re.search(r"it ran \(.*command, 20", shown)), "1042" in shown) == (True, False)
    run = clear_and_run(batch.dag)
    assert run.value("call") == [ITEMS[0], {"id": 1042}, *ITEMS[2:]]
    assert sent(server) == {0: 1, 1: 1, 2: 2, 3: 1}
    words = [(one["arguments"], one["has_run"], one["try"]) for one in run.record("call")["settled"]]
    assert words == [(ITEMS[1], True, 1), (ITEMS[2], False, 1)]
    assert ledger_of(batch.instance) is None


def test_clear_holds_back_what_is_left_unsettled(batch, server):
    assert "does not send the unknown writes (1) until settled" in batch.say(1, "--send-again")
    assert "does not send the unknown writes (1) until settled" in clear_and_run(batch.dag).error("call")
    assert (clear_and_run(batch.dag).state, sent(server)) == ("failed", {0: 1, 1: 2, 2: 1, 3: 1})
    batch.say(2, "--ran", "null")
    assert (clear_and_run(batch.dag).value("call")[2], sent(server)[2]) == (None, 1)


def test_write_that_ran_has_no_value_until_it_is_given_one(doubted, server):
    call = doubted(select="id")
    assert "fails for want of a value" in call.say(0, "--ran")
    assert re.search("^MCPOutputError.*but not what its value is", clear_and_run(call.dag).error("call"))
    call.say(0, "--ran", "A-7")
    assert (clear_and_run(call.dag).value("call"), sent(server)) == ("A-7", {0: 1})


def test_task_that_pushes_nothing_needs_no_value(doubted, server):
    call = doubted(do_xcom_push=False)
    assert "keeps the finished write" in call.say(0, "--ran")
    assert (clear_and_run(call.dag).state, sent(server)) == ("success", {0: 1})


def test_word_to_send_again_is_good_for_one_sending(doubted, server):
    call = doubted(steps=(LOST, LOST), retries=2)
    call.say(0, "--send-again")
    assert (clear_and_run(call.dag).state, sent(server)) == ("failed", {0: 2})
    assert "not yet" in call.settle()[1]
    assert "does not send the unknown write until settled" in clear_and_run(call.dag).error("call")
    assert sent(server) == {0: 2}


def test_write_that_is_lost_again_waits_for_a_new_word(batch, server):
    batch.say(1, "--send-again")
    server.script("tools/call", LOST)
    assert "does not send the unknown writes (2) until settled" in clear_and_run(batch.dag).error("call")
    assert (clear_and_run(batch.dag).state, sent(server)) == ("failed", {0: 1, 1: 2, 2: 1, 3: 1})


def test_word_goes_before_a_lookup(doubted, server):
    server.add_tool("find", lambda _: structured({"partial": True}), annotations={"readOnlyHint": True})
    call = doubted(lookup=Lookup("find", "{n: n}", found="id", lag=timedelta(0)))
    assert "searches for the unknown write" in call.settle()[1]
    call.say(0, "--send-again")
    assert (clear_and_run(call.dag).state, server.executions) == ("success", {"write": 2, "find": 1})


def test_word_follows_a_mapped_item_to_its_new_index(run_dag, conn, server, cli):
    server.gate = lambda request: request.method == "tools/call" and not LOST(request)
    rows = ITEMS[:2]
    with new_dag() as dag:
        mapped = MCPToolOperator.partial(task_id="call", mcp_conn_id=conn, tool="write")
        mapped.expand(arguments=task(lambda: rows, task_id="rows")())
    calls = Doubted(dag, run_dag(dag), cli)
    calls.say(0, "--ran", "7")
    calls.say(1, "--send-again")
    rows.reverse()
    server.gate = lambda request: False
    run = clear_and_run(dag)
    assert ([run.value("call", map_index=n) for n in range(2)], sent(server)) == ([ITEMS[1], 7], {0: 1, 1: 2})


def test_words_that_are_given_at_once_are_all_kept(doubted):
    calls = doubted(MCPBatchOperator, [LOST] * 4, **BATCH)
    instance, keys = calls.instance, [calls.key(n) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: settling.settle(instance, key, has_run=True, value=[key], by="ann"), keys))
    assert clear_and_run(calls.dag).value("call") == keys


def test_try_that_begins_while_a_word_is_stored_is_reported(batch, monkeypatch):
    append, key = StoredLedger.append, batch.key(1)

    def overtaken(self, text):
        change_instances(batch.dag, state="running", try_number=2)
        return append(self, text)

    monkeypatch.setattr(StoredLedger, "append", overtaken)
    with pytest.raises(MCPConfigError, match="A try began meanwhile"):
        settling.settle(batch.instance, key, has_run=True, value=[], by="ann")


def test_what_cannot_be_settled_is_refused_and_changes_nothing(batch, cli):
    key, stored = batch.key(1), list(inventory.everything())
    for words, said in [
        (["--key", "nonsense", "--ran"], "no unknown write 'nonsense'"),
        (["--key", key, "--ran", "{id: 1}"], "not JSON"),
        (["--key", key], "--key goes with"),
        (["folder"], "or else a sync"),
    ]:
        assert said in batch.settle(*words)[2]
    for state in ("queued", "running", "deferred"):
        change_instances(batch.dag, state=state)
        assert f"is {state} in run" in batch.settle("--key", key, "--send-again")[2]
    assert list(inventory.everything()) == stored


def test_write_through_the_hook_is_not_offered(run_dag, conn, server, cli):
    server.script("tools/call", LOST)
    with new_dag() as dag:
        task(lambda: MCPHook(conn).call_tool("write"), task_id="call")()
    assert "Only writes through the hook" in Doubted(dag, run_dag(dag), cli).settle()[1]


def test_audit_has_the_word(doubted, connect, server, cli, tmp_path):
    audited = connect(server.url, audit_path=str(tmp_path))
    calls = doubted(MCPBatchOperator, (server.serve, LOST, LOST), mcp_conn_id=audited, **BATCH)
    calls.say(1, "--ran", "1")
    calls.say(2, "--send-again")
    clear_and_run(calls.dag)
    lines = map(json.loads, cli("writes", audited, "--json")[1].splitlines())
    assert [(one["arguments"]["n"], one["outcome"], "settled_by" in one) for one in lines] == [
        (0, "finished", False),
        (1, "finished", True),
        (2, "unknown", True),
        (3, "finished", False),
        (2, "finished", False),
    ]


@pytest.mark.parametrize(
    ("text", "value"),
    [(" ", []), ("null", [None]), ("7", [7]), ('"7"', ["7"]), ("1.10", ["1.10"]), ("1.5", [1.5])],
)
def test_value_is_read_as_it_was_meant(text, value):
    assert settling.value_in(text) == value
