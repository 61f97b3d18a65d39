"""Where a running task stands among the instances of its task: its mapped item, and its loop's pass."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import attrs
from airflow.sdk import XComArg
from airflow.sdk.definitions.xcom_arg import ConcatXComArg, MapXComArg, ZipXComArg
from airflow.sdk.execution_time.lazy_sequence import LazyXComSequence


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
