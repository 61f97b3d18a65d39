"""
What a try leaves for the later tries of its task.

Each try writes under names of its own, so one that Airflow has replaced cannot overwrite the next one's.
A later try finds those of its own index by their numbers. A clear can move a mapped item to another index,
and gives a loop's later passes new instances, so those tries also put their names in a *directory*.
"""

from __future__ import annotations

import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mcp.compat.private import created_at, loop_of, mapped_items
from airflow_provider_mcp.compat.storage import is_try_replaced
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.state.store import Owner, Stored, digest

FORMATS = {
    "ledger": Format.TASK_STATE,
    "window": Format.WINDOW,
    "changes": Format.CHANGES,
    "tries": Format.FAILED_TRIES,
    "directory": Format.DIRECTORY,
    "plan": Format.PLAN,
}
_CREATION_SECONDS = 10


class Place(Struct, frozen=True):
    """One try of one task instance. Number 0 stands for all its tries."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    loop_pass: int = 0
    loop_fork: int = 0
    try_number: int = 0

    @classmethod
    def of(cls, ti: Any) -> Place:
        index = -1 if ti.map_index is None else ti.map_index
        return cls(ti.dag_id, ti.run_id, ti.task_id, index, *loop_of(ti), ti.try_number)

    @classmethod
    def in_name(cls, name: str, owner: Owner) -> Place:
        """The place that has stored this value."""
        ids = str(owner.dag_id), str(owner.run_id), str(owner.task_id)
        loop_pass, fork, position, try_number = map(int, name.split(".")[2:6])
        return cls(*ids, position - 1, loop_pass, fork, try_number)

    def prefix(self, kind: str) -> str:
        """How the names start for every instance of the task in this run."""
        return f"mcp_{kind}.{digest([self.dag_id, self.run_id, self.task_id])[:24]}."

    def at_try(self, number: int) -> Place:
        return replace(self, try_number=number)

    def stored(self, kind: str, part: int | str = 0, *, item: str | None = None) -> Stored:
        numbers = self.loop_pass, self.loop_fork, self.map_index + 1, self.try_number, part
        name = self.prefix(kind) + ".".join(map(str, numbers))
        names = self.dag_id, self.task_id, self.run_id, self.map_index, self.loop_pass
        owner = Owner(kind, *names, item=item, written_at=int(time.time()))
        only = "" if kind == "ledger" else f" --only {kind}"
        return Stored(FORMATS[kind], name, owner, f"To do without it, run: {self.forgetting}{only}")

    @property
    def forgetting(self) -> str:
        """The command that forgets this task instance's ledger."""
        return self._command("forget")

    @property
    def settling(self) -> str:
        """The command that lists its unknown writes."""
        return self._command("settle")

    def _command(self, name: str) -> str:
        options = ["--dag", self.dag_id, "--task", self.task_id, "--run", self.run_id]
        options += ["--map-index", str(self.map_index)] * (self.map_index >= 0)
        options += ["--pass", str(self.loop_pass)] * (self.loop_pass > 0)
        return shlex.join(["airflow-mcp", "state", name, *options])


class _Item(Struct, frozen=True):
    # The digest of what the task was expanded from, and its number among equal ones.
    id: str | None
    # Those of every index.
    all_ids: frozenset[str]
    directory: Stored


class TaskState:
    def __init__(self, context: Any) -> None:
        self.context, self._ti = context, context["ti"]
        self.place = Place.of(self._ti)
        # Airflow has given the task to a later try, and this one lives on beside it.
        self.is_replaced = False
        # Gives what an operator calls, and with what. A task without it is known by its index.
        self.describe_call: Callable[[], Any] | None = None
        self._has_joined = False

    @property
    def can_move(self) -> bool:
        """Whether a clear may have brought it work that another task instance has begun."""
        return bool(self.describe_call) and (self.place.map_index >= 0 or self.place.loop_pass > 0)

    @property
    def may_be_recreated(self) -> bool:
        """
        On SQLite, the migration from Airflow 3.2 deletes deferred task instances, and the scheduler makes
        them anew. Any other first try that is not mapped is made with its run.
        """
        place = self.place
        is_plain = place.try_number == 1 and place.map_index < 0 and not place.loop_pass
        started = getattr(self.context.get("dag_run"), "start_date", None)
        return bool(is_plain and started and created_at(self._ti) > started.timestamp() + _CREATION_SECONDS)

    @property
    def item(self) -> str | None:
        return self._item.id if self.can_move else None

    def earlier_places(self) -> list[Place]:
        """The tries that may have left something, oldest first."""
        listed = [place for place in self._predecessors if place != self.place] if self.can_move else []
        own = [self.place.at_try(number) for number in range(1, self.place.try_number)]
        return [place for place in own if place not in listed] + listed

    def is_of_another_index(self, item: str | None) -> bool:
        return self.can_move and item != self._item.id and item in self._item.all_ids

    def is_predecessor(self, place: Place) -> bool:
        return self.can_move and place in self._predecessors

    def earlier(self, kind: str) -> Iterator[dict[str, Any]]:
        """What earlier tries have kept, newest first."""
        for place in reversed(self.earlier_places()):
            if (fields := place.stored(kind).get()) and not self.is_of_another_index(fields.get("item")):
                yield fields

    def keep(self, kind: str, fields: dict[str, Any]) -> None:
        self.own(kind).set(fields | ({"item": self.item} if self.item else {}))
        self.confirm()

    def own(self, kind: str, part: int = 0) -> Stored:
        """A value for this try to write."""
        if self.can_move and not self._has_joined:
            self.confirm()  # The directory is shared with later tries.
            own = [self.place.map_index, self.place.loop_fork, self.place.try_number, self.item]
            if own not in self._listed:  # It is there if the try was deferred.
                self._item.directory.set({"run": self._run_start, "tries": [*self._listed, own]})
            self._has_joined = True
        return self.place.stored(kind, part, item=self.item)

    def leave_directory(self) -> None:
        """Call this when all that the earlier tries have kept is deleted."""
        if self.can_move and len(self._predecessors) == len(self._listed) and not self.is_replaced:
            self._item.directory.delete()

    def confirm(self) -> None:
        """Raise unless every later try will read what was stored so far."""
        self.is_replaced = self.is_replaced or is_try_replaced(self._ti)
        if self.is_replaced:
            raise MCPError("Airflow has given the task to a later try.")

    def is_task_in(self, *states: str) -> bool:
        ti = self._ti
        own = {"task_ids": [ti.task_id], "run_ids": [ti.run_id], "map_index": ti.map_index}
        return bool(ti.get_ti_count(dag_id=ti.dag_id, states=list(states), **own))

    def was_reset(self) -> bool:
        """For a try that is being stopped: whether Airflow has reset it, and no person has stopped it."""
        if self.is_task_in("restarting", "failed", "success", "skipped"):
            return False
        with suppress(Exception):
            self.confirm()
        return self.is_replaced or not self.is_task_in("running")

    @cached_property
    def _item(self) -> _Item:
        assert self.describe_call
        shared = replace(self.place, map_index=-1, loop_fork=0, try_number=0)
        if self.place.map_index < 0:
            return _Item(None, frozenset(), shared.stored("directory"))
        seen, ids = Counter[str](), []
        for name in map(_name_of, mapped_items(self.context)):
            seen[name] += 1
            ids.append(f"{name}.{seen[name]}")
        own = ids[self.place.map_index]
        # By the call, and not by the item, which may hold more than the call takes from it.
        name = _name_of([self.describe_call(), own.partition(".")[2]])
        return _Item(own, frozenset(ids), shared.stored("directory", name))

    @cached_property
    def _listed(self) -> list[list[Any]]:
        fields = self._item.directory.get()
        # A run that has never been cleared has one start. Another is that of a deleted run with the same id.
        is_fresh = self.place.try_number == 1 and not self.context["dag_run"].clear_number
        return fields["tries"] if fields and not (is_fresh and fields["run"] != self._run_start) else []

    @property
    def _predecessors(self) -> list[Place]:
        """Other items that make the same call are in the directory too, and each is a write of its own."""
        return [
            replace(self.place, map_index=index, loop_fork=fork, try_number=number)
            for index, fork, number, item in self._listed
            if not self.is_of_another_index(item)
        ]

    @property
    def _run_start(self) -> str:
        return str(self.context["dag_run"].start_date)


def _name_of(value: Any) -> str:
    return digest(make_storable(value)[0])[:20]
