import json

import pytest

from airflow_provider_mcp import MCPTools, MCPWatch, testing
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError
from airflow_provider_mcp.watch import event_feed, event_log
from demo.processes import wait_for
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.events import NAME, Orders
from tests.watch.watching import Watching


@pytest.fixture
def watch(conn, tmp_path, run_dag):
    return lambda **options: MCPWatch(conn, name=tmp_path.name, **{"event": NAME} | options)


@pytest.fixture
def dag(watch, tmp_path):
    def build(reader="a", **options):
        with new_dag(f"{tmp_path.name}_{reader}", schedule=(watched := watch(**options)).asset) as built:
            watched.changes(retries=1, retry_delay=0)
        return built

    return build


def ids(run):
    return "".join(event["eventId"] for event in run.value("changes") or ())


def test_each_dag_gets_each_event_once_and_in_order(run_dag, dag, server):
    (orders := Orders(server)).emit("0")
    assert ids(run_dag(dag())) == ""
    orders.emit(*"abcdbe")
    first = run_dag(dag())
    assert first.value("changes") == [orders.emitted[n] for n in (1, 2, 3, 4, 6)]
    orders.emit(*"af")
    assert (ids(run_dag(dag())), ids(clear_and_run(dag(), first)), ids(run_dag(dag("b")))) == (
        "f",
        "abcde",
        "abcdef",
    )


@pytest.mark.parametrize(("delivery", "kept"), [(["poll", "push"], 9), (["poll", "push"], 0), (["push"], 9)])
def test_what_the_trigger_has_heard_outlasts_the_servers_history(run_dag, dag, watch, server, delivery, kept):
    (orders := Orders(server, delivery, kept)).emit("0")
    with Watching(watch()) as watching:
        wait_for(lambda: orders.streams, "the stream")
        assert bool(watching.state.status().warnings) == (not kept)
        for count, name in enumerate("ab", 1):
            orders.emit(name, name)
            watching.wait_for_events(count)
    orders.emitted[:3] = [None] * 3
    assert run_dag(dag()).value("changes")[1].keys() == {"eventId", "name", "timestamp", "data"}
    orders.emit("c")
    with Watching(watch()) as watching:
        watching.wait_for_status(lambda status: not status.error)
    assert ids(run_dag(dag("b"))) == ("abc" if kept else "ab")


@pytest.mark.parametrize(("is_refused", "after"), [(False, "de"), (True, "")])
def test_loss_fails_one_run_and_the_watch_goes_on(run_dag, dag, watch, server, is_refused, after):
    orders = Orders(server, kept=2)
    with Watching(watch(poll_interval=0.05)) as watching:
        orders.emit("a")
        watching.wait_for_events(1)
    orders.emit(*"bcde")
    orders.refuses_cursor = "1" if is_refused else None
    with Watching(watch(poll_interval=0.05)) as watching:
        watching.wait_for_events(1)
    orders.emit("f")
    before, failed, following = (run_dag(dag()) for _ in range(3))
    assert (ids(before), failed.tries("changes"), ids(following)) == ("a", 1, f"{after}f")
    assert "some events from 20" in failed.error("changes")


def test_log_is_paged_and_pruned_and_a_dag_that_is_too_far_behind_is_told(
    run_dag, dag, watch, server, monkeypatch
):
    monkeypatch.setenv("AIRFLOW__CORE__MAX_MAP_LENGTH", "3")
    for name, value in {"_PAGE_CHARACTERS": 100, "KEPT_PAGES": 1, "MAX_PAGES": 3}.items():
        monkeypatch.setattr(event_log, name, value)
    monkeypatch.setattr(event_feed, "KEPT_PAGES", 1)
    orders = Orders(server)
    for names, taken in ("abcde", ["abc", "de"]), ("fghijklmnopqrs", [""]):
        with Watching(watch(poll_interval=0.05)) as watching:
            orders.emit(*names)
            wait_for(
                lambda: server.seen("events/poll")[-1].params["cursor"] == str(len(orders.emitted)), "all"
            )
        runs = [run_dag(dag()) for _ in taken]
        assert (list(map(ids, runs)), bool(watching.reasons)) == (taken, True)
    assert "were lost" in runs[0].error("changes")
    assert ids(run_dag(dag())) == "mno"


@pytest.mark.parametrize(
    ("delivery", "options", "said"),
    [
        (None, {}, "Watch one of its tools instead: write, read"),
        (["poll"], {"event": "order.paid"}, "It has: order.placed"),
        (["poll"], {"arguments": {"least": "many"}}, "'least' must be an integer"),
        (["webhook"], {}, "only to webhooks"),
    ],
)
def test_watch_that_cannot_work_says_what_there_is(watch, server, delivery, options, said):
    if delivery:
        Orders(server, delivery)
    with Watching(watch(**options)) as watching:
        assert said in watching.state.status().error
    assert not server.seen("events/poll")


def test_servers_pace_is_kept(watch, server):
    Orders(server)
    with Watching(watch()) as watching:
        status = watching.state.status()
    assert round(status.due_at - status.good_look_at) == 3600


def test_command_catalog_stubs_and_fake_know_events(run_dag, dag, cli, conn, server, tmp_path):
    Orders(server)
    assert [event["name"] for event in json.loads(cli("events", conn, "--json")[1])] == [NAME]
    assert NAME in cli("tools", conn)[1]
    cli("lock", conn, "-o", catalog := tmp_path / "shop.mcp.json", "--stubs")
    assert f'Literal["{NAME}"]' in (tmp_path / "shop_mcp.pyi").read_text()
    tools = MCPTools(conn, catalog)
    assert tools.watch(name="w", event=NAME, arguments={"least": 1}).asset.extra["event"] == NAME
    with pytest.raises(MCPArgumentError, match="Did you mean 'least'"):
        tools.watch(name="w", event=NAME, arguments={"lest": 1})
    with pytest.raises(MCPConfigError, match="takes no key"):
        tools.watch(name="w", event=NAME, key="id")
    server.methods["events/list"] = lambda _: {"events": []}
    assert cli("check", conn, catalog)[0] == 1
    with testing.fake_server(conn, results={}, catalog=catalog) as fake:
        run_dag(dag())
        fake.emit(NAME, {"id": 7})
        assert [event["data"] for event in run_dag(dag()).value("changes")] == [{"id": 7}]
