"""Child processes that listen on loopback and never outlive their ``with`` block."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition: Callable[[], T], what: str, seconds: float = 90) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}.")
        time.sleep(0.1)
    return result


class Service(contextlib.AbstractContextManager["Service"]):
    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path = ROOT,
    ) -> None:
        self.log = log
        self._start = lambda output: subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.process = self._start(output)

    def wait_for_port(self, port: int) -> Service:
        def is_listening() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.process.args} exited:\n{self.log.read_text()[-3000:]}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(is_listening, f"port {port}; see {self.log}")
        return self

    def stop(self, grace: float = 3) -> None:
        """End the process and all that it started, some of which have sessions of their own."""
        family = []
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                family = psutil.Process(self.process.pid).children(recursive=True)
        if grace:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(grace)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()

    def __exit__(self, *exc_info: object) -> None:
        self.stop()
