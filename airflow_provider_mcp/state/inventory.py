"""What is stored, and whose it is. It needs the database, so it is for the API server and the command."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property
from typing import Any

import msgspec

from airflow_provider_mcp.compat import database, owners, stored_rows
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.state import earlier
from airflow_provider_mcp.state.store import DESCRIPTION, WATCH_SCHEME, Owner, Stored
from airflow_provider_mcp.state.task import FORMATS, Place

WATERMARK_KINDS = ("watermark", "delivered", "quiet", "fresh")
# A DAG's id, a task's and a run's.
TaskInRun = tuple[str, str, str]

_PREFIX = "mcp_"
_decode = msgspec.json.Decoder(Owner).decode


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


class Listed(msgspec.Struct, frozen=True):
    name: str
    owner: Owner
    description: str = ""
    # Its row, if it is not a Variable but lies in the task state store.
    row_id: int | None = None

    @property
    def is_old(self) -> bool:
        """Whether it has yet to be converted."""
        return self.row_id is not None or (self.owner.run_id is not None and earlier.is_old(self.name))

    @property
    def task(self) -> TaskInRun:
        return task_of(self.owner)

    @property
    def stored(self) -> Stored:
        kind = FORMATS.get(self.owner.kind) or (Format.WATCH if self.owner.watch else Format.WATERMARK)
        return Stored(kind, self.name, self.owner, "Forget it with 'airflow-mcp state forget'.")


def task_of(one: Any) -> TaskInRun:
    return one.dag_id, one.task_id, one.run_id


def instance_of(one: Any) -> tuple[TaskInRun, int, int]:
    """For an owner, and for a task instance's row."""
    return task_of(one), one.loop_pass, one.map_index


def variables(prefixes: Sequence[str] = (_PREFIX,), parsed: Parsed | None = None) -> Iterator[list[Listed]]:
    """Yield them in batches. No value is read, and a Variable that does not say it is ours is left out."""
    parsed = parsed or Parsed()
    for rows in stored_rows.descriptions(prefixes):
        found = ((name, _owner(name, text or "", parsed), text) for name, text, _ in rows)
        yield [Listed(name, owner, text) for name, owner, text in found if owner]


def in_task_store(**equal: str) -> Iterator[Listed]:
    for rows in stored_rows.task_store_keys(_PREFIX, **equal):
        for key, *names, row_id in rows:
            if kind := earlier.kind_of(key):
                yield Listed(key, Owner(kind, *names), row_id=row_id)


def everything() -> Iterator[Listed]:
    for batch in variables():
        yield from batch
    yield from in_task_store()


def of_task(task: TaskInRun, kinds: Iterable[str]) -> list[Listed]:
    """What is stored in the present formats."""
    place = Place(task[0], task[2], task[1])
    return [one for batch in variables([place.prefix(kind) for kind in kinds]) for one in batch]


def texts_of(values: Iterable[Listed | Stored]) -> dict[str, str]:
    """By name, for ``Stored.decoded``."""
    return stored_rows.texts([one.name for one in values])


def add(stored: Stored, fields: dict[str, Any]) -> bool:
    """Store a value unless it exists. Of several callers at once, one gets True."""
    owner = stored.owner
    return stored_rows.add(stored.name, stored.encoded(fields), owner.description, str(owner.dag_id))


def refuse_while_running(whose: Iterable[Owner]) -> None:
    """Any index of the task counts, since a clear can give it another's item."""
    for dag_id, task_id, run_id in {task_of(owner) for owner in whose if owner.task_id}:
        if row := owners.busy_instance(
            dag_id=dag_id, task_id=task_id, **{"run_id": run_id} if run_id else {}
        ):
            raise MCPConfigError(
                f"Task {task_id} of DAG {dag_id} is {row.state} in run {row.run_id}, so nothing was changed. "
                "Wait for it, or stop it."
            )


def delete(listed: Sequence[Listed]) -> None:
    """A value that has been written since it was listed stays."""
    stored_rows.delete_unchanged([(one.name, one.description) for one in listed if one.row_id is None])
    stored_rows.delete_from_task_store([one.row_id for one in listed if one.row_id is not None])


def note(listed: Iterable[Listed], **fields: Any) -> None:
    """Change fields of their owners, and not their values."""
    changed = ((one, msgspec.structs.replace(one.owner, **fields)) for one in listed)
    stored_rows.describe_unchanged([(one.name, one.description, owner.description) for one, owner in changed])


def tries_without_xcom(since: datetime, key: str) -> Iterator[tuple[Any, Stored, str]]:
    """Yield each task instance that has noted its tries since then and lacks the XCom, with that value."""
    start = int(since.timestamp())
    for batch in variables([f"{_PREFIX}tries."]):
        recent = {instance_of(one.owner): one for one in batch if one.owner.written_at >= start}
        rows = owners.instances_without_xcom([one.task for one in recent.values()], key, since)
        found = [(row, recent[instance_of(row)]) for row in rows if instance_of(row) in recent]
        texts = texts_of(one for _, one in found)
        yield from ((row, one.stored, texts[one.name]) for row, one in found if one.name in texts)


def _owner(name: str, description: str, parsed: Parsed) -> Owner | None:
    if description.startswith(DESCRIPTION):
        with suppress(msgspec.DecodeError):
            return _decode(description[len(DESCRIPTION) :])
    return earlier.owner_of(name, description, parsed.ids_in)
