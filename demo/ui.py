"""``make ui``: the example DAGs in a running Airflow, until Ctrl-C."""

from __future__ import annotations

import os
import signal
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path

from demo.local_airflow import EXAMPLES, LocalAirflow, demo_server

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# These would lead the throwaway Airflow to the user's real one, or away from its own login and address.
_NOT_TAKEN = tuple(
    f"AIRFLOW__{name}"
    for name in (
        *("DATABASE__", "SECRETS__", "API_AUTH__", "API__SSL_", "WORKERS__SECRETS_", "LOGGING__REMOTE_"),
        *("CORE__SQL_ALCHEMY_", "CORE__EXECUTOR", "CORE__AUTH_MANAGER", "CORE__XCOM_BACKEND"),
        *("WORKERS__STATE_STORE_", "STATE_STORE__BACKEND", "DAG_PROCESSOR__DAG_BUNDLE_"),
    )
)


def users_settings(environment: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """The user's ``AIRFLOW__*`` variables that apply. It says which do, and which do not."""
    given = sorted(name for name in environment if name.startswith("AIRFLOW__"))
    taken = [name for name in given if name not in own and not name.startswith(_NOT_TAKEN)]
    for name in given:
        print(f"Using {name}." if name in taken else f"Ignoring {name}: this Airflow has its own.")
    return {name: environment[name] for name in taken}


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
            airflow.env |= users_settings(os.environ, airflow.env)
            airflow.start()
            print(f"\n  Airflow   {airflow.url}\n  User      admin\n  Password  {airflow.password}")
            print(f"  Logs      {home}\n\nPress Ctrl-C to stop.", flush=True)
            threading.Event().wait()


if __name__ == "__main__":
    main()
