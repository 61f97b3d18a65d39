"""A template that a type checker can tell from other text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from airflow_provider_mcp.exceptions import MCPConfigError

if TYPE_CHECKING:

    class _Template(str):
        # The method by which stubs know a value that comes later.
        def iter_references(self) -> Any: ...


def jinja(template: str) -> _Template:
    """
    Let a template pass for an argument that is no string, in a DAG that is checked against stubs.

    :param template: Such as ``"{{ params.limit }}"``. It is returned as it is.
    """
    if not isinstance(template, str) or ("{{" not in template and "{%" not in template):
        raise MCPConfigError(
            f"jinja() needs a template, such as '{{{{ params.limit }}}}', got {template!r}. "
            "Pass a fixed value without it."
        )
    return cast("_Template", template)
