"""The questions on a terminal."""

import os
import pty
import subprocess
from contextlib import contextmanager

from tests.conftest import COMMAND

CONFIG = {
    "inputs": [
        {"id": "key", "description": "Weather key", "password": True},
        {"id": "region", "options": ["eu", "us"]},
        {"id": "units", "default": "metric"},
    ],
    "servers": {
        "first": {"command": "a", "args": ["${input:key}", "${input:region}", "${input:units}"]},
        "second": {"command": "b", "args": ["${input:key}"]},
    },
}


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.screen = descriptor, ""

    def answer(self, prompt, keys):
        start = len(self.screen)
        while not self.screen[start:].endswith(prompt):
            self.screen += os.read(self.descriptor, 1).decode()
        os.write(self.descriptor, keys.encode())


@contextmanager
def importing(path):
    ours, theirs = pty.openpty()
    command = [COMMAND, "import", path, "--env", "--show-secrets"]
    # A session of its own, or getpass would ask on the terminal that runs the tests.
    with subprocess.Popen(
        command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        os.close(theirs)
        try:
            yield Terminal(ours), process
        finally:
            process.kill()
            os.close(ours)


def test_each_input_is_asked_once_and_a_password_is_not_shown(config):
    with importing(config(CONFIG)) as (terminal, process):
        terminal.answer("key, Weather key: ", "blue-sky\n")
        terminal.answer("region (eu, us): ", "asia\n")
        terminal.answer("region (eu, us): ", "us\n")
        terminal.answer("units [metric]: ", "\n")
        first, second = process.communicate()[0].splitlines()
    assert process.returncode == 0
    assert ('["blue-sky", "us", "metric"]' in first, '["blue-sky"]' in second) == (True, True)
    assert ("asia" in terminal.screen, "blue-sky" in terminal.screen) == (True, False)


def test_question_left_unanswered_is_named_as_missing(config):
    with importing(config({"servers": {"a": {"command": "${input:key}"}}})) as (terminal, process):
        terminal.answer("key: ", "\x04")
        terminal.answer("Give each with --input NAME=VALUE.", "")
        assert (process.communicate()[0], process.returncode) == ("", 1)
    assert "it needs the input 'key'" in terminal.screen
