"""What all MCP tasks share: typed templates on the way in, XCom and the record on the way out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, XComArg

from airflow_provider_mcp.client.jobs.polling import JobPolling
from airflow_provider_mcp.client.secrets import Secrets
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPOutputError
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.mcp import DEFAULT_CALL_TIMEOUT, DEFAULT_CONN_ID, MCPHook, positive
from airflow_provider_mcp.operators import templating
from airflow_provider_mcp.operators.link import MCPCallLink
from airflow_provider_mcp.operators.output import FILES_KEY, RECORD_KEY, MCPOutput
from airflow_provider_mcp.operators.record import CallRecord, push_record
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.storable import field_keys, make_storable
from airflow_provider_mcp.runtime.loop_thread import LoopThread
from airflow_provider_mcp.runtime.masking import label_of
from airflow_provider_mcp.version_compat import AirflowTaskTimeout

if TYPE_CHECKING:
    from airflow.sdk import Context
    from jinja2 import Environment


@dataclass
class Outcome:
    value: Any = None
    files: list[dict[str, Any]] = field(default_factory=list)
    is_waiting: bool = False


class MCPBaseOperator(BaseOperator):
    ui_color = "#e3ecf7"
    keeps_upstream_data = True
    operator_extra_links = (MCPCallLink(),)

    def __init__(
        self,
        *,
        mcp_conn_id: str = DEFAULT_CONN_ID,
        parser: Callable[[str], Any] | None = None,
        select: str | None = None,
        call_timeout: float = DEFAULT_CALL_TIMEOUT,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mcp_conn_id = mcp_conn_id
        self.parser = parser
        self.select = select
        self.call_timeout = call_timeout
        # Makes an XComArg read a null field as None. The running task pushes its fields itself.
        self.multiple_outputs = True
        self._unshowable: dict[str, tuple[Any, Any]] = {}
        self._check_options({"parser": parser, "select": select, "call_timeout": call_timeout})

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        """Raise for an option that can never work. Those that are not given are not checked."""
        Shaping(options.get("parser"), options.get("select"), options.get("fail_if"))
        positive("call_timeout", options.get("call_timeout", DEFAULT_CALL_TIMEOUT))
        if not isinstance(options.get("job"), JobPolling | None):
            raise MCPConfigError(f"job must be a JobPolling, got a {type(options['job']).__name__}.")
        if not isinstance(options.get("idempotent"), bool | None):
            raise MCPConfigError(f"idempotent must be True, False or None, got {options['idempotent']!r}.")

    def _check_options(self, options: dict[str, Any]) -> None:
        with _naming(self.task_id):
            self.check_options(options)

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Prepare a mapped task. Airflow would first construct it, and so check it, when it runs."""
        with _naming(kwargs.get("task_id")):
            cls.check_options(kwargs)
        return BaseOperator.__dict__["partial"].__get__(None, cls)(**kwargs)

    @cached_property
    def hook(self) -> MCPHook:
        """The task's hook. Override it to pass a ``token_provider``."""
        return MCPHook(self.mcp_conn_id, call_timeout=self.call_timeout)

    @property
    def output(self) -> XComArg:
        return MCPOutput(self)

    def on_kill(self) -> None:
        LoopThread.stop_all()

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        if id(content) in (seen_oids or ()):
            return content
        if isinstance(content, str):
            return templating.render(content, context, jinja_env or self.get_template_env())
        if isinstance(content, os.PathLike) and not hasattr(content, "storage_options"):
            return content  # Airflow 3.1 takes Path.resolve for an XComArg's.
        return super().render_template(content, context, jinja_env, seen_oids)

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Context,
        jinja_env: Environment,
        seen_oids: set[int],
    ) -> None:
        if parent is not self:
            super()._do_render_template_fields(parent, template_fields, context, jinja_env, seen_oids)
            return
        written = [name for name in template_fields if not self._came_from_upstream(name, context)]
        super()._do_render_template_fields(self, written, context, jinja_env, seen_oids)
        # Airflow stores the rendered fields next: they must be storable, and the secrets known by then.
        self._unshowable = {}
        for name in {"arguments", "mapped_arguments", "answers"}.intersection(template_fields):
            shown, changes = make_storable(getattr(self, name))
            if changes:
                self._unshowable[name] = (shown, getattr(self, name))
                setattr(self, name, shown)
        secrets = Secrets()
        with suppress(Exception):  # execute() reports it, with a record.
            secrets = self.hook._settings.secrets
        if getattr(context.get("ti"), "map_index", None) not in (None, -1) and not self.map_index_template:
            # By name, so that the arguments are not rendered.
            varying = (getattr(self, name, None) for name in ("mapped_arguments", "arguments", "uri", "tool"))
            label = label_of(next(filter(None, varying), ""), secrets)
            context["mcp_label"] = f"{context['ti'].map_index}: {label}"  # type: ignore[typeddict-unknown-key]
            context["map_index_template"] = "{{ mcp_label }}"

    def _came_from_upstream(self, name: str, context: Context) -> bool:
        """Airflow would render the data that ``expand_kwargs`` takes from another task."""
        mapped: Any = self.dag.task_dict.get(self.task_id) if self.get_dag() else None
        source = getattr(getattr(mapped, "expand_input", None), "value", None)
        if isinstance(source, (list, tuple)):
            source = source[context["ti"].map_index or 0]
        if not isinstance(source, XComArg):
            return False
        written = (mapped.partial_kwargs, self.dag.default_args, getattr(self.task_group, "default_args", {}))
        return not any(getattr(self, name) is options.get(name) for options in written)

    def _rendered(self, name: str) -> Any:
        """Return a field as it was rendered, which may be more than Airflow can show."""
        shown, rendered = self._unshowable.get(name, (None, None))
        return rendered if getattr(self, name) is shown else getattr(self, name)

    def _error_scope(self, name: str, noun: str = "Tool") -> ErrorScope:
        return ErrorScope(self.mcp_conn_id, name, noun)

    @contextmanager
    def _recorded(self, context: Context, record: CallRecord) -> Iterator[Outcome]:
        """Store the outcome that the block fills in, and push the record however the block ends."""
        self.multiple_outputs = False
        outcome = Outcome()
        try:
            with record.scope.failures():
                record.scope.secrets = self.hook._settings.secrets
                yield outcome
                if not outcome.is_waiting:
                    self._store(context, outcome)
        except (Exception, AirflowTaskTimeout) as error:
            push_record(context, record, error=error)
            raise
        result = outcome.value if self.do_xcom_push else None
        push_record(context, record, result=result, is_waiting=outcome.is_waiting)

    def _store(self, context: Context, outcome: Outcome) -> None:
        outcome.value, changes = make_storable(outcome.value)
        for change in changes:
            self.log.warning("XCom cannot hold the result as it is: %s", change)
        if not self.do_xcom_push:
            return
        ti = context["ti"]
        is_mapped_over = ti.map_index in (None, -1) and next(self.iter_mapped_dependants(), None) is not None
        if is_mapped_over and not isinstance(outcome.value, (list, dict)):
            kind = "null" if outcome.value is None else f"a {type(outcome.value).__name__}"
            raise MCPOutputError(
                f"a task is mapped over the result, which is {kind}. Use select to pick a list."
            )
        pushes = {key: outcome.value[key] for key in field_keys(outcome.value)}
        if outcome.files:
            pushes[FILES_KEY] = make_storable(outcome.files)[0]
        try:
            for key, value in pushes.items():
                ti.xcom_push(key, value)
        except Exception as error:
            raise MCPOutputError(f"the result cannot be stored in XCom: {error}") from error

    def _waiting_record(self, context: Context) -> dict[str, Any] | None:
        """The record that this try pushed before it was deferred."""
        ti = context["ti"]
        record: dict[str, Any] | None = ti.xcom_pull(ti.task_id, key=RECORD_KEY, map_indexes=ti.map_index)
        return record


@contextmanager
def _naming(task_id: str | None) -> Iterator[None]:
    try:
        yield
    except MCPError as error:
        raise type(error)(f"Task {task_id!r}: {error}") from None
