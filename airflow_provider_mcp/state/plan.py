"""A plan that waits for a person, kept so that what they approve is what is sent."""

from __future__ import annotations

import base64
import gzip
import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Protocol

import msgspec

from airflow_provider_mcp.compat.private import clear_mark, is_resumed
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.results.json_text import from_json, to_json_lines
from airflow_provider_mcp.state.store import PRIVATE
from airflow_provider_mcp.state.task import TaskState

MAX_BYTES_IN_STORE = 4 * 2**20
_PAGE_CHARACTERS = 60_000
_TYPES = {kind.__name__: kind for kind in (datetime, date, time, timedelta, Decimal, bytes)}


class Overflow(Protocol):
    """The folder for a plan that is too large for Airflow's database."""

    def write(self, name: str, data: bytes) -> None: ...

    def reading(self, name: str) -> Any: ...

    def remove(self, *names: str) -> None: ...


class KeptPlan:
    """It holds for the tries up to the next clear."""

    def __init__(self, state: TaskState, overflow: Overflow | None) -> None:
        self._state, self._overflow = state, overflow
        context, place = state.context, state.place
        self._series = [clear_mark(context["ti"]), str(context["dag_run"].start_date)]
        self.head: dict[str, Any] = {}
        for number in range(place.try_number - (not is_resumed(context["ti"])), 0, -1):
            if (head := place.at_try(number).stored("plan").get()) and head["series"] == self._series:
                self.head = head
                break

    @property
    def approved_by(self) -> str | None:
        by: str | None = self.head.get("approved_by")
        return by

    def keep(self, lines: Iterable[list[Any]], about: dict[str, Any]) -> str:
        """Each line opens with its row. Return the plan's digest."""
        self.discard()
        with gzip.GzipFile("", "wb", 3, buffer := io.BytesIO(), mtime=0) as file:
            for line in lines:
                file.write(to_json_lines([[_types_in(line[0]), *line]]))
        packed, place = buffer.getvalue(), self._state.place
        name, pages, text = hashlib.sha256(packed).hexdigest()[:12], 0, ""
        if len(packed) <= MAX_BYTES_IN_STORE:
            text = base64.b64encode(packed).decode()
        elif self._overflow:
            self._overflow.write(f".plan-{name}", packed)
        else:
            raise MCPConfigError(
                f"the plan takes over {MAX_BYTES_IN_STORE >> 20} MB, which is too much for Airflow's "
                "database. Set plan_path, and it waits for its approval beside that file."
            )
        for pages, start in enumerate(range(0, len(text), _PAGE_CHARACTERS), 1):
            place.stored("plan", pages).set({PRIVATE: text[start : start + _PAGE_CHARACTERS]})
        self._set(series=self._series, try_number=place.try_number, digest=name, pages=pages, about=about)
        return name

    def approve(self, by: str) -> None:
        self._set(**self.head | {"approved_by": by})

    def lines(self) -> Iterator[list[Any]]:
        place, name = self._state.place.at_try(self.head["try_number"]), self.head["digest"]
        if self.head["pages"] or not self._overflow:
            pages = (place.stored("plan", number + 1).get() or {} for number in range(self.head["pages"]))
            packed = base64.b64decode("".join(page.get(PRIVATE, "") for page in pages))
        else:
            with self._overflow.reading(f".plan-{name}") as file:
                packed = file.read()
        if hashlib.sha256(packed).hexdigest()[:12] != name:
            raise MCPConfigError(
                "the plan that was approved is no longer whole. Clear the task to plan anew."
            )
        for text in gzip.GzipFile(fileobj=io.BytesIO(packed)):
            types, row, *rest = from_json(text.decode())
            typed = {field: msgspec.convert(row[field], _TYPES[kind]) for field, kind in types.items()}
            yield [row | typed if typed else row, *rest]

    def discard(self) -> None:
        if not self.head:
            return
        head, self.head = self.head, {}
        for number in range(head["pages"] + 1):
            self._state.place.at_try(head["try_number"]).stored("plan", number).delete()
        if self._overflow and not head["pages"]:
            self._overflow.remove(f".plan-{head['digest']}")

    def _set(self, **head: Any) -> None:
        self.head = json.loads(json.dumps(head))
        self._state.place.at_try(head["try_number"]).stored("plan").set(head)


def _types_in(row: Any) -> dict[str, str]:
    """A Parquet file's times and decimals come out as they went in."""
    fields = row.items() if isinstance(row, dict) else ()
    return {name: type(value).__name__ for name, value in fields if type(value) in _TYPES.values()}
