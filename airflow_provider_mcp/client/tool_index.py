"""A session's tools, listed once, each with its compiled schemas."""

from __future__ import annotations

import asyncio
import logging
from functools import cached_property

from airflow_provider_mcp.client.listing import list_all
from airflow_provider_mcp.client.mirrored_headers import Path, mirrored_arguments
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.exceptions import MCPConfigError, MCPProtocolError
from airflow_provider_mcp.results.tool_result import ResultReader
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Tool, read_tools

log = logging.getLogger(__name__)


class UnknownTool(MCPConfigError):
    pass


class ListedTool:
    def __init__(self, tool: Tool, mirrored: dict[str, Path]) -> None:
        self.tool = tool
        self.mirrored = mirrored

    @cached_property
    def preparer(self) -> ArgumentPreparer:
        return ArgumentPreparer(self.tool)

    @cached_property
    def reader(self) -> ResultReader:
        return ResultReader(self.tool.output_schema, tool_name=self.tool.name)


class ToolIndex:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._listed: dict[str, ListedTool] | None = None
        self._refused: dict[str, str] = {}
        self._listing = asyncio.Lock()

    async def refresh(self) -> dict[str, ListedTool]:
        stale = self._listed
        async with self._listing:
            if self._listed is None or self._listed is stale:
                self._listed = await self._list()
            return self._listed

    async def find(self, name: str) -> ListedTool:
        listed = self._listed
        if listed is None or name not in listed:
            listed = await self.refresh()  # A call may have made new tools appear.
        if name in listed:
            return listed[name]
        if name in self._refused:
            raise MCPConfigError(f"the server's definition of the tool is invalid: {self._refused[name]}.")
        hint = did_you_mean(name, listed) or f" It has: {', '.join(list(listed)[:20]) or 'no tools'}."
        raise UnknownTool(f"Connection {self._session.settings.conn_id!r} has no tool {name!r}.{hint}")

    async def _list(self) -> dict[str, ListedTool]:
        entries = await list_all(self._session, "tools/list", "tools")
        mirrors = await self._session.mirrors_headers()
        listed = {}
        for tool in read_tools(entries):
            try:
                listed[tool.name] = ListedTool(tool, mirrored_arguments(tool.input_schema) if mirrors else {})
            except MCPProtocolError as error:
                log.warning("Tool %r is left out: %s.", tool.name, error)
                self._refused[tool.name] = str(error)
        return listed
