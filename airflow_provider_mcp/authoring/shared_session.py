"""One MCP session for several tasks."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from msgspec.structs import asdict

from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.compat.private import current_dag, get_unique_task_id
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.connector import DEFAULT_CONN_ID
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.mcp import MCPHook, connector_of

if TYPE_CHECKING:
    from airflow.sdk import Context


@contextmanager
def shared_session(mcp_conn_id: str = DEFAULT_CONN_ID) -> Iterator[None]:
    """
    Give the tasks inside the block one session on a connection, between a setup and a teardown task.

    :param mcp_conn_id: An HTTP server's connection. (templated)
    """
    dag = current_dag()
    if dag is None:
        raise MCPConfigError(
            "shared_session adds tasks, so it needs a DAG. In a task, use MCPHook.session()."
        )
    opener = OpenSessionOperator(task_id=get_unique_task_id("open_mcp_session"), mcp_conn_id=mcp_conn_id)
    before = set(dag.task_dict)
    yield
    inside = {task_id: task for task_id, task in dag.task_dict.items() if task_id not in before}
    closer = CloseSessionOperator(task_id=get_unique_task_id("close_mcp_session"), mcp_conn_id=mcp_conn_id)
    closer.opener, opener.sharing_task_ids = opener, frozenset(inside)
    closer.as_teardown(setups=opener)
    for task in inside.values():
        if task.upstream_task_ids.isdisjoint(inside):
            opener.set_downstream(task)
        if task.downstream_task_ids.isdisjoint(inside):
            closer.set_upstream(task)


class _SessionOperator(BaseOperator):
    template_fields: Sequence[str] = ("mcp_conn_id",)

    def __init__(self, *, mcp_conn_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mcp_conn_id = mcp_conn_id


class OpenSessionOperator(_SessionOperator):
    sharing_task_ids: Collection[str] = ()

    def execute(self, context: Context) -> dict[str, Any]:
        return {
            "version": Format.SHARED_SESSION.version,
            "peer": connector_of(MCPHook(self.mcp_conn_id)).run(self._open),
        }

    def serves(self, conn_id: str, context: Context) -> bool:
        return bool(self.render_template(self.mcp_conn_id, context) == conn_id)

    def peer(self, context: Context) -> dict[str, Any] | None:
        opened = self.output.resolve(context)
        if not opened:
            with ErrorScope(self.mcp_conn_id).failures():
                raise MCPConfigError(f"the shared session is not open. Run the task {self.task_id!r} first.")
        Format.SHARED_SESSION.check(opened["version"])
        peer: dict[str, Any] | None = opened["peer"]
        return peer

    async def _open(self, opened: Caller) -> dict[str, Any] | None:
        session = opened.client.session
        peer = None if session.transport == "stdio" else await session.peer()
        if peer is None or session.transport == "sse":
            raise MCPConfigError(
                f"a {session.transport} session ends with the process that opened it, so tasks cannot share "
                "it. Serve the tools over HTTP, or make the calls in one task with MCPHook.session()."
            )
        if peer.session_id is None:
            self.log.info(
                "The server has no sessions in MCP %s, so nothing is shared.", peer.protocol_version
            )
            return None
        session.stays_open = True
        return asdict(peer)


class CloseSessionOperator(_SessionOperator):
    opener: OpenSessionOperator

    def execute(self, context: Context) -> None:
        async def close(opened: Caller) -> None:
            if peer:
                opened.client.session.join(Peer(**peer))

        peer = self.opener.peer(context)
        connector_of(MCPHook(self.mcp_conn_id)).run(close)
