"""What a watch looks at. The triggerer and the task look in the same way."""

from __future__ import annotations

import asyncio
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from airflow_provider_mcp.client.call import CallSpec
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.pages import Pages
from airflow_provider_mcp.paging import styles
from airflow_provider_mcp.paging.walk import Paging
from airflow_provider_mcp.parsers.recipe import parser_from
from airflow_provider_mcp.records.warnings import Warnings
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import text_holder
from airflow_provider_mcp.schema.drift import Expectation
from airflow_provider_mcp.schema.tool import Use
from airflow_provider_mcp.watch.comparison import Comparison, Seen, digest_of


@dataclass(frozen=True, kw_only=True)
class Watched:
    """Every field is JSON, and their names are a stored format."""

    conn_id: str
    tool: str | None
    uri: str | None
    arguments: dict[str, Any]
    parser: dict[str, Any] | None
    # None if the whole value is watched.
    rows: str | None
    paging: dict[str, Any] | None
    key: str | None
    on: str
    fail_if: str | None
    idempotent: bool | None
    parse_from: str | None = None
    retry_if: str | None = None
    select: str | None = None
    retry_after: str | None = None
    allow_partial: bool | None = None
    event: str | None = None

    def to_json(self) -> dict[str, Any]:
        """An option that is not set is left out, so that adding one to this class restarts no watch."""
        optional = {field.name for field in fields(self) if field.default is None}
        return {
            name: value for name, value in asdict(self).items() if value is not None or name not in optional
        }

    @property
    def subject(self) -> str:
        return self.tool or self.uri or self.event or ""

    @property
    def source(self) -> str:
        """What has been seen holds for as long as this stays the same."""
        harmless: dict[str, Any] = dict.fromkeys(
            ("fail_if", "idempotent", "retry_if", "retry_after", "allow_partial")
        )
        return digest_of(replace(self, **harmless).to_json()).hex()

    @property
    def keying(self) -> str:
        """While this stays the same, what has been seen can be compared across an edit."""
        return digest_of([self.key, self.on]).hex()

    def comparison(self, seen: Seen, *, most: int = 0) -> Comparison:
        return Comparison(seen, self.key, on_changed=self.on == "changed", most=most)

    def pages(self, caller: Caller, warnings: Warnings, expectation: Expectation | None = None) -> Pages:
        spec = CallSpec(
            tool=self.subject,
            arguments=self.arguments,
            idempotent=self.idempotent,
            use=Use.POLLS,
            shaping=Shaping.of(vars(self) | {"parser": parser_from(self.parser) if self.parser else None}),
            expectation=expectation,
        )
        paging, is_resource = (
            styles.with_key(_paging_from(self.paging), self.key, self.rows),
            self.uri is not None,
        )
        return Pages(caller, spec, rows=self.rows, paging=paging, is_resource=is_resource, warnings=warnings)

    async def look(self, pages: Pages, comparison: Comparison) -> None:
        whole = []
        async for rows in pages:
            if self.key is None:
                whole += rows
            else:
                with pages.scope().failures():
                    await asyncio.to_thread(comparison.take_rows, rows)
        if self.key is None:
            files = [block for block in pages.content if not text_holder(block)]
            await asyncio.to_thread(comparison.take_value, whole if self.rows else whole[0], files)


def paging_as_json(paging: Paging | None) -> dict[str, Any] | None:
    if paging is None:
        return None
    kind = type(paging).__name__
    # As in ``Watched.to_json``.
    later = ("alone", "step", "key", *(("total",) if kind == "Cursor" else ()))
    return {"kind": kind} | {
        name: value for name, value in asdict(paging).items() if value or name not in later
    }


def _paging_from(stored: dict[str, Any] | None) -> Paging | None:
    options = dict(stored or {})
    return getattr(styles, options.pop("kind"))(**options) if options else None
