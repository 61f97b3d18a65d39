"""Jinja for values that have types, whichever rendering mode the DAG has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import Environment, Undefined, nodes


def has_template(text: str, env: Environment) -> bool:
    return env.variable_start_string in text or env.block_start_string in text


def render(text: str, context: Mapping[str, Any], env: Environment) -> Any:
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
