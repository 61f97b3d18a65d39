"""The stubs beside a catalog: whose they are, whether they are stale, and writing them."""

from __future__ import annotations

import os
from pathlib import Path

from airflow_provider_mcp.cli.output import write_file
from airflow_provider_mcp.cli.stubs.module import Origin, digest_of, names_for, origin_of, sources, stem_of
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.catalog import events_in_catalog, read_catalog
from airflow_provider_mcp.schema.tool import Tool


class StubFiles:
    def __init__(self, catalog: Path) -> None:
        self._catalog = catalog
        self._names = names_for(catalog.name)
        self._paths = [catalog.parent / f"{self._names.module}{ending}" for ending in (".py", ".pyi")]
        self._ours = {
            path: origin
            for path in self._paths
            if (origin := _read_origin(path)) and origin.catalog == catalog.name
        }

    @property
    def exist(self) -> bool:
        return bool(self._ours)

    def require_ours(self) -> None:
        # Python would import a package of that name in place of the module.
        for path in (*self._paths, self._catalog.parent / self._names.module / "__init__.py"):
            if os.path.lexists(path) and path not in self._ours:
                raise MCPConfigError(
                    f"{path} is in the way of the stubs, and was not written for {self._catalog.name}. "
                    "Nothing was changed. Move that file, give the catalog another name, or run lock with "
                    "--no-stubs."
                )

    def write(self, connection: str | None) -> str:
        """With no ``connection`` they keep the one they have, or take the catalog's name."""
        kept = (origin.connection for origin in self._ours.values())
        connection = connection or next(kept, stem_of(self._catalog.name))
        # Read back, since the file's order does not depend on the server's.
        texts = sources(
            read_catalog(self._catalog), self._catalog.name, connection, events_in_catalog(self._catalog)
        )
        for path in self._paths:
            write_file(path, texts[path.suffix])
        return (
            f"Wrote {' and '.join(map(str, self._paths))}, which call connection {connection!r}. "
            f"In a DAG: from {self._names.module} import {self._names.variable}"
        )

    def stale(self, tools: list[Tool]) -> str | None:
        """A sentence for the user, if there are stubs and they were not written from these tools."""
        if not self.exist:
            return None
        digest = digest_of(tools)
        wrong = [path for path in self._paths if path not in self._ours or self._ours[path].digest != digest]
        if not wrong:
            return None
        return (
            f"The stubs are stale: {wrong[-1]} is missing or does not match {self._catalog.name}. "
            f"Renew them with: airflow-mcp lock CONN -o {self._catalog}"
        )


def _read_origin(path: Path) -> Origin | None:
    try:
        return origin_of(path.read_text(encoding="utf-8", errors="replace"), path)
    except OSError:
        return None
