"""The tasks and the watches of the newest parsed DAGs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property

from airflow_provider_mcp.compat import database, owners
from airflow_provider_mcp.state.store import WATCH_SCHEME, Owner


class Parsed:
    """It reads a DAG once, and only when it is asked about it."""

    def __init__(self) -> None:
        self._watches_by_task = cache(lambda dag_id: owners.task_fields(dag_id, "watch"))

    def lacks(self, owner: Owner) -> bool:
        if owner.task_id and not any(
            self._has_task(*ids) for ids in _splits(f"{owner.dag_id}.{owner.task_id}")
        ):
            return True
        return bool(owner.watch) and owner.watch not in self._scheduled and owner.watch not in self._read

    def ids_in(self, label: str) -> tuple[str, str]:
        """Split ``<DAG>.<task>``, though either may have dots of its own."""
        return max(_splits(label), key=lambda ids: (self._has_task(*ids), ids[0] in self._known))

    def _has_task(self, dag_id: str, task_id: str) -> bool:
        if dag_id not in self._dags:
            return False
        # While its file fails to import, nobody knows which tasks a DAG has.
        tasks = None if self._dags[dag_id] else self._watches_by_task(dag_id)
        return tasks is None or task_id in tasks

    @cached_property
    def _known(self) -> set[str]:
        return owners.known_dags()

    @cached_property
    def _dags(self) -> dict[str, bool]:
        return owners.present_dags()

    @cached_property
    def _scheduled(self) -> set[str]:
        return {row.name for row in database.scheduled_assets(WATCH_SCHEME) if row.dag_id in self._dags}

    @cached_property
    def _read(self) -> set[str]:
        """A DAG can take a watch's changes on a schedule of its own."""
        return {str(name) for dag_id in self._dags for name in (self._watches_by_task(dag_id) or {}).values()}


def _splits(label: str) -> Iterator[tuple[str, str]]:
    return ((label[:at], label[at + 1 :]) for at, character in enumerate(label) if character == ".")
