"""Runs of an incremental extract against a model of a list that changes between any two calls."""

import os
import random
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

from airflow_provider_mcp import Incremental
from airflow_provider_mcp.incremental import window as window_module
from airflow_provider_mcp.incremental.window import Mark, Window
from airflow_provider_mcp.operators.extract_run import MAX_READINGS
from airflow_provider_mcp.paging import Cursor, Offset, PageNumber
from airflow_provider_mcp.paging.repeats import ReadAgain
from airflow_provider_mcp.paging.walk import PageWalk

HISTORIES = int(os.environ.get("FAULT_HISTORIES", 350))
SINCE = Incremental("since", field="at", key="id")
STYLES = {
    "cursor": lambda _: Cursor("cursor", next="next"),
    "alone": lambda _: Cursor("cursor", next="next", alone=True),
    "returning": lambda _: Cursor("cursor", next="next"),
    "scroll": lambda _: Cursor("cursor", next="next"),
    "page": lambda _: PageNumber("page"),
    "offset": lambda _: Offset("offset"),
    "step": lambda size: Offset("offset", step=size),
}


class ChangingList:
    """Times are whole minutes, so rows tie. A row may become visible two minutes late."""

    def __init__(self, chance, style):
        self.chance, self.style, self.size = chance, style, chance.randint(2, 5)
        self.order = chance.choice([("id",), ("at", "id")])
        self.busy = chance.choice([0, 0.1, 0.3])
        self.now, self.rows, self.hidden, self.count = 1_767_225_600, {}, set(), 0
        self.cursors, self.scroll = [], []
        for _ in range(chance.randint(0, 12)):
            self.pass_time(chance.randint(0, 200))
            self.insert()

    def pass_time(self, seconds):
        self.now += seconds

    def stamp(self, before=0):
        return datetime.fromtimestamp(self.now - before, UTC).strftime("%Y-%m-%dT%H:%M:00Z")

    def insert(self):
        self.count += 1
        at = (
            "9999-01-01T00:00:00Z"
            if self.chance.random() < 0.02
            else self.stamp(self.chance.choice([0, 120]))
        )
        self.rows[self.count] = {"id": self.count, "at": at, "version": 0}
        if self.style == "step" and self.chance.random() < 0.3:
            self.hidden.add(self.count)

    def change(self):
        kind, visible = self.chance.choice(["insert", "edit", "edit", "delete"]), self.visible()
        if kind == "insert" or not visible:
            self.insert()
            return
        row = self.rows.pop(self.chance.choice(visible)["id"])
        if kind == "edit":
            self.rows[row["id"]] = row | {"at": self.stamp(), "version": row["version"] + 1}

    def visible(self):
        return [row for row in self.rows.values() if row["id"] not in self.hidden]

    def place(self, row):
        return [row[name] for name in self.order]

    def listed(self, since):
        return sorted((row for row in self.rows.values() if row["at"] >= (since or "")), key=self.place)

    def call(self, given):
        self.pass_time(self.chance.randint(1, 20))
        if self.chance.random() < self.busy:
            self.change()
        rows = self.listed(given.get("since"))
        if self.style in ("page", "offset", "step"):
            start = given["offset"] if "offset" in given else (given["page"] - 1) * self.size
            page = [row for row in rows[start : start + self.size] if row["id"] not in self.hidden]
            return {"items": page, "total": len(rows)}
        if self.style == "scroll":
            rows = self.scroll if "cursor" in given else rows
            self.scroll = rows[self.size :]
            return {"items": rows[: self.size], "next": "scroll"}
        since = given.get("since")
        if "cursor" in given:
            assert self.style != "alone" or since is None
            since, after = self.cursors[int(given["cursor"][1:])]
            rows = [row for row in self.listed(since) if self.place(row) > after]
        if not (page := rows[: self.size]):
            return {"items": [], "next": given.get("cursor") if self.style == "returning" else None}
        self.cursors.append((since, self.place(page[-1])))
        return {"items": page, "next": f"c{len(self.cursors) - 1}"}


def extract(server, mark, counts):
    """The new rows and the next mark, or None if the task is red."""
    for _ in range(MAX_READINGS):
        window, rows = Window(SINCE, mark, began=server.now), []
        arguments = {} if window.since is None else {"since": window.sent}
        walk = PageWalk(STYLES[server.style](server.size), "items", arguments)
        try:
            while not walk.is_over:
                rows += window.new_rows(walk.take(server.call(walk.arguments)))
        except ReadAgain:
            counts["readings given up"] += 1
            continue
        return rows, window.end()
    return None


def test_green_runs_deliver_the_last_version_of_each_row_once(monkeypatch):
    counts = Counter()
    for seed in range(HISTORIES):
        chance = random.Random(seed)
        server = ChangingList(chance, list(STYLES)[seed % len(STYLES)])
        monkeypatch.setattr(window_module, "time", SimpleNamespace(time=lambda server=server: server.now))
        mark, delivered, red = Mark(), Counter(), 0
        for runs_left in reversed(range(4)):
            for _ in range(chance.randint(0, 5)):
                server.pass_time(chance.choice([1, 30, 900]))
                server.change()
            server.busy *= bool(runs_left)
            if (result := extract(server, mark, counts)) is None:
                assert server.busy, f"Seed {seed}: a list that holds still is red."
                red += 1
                continue
            rows, mark = result
            delivered.update((row["id"], row["version"]) for row in rows)
        assert all(delivered[row["id"], row["version"]] for row in server.visible()), (
            f"Seed {seed} lost a row."
        )
        assert max(delivered.values(), default=1) == 1, f"Seed {seed} doubled a row."
        counts.update({"red runs": red, "histories with a red run": bool(red), "rows": len(delivered)})
    print(f"{HISTORIES:,} histories of four runs: {dict(counts)}")
    assert counts["readings given up"] > counts["red runs"] * 10
