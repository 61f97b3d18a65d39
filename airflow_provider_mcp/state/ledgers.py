"""
A task's ledgers as they are seen from outside it: one for each mapped item and pass.

A page is named after the index that wrote it, but belongs to its item. A try that has read the pages of other
indexes or items says so in a line, by which they are gathered here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.state import inventory
from airflow_provider_mcp.state.conversion import old_values
from airflow_provider_mcp.state.inventory import Listed, instance_of, task_of
from airflow_provider_mcp.state.journal import FOLLOWS, Line, lines_in
from airflow_provider_mcp.state.store import PRIVATE, Owner
from airflow_provider_mcp.state.task import Place


class _Try(Struct):
    place: Place
    pages: list[Listed]
    lines: list[Line] = field(default_factory=list)
    is_once: bool = False
    is_readable: bool = True
    # The fields of the pages that a task would read, by name.
    read: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def order(self) -> tuple[int, int, int]:
        return max(page.owner.written_at for page in self.pages), self.place.loop_fork, self.place.try_number

    def follows(self, *, surely: bool) -> list[str]:
        return [item for *_, line in self.lines if line[0] == FOLLOWS for item in line[1 if surely else 2]]


class StoredLedger:
    def __init__(self, tries: Iterable[_Try]) -> None:
        ordered = sorted(tries, key=lambda one: one.order)
        self.order = ordered[-1].order
        # Its index is the one at which its item last ran.
        self.owner: Owner = ordered[-1].pages[0].owner
        self.pages = [page for one in ordered for page in one.pages]
        self.lines = [line for one in ordered for line in one.lines]
        self.is_once = any(one.is_once for one in ordered)
        self.is_readable = all(one.is_readable for one in ordered)
        self._last = next((one for one in reversed(ordered) if one.read), ordered[-1])

    def append(self, text: str) -> bool:
        """Add a line that each later try reads. False means that another was added since this was read."""
        last, read = self._last, self._last.read
        stored = last.place.stored("ledger", len(read))
        # What lies past the pages that count is of a deleted run that had the same id.
        inventory.delete([page for page in last.pages if page.name not in read])
        # As of the same time, by which it is known which item last ran at an index.
        stored.owner = replace(last.pages[0].owner, written_at=last.order[0], outlasts_success=False)
        return inventory.add(stored, next(iter(read.values())) | {PRIVATE: f"\n{text}"})


def ledgers_in(listed: Iterable[Listed]) -> list[StoredLedger]:
    """``listed`` must have the pages of every index of its tasks."""
    places, passes = defaultdict(list), defaultdict(list)
    for page in listed:
        if page.owner.kind == "ledger":
            place = Place(page.task[0], page.task[2], page.task[1], page.owner.map_index)
            places[place if page.is_old else Place.in_name(page.name, page.owner)].append(page)
    texts = inventory.texts_of(page for pages in places.values() for page in pages if not page.is_old)
    for place, pages in places.items():
        passes[task_of(place), place.loop_pass].append(_read(place, pages, texts))
    return [ledger for tries in passes.values() for ledger in _gathered(tries)]


def at_index(ledgers: Iterable[StoredLedger], map_index: int) -> list[StoredLedger]:
    """An item that another has displaced, and that has not run since, is at no index."""
    there = sorted((one for one in ledgers if one.owner.map_index == map_index), key=lambda one: one.order)
    return list({instance_of(one.owner): one for one in there}.values())


def ledger_of(instance: Any) -> StoredLedger | None:
    """For an owner, and for a task instance's row."""
    listed = inventory.of_task(task_of(instance), ["ledger"])
    pages = [one for one in listed if one.owner.loop_pass == instance.loop_pass]
    ledger = next(iter(at_index(ledgers_in(pages), instance.map_index)), None)
    if ledger and not ledger.is_readable:
        raise ledger.pages[0].stored.spoilt()
    return ledger


def old_lines_of(row: Any) -> list[Line]:
    """What an earlier release has stored for a task instance. Nothing is converted."""
    if row.loop_pass:
        return []
    stored = inventory.in_task_store(dag_id=row.dag_id, run_id=row.run_id, task_id=row.task_id)
    old = old_values(row, (one for one in stored if one.owner.map_index == row.map_index))
    return [
        (number, head["series"], line) for number, head, text in old.ledger() for line in lines_in([text])
    ]


def _read(place: Place, pages: list[Listed], texts: dict[str, str]) -> _Try:
    if pages[0].is_old:
        return _Try(place, pages, is_readable=False)
    try:
        decoded = {page.name: page.stored.decoded(texts.get(page.name)) for page in pages}
        read: dict[str, dict[str, Any]] = {}
        head = decoded.get(place.stored("ledger").name) or {}
        # As a task does, it stops at a gap, and at a page of a deleted run that had the same id.
        while fields := decoded.get(name := place.stored("ledger", len(read)).name):
            if fields["id"] != head["id"]:
                break
            read[name] = fields
        written = lines_in(one[PRIVATE] for one in read.values())
        lines = [(place.try_number, head["series"], line) for line in written]
    except (MCPConfigError, LookupError):
        return _Try(place, pages, is_readable=False)
    is_once = any(fields and fields.get("once") for fields in decoded.values())
    return _Try(place, pages, lines, is_once, read=read)


def _gathered(tries: list[_Try]) -> list[StoredLedger]:
    tries.sort(key=lambda one: one.order)
    # Pages with no item are their index's own.
    keys = [one.pages[0].owner.item or one.place.map_index for one in tries]
    parents = {key: key for key in keys}

    def root(key: str | int) -> str | int:
        while parents[key] != key:
            key = parents[key]
        return key

    for key, one in zip(keys, tries, strict=True):
        for other in one.follows(surely=True):
            if other in parents:
                parents[root(other)] = root(key)
    index_of = {root(key): one.place.map_index for key, one in zip(keys, tries, strict=True)}
    for key, one in zip(keys, tries, strict=True):
        # What it has only borrowed is its own, unless another index has taken that since.
        for borrowed in (*one.follows(surely=False), one.place.map_index):
            if borrowed in parents and index_of[root(borrowed)] == index_of[root(key)]:
                parents[root(borrowed)] = root(key)
    groups = defaultdict(list)
    for key, one in zip(keys, tries, strict=True):
        groups[root(key)].append(one)
    return list(map(StoredLedger, groups.values()))
