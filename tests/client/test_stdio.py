import io
import logging
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import (
    MCPConfigError,
    MCPConnectionError,
    MCPOutcomeUnknownError,
    MCPProtocolError,
)
from demo.processes import wait_for
from tests.conftest import SERVERS


class Odd:
    def __init__(self, connect, notes):
        self._connect, self._notes = connect, notes
        notes.touch()

    def conn(self, *quirks, line="ANSWER", **extra):
        env = {"NOTES": str(self._notes), "API_KEY": "key-0123456789", "LINE": line}
        return self._connect(
            command=sys.executable, args=[str(SERVERS / "odd_stdio.py"), *quirks], env=env, **extra
        )

    def notes(self):
        return self._notes.read_text().splitlines()

    def survivors(self):
        return [
            pid for pid in (int(note[4:]) for note in self.notes() if note[:4] == "pid ") if is_running(pid)
        ]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def odd(connect, tmp_path):
    return Odd(connect, tmp_path / "notes")


def test_server_has_its_own_group_a_minimal_environment_and_our_log(connect, monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("WORKER_SECRET", "x")
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    script = str(SERVERS / "sdk_server.py")
    conn = connect(command=sys.executable, args=[script], env={"MODE": "$HOME; ls"}, cwd=str(tmp_path))
    with caplog.at_level(logging.INFO):
        seen = MCPHook(conn).call_tool("process").value
    assert seen["group"] == seen["pid"] != os.getpgrp()
    assert (seen["env"]["MODE"], seen["cwd"]) == ("$HOME; ls", str(tmp_path))
    assert not [name for name in seen["env"] if name.startswith(("AIRFLOW", "WORKER"))]
    assert "Server stderr: a line on stderr" in caplog.text
    assert not is_running(seen["pid"])


@pytest.mark.parametrize("quirk", ["noisy", "string-ids", "silent-on-probe", "exits-on-probe"])
def test_quirk_is_put_up_with(odd, quirk, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.negotiation._PROBE_SECONDS", 0.3)
    assert MCPHook(odd.conn(quirk)).call_tool("work").value == "done"
    assert odd.notes().count("called") == 1


@pytest.mark.parametrize(
    "line", ["Working...ANSWER", "ANSWER and so on", '[50%] {"a": 1} {"open": "\rANSWER{"b": 2} }']
)
def test_stray_text_on_the_answers_line_is_logged_and_the_answer_kept(odd, line, caplog):
    with caplog.at_level(logging.INFO):
        assert MCPHook(odd.conn(line=line), call_timeout=10).call_tool("work").value == "done"
    assert f"not MCP: {line.replace('ANSWER', '')[:10]}" in caplog.text
    assert "jsonrpc" not in caplog.text
    assert odd.notes().count("called") == 1


def test_answer_amid_text_outlives_the_server(odd):
    assert MCPHook(odd.conn("exits-after-call", line="Bye ANSWER")).call_tool("work").value == "done"


@pytest.mark.parametrize("quirk", ["quotes", "false-starts"])
def test_text_that_only_looks_like_an_answer_is_passed_over(odd, quirk):
    assert MCPHook(odd.conn(quirk), call_timeout=20).call_tool("work").value == "done"
    assert "None" not in odd.notes()  # Its quotation of our request got no response.


def test_stubborn_server_and_its_child_are_ended(odd):
    MCPHook(odd.conn("stubborn")).call_tool("work")
    assert len([note for note in odd.notes() if note.startswith("pid")]) == 2
    wait_for(lambda: not odd.survivors(), "the processes to end", 5)


def test_nothing_is_left_when_the_worker_is_killed(odd):
    conn = odd.conn("stubborn", "hangs")
    script = f"from airflow_provider_mcp import MCPHook; MCPHook({conn!r}).call_tool('work')"
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True) as worker:
        try:
            wait_for(lambda: "called" in odd.notes(), "the call")
            assert len(odd.survivors()) == 2
        finally:
            os.killpg(worker.pid, signal.SIGKILL)
    wait_for(lambda: not odd.survivors(), "the processes to end", 10)


def test_death_at_start_shows_exit_code_and_masked_stderr(odd):
    with pytest.raises(
        MCPConnectionError, match=r"exited with code 3.*\n  Error: the key \*\*\* is not valid"
    ):
        MCPHook(odd.conn("dies-at-start")).list_tools()


def test_death_in_a_write_is_not_followed_by_another(odd):
    with pytest.raises(MCPOutcomeUnknownError, match=r"(?s)exited with code 1.*out of memory.*may have run"):
        MCPHook(odd.conn("dies-in-call")).call_tool("work")
    assert odd.notes().count("called") == 1


def test_timeout_sends_a_cancellation(odd):
    with pytest.raises(MCPOutcomeUnknownError):
        MCPHook(odd.conn("hangs"), call_timeout=0.5).call_tool("work")
    assert odd.notes()[-1] == "notifications/cancelled"


def test_endless_line_is_refused(odd):
    with pytest.raises(MCPProtocolError, match="larger than 100,000 bytes"):
        MCPHook(odd.conn("floods", max_response_bytes=100_000)).call_tool("work")


def test_missing_command_is_named(connect):
    with pytest.raises(MCPConfigError, match="'no-such-mcp-server' cannot be started: No such file"):
        MCPHook(connect(command="no-such-mcp-server")).list_tools()


def test_crashes_leave_no_process_and_no_descriptor(odd):
    def held():
        return len(psutil.Process().children()), psutil.Process().num_fds()

    def crash():
        with pytest.raises(MCPOutcomeUnknownError):
            session.call_tool("work")

    with MCPHook(odd.conn("dies-in-call")).session() as session:
        crash()
        children, descriptors = held()
        for _ in range(8):
            crash()
        wait_for(lambda: held()[0] <= children and held()[1] <= descriptors + 2, "the clean-up", 10)


def test_flood_of_log_lines_is_throttled_and_counted(odd, caplog):
    with caplog.at_level(logging.INFO):
        assert MCPHook(odd.conn("chatty")).call_tool("work").value == "done"
    shown = caplog.text.count("chatter")
    left_out = sum(int(n.replace(",", "")) for n in re.findall(r"([\d,]+) of its lines", caplog.text))
    assert (shown < 2000, shown + left_out) == (True, 30_000)
