"""
What the files of ``airflow-mcp lock`` build on. Only type checkers read it.

Users commit those files, so ``Call``, ``Output`` and ``Task`` must stay. The options are here and not
there so that an upgrade brings new ones without a new ``lock``.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, Self

from airflow.sdk import ObjectStoragePath, XComArg

from airflow_provider_mcp.authoring.watch import MCPWatch
from airflow_provider_mcp.batches.bulk import Bulk
from airflow_provider_mcp.client.jobs.polling import JobPolling
from airflow_provider_mcp.hooks.lookup import Lookup
from airflow_provider_mcp.incremental.window import Incremental
from airflow_provider_mcp.paging.walk import Paging
from airflow_provider_mcp.schema.tool import Tool

__all__ = ["Call", "Output", "Task"]

class _Later(Protocol):
    def iter_references(self) -> Any: ...

# Also Any, because Airflow types a @task function's parameters as the values that they will be.
class Output(XComArg, Any):  # type: ignore[misc]
    """A task's value. ``output["name"]`` is one of its top-level fields."""

    def __getitem__(self, field: str) -> Output: ...

class Task:
    @property
    def tool(self) -> Tool: ...
    def override(
        self,
        /,
        *,
        mcp_conn_id: str | _Later = ...,
        parser: Callable[[str], Any] | None = ...,
        parse_from: str | None = ...,
        select: str | None = ...,
        fail_if: str | None = ...,
        retry_if: str | None = ...,
        retry_after: str | None = ...,
        allow_partial: bool = ...,
        validate_output: bool = ...,
        call_timeout: float = ...,
        idempotent: bool | None = ...,
        once: bool = ...,
        files_path: str | ObjectStoragePath | _Later | None = ...,
        output_path: str | ObjectStoragePath | _Later | None = ...,
        columns: Mapping[str, type] | None = ...,
        answers: Mapping[str, Any] | str | _Later | None = ...,
        job: JobPolling | None = ...,
        deferrable: bool = ...,
        lookup: Lookup | None = ...,
        plan_only: bool | str | _Later = ...,
        approve: bool = ...,
        plan_path: str | ObjectStoragePath | _Later | None = ...,
        # For batch().
        concurrency: int = ...,
        rate_limit: float | None = ...,
        on_error: Literal["fail", "collect"] | None = ...,
        max_failures: float | None = ...,
        into: str = ...,
        bulk: Bulk | None = ...,
        rejects_path: str | ObjectStoragePath | _Later | None = ...,
        reuse_for: timedelta | None = ...,
        state_path: str | ObjectStoragePath | _Later | None = ...,
        # For extract() and watch().
        paging: Paging | None = ...,
        rows: str | None = ...,
        incremental: Incremental | None = ...,
        skip_if_empty: bool = ...,
        for_each: Any = ...,
        row_arguments: str = ...,
        key: str | None = ...,
        on: Literal["created", "changed"] = ...,
        poll_interval: float | timedelta = ...,
        # Airflow's own. Any stands for the types that differ between its versions.
        task_id: str = ...,
        task_display_name: str | None = ...,
        task_group: Any = ...,
        dag: Any = ...,
        owner: str = ...,
        email: str | Sequence[str] | None = ...,
        email_on_retry: bool = ...,
        email_on_failure: bool = ...,
        retries: int | None = ...,
        retry_delay: timedelta | float = ...,
        retry_exponential_backoff: float = ...,
        max_retry_delay: timedelta | float | None = ...,
        retry_policy: Any = ...,
        start_date: datetime | None = ...,
        end_date: datetime | None = ...,
        depends_on_past: bool = ...,
        ignore_first_depends_on_past: bool = ...,
        wait_for_past_depends_before_skipping: bool = ...,
        wait_for_downstream: bool = ...,
        params: Mapping[str, Any] | None = ...,
        default_args: Mapping[str, Any] | None = ...,
        priority_weight: int = ...,
        weight_rule: Any = ...,
        queue: str = ...,
        pool: str | None = ...,
        pool_slots: int = ...,
        sla: timedelta | None = ...,
        execution_timeout: timedelta | None = ...,
        on_execute_callback: Any = ...,
        on_failure_callback: Any = ...,
        on_success_callback: Any = ...,
        on_retry_callback: Any = ...,
        on_skipped_callback: Any = ...,
        pre_execute: Any = ...,
        post_execute: Any = ...,
        trigger_rule: str = ...,
        resources: Mapping[str, Any] | None = ...,
        run_as_user: str | None = ...,
        map_index_template: str | None = ...,
        max_active_tis_per_dag: int | None = ...,
        max_active_tis_per_dagrun: int | None = ...,
        executor: str | None = ...,
        executor_config: Mapping[str, Any] | None = ...,
        do_xcom_push: bool = ...,
        multiple_outputs: bool = ...,
        inlets: Any = ...,
        outlets: Any = ...,
        doc: str | None = ...,
        doc_md: str | None = ...,
        doc_json: str | None = ...,
        doc_yaml: str | None = ...,
        doc_rst: str | None = ...,
        logger_name: str | None = ...,
        allow_nested_operators: bool = ...,
        render_template_as_native_obj: bool | None = ...,
    ) -> Self:
        """Return a copy with options of the operator or of any Airflow task."""

    def expand_kwargs(self, rows: Sequence[Mapping[str, Any] | _Later] | _Later, /) -> Output:
        """Add one task for each object of arguments in a list."""

    def batch(self, items: Sequence[Mapping[str, Any] | _Later] | _Later | str | None = ..., /) -> Output:
        """Add one task, which calls the tool for each object in a list, or each row of ``for_each``."""

    def watch(
        self,
        /,
        *,
        name: str,
        arguments: Mapping[str, Any] | None = ...,
        mcp_conn_id: str = ...,
        parser: Callable[[str], Any] | None = ...,
        rows: str | None = ...,
        paging: Paging | None = ...,
        key: str | None = ...,
        on: Literal["created", "changed"] = ...,
        poll_interval: float | timedelta | None = ...,
        fail_if: str | None = ...,
        idempotent: bool | None = ...,
        parse_from: str | None = ...,
        retry_if: str | None = ...,
        select: str | None = ...,
        retry_after: str | None = ...,
        allow_partial: bool = ...,
    ) -> MCPWatch:
        """Return an ``MCPWatch`` of the tool."""

class Call:
    def override(
        self,
        /,
        *,
        parser: Callable[[str], Any] | None = ...,
        parse_from: str | None = ...,
        select: str | None = ...,
        fail_if: str | None = ...,
        retry_if: str | None = ...,
        retry_after: str | None = ...,
        allow_partial: bool = ...,
        idempotent: bool | None = ...,
        validate_output: bool = ...,
        answers: Mapping[str, Any] | None = ...,
        job: JobPolling | None = ...,
    ) -> Self:
        """Return a copy with these options."""
