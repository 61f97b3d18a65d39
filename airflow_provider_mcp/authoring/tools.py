"""A catalog's tools by name."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import XComArg

from airflow_provider_mcp.authoring.literals import LiteralChecker
from airflow_provider_mcp.authoring.tool_session import ToolSession, open_session
from airflow_provider_mcp.authoring.tool_task import ToolTask
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.connector import DEFAULT_CALL_TIMEOUT
from airflow_provider_mcp.hooks.lookup import Lookup
from airflow_provider_mcp.schema.catalog import events_in_catalog, read_catalog
from airflow_provider_mcp.schema.drift import Expectation
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.sync.call import Call

if TYPE_CHECKING:
    from airflow_provider_mcp.authoring.watch import MCPWatch


class _NoSuchTool(MCPConfigError, AttributeError):
    pass


class MCPTools:
    """
    A server's tools as tasks: ``tools.name(**arguments)``, or ``tools["any-name"](**arguments)``.

    Iterating gives the names. Nothing hides a tool: if one is named ``session``, ``sync`` or ``watch``, the
    method is called as in ``MCPTools.session(tools)``.

    :param mcp_conn_id: The server's connection, which only running tasks read.
    :param catalog: A file from ``airflow-mcp lock``, or a ``tools/list`` answer. A relative path starts at
        the folder of the file that builds this object.
    """

    def __init__(self, mcp_conn_id: str, catalog: str | os.PathLike[str]) -> None:
        self._conn_id = mcp_conn_id
        self._path = Path(sys._getframe(1).f_globals.get("__file__", "")).parent / catalog
        self._tools = {tool.name: tool for tool in read_catalog(self._path)}
        self._tasks: dict[str, ToolTask] = {}
        for name in {"session", "sync", "watch"} & self._tools.keys():
            vars(self)[name] = self[name]

    def __getitem__(self, name: str) -> ToolTask:
        if name not in self._tools:
            hint = did_you_mean(name, self._tools) or " If it is new, run 'airflow-mcp lock' again."
            raise _NoSuchTool(
                f"Connection {self._conn_id!r} has no tool {name!r} in {self._path.name}.{hint}"
            )
        if name not in self._tasks:
            tool = self._tools[name]
            self._tasks[name] = ToolTask(
                self._conn_id, tool, LiteralChecker(self._conn_id, tool), _checker_of=self._checker_of
            )
        return self._tasks[name]

    def _checker_of(self, name: str) -> LiteralChecker:
        return self[name]._checker

    def __getattr__(self, name: str) -> ToolTask:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[self._name_of(name)]

    def _name_of(self, attribute: str) -> str:
        if attribute in self._tools:
            return attribute
        alike = [tool for tool in self._tools if _as_attribute(tool) == attribute]
        return alike[0] if len(alike) == 1 else attribute

    def session(self, *, call_timeout: float = DEFAULT_CALL_TIMEOUT) -> AbstractContextManager[ToolSession]:
        """
        Inside a task, call the tools on one session: ``with tools.session() as s: s.name(**arguments)``.

        :param call_timeout: Seconds that one request may take.
        """
        return open_session(self, self._conn_id, call_timeout)

    def sync(
        self,
        *,
        for_each: Any,
        key: str,
        create: Call,
        state_path: Any,
        update: Call | None = None,
        delete: Call | None = None,
        lookup: Lookup | None = None,
        **options: Any,
    ) -> XComArg:
        """Add one ``MCPSyncOperator`` task, whose calls are checked against the catalog."""
        from airflow_provider_mcp.operators.sync import MCPSyncOperator  # Most DAG files never need it.

        options = {"mcp_conn_id": self._conn_id, "task_id": "sync"} | options
        task = MCPSyncOperator(
            for_each=for_each,
            key=key,
            create=create,
            update=update,
            delete=delete,
            lookup=lookup,
            state_path=state_path,
            **options,
        )
        calls = [call for call in (task.create, task.update, task.delete) if call]
        for call in calls:
            self._checker_of(call.tool).check_built(call.building, {}, call.bulk)
        if task.lookup:
            self._checker_of(task.lookup.tool).check_built(task.lookup.building, {})
        task.expectations = {
            call.tool: Expectation(self._tools[call.tool], reads_output=False) for call in calls
        }
        return task.output

    def watch(self, *, name: str, event: str, **options: Any) -> MCPWatch:
        """Return an ``MCPWatch`` of one of the server's events. The keywords are those of that class."""
        from airflow_provider_mcp.authoring.watch import MCPWatch  # Most DAG files never need it.

        watch = MCPWatch(options.pop("mcp_conn_id", self._conn_id), name=name, event=event, **options)
        if event not in (events := events_in_catalog(self._path)):
            hint = did_you_mean(event, events) or f" It has: {', '.join(events) or 'none'}."
            raise MCPConfigError(f"Watch {name!r}: {self._path.name} has no event {event!r}.{hint}")
        LiteralChecker(self._conn_id, events[event].as_tool, noun="Event").check(
            options.get("arguments") or {}
        )
        return watch

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def __dir__(self) -> list[str]:
        return [_as_attribute(name) for name in self._tools]

    def __repr__(self) -> str:
        return f"MCPTools({self._conn_id!r}, catalog={str(self._path)!r})"


def _as_attribute(name: str) -> str:
    return re.sub(r"\W", "_", name)
