"""
The files under a connection's ``audit_path``. None is ever changed, so any object store will do.

A write has one line from before it was sent, with the outcome ``unknown``, and one for each later outcome.
That names the write's ``id``, or if another process has sent it, its ``match``.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any
from urllib.parse import quote

from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.results.json_text import from_json, to_json_lines
from airflow_provider_mcp.state.folder import Folder

Line = dict[str, Any]


class AuditTrail:
    def __init__(self, audit_path: str, conn_id: str) -> None:
        self._path, self._conn_id = audit_path, quote(conn_id, safe="")
        self._days: dict[str, Folder] = {}

    def folder(self, day: str = "") -> Folder:
        if day not in self._days:
            self._days[day] = Folder(self._path, self._conn_id, *filter(None, [day]), option="audit_path")
        return self._days[day]

    def add(self, lines: list[Line]) -> None:
        now = datetime.now(UTC)
        text = to_json_lines([{"version": Format.AUDIT.version} | line for line in lines])
        self.folder(now.date().isoformat()).write(f"{now:%H%M%S.%f}-{uuid.uuid4().hex[:8]}.jsonl", text)

    def writes(self, since: date | None = None) -> list[Line]:
        """Oldest first, each with its last outcome."""
        writes: dict[str, Line] = {}
        unknown: dict[str, dict[str, Line]] = {}
        heard: set[tuple[str, ...]] = set()
        for line in self._lines(since):
            word = {name: line[name] for name in ("settled_by", "settled_at") if name in line}
            if word:  # Each try that acts on a person's word tells it again.
                if (told := (*line["match"], *word.values())) in heard:
                    continue
                heard.add(told)
            if "tool" in line:
                writes[line["id"]] = unknown.setdefault(line["match"][0], {})[line["id"]] = line
                continue
            if "id" in line:
                write = writes.get(line["id"])
            else:
                task, arguments = line["match"]
                alike = reversed(unknown.get(task, {}).values())
                write = next((one for one in alike if arguments in (None, one["match"][1])), None)
            if write:
                write |= {"outcome": line["outcome"]} | word
                if line["outcome"] != "unknown":
                    unknown[write["match"][0]].pop(write["id"], None)
        shown = (
            {name: one[name] for name in one if name not in ("version", "match")} for one in writes.values()
        )
        return sorted(shown, key=lambda write: write["at"])

    def _lines(self, since: date | None) -> Iterator[Line]:
        for day in self.folder().names():
            if day[:4].isdigit() and day >= (since.isoformat() if since else ""):
                folder = self.folder(day)
                for name in (name for name in folder.names() if name.endswith(".jsonl")):
                    with folder.reading(name) as file:
                        lines = [from_json(text.decode()) for text in file.read().splitlines()]
                    for line in lines:
                        Format.AUDIT.check(line["version"], name)
                        yield line
