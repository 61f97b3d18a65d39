"""Airflow as it runs in production, on one machine."""

from demo.local_airflow import LocalAirflow
from demo.processes import Service, free_port, wait_for
from tests.cluster.backends import postgres, redis

WORKERS = ("east", "west")
SLOTS = 3
XCOM_BACKEND = "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend"
DATABASE = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"


class CeleryAirflow(LocalAirflow):
    """Each component has a home of its own. Each worker has its own API server, and no database."""

    def start(self):
        self.store = self.home / "object-store"
        self.store.mkdir()
        broker, other_port = self.enter_context(redis(self.home)), free_port()
        self.other_url = f"http://127.0.0.1:{other_port}"
        self.env |= {
            DATABASE: self.enter_context(postgres(self.home)),
            "OBJECT_STORE": self.store.as_uri(),
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__PARALLELISM": str(SLOTS * len(WORKERS)),
            "AIRFLOW__CORE__XCOM_BACKEND": XCOM_BACKEND,
            "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH": (self.store / "xcom").as_uri(),
            "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD": "200000",
            "AIRFLOW__CELERY__BROKER_URL": broker,
            "AIRFLOW__CELERY__RESULT_BACKEND": broker,
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__CELERY__OPERATION_TIMEOUT": "30",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
            # Airflow would take five or ten minutes to miss a worker or a scheduler.
            "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "10",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
            "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "45",
            "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "5",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "3",
            # And half a minute to miss a triggerer.
            "AIRFLOW__TRIGGERER__JOB_HEARTBEAT_SEC": "1",
            "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "10",
        }
        super().start()
        self.serve("other-api-server", "api-server", "--host", "127.0.0.1", "--port", str(other_port))
        for name, url in zip(WORKERS, (self.url, self.other_url), strict=True):
            options = ["-H", name, "-q", f"default,{name}", "-c", str(SLOTS), "--skip-serve-logs"]
            self.serve(
                name, "celery", "worker", *options, "--without-mingle", "--without-gossip", api_url=url
            )
        self.services["other-api-server"].wait_for_port(other_port)
        for name in WORKERS:
            wait_for(lambda log=self.services[name].log: " ready." in log.read_text(), f"the worker {name}")
        return self

    def serve(self, name, *arguments, api_url=None):
        home = self.home / name
        home.mkdir()
        env = self.env | dict.fromkeys(("AIRFLOW_HOME", "HOME", "TMPDIR"), str(home))
        if api_url:
            del env[DATABASE]
            env |= {"WORKER": name, "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{api_url}/execution/"}
        service = Service([*self.command, *arguments], self.home / f"{name}.log", env, home)
        self.services[name] = self.enter_context(service)
        return service
