"""What a watch looks at. The triggerer and the task look in the same way."""

from __future__ import annotations

import asyncio
from dataclasses import asdict, dataclass, replace
from typing import Any

from airflow_provider_mcp.client.call import CallSpec
from airflow_provider_mcp.hooks.pages import Pages
from airflow_provider_mcp.hooks.sessions import AsyncSession
from airflow_provider_mcp.paging import walk as pagings
from airflow_provider_mcp.parsers.recipe import parser_from
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import text_holder
from airflow_provider_mcp.schema.drift import Expectation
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

    @property
    def subject(self) -> str:
        return self.tool or self.uri or ""

    @property
    def source(self) -> str:
        """What has been seen holds for as long as this stays the same."""
        return digest_of(asdict(replace(self, fail_if=None, idempotent=None))).hex()

    def comparison(self, seen: Seen, *, most: int = 0) -> Comparison:
        return Comparison(seen, self.key, on_changed=self.on == "changed", most=most)

    def pages(self, session: AsyncSession, expectation: Expectation | None = None) -> Pages:
        spec = CallSpec(
            tool=self.subject, arguments=self.arguments, idempotent=self.idempotent, expectation=expectation
        )
        return Pages(
            session,
            spec,
            rows=self.rows,
            paging=_paging_from(self.paging),
            shaping=Shaping(parser_from(self.parser) if self.parser else None, fail_if=self.fail_if),
            is_resource=self.uri is not None,
            is_watched=True,
        )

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


def paging_as_json(paging: pagings.Paging | None) -> dict[str, Any] | None:
    return {"kind": type(paging).__name__, **asdict(paging)} if paging else None


def _paging_from(fields: dict[str, Any] | None) -> pagings.Paging | None:
    options = dict(fields or {})
    return getattr(pagings, options.pop("kind"))(**options) if options else None
