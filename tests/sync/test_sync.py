import asyncio
import contextlib
import gzip
import json
import shutil
import signal
import threading
import time

import fsspec
import pytest
from airflow.sdk.io import attach

from airflow_provider_mcp import Lookup, MCPSyncOperator, sync, testing
from airflow_provider_mcp.compat.version import AirflowSkipException, AirflowTaskTimeout
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPConfigError,
    MCPError,
    MCPOutcomeUnknownError,
    MCPToolError,
)
from airflow_provider_mcp.state.folder import Folder
from tests.dag_runs import new_dag
from tests.servers.scripted import structured
from tests.sync.contacts import BAD_NAME, BULK, SINGLE, Nights, SyncTry, TaskDeferred, lookup, people

ANN, BOB, CY = ABC = people("ann", "bob", "cy")
both_ways = pytest.mark.parametrize("calls", [SINGLE, BULK], ids=["single", "bulk"])


def counts(**given):
    return dict.fromkeys(("created", "updated", "deleted", "unchanged", "rejected"), 0) | given


def lose(server, tool, *, ran=True, times=1):
    """Drop the replies to the next calls of a tool."""
    left = [tool] * times

    def gate(request):
        if request.params.get("name") not in left:
            return False
        left.pop()
        if ran:
            request.execute()
        request.drop()
        return True

    server.gate = gate


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@contextlib.contextmanager
def killed_after(server, tool, folder):
    """Leave the folder as it was when the tool ran."""
    handler, copy = server.handlers[tool], folder.with_name("at_the_kill")

    def handle(arguments):
        if not copy.exists():
            shutil.copytree(folder, copy)
        return handler(arguments)

    server.handlers[tool] = handle
    yield
    server.handlers[tool] = handler
    shutil.rmtree(folder)
    copy.rename(folder)


class TestWhatIsSent:
    @both_ways
    def test_only_changes_are_sent_and_deletes_last(self, nights, contacts, calls):
        assert nights.run(ABC, **calls) == counts(created=3)
        contacts.writes()
        rows = [ANN, BOB | {"name": "Bob"}, *people("di")]
        assert nights.run(rows, **calls) == counts(created=1, updated=1, deleted=1, unchanged=1)
        assert [tool for tool, _ in contacts.writes()] == [call.tool for call in calls.values()]
        assert contacts.rows == rows

    def test_order_unsent_columns_and_edits_at_the_server_change_nothing(self, nights, contacts):
        nights.run(ABC)
        contacts.writes()
        contacts.records[1]["name"], files = "edited", nights.files()
        assert nights.run([row | {"age": 3} for row in reversed(ABC)]) == counts(unchanged=3)
        assert (contacts.writes(), nights.files()) == ([], files)

    def test_without_update_and_delete_it_only_creates(self, nights, contacts):
        nights.run(ABC, update=None, delete=None)
        assert nights.run([ANN | {"name": "x"}], update=None, delete=None) == counts(unchanged=1)
        assert contacts.rows == ABC

    @pytest.mark.parametrize("key", ["n", "[n, name]"])
    def test_type_of_a_key_does_not_count(self, nights, key):
        nights.run([ANN | {"n": 7}], key=key)
        assert [nights.run([ANN | {"n": n}], key=key) for n in (7.0, "7")] == [counts(unchanged=1)] * 2

    def test_lookup_adopts_a_record_that_is_there(self, nights, contacts):
        contacts.create(ANN | {"name": "old"})
        assert nights.run(ABC, lookup=lookup()) == counts(created=2, updated=1)
        assert contacts.rows == ABC

    @pytest.mark.parametrize("arguments", ["{address: email}", "merge({address: email})"])
    def test_lookup_by_a_term_that_the_server_ignores_adopts_nothing(
        self, nights, contacts, server, arguments
    ):
        contacts.create(BOB)
        server.tools["search"]["inputSchema"] = {"type": "object", "properties": {"email": {}}}
        server.handlers["search"] = lambda _: structured({"ids": [1]})
        with pytest.raises(MCPError, match="no argument 'address'"):
            nights.run([ANN], lookup=Lookup("search", arguments, found="ids[0]"))
        assert contacts.rows == [BOB]

    def test_respelt_key_takes_over_its_record_and_can_give_it_back(self, nights, contacts):
        for row in (ANN, {"email": "ANN@example.com", "name": "loud"}, ANN):
            nights.run([row], lookup=lookup())
            assert contacts.records == {1: ANN | {"name": row["name"]}}

    @pytest.mark.parametrize(
        ("row", "said"),
        [
            ({"email": None, "name": "x"}, "null or blank in row 1"),
            ({"email": " ", "name": "x"}, "null or blank in row 1"),
            (ANN, "is in rows 0 and 1"),
            ("text", "must be an object"),
        ],
    )
    def test_bad_key_is_reported_before_anything_is_sent(self, nights, contacts, row, said):
        with pytest.raises(MCPArgumentError, match=said):
            nights.run([ANN, row])
        assert contacts.writes() == []

    def test_misspelt_column_sends_nothing(self, nights, contacts):
        with pytest.raises(MCPError, match="Did you mean 'phone'"):
            nights.run([ANN | {"phone": "1"}], update=sync.Call("update", "{id: _id, phone: phon}"))
        assert contacts.writes() == []

    @pytest.mark.parametrize(
        ("most", "leaving", "is_allowed"),
        [
            (0.05, 2, True),
            (0.05, 3, False),
            (0.5, 4, True),
            (1, 2, False),
            (0, 1, False),
            (1.0, 7, True),
            (1.0, 8, False),
        ],
    )
    def test_max_deletes(self, nights, contacts, most, leaving, is_allowed):
        nights.run(rows := people(*"abcdefgh"), **BULK)
        rows = [row | {"name": "new"} for row in rows[leaving:]]
        contacts.writes()
        if is_allowed:
            assert nights.run(rows, max_deletes=most, **BULK)["deleted"] == leaving
            return
        with pytest.raises(MCPConfigError, match=r"nothing was sent.* would be deleted"):
            nights.run(rows, max_deletes=most)
        assert contacts.writes() == []

    def test_earlier_run_does_not_undo_a_later_one_until_it_is_cleared(self, nights, contacts):
        nights.run([ANN | {"n": 1}], night=5)
        # Its delete reads another column, so it stores something even though it is refused.
        options = {"night": 4, "delete": sync.Call("delete", "{id: _id, n: n}")}
        rows = [row | {"n": 1} for row in (ANN, BOB)]
        for number in (1, 2):
            with pytest.raises(MCPConfigError, match=r"a later run has synced already.*night5"):
                nights.run(rows, number=number, **options)
        assert contacts.rows == [ANN]
        assert nights.run(rows, number=3, clears=1, **options)["created"] == 1


class TestRejects:
    @both_ways
    def test_reject_blocks_no_other_row_and_is_tried_again(self, nights, contacts, calls, tmp_path):
        rows, path = [bad := ANN | {"name": BAD_NAME}, BOB, CY], tmp_path / "rejects.jsonl"
        with pytest.raises(MCPToolError, match=r"2 created.* 1 rejected.*ann@example.com"):
            nights.run(rows, **calls)
        assert nights.run(rows, rejects_path=str(path), **calls) == counts(unchanged=2, rejected=1)
        assert [(one["row"], one["index"], one["type"]) for one in lines(path)] == [(bad, 0, "MCPToolError")]
        assert nights.run(ABC, rejects_path=str(path), **calls) == counts(created=1, unchanged=2)
        assert (contacts.rows, lines(path)) == (ABC, [])

    def test_max_failures(self, nights):
        rows = [ANN, *(row | {"name": BAD_NAME} for row in (BOB, CY))]
        assert nights.run(rows, max_failures=2) == counts(created=1, rejected=2)
        with pytest.raises(MCPToolError, match="past max_failures=1"):
            nights.run(rows, max_failures=1)

    @pytest.fixture
    def with_phone(self, server, nights):
        server.tools["update"]["inputSchema"] = {
            "type": "object",
            "properties": {"id": {}, "name": {}, "phone": {"type": "string"}},
        }
        nights.options["update"] = sync.Call("update", "{id: _id, name: name, phone: phone}")

    def test_value_that_has_become_null_is_rejected(self, nights, with_phone):
        nights.run([ANN | {"phone": "1"}])
        with pytest.raises(MCPArgumentError, match="'phone' has become null"):
            nights.run([ANN | {"phone": None}])

    def test_null_after_an_update_that_may_have_set_the_value_is_rejected(self, nights, server, with_phone):
        nights.run([ANN | {"phone": None}])
        lose(server, "update", times=99)
        with pytest.raises(MCPError):
            nights.run([ANN | {"phone": "1"}])
        lose(server, None, times=0)
        with pytest.raises(MCPArgumentError, match="'phone' has become null"):
            nights.run([ANN | {"phone": None}])

    def test_delete_goes_by_the_values_that_the_server_has_taken(self, nights, contacts):
        nights.options["delete"] = sync.Call("delete", "{id: _id, name: name}")
        nights.run([ANN, BOB])
        nights.run([ANN | {"name": BAD_NAME}, BOB], on_error="collect")
        nights.run([BOB])
        assert contacts.writes()[-1][1]["name"] == "ann"

    @pytest.mark.parametrize("longest_wait", [10, -1], ids=["in the worker", "deferred"])
    def test_rows_of_a_failed_bulk_call_go_again_alone(self, nights, contacts, monkeypatch, longest_wait):
        monkeypatch.setattr("airflow_provider_mcp.hooks.lookup.LONGEST_WAIT_IN_WORKER", longest_wait)
        contacts.fails_whole = True
        value = nights.run([ANN, BOB | {"name": BAD_NAME}, CY], lookup=lookup(), on_error="collect", **BULK)
        assert (value, contacts.rows) == (counts(created=2, rejected=1), [ANN, CY])


class TestUnknownWrites:
    @both_ways
    @pytest.mark.parametrize("ran", [True, False])
    def test_lost_create_is_searched_for_after_the_lag(self, nights, contacts, server, calls, ran):
        contacts.lag = 0.1
        lose(server, calls["create"].tool, ran=ran)
        assert nights.run(ABC, lookup=lookup(0.1), **calls) == counts(created=3)
        assert contacts.rows == ABC

    @both_ways
    @pytest.mark.parametrize("is_answered", [False, True])
    def test_create_that_is_cut_off_is_unknown(
        self, nights, contacts, server, monkeypatch, calls, is_answered
    ):
        def time_out():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

        async def read_for_ever(*_):
            time_out()
            await asyncio.Event().wait()

        with monkeypatch.context() as patch:
            if is_answered:
                patch.setattr("airflow_provider_mcp.batches.run.BatchRun._finish", read_for_ever)
            else:
                server.script("tools/call", lambda request: (request.execute(), time_out(), request.hang()))
            with pytest.raises(AirflowTaskTimeout):
                nights.run([ANN], **calls)
        with pytest.raises(MCPOutcomeUnknownError, match="state settle"):
            nights.run([ANN], **calls)
        assert contacts.rows == [ANN]

    def test_lost_create_that_is_idempotent_is_sent_again(self, nights, contacts, server):
        lose(server, "create", ran=False)
        assert nights.run([ANN], idempotent=True) == counts(created=1)
        assert contacts.rows == [ANN]

    @pytest.mark.parametrize("search", [None, lookup()], ids=["alone", "lookup"])
    @pytest.mark.parametrize("ran", [True, False])
    @pytest.mark.parametrize("tool", ["update", "delete"])
    def test_lost_update_or_delete_is_finished(self, nights, contacts, server, tool, ran, search):
        nights.run([ANN, BOB])
        lose(server, tool, ran=ran)
        assert nights.run(rows := [ANN | {"name": "x"}], lookup=search) == counts(updated=1, deleted=1)
        assert contacts.rows == rows

    def test_not_found_for_a_whole_bulk_call_does_not_pass_for_every_row(self, nights, contacts, server):
        nights.run([*ABC, *people("di")], **BULK)
        contacts.fails_whole = True
        del contacts.records[1]
        lose(server, "delete_many", ran=False)
        nights.run(people("di"), max_deletes=3, **BULK)
        assert contacts.rows == people("di")

    @pytest.mark.parametrize("ran", [True, False])
    def test_person_settles_a_lost_create(self, run_dag, nights, contacts, server, cli, ran):
        lose(server, "create", ran=ran)
        for _ in range(2):
            with pytest.raises(MCPOutcomeUnknownError, match="state settle"):
                nights.run(ABC, on_error="collect")
        assert contacts.rows == ABC[not ran :]
        assert ANN["email"] in cli("state", "settle", nights.folder)[1]
        word = ["--ran", 1] if ran else ["--send-again"]
        assert cli("state", "settle", nights.folder, "--key", ANN["email"], *word)[:2] == (
            0,
            "No write is unknown.\n",
        )
        nights.run(rows := [ANN | {"name": "x"}, BOB, CY])
        assert contacts.rows == rows

    @pytest.mark.parametrize("ran", [True, False])
    def test_person_settles_a_lost_delete(self, run_dag, nights, contacts, server, cli, ran):
        nights.run(ABC)
        lose(server, "delete", ran=ran, times=10)
        with pytest.raises(MCPOutcomeUnknownError):
            nights.run([BOB, CY], max_deletes=1)
        lose(server, "delete", times=0)
        assert (
            cli("state", "settle", nights.folder, "--key", ANN["email"], "--ran" if ran else "--send-again")[
                0
            ]
            == 0
        )
        assert (nights.run(ABC)["created"], len(contacts.rows)) == (ran, 3)

    def test_word_on_a_key_that_is_not_in_doubt_forgets_no_record(self, run_dag, nights, contacts, cli):
        nights.run(ABC)
        code, _, error = cli("state", "settle", nights.folder, "--key", ANN["email"], "--send-again")
        assert (code != 0, "nothing was changed" in error) == (True, True)
        assert nights.run(ABC) == counts(unchanged=3)

    def test_record_that_a_person_calls_gone_is_created_anew(self, run_dag, nights, contacts, cli):
        nights.run(ABC)
        contacts.delete({"id": next(number for number, row in contacts.records.items() if row == CY)})
        assert cli("state", "settle", nights.folder, "--key", CY["email"], "--gone")[0] == 0
        assert (nights.run(ABC), contacts.rows) == (counts(created=1, unchanged=2), ABC)

    @pytest.mark.parametrize(
        ("words", "said"),
        [(["--send-again"], "--key goes with"), (["--key", "x", "--send-again"], "no key 'x'")],
    )
    def test_settle_refuses_a_wrong_word(self, nights, cli, words, said):
        nights.run([ANN])
        code, _, error = cli("state", "settle", nights.folder, *words)
        assert (code != 0, said in error) == (True, True)

    def test_lag_after_a_kill_does_not_count_from_the_last_sign_of_life(self, nights, contacts, server):
        contacts.lag = 0.5
        with killed_after(server, "create", nights.folder):
            nights.task([ANN], lookup=lookup(0.5)).execute({})
        (claim,) = nights.folder.glob("*.claim")
        claim.write_text(json.dumps(["a run whose beats were not stored", time.time() - 3600]))
        nights.run([ANN], lookup=lookup(0.5))
        assert contacts.rows == [ANN]


class TestState:
    def test_object_store_holds_it(self, nights, tmp_path):
        attach("memory", fs=fsspec.filesystem("memory"))
        path = f"memory://{tmp_path.name}/state"
        assert [nights.run(ABC, state_path=path) for _ in range(2)] == [
            counts(created=3),
            counts(unchanged=3),
        ]

    def test_lost_state_needs_a_lookup(self, nights, contacts):
        nights.run(ABC)
        shutil.rmtree(nights.folder)
        with pytest.raises(MCPConfigError, match="nothing of the state"):
            nights.run(ABC)
        assert nights.run(ABC, lookup=lookup()) == counts(updated=3)
        assert contacts.rows == ABC

    def test_rebuild_goes_on_after_airflow_was_out_of_reach(self, nights):
        nights.run([ANN])
        shutil.rmtree(nights.folder)
        with pytest.raises(MCPError):
            nights.run([ANN], lookup=lookup(), trouble=("set", 0, 99))
        assert nights.run([ANN], lookup=lookup()) == counts(updated=1)

    @pytest.mark.parametrize("is_rebuilt", [False, True])
    def test_older_state_is_refused(self, nights, tmp_path, is_rebuilt):
        nights.run([ANN])
        nights.run([ANN, BOB])
        (shutil.move if is_rebuilt else shutil.copytree)(nights.folder, tmp_path / "old")
        nights.run(ABC, lookup=lookup())
        shutil.rmtree(nights.folder)
        shutil.move(tmp_path / "old", nights.folder)
        with pytest.raises(MCPConfigError, match="an older state"):
            nights.run(ABC)

    @pytest.mark.parametrize(
        "data", [None, b"", b"junk", gzip.compress(b"junk" * 999, mtime=0)], ids=range(4)
    )
    @pytest.mark.parametrize("pattern", ["*.gz", "*.notes.json"])
    def test_unreadable_state_is_no_empty_state(self, nights, contacts, server, pattern, data):
        with killed_after(server, "update", nights.folder):
            contacts.create(BOB)
            nights.task([ANN, BOB], lookup=lookup()).execute({})
        next(nights.folder.glob("*.claim")).unlink()
        path = min(nights.folder.glob(pattern))
        path.unlink() if data is None else path.write_bytes(data)
        contacts.writes()
        files = nights.files()
        with pytest.raises(MCPError, match=r"the state .* cannot be read"):
            nights.run(ABC, lookup=lookup())
        assert (contacts.writes(), nights.files()) == ([], files)

    def test_snapshot_with_no_tables_is_unreadable(self, nights):
        nights.run([ANN])
        next(nights.folder.glob("*.gz")).write_bytes(b"")
        with pytest.raises(MCPError, match=r"the state .* cannot be read"):
            nights.run([ANN])

    @pytest.mark.parametrize("what", ["connection", "server", "key"])
    def test_state_of_another_sync_is_refused(self, nights, contacts, server, connect, conn, what):
        nights.run(ABC)
        if what == "server":
            connect(f"{server.url}/other", conn_id=conn)
        options = {"connection": {"mcp_conn_id": connect(server.url)}, "key": {"key": "name"}}.get(what, {})
        with pytest.raises(MCPConfigError, match=f"was made with the {what}"):
            nights.run(ABC, **options)
        assert contacts.rows == ABC

    def test_second_run_waits_for_the_first(self, nights, contacts, server, monkeypatch):
        monkeypatch.setattr("airflow_provider_mcp.sync.claim.WAIT_IN_WORKER", 0)
        create, arrived, may_go = server.handlers["create"], threading.Event(), threading.Event()
        server.handlers["create"] = lambda row: (arrived.set(), may_go.wait(30), create(row))[-1]
        first = threading.Thread(target=nights.task(ABC).execute, args=[{}])
        first.start()
        try:
            assert arrived.wait(30)
            with pytest.raises(TaskDeferred):
                nights.task(ABC).execute({})
        finally:
            may_go.set()
            first.join()
        assert nights.task(ABC).execute({}) == counts(unchanged=3)
        assert contacts.rows == ABC

    def test_run_that_was_taken_over_sends_no_more(self, nights, contacts, server):
        create = server.handlers["create"]
        server.handlers["create"] = lambda row: (next(nights.folder.glob("*.claim")).unlink(), create(row))[1]
        with pytest.raises(MCPError, match="taken over"):
            nights.run(ABC)
        assert contacts.rows == [ANN]

    def test_killed_try_gives_way_to_its_retry_at_once(self, nights, contacts, server, monkeypatch):
        monkeypatch.setattr("airflow_provider_mcp.sync.claim.WAIT_IN_WORKER", 0)
        monkeypatch.setattr("airflow_provider_mcp.sync.claim.PAUSE_SECONDS", 0)
        with killed_after(server, "create", nights.folder):
            nights.run([ANN], night=1)
        nights.variables.clear()
        assert nights.run(ABC, night=1, number=2, lookup=lookup()) == counts(created=3)
        assert (contacts.rows, nights.last.pauses) == (ABC, 0)

    def test_snapshot_that_lands_but_raises_leaves_a_state_that_opens(self, nights, monkeypatch):
        nights.run([ANN])
        upload = Folder.upload

        def fail(*arguments):
            upload(*arguments)
            raise MCPError("the store is down")

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "upload", fail)
            patch.setattr("airflow_provider_mcp.sync.state._MIN_PAGES", 0)
            with pytest.raises(MCPError, match="the store is down"):
                nights.run([ANN, BOB])
        assert nights.run([ANN, BOB]) == counts(unchanged=2)


class TestPlans:
    def test_plan_only_sends_no_write_and_changes_no_state(self, nights, contacts, tmp_path):
        assert nights.run(ABC, plan_only=True)["created"] == 3
        assert not nights.folder.exists()
        nights.run([ANN, BOB])
        contacts.writes()
        before, path = (nights.files(), dict(nights.variables)), tmp_path / "plan.jsonl"
        value = nights.run([ANN | {"name": "x"}, CY], plan_only=True, plan_path=str(path), lookup=lookup())
        assert value.items() >= counts(created=1, updated=1, deleted=1).items()
        assert [line["arguments"] for line in lines(path)] == [CY, {"id": 1, "name": "x"}, {"id": 2}]
        assert [line["action"] for line in value["sample"]] == list(SINGLE)
        assert (contacts.writes(), (nights.files(), nights.variables)) == ([], before)

    def test_plan_tells_of_too_many_deletes(self, nights):
        nights.run(ABC)
        assert nights.run([], plan_only=True).items() >= {"deleted": 3, "too_many_deletes": True}.items()

    @pytest.fixture
    def person(self, monkeypatch):
        """Set what the person does meanwhile and answers. Return the forms that are shown."""
        forms = []

        def post(**form):
            forms.append(type("Form", (), form))
            return forms[-1]

        def wait(*_, method_name):
            raise TaskDeferred(trigger=None, method_name=method_name)

        def answer(option, meanwhile=lambda task: None):
            reply = {"chosen_options": [option], "responded_by_user": {"name": "Pat"}}
            monkeypatch.setattr(SyncTry, "person", lambda _, task: (meanwhile(task), reply)[1])
            return forms

        monkeypatch.setattr("airflow_provider_mcp.operators.review.post_form", post)
        monkeypatch.setattr("airflow_provider_mcp.operators.review.wait_for_form", wait)
        return answer

    @both_ways
    def test_what_is_approved_is_sent_though_the_source_changes(self, nights, contacts, person, calls):
        nights.run(ABC)
        forms = person("Approve", lambda task: setattr(task, "for_each", people("eve")))
        value = nights.run(rows := [ANN, BOB | {"name": "x"}, *people("di")], approve=True, **calls)
        assert (value, contacts.rows) == (counts(created=1, updated=1, deleted=1, unchanged=1), rows)
        assert [(form.options[0], "di@example.com" in form.body) for form in forms] == [("Approve", True)]

    def test_approved_plan_keeps_its_rejects(self, nights, contacts, server, person):
        server.tools["create"]["inputSchema"] = {"properties": {"email": {}, "name": {"maxLength": 3}}}
        person("Approve")
        value = nights.run([ANN, *people("toolong")], approve=True, on_error="collect")
        assert (value, contacts.rows) == (counts(created=1, rejected=1), [ANN])

    def test_refusal_sends_nothing(self, nights, contacts, person):
        person("Reject")
        attempt = nights.new_try(ABC, approve=True)
        attempt.run()
        assert (type(attempt.error), contacts.writes()) == (AirflowSkipException, [])

    def test_empty_plan_asks_nobody(self, nights, person):
        nights.run(ABC)
        forms = person("Reject")
        assert (nights.run(ABC, approve=True), forms) == (counts(unchanged=3), [])

    def test_plan_is_void_once_another_run_has_synced(self, nights, contacts, person):
        person("Approve", lambda _: nights.task([BOB]).execute({}))
        with pytest.raises(MCPConfigError, match="another run has synced since"):
            nights.run([ANN], approve=True)
        assert contacts.rows == [BOB]


class TestAuthoring:
    @pytest.mark.parametrize(
        ("options", "said"),
        [
            ({"state_path": "s3://lake/{{ ds }}"}, "each run would find no state"),
            ({"create": sync.Call("create", "@")}, "create needs the option id"),
            ({"update": "update"}, "must be a sync.Call"),
            ({"max_deletes": None}, "cannot be None"),
            ({"max_deletes": 1.5}, "max_deletes must be a count"),
            ({"lookup": Lookup("delete", "{id: id}", found="id")}, "'delete' is the tool that writes"),
        ],
    )
    def test_wrong_option_fails_the_parse(self, nights, options, said):
        with pytest.raises(MCPConfigError, match=said):
            nights.task(ABC, **options)

    @pytest.mark.parametrize(
        ("update", "said"),
        [
            (sync.Call("updaet", "{id: _id}"), "updaet"),
            (sync.Call("update", "{id: _id, nmae: name}"), "nmae"),
        ],
    )
    def test_catalog_checks_the_calls_when_the_dag_is_parsed(self, nights, server, locked, update, said):
        server.tools["update"]["inputSchema"] = {"type": "object", "properties": {"id": {}, "name": {}}}
        with new_dag():
            locked().sync(for_each=ABC, **nights.options)
            with pytest.raises(MCPError, match=said):
                locked().sync(task_id="wrong", for_each=ABC, **nights.options | {"update": update})

    def test_fake_server_serves_two_nights(self, tmp_path):
        nights, sent = Nights("crm", tmp_path), []
        for rows, wanted in ([ANN, BOB], counts(created=2)), ([ANN], counts(deleted=1, unchanged=1)):
            results = {"create": lambda email, name: {"id": name}, "update": {}}
            with testing.fake_server("crm", results=results | {"delete": lambda id: sent.append(id) or {}}):
                assert nights.task(rows).execute({}) == wanted
        assert sent == ["bob"]

    def test_runs_of_a_dag_share_the_state_and_show_their_counts(self, nights, run_dag):
        with new_dag() as dag:
            nights.task(ABC)
        assert run_dag(dag).value("contacts") == counts(created=3)
        assert run_dag(dag).record("contacts")["sync"].items() >= counts(unchanged=3).items()


def test_state_of_a_run_that_sent_nothing_takes_another_key(nights):
    with pytest.raises(MCPArgumentError, match="of its own"):
        nights.run([ANN, ANN | {"name": "twin"}])
    assert nights.run([ANN], key="[email, name]") == counts(created=1)


def test_delete_of_a_record_that_is_gone_is_settled_by_the_lookup(nights, contacts):
    nights.run(ABC, lookup=lookup())
    contacts.delete({"id": next(number for number, row in contacts.records.items() if row == CY)})
    assert nights.run([ANN, BOB], lookup=lookup()) == counts(deleted=1, unchanged=2)


def test_mapped_items_cannot_share_a_state(run_dag, conn, contacts, tmp_path):
    with new_dag() as dag:
        options = {"mcp_conn_id": conn, "key": "email", "state_path": str(tmp_path / "shared"), **SINGLE}
        MCPSyncOperator.partial(task_id="t", **options).expand(for_each=[[ANN], [BOB]])
    run = run_dag(dag)
    (refused,) = (index for index in (0, 1) if run.record("t", index)["error"])
    assert "has the same state_path" in run.error("t", refused)
    assert contacts.rows == [[BOB], [ANN]][refused]
