"""What a sync knows of each key, beside tonight's rows. It is an SQLite file on the worker's disk."""

from __future__ import annotations

import json
import os
import pickle
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any

from msgspec import Struct

from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.results.json_text import from_json, to_json

_SCHEMA = f"""
PRAGMA user_version = {Format.SYNC_STATE.version};
CREATE TABLE records (
    key TEXT PRIMARY KEY, id TEXT, digest TEXT, nulls TEXT, fields TEXT, doubt TEXT, lost_at REAL
) WITHOUT ROWID;
CREATE TABLE last_run (fields TEXT);
INSERT INTO last_run VALUES ('{{}}');
"""
_SOURCE = (
    "CREATE TEMP TABLE source (position INTEGER PRIMARY KEY, key TEXT, digest TEXT, fields TEXT, row BLOB)"
)
_CACHE_KILOBYTES = 32_000


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"

    @property
    def counted_as(self) -> str:
        return f"{self}d"


class Doubt(StrEnum):
    """Whether the record exists is unknown, since this write's outcome is."""

    CREATE = "create"
    # A create that is safe to repeat.
    UPSERT = "upsert"
    DELETE = "delete"


class Record(Struct, array_like=True):
    id: Any
    # Of what an update would send. None if the server may hold anything.
    digest: str | None
    # Where that has nulls. None for a record that a lookup has found.
    nulls: list[list[str]] | None
    # Those of its row that a delete or a lookup needs once the row has left the source, as JSON.
    fields: str
    doubt: Doubt | None = None
    # None while the write is under way.
    lost_at: float | None = None


class Row(Struct):
    position: int
    key: str
    digest: str | None
    fields: str
    values: dict[str, Any]


class Table:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="mcp-sync-")
        self.path = os.path.join(self._folder.name, "state.sqlite")

    def open(self) -> None:
        """Call it once a stored file has been put at ``path``, if there is one."""
        is_new = not os.path.exists(self.path)
        self._db = sqlite3.connect(self.path, check_same_thread=False)
        for schema in ("main", "temp"):  # It is a copy, and nothing is lost with it.
            for setting in ("journal_mode = OFF", "synchronous = OFF", f"cache_size = -{_CACHE_KILOBYTES}"):
                self._db.execute(f"PRAGMA {schema}.{setting}")
        if is_new:
            self._db.executescript(_SCHEMA)
        Format.SYNC_STATE.check(self._one("PRAGMA user_version"))
        self._db.execute(_SOURCE)

    def close(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()
        self._folder.cleanup()

    def commit(self) -> None:
        self._db.commit()

    @property
    def last_run(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(self._one("SELECT fields FROM last_run"))
        return fields

    @last_run.setter
    def last_run(self, fields: dict[str, Any]) -> None:
        self._db.execute("UPDATE last_run SET fields = ?", [json.dumps(fields)])

    def get(self, key: str) -> Record | None:
        found = self._db.execute("SELECT * FROM records WHERE key = ?", [key]).fetchone()
        if found is None:
            return None
        _, record_id, digest, nulls, fields, doubt, lost_at = found
        return Record(_loaded(record_id), digest, _loaded(nulls), fields, doubt and Doubt(doubt), lost_at)

    def put(self, key: str, record: Record | None) -> None:
        if record is None:
            self._db.execute("DELETE FROM records WHERE key = ?", [key])
            return
        values = _dumped(record.id), record.digest, _dumped(record.nulls), record.fields, record.doubt
        self._db.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", [key, *values, record.lost_at])

    def size(self) -> int:
        return int(self._one("SELECT count(*) FROM records"))

    def doubted(self) -> list[str]:
        return self._keys("SELECT key FROM records WHERE doubt IS NOT NULL")

    def fill(self, rows: Iterable[tuple[int, str, str | None, str, bytes]]) -> None:
        self._db.executemany("INSERT INTO source VALUES (?, ?, ?, ?, ?)", rows)
        self._db.execute("CREATE INDEX temp.by_key ON source (key, digest, fields)")

    def source_size(self) -> int:
        return int(self._one("SELECT count(*) FROM source"))

    def doubled(self, most: int) -> list[tuple[str, str]]:
        """Keys that several rows have, with those rows' positions."""
        query = "SELECT key, min(position) || ' and ' || max(position) FROM source GROUP BY key"
        return self._db.execute(f"{query} HAVING count(*) > 1 LIMIT ?", [most]).fetchall()

    def row(self, key: str) -> Row | None:
        found = self._db.execute("SELECT * FROM source WHERE key = ?", [key]).fetchone()
        return found and Row(*found[:4], pickle.loads(found[4]))  # type: ignore[call-arg]

    def differing(self) -> Iterator[tuple[str, bool, bool]]:
        """Each key whose row is not as the state has it: whether it is new, and whether it has changed."""
        yield from self._db.execute(
            "SELECT s.key, r.key IS NULL, "
            "r.digest IS NOT s.digest OR s.digest IS NULL OR r.doubt IS NOT NULL "
            "FROM source s INDEXED BY by_key LEFT JOIN records r ON r.key = s.key "
            "WHERE r.digest IS NOT s.digest OR s.digest IS NULL OR r.fields IS NOT s.fields "
            "OR r.doubt IS NOT NULL ORDER BY s.position"
        )

    def left(self) -> list[str]:
        """The known keys that the source lacks."""
        return self._keys(
            "SELECT key FROM records r WHERE NOT EXISTS (SELECT 1 FROM source WHERE key = r.key)"
        )

    def holders(self, ids: Iterable[Any]) -> dict[str, str]:
        """By its JSON, a key of the source that has each of these ids."""
        wanted = json.dumps([_dumped(one) for one in ids if one is not None])
        query = (
            "SELECT id, key FROM records r WHERE id IN (SELECT value FROM json_each(?)) "
            "AND EXISTS (SELECT 1 FROM source WHERE key = r.key)"
        )
        return {} if wanted == "[]" else dict(self._db.execute(query, [wanted]))

    def _one(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _keys(self, query: str) -> list[str]:
        return [key for (key,) in self._db.execute(query)]


def _dumped(value: Any) -> str | None:
    return None if value is None else to_json(value)


def _loaded(text: str | None) -> Any:
    return None if text is None else from_json(text)
