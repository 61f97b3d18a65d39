"""``make demo``: runs the example DAGs through Airflow and prints each task's outputs."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from demo.local_airflow import AIRFLOW, EXAMPLES, airflow_settings, demo_server, foreign_environment
from demo.processes import ROOT

REPORT = "report.json"


def run_all(home: Path) -> None:
    """Runs in a child process, whose environment points Airflow at ``home``."""
    from airflow.models.dagbag import DagBag
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    bag = DagBag(str(EXAMPLES))
    if bag.import_errors:
        raise SystemExit("\n".join(bag.import_errors.values()))
    report = []
    for dag_id, dag in sorted(bag.dags.items()):
        if "example" not in dag.tags:
            continue
        run = dag.test()
        with create_session() as session:
            rows = session.query(XComModel).filter_by(dag_id=dag_id, key="return_value").order_by("timestamp")
            outputs = [(row.task_id, row.map_index, row.value) for row in rows]
        report.append({"dag_id": dag_id, "state": run.state, "outputs": outputs})
    (home / REPORT).write_text(json.dumps(report))


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="airflow-mcp-demo-") as folder:
        home = Path(folder)
        print("Starting the demo MCP server and running the example DAGs on Airflow ...", flush=True)
        with demo_server(home) as connection:
            env = foreign_environment() | airflow_settings(home, EXAMPLES) | connection
            for command in ([*AIRFLOW, "db", "migrate"], [sys.executable, "-m", "demo.run_examples", folder]):
                done = subprocess.run(
                    command, env=env, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
                )
                if done.returncode:
                    print(done.stdout)
                    return 1
        report = json.loads((home / REPORT).read_text())
    succeeded = bool(report) and all(run["state"] == "success" for run in report)
    if not succeeded:
        print(done.stdout)
    for run in report:
        print(f"\n{run['dag_id']}: {run['state']}")
        for task_id, map_index, value in run["outputs"]:
            label = task_id if map_index < 0 else f"{task_id}[{map_index}]"
            print(f"  {label:<24} {json.dumps(value, ensure_ascii=False)[:300]}")
    return 0 if succeeded else 1


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_all(Path(sys.argv[1]))
    else:
        sys.exit(main())
