"""A DAG that starts when something changes on a server."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from airflow.sdk import Asset, AssetWatcher

from airflow_provider_mcp.authoring.literals import is_literal
from airflow_provider_mcp.compat.private import current_dag
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError
from airflow_provider_mcp.hooks.connector import positive
from airflow_provider_mcp.hooks.pages import rows_or_select
from airflow_provider_mcp.operators.changes import MCPChangesOperator
from airflow_provider_mcp.paging.walk import Paging, check_paging
from airflow_provider_mcp.parsers.recipe import recipe_of
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import from_json
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.state.store import WATCH_SCHEME
from airflow_provider_mcp.triggers.base import write_payload
from airflow_provider_mcp.triggers.watch import MCPWatchTrigger
from airflow_provider_mcp.watch.watched import Watched, paging_as_json
from airflow_provider_mcp.watch.watcher import DEFAULT_INTERVAL

if TYPE_CHECKING:
    from airflow.sdk import XComArg

    from airflow_provider_mcp.schema.drift import Expectation

# The task only reads, and while it is red its rows wait.
_TASK_DEFAULTS = {"task_id": "changes", "retries": 3, "retry_delay": timedelta(seconds=15)}


class MCPWatch:
    """
    Watches a tool, a resource or an event. ``asset`` is a DAG's schedule, and ``changes()`` its rows.

    :param mcp_conn_id: The server's connection.
    :param name: The Asset's name. What has been seen is kept under it, so no two watches may share one.
    :param tool: A tool that is safe to repeat.
    :param uri: A resource, in place of a tool.
    :param event: One of the server's events, in place of a tool.
    :param arguments: The tool's or the event's arguments. They are not rendered.
    :param parser: One of ``parsers``, or a function that the triggerer can import.
    :param rows: JMESPath that picks the list of rows from a page's value.
    :param paging: How the tool pages: one of ``paging``.
    :param key: JMESPath that picks what tells one row from another. Without it, the whole value is watched.
    :param on: ``created`` gives the new rows, and ``changed`` also those that differ.
    :param poll_interval: Seconds from one look to the next. The default is 60, or for an event what the
        server asks for.
    :param fail_if: JMESPath that is true of a value which reports a fault.
    :param idempotent: True vouches for a tool that its server does not mark as safe to repeat.
    :param parse_from: JMESPath that picks the parser's text.
    :param retry_if: JMESPath that is true of a refusal, after which the page is asked for again.
    :param select: JMESPath that picks the part of the value that is watched, in place of ``rows``.
    :param retry_after: JMESPath that picks the seconds to wait from a refusal.
    :param allow_partial: Whether one page of a longer list will do.
    """

    _expectation: Expectation | None = None

    def __init__(
        self,
        mcp_conn_id: str,
        *,
        name: str,
        tool: str | None = None,
        uri: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        parser: Callable[[str], Any] | None = None,
        rows: str | None = None,
        paging: Paging | None = None,
        key: str | None = None,
        on: Literal["created", "changed"] = "created",
        poll_interval: float | timedelta | None = None,
        fail_if: str | None = None,
        idempotent: bool | None = None,
        parse_from: str | None = None,
        retry_if: str | None = None,
        select: str | None = None,
        retry_after: str | None = None,
        allow_partial: bool = False,
        event: str | None = None,
    ) -> None:
        self.name = name
        try:
            Shaping(parser, select, fail_if, parse_from, retry_if, retry_after, allow_partial)
            rows_or_select(rows, select)
            check_paging(paging)
            if not is_literal([mcp_conn_id, tool, uri, event, arguments]) or not isinstance(
                arguments, Mapping | None
            ):
                raise MCPConfigError(
                    "it runs outside any task, so its arguments must be an object of fixed values."
                )
            self._watched = watched = Watched(
                conn_id=mcp_conn_id,
                tool=tool,
                uri=uri,
                arguments=_as_json(arguments or {}),
                parser=None if parser is None else recipe_of(parser),
                rows="@" if rows is None and (key or paging) else rows,
                paging=paging_as_json(paging),
                key=key,
                on=on,
                fail_if=fail_if,
                idempotent=idempotent,
                parse_from=parse_from,
                retry_if=retry_if,
                select=select,
                retry_after=retry_after,
                allow_partial=allow_partial or None,
                event=event,
            )
            _check(name, watched)
            if event:
                self._watched = watched = replace(watched, key="eventId")
            seconds = poll_interval.total_seconds() if isinstance(poll_interval, timedelta) else poll_interval
            if seconds is not None or not event:
                seconds = positive("poll_interval", DEFAULT_INTERVAL if seconds is None else seconds)
            payload = write_payload(name=name, watched=watched.to_json(), poll_interval=seconds)
        except MCPError as error:
            raise type(error)(f"Watch {name!r}: {error}") from None
        about: dict[str, Any] = {"conn_id": mcp_conn_id, "tool": tool} | ({"event": event} if event else {})
        self.asset = Asset(
            name=name,
            uri=f"{WATCH_SCHEME}://{name}",
            extra=about,
            watchers=[AssetWatcher(name=name, trigger=MCPWatchTrigger(payload))],
        )

    def __repr__(self) -> str:
        return f"MCPWatch({self._watched.conn_id!r}, name={self.name!r})"

    def changes(self, **options: Any) -> XComArg:
        """Add the task ``changes``, which takes the options of any Airflow task, and return its output."""
        if (dag := options.get("dag") or current_dag()) is None:
            raise MCPConfigError(f"Watch {self.name!r}: changes() adds a task, so it needs a DAG.")
        defaults = {name: value for name, value in _TASK_DEFAULTS.items() if name not in dag.default_args}
        return MCPChangesOperator(
            watch=self.name, watched=self._watched, expectation=self._expectation, **defaults | options
        ).output


def _check(name: str, watched: Watched) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]{1,100}", name, re.ASCII):
        raise MCPConfigError("name must be up to 100 letters, digits, '_' and '-'.")
    if sum(map(bool, (watched.tool, watched.uri, watched.event))) != 1:
        raise MCPConfigError("give it either a tool or a uri, or else an event.")
    others = {name for name, value in watched.to_json().items() if value not in (None, "created")}
    if watched.event and (others := others - {"conn_id", "event", "arguments"}):
        raise MCPConfigError(f"events come as the server sends them, so it takes no {min(others)}.")
    if watched.uri and (watched.arguments or watched.paging):
        raise MCPConfigError("a resource takes neither arguments nor paging.")
    if watched.on not in ("created", "changed"):
        raise MCPConfigError(f"on must be 'created' or 'changed', got {watched.on!r}.")
    if watched.idempotent not in (None, True):
        raise MCPConfigError("it calls its tool again and again, so idempotent can only be True.")
    for option in ("rows", "key"):
        if (source := getattr(watched, option)) is not None:
            Expression(source, option=option)


def _as_json(arguments: Mapping[str, Any]) -> Any:
    """In an order that does not change from one parse to the next, which would make a new DAG version."""
    return from_json(msgspec.json.encode(dict(arguments), enc_hook=str, order="deterministic").decode())
