"""``make ui``: the example DAGs in a running Airflow, until Ctrl-C."""

from __future__ import annotations

import signal
import tempfile
import threading
from pathlib import Path

from demo.local_airflow import EXAMPLES, LocalAirflow, demo_server

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _stop(*_: object) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    print("\nStopping ...", flush=True)
    raise SystemExit(0)


def main() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    print("Starting the demo MCP server and Airflow ...", flush=True)
    with tempfile.TemporaryDirectory(prefix="airflow-mcp-ui-") as folder:
        home = Path(folder)
        with demo_server(home) as connection, LocalAirflow(home, EXAMPLES, connection) as airflow:
            airflow.start()
            print(f"\n  Airflow   {airflow.url}\n  User      admin\n  Password  {airflow.password}")
            print(f"  Logs      {home}\n\nPress Ctrl-C to stop.", flush=True)
            threading.Event().wait()


if __name__ == "__main__":
    main()
