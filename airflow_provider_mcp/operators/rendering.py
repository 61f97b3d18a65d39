"""Templates for values that have types, whichever rendering mode the DAG has. Data is never rendered."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk import XComArg
from jinja2 import Environment, Undefined, nodes

from airflow_provider_mcp.compat.private import FieldRendering, came_from_upstream
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import label_of

if TYPE_CHECKING:
    from airflow.sdk import Context

# What a template has that is new in each run.
OF_THE_RUN = r"\{\{[^}]*?(?<![\w.'\"])((?:ds|ts)(?:_\w+)?|logical_date|run_id|data_interval_\w+|prev_\w+)\b"


class TypedRendering(FieldRendering):
    # Fields that XCom's rules would change: what Airflow shows, and what was rendered.
    _unshowable: Mapping[str, tuple[Any, Any]] = {}
    # The paths of the arguments that another task gives.
    _wired: tuple[tuple[str, ...], ...] = ()
    # The same for each item of a batch, by its index.
    _wired_items: Mapping[int, tuple[tuple[str, ...], ...]] = {}
    # The arguments as their author wrote them.
    _written_arguments: Any = None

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
            return render_text(content, context, jinja_env or self.get_template_env())
        if isinstance(content, os.PathLike) and not hasattr(content, "storage_options"):
            return content  # Airflow 3.1 takes Path.resolve for an XComArg's.
        return super().render_template(content, context, jinja_env, seen_oids)

    def render_fields(self, names: list[str], context: Context, render: Callable[[list[str]], None]) -> None:
        map_index = getattr(context.get("ti"), "map_index", None)
        # Airflow would render the data that expand_kwargs takes from another task.
        written = [name for name in names if not came_from_upstream(self, name, map_index)]
        given = [getattr(self, name) for name in ("arguments", "mapped_arguments") if name in written]
        self._wired = tuple(path for arguments in given for path in _wired_paths(arguments))
        items = given[0] if given and isinstance(given[0], list) else ()
        self._wired_items = {n: paths for n, item in enumerate(items) if (paths := tuple(_wired_paths(item)))}
        self._written_arguments = given[:1]
        render(written)
        # Airflow stores the rendered fields next: they must be storable, and the secrets known by then.
        self._unshowable = unshowable = {}
        for name in {"arguments", "mapped_arguments", "answers", "for_each"}.intersection(names):
            shown, changes = make_storable(getattr(self, name))
            if changes:
                unshowable[name] = (shown, getattr(self, name))
                setattr(self, name, shown)
        secrets = Secrets()
        with suppress(Exception):  # execute() reports it, with a record.
            secrets = self._secrets()
        if map_index not in (None, -1) and not self.map_index_template:
            # By name, so that the arguments are not rendered.
            varying = (getattr(self, name, None) for name in ("mapped_arguments", "arguments", "uri", "tool"))
            label = label_of(next(filter(None, varying), ""), secrets)
            context["mcp_label"] = f"{map_index}: {label}"  # type: ignore[typeddict-unknown-key]
            context["map_index_template"] = "{{ mcp_label }}"

    def _secrets(self) -> Secrets:
        raise NotImplementedError

    def _rendered(self, name: str) -> Any:
        """Return a field as it was rendered, which may be more than Airflow can show."""
        shown, rendered = self._unshowable.get(name, (None, None))
        return rendered if getattr(self, name) is shown else getattr(self, name)


def _wired_paths(arguments: Any) -> Iterator[tuple[str, ...]]:
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        if isinstance(value, XComArg) or (isinstance(value, str) and re.search(r"\{\{.*xcom_pull", value)):
            yield (name,)
        yield from ((name, *path) for path in _wired_paths(value))


def has_template(text: str, env: Environment) -> bool:
    return env.variable_start_string in text or env.block_start_string in text


def render_text(text: str, context: Mapping[str, Any], env: Environment) -> Any:
    """Return the value of a lone ``{{ expression }}``, else the rendered text. Plain text is untouched."""
    if not has_template(text, env):
        return text
    env = env.overlay(keep_trailing_newline=True)
    template = env.parse(text)
    match template.body:
        case [nodes.Output(nodes=[expression])] if not isinstance(expression, nodes.TemplateData):
            assignment = nodes.Assign(nodes.Name("result", "store"), expression, lineno=1)
            module = env.from_string(nodes.Template([assignment], lineno=1)).make_module(dict(context))
            return _settled(vars(module)["result"])
    return "".join(map(str, env.from_string(template).generate(context)))


def _settled(value: Any) -> Any:
    if isinstance(value, Undefined):
        return str(value)  # Raises, unless the DAG has chosen to let undefined names pass.
    if isinstance(value, Iterator) or type(value) in (list, tuple):
        return [_settled(item) for item in value]
    if type(value) is dict:
        return {key: _settled(item) for key, item in value.items()}
    return value
