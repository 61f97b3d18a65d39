import threading

from demo.processes import wait_for
from tests.servers.scripted import text


def test_retry_after_a_kill_does_not_repeat_the_write_and_a_clear_does(live):
    released = threading.Event()
    live.server.add_tool("slow_write", lambda _: released.wait(120) and text("done"))
    run = live.trigger("killed_write")
    wait_for(lambda: live.server.executions["slow_write"], "the call")
    run.kill("call")
    released.set()
    assert run.wait() == "failed"
    assert "try 1 of this task has already sent this call" in run.error("call")
    assert (run.instance("call")["try_number"], live.server.executions["slow_write"]) == (2, 1)
    for executions in (2, 3):  # After a failure, and after a success.
        run.clear()
        assert (run.wait(), live.server.executions["slow_write"]) == ("success", executions)


def test_retry_of_a_killed_batch_keeps_results_and_repeats_no_write(live):
    released = threading.Event()
    live.server.add_tool(
        "batch_write", lambda item: (item["n"] < 20 or released.wait(120)) and text(str(item["n"]))
    )
    run = live.trigger("killed_batch")
    wait_for(lambda: live.server.executions["batch_write"] == 24, "four calls that hang")
    run.kill("call")
    released.set()
    assert (run.wait(), live.server.executions["batch_write"]) == ("success", 40)
    assert run.value("call") == [None if 20 <= n < 24 else str(n) for n in range(40)]
    assert [failure["index"] for failure in run.value("call", "mcp_failures")] == [20, 21, 22, 23]
