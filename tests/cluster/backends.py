"""Postgres, MySQL and Redis on loopback."""

import contextlib
import getpass
import glob
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from demo.processes import ROOT, Service, free_port, wait_for


@contextlib.contextmanager
def postgres(logs):
    """Yield the URL of an empty database."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    programs, port, password = Path(initdb).resolve().parent, free_port(), secrets.token_hex(8)
    with tempfile.TemporaryDirectory(prefix="airflow-mcp-postgres-") as name:
        folder, as_user = Path(name), []
        (folder / "password").write_text(password)
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            shutil.chown(folder, "nobody")
            as_user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        options = ["-U", "airflow", "-E", "UTF8", "--locale=C", "-A", "scram-sha-256", "--pwfile=password"]
        subprocess.run(
            [*as_user, initdb, "-D", "data", *options], cwd=folder, check=True, capture_output=True
        )
        address = ["-h", "127.0.0.1", "-p", str(port)]
        command = [*as_user, programs / "postgres", "-D", "data", "-F", "-k", "", *address]
        with Service(command, logs / "postgres.log", cwd=folder):
            wait_for(
                lambda: not subprocess.run([programs / "pg_isready", "-q", *address]).returncode, "Postgres"
            )
            yield f"postgresql+psycopg2://airflow:{password}@127.0.0.1:{port}/postgres"


@contextlib.contextmanager
def mysql(logs):
    programs, port, password = ROOT / ".work/mysql/bin", free_port(), secrets.token_hex(8)
    with tempfile.TemporaryDirectory(prefix="airflow-mcp-mysql-") as folder:
        start = Path(folder, "start.sql")
        start.write_text(f"ALTER USER root@localhost IDENTIFIED BY '{password}';\nCREATE DATABASE airflow;\n")
        server = [
            programs / "mysqld",
            "--no-defaults",
            f"--datadir={folder}/data",
            f"--user={getpass.getuser()}",
        ]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        server += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--mysqlx=OFF"]
        server += ["--skip-log-bin", "--innodb-flush-log-at-trx-commit=0", f"--init-file={start}"]
        with Service(server, logs / "mysql.log") as service:
            service.wait_for_port(port)
            yield f"mysql+mysqldb://root:{password}@127.0.0.1:{port}/airflow"


@contextlib.contextmanager
def redis(logs):
    port, password = free_port(), secrets.token_hex(8)
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--requirepass", password]
    with Service([*command, "--save", ""], logs / "redis.log", cwd=logs) as server:
        server.wait_for_port(port)
        yield f"redis://:{password}@127.0.0.1:{port}/0"
