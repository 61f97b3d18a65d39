"""
An argument's schema as a type hint.

A hint may let a wrong value pass, since the catalog is checked again when the DAG is parsed.
"""

from __future__ import annotations

from airflow_provider_mcp.cli.stubs.spelling import literals
from airflow_provider_mcp.schema.outline import Field, field_of
from airflow_provider_mcp.schema.references import Schema

# What the hints are made of. It is copied into each file, so that none of it is a public name of ours.
DEFINITIONS = '''\
_T = TypeVar("_T", covariant=True)

class _Later(Protocol):
    """A task's output, a DAG's param, or jinja("{{ ... }}")."""
    def iter_references(self) -> Any: ...

class _List(Protocol[_T]):
    """A list, a tuple or a set, but not a string."""
    def __iter__(self) -> Iterator[_T]: ...
    def __contains__(self, item: object, /) -> bool: ...

class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

class _Model(Protocol):
    def model_dump(self) -> Any: ...

_Text: TypeAlias = str | PathLike[str] | _datetime.date | _datetime.time | _datetime.timedelta | UUID | Enum
_Object: TypeAlias = Mapping[Any, Any] | _Dataclass | _Model
'''

_HINTS = {
    "string": "_Text",
    "integer": "int",
    "number": "float | Decimal",
    "boolean": "bool",
    "object": "_Object",
    "null": "None",
}
_MAX_DEPTH = 3
_MAX_CHOICES = 200


def hint_of(field: Field, root: Schema, *, in_task: bool, depth: int = 0) -> str:
    """``in_task`` also admits the values that only a running task knows."""
    if not field.types or depth > _MAX_DEPTH:
        return "Any"
    parts = []
    # Choices are offered, not enforced: a template or a param of the DAG is a plain str.
    choices = dict.fromkeys(choice for choice in field.choices if isinstance(choice, str))
    if "string" in field.types and (offered := literals(choices)[:_MAX_CHOICES]):
        parts.append(f"Literal[{', '.join(offered)}]")
    for name in field.types:
        if name == "array":
            parts.append(f"_List[{hint_of(item_of(field, root), root, in_task=in_task, depth=depth + 1)}]")
        else:
            parts.append(_HINTS[name])
    # None leaves an optional argument out.
    return " | ".join(dict.fromkeys(parts + ["None"] * (not field.required) + ["_Later"] * in_task))


def item_of(field: Field, root: Schema) -> Field:
    items = None if "prefixItems" in field.schema else field.schema.get("items")
    return field_of(field.name, items, root, required=True)
