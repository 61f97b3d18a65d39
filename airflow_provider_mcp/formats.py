"""The version of each stored format. ``tests/contract`` has a sample of every one that was released."""

from __future__ import annotations

from enum import Enum

from airflow_provider_mcp.exceptions import MCPConfigError


class Format(Enum):
    AUDIT = "audit file", 1
    CATALOG = "catalog", 1
    CHANGES = "run's changes", 2
    CHECKPOINT = "extract's checkpoint", 1
    DIRECTORY = "directory of tries", 1
    DRAFT_OWNER = "note of a draft's owner", 1
    EVENTS = "log of events", 1
    FAILED_TRIES = "list of failed tries", 2
    GRANT = "client's sign-in", 1
    LOCK = "lock", 1
    PARQUET_NOTES = "Parquet file", 1
    PENDING_SIGN_IN = "pending sign-in", 1
    PLAN = "plan that waits for approval", 1
    PUBLISHED_SETTINGS = "published DAG", 2
    RECORD = "record", 1
    RECORDING = "recording", 1
    REUSED = "file of results", 1
    SHARED_SESSION = "shared session", 1
    SIGN_IN = "sign-in", 1
    STUBS = "generated module", 1
    SYNC_MARK = "mark of a sync's state", 1
    SYNC_STATE = "sync's state", 1
    TASK_STATE = "task's ledger", 3
    TRIGGER = "deferred task", 1
    WATCH = "watch", 1
    DELIVERED = "list of delivered rows", 2
    WATERMARK = "watermark", 1
    WINDOW = "run's window", 2

    def __init__(self, label: str, version: int) -> None:
        self.label, self.version = label, version

    def check(self, version: object, name: object = "") -> None:
        """Refuse what a newer release has written."""
        if str(version) not in map(str, range(1, self.version + 1)):
            what = f"{self.label} {name}".rstrip()
            raise MCPConfigError(
                f"The {what} has format version {version!r}, and this release reads {self.version}. "
                "Upgrade airflow-provider-mcp."
            )
