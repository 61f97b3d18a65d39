"""
Every private part of Airflow that tasks and DAG files use. ``database.py`` has the server's.

``tests/compat/test_private.py`` has a test for each, which fails when Airflow changes it.
"""

from __future__ import annotations

import inspect
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
from airflow.sdk import BaseOperator, XComArg
from airflow.sdk._shared.secrets_masker import redact, should_hide_value_for_key
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow.sdk.definitions._internal.expandinput import DictOfListsExpandInput, is_mappable
from airflow.sdk.definitions.template import literal  # Public only since 3.1.8.
from airflow.sdk.definitions.xcom_arg import ConcatXComArg, MapXComArg, PlainXComArg, ZipXComArg
from airflow.sdk.execution_time.lazy_sequence import LazyXComSequence

if TYPE_CHECKING:
    from airflow.sdk import Context
    from jinja2 import Environment

__all__ = ["PlainXComArg", "is_mappable", "literal", "redact", "should_hide_value_for_key"]


def current_dag() -> Any:
    return DagContext.get_current()


def get_unique_task_id(task_id: str, dag: Any = None, task_group: Any = None) -> str:
    from airflow.sdk.bases import decorator  # Only DAG files need it.

    return decorator.get_unique_task_id(task_id, dag, task_group)


def partial_of(operator_class: type[BaseOperator], options: dict[str, Any]) -> Any:
    """``BaseOperator.partial`` is a descriptor that ``super()`` cannot reach with the subclass."""
    return BaseOperator.__dict__["partial"].__get__(None, operator_class)(**options)


def expand_any_names(partial: Any, lists: dict[str, Any]) -> Any:
    """``expand()`` itself takes only names that the operator's constructor lists."""
    return partial._expand(DictOfListsExpandInput(lists), strict=False)


def mapped_over(task: Any, *, of_function: bool = False) -> Any:
    """What was given to a mapped task's ``expand`` or ``expand_kwargs``."""
    mapping = getattr(task, "op_kwargs_expand_input" if of_function else "expand_input", None)
    return getattr(mapping, "value", None)


def is_mapped_over(task: Any) -> bool:
    """Whether a task's value is expanded, and not merely one member of a list given to ``expand_kwargs``."""
    for mapped in task.iter_mapped_dependants():
        of_group = getattr(getattr(mapped, "_expand_input", None), "value", None)
        if not any(
            isinstance(given, list)
            for given in (of_group, mapped_over(mapped), mapped_over(mapped, of_function=True))
        ):
            return True
    return False


def came_from_upstream(task: Any, name: str, map_index: int | None) -> bool:
    """Whether ``expand_kwargs`` took a field of the running task from another task."""
    mapped: Any = task.dag.task_dict.get(task.task_id) if task.get_dag() else None
    source = mapped_over(mapped)
    if isinstance(source, (list, tuple)):
        source = source[map_index or 0]
    if not isinstance(source, XComArg):
        return False
    written = (mapped.partial_kwargs, task.dag.default_args, getattr(task.task_group, "default_args", {}))
    return not any(getattr(task, name) is options.get(name) for options in written)


class FieldRendering(BaseOperator):
    """Gives the rendering of an operator's own fields, mapped or not, a method to override."""

    def render_fields(self, names: list[str], context: Context, render: Callable[[list[str]], None]) -> None:
        render(names)

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Context,
        jinja_env: Environment,
        seen_oids: set[int],
    ) -> None:
        def render(names: list[str]) -> None:
            BaseOperator._do_render_template_fields(self, parent, names, context, jinja_env, seen_oids)

        if parent is self:
            self.render_fields(list(template_fields), context, render)
        else:
            render(list(template_fields))


def execute_as(operator_class: type[BaseOperator], task: BaseOperator, context: Context) -> Any:
    """Run a base class's ``execute`` without the guard that would warn of a nested task."""
    return inspect.unwrap(operator_class.execute)(task, context)


def clear_mark(ti: Any) -> int:
    """A number that a person's clear changes, and that a retry or a reset leaves."""
    return int(ti.max_tries)


def is_cleared(ti: Any) -> bool:
    return clear_mark(ti) > (ti.task.retries or 0)


def tries_left(ti: Any) -> int:
    return int(ti.max_tries + 1 - ti.try_number)


def is_resumed(ti: Any) -> bool:
    """Whether this try has run before, and was deferred or rescheduled."""
    told = ti._ti_context_from_server
    return bool(told and (told.next_method or told.task_reschedule_count))


def created_at(ti: Any) -> float:
    """A task instance's id is a UUID of version 7, which opens with the milliseconds since 1970."""
    return int(str(ti.id).replace("-", "")[:12], 16) / 1000


def has_retries(ti: Any) -> bool:
    return bool(ti.max_tries)


def region_of(ti: Any) -> dict[str, Any]:
    """What tells the passes of a loop apart in an address, from Airflow 3.4. Empty for a plain task."""
    region_id = getattr(ti, "region_id", None)
    return {"region_id": region_id, "region_index": ti.region_index} if region_id and region_id.int else {}


def option_of(operator: Any, name: str) -> Any:
    """An argument of an operator's constructor, also if the task is mapped."""
    return operator.partial_kwargs.get(name) if operator.is_mapped else getattr(operator, name)


def call_on_kill(task: Any, stop: Callable[[], None]) -> None:
    """SIGTERM only makes Airflow call ``on_kill``, which for a ``@task`` does nothing."""
    on_kill = task.on_kill

    def stop_too() -> None:
        stop()
        on_kill()

    task.on_kill = stop_too


def call_at_end(
    task: Any, endings: Iterable[str], callback: Callable[[Any], None], *, is_first: bool = False
) -> None:
    """Add a callback to the running task, for the endings success, failure, retry or skipped."""
    for name in map("on_{}_callback".format, endings):
        others = getattr(task, name)
        setattr(task, name, [callback, *others] if is_first else [*others, callback])


def has_supervisor() -> bool:
    return bool(getattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS", None))


def ask_supervisor(request: str, fields: Mapping[str, Any]) -> Any:
    from airflow.sdk.exceptions import AirflowRuntimeError
    from airflow.sdk.execution_time import comms, task_runner

    reply = task_runner.SUPERVISOR_COMMS.send(getattr(comms, request)(**fields))
    if isinstance(reply, comms.ErrorResponse):  # Under "airflow dags test" it is not raised.
        raise AirflowRuntimeError(reply)
    return reply


def is_xcom_reference(text: str) -> bool:
    """Whether the object-storage backend would take this XCom for the path of a value that it has stored."""
    from airflow.sdk.execution_time.xcom import XCom

    if not hasattr(XCom, "_get_full_path"):
        return False
    try:
        XCom._get_full_path(text)
    except (TypeError, ValueError, ImportError):  # The last, if the scheme's file system is not installed.
        return False
    return True


def use_the_database() -> None:
    """Outside its servers Airflow would not look for connections there."""
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")


def loop_of(ti: Any) -> tuple[int, int]:
    """The pass, from 1, and how often a clear has forked the loop before it. Both are 0 outside a loop."""
    loop = getattr(ti, "loop", None)
    return (loop.index, loop.trajectory - 1) if loop else (0, 0)


def mapped_items(context: Any) -> list[Any]:
    """What each index of the running task, or of its mapped group, is expanded from."""
    running = context["task"]
    task = running.dag.task_dict[running.task_id]
    source = (
        task.expand_input if task.is_mapped else task.get_closest_mapped_task_group()._expand_input
    ).value
    if not isinstance(source, Mapping):
        return _listed(source, context)
    return list(itertools.product(*(_listed(values, context) for values in source.values())))


def _listed(values: Any, context: Any) -> list[Any]:
    if isinstance(values, XComArg):
        values = _without_functions(values).resolve(context)
    if isinstance(values, LazyXComSequence):
        return list(values[:])  # One request, where iterating makes one for each item.
    return list(values.items() if isinstance(values, Mapping) else values)


def _without_functions(arg: Any) -> Any:
    """A function of ``map`` may skip another index's item, or give something else each time."""
    if isinstance(arg, MapXComArg):
        return _without_functions(arg.arg)
    if isinstance(arg, ZipXComArg | ConcatXComArg):
        return attrs.evolve(arg, args=list(map(_without_functions, arg.args)))
    return arg
