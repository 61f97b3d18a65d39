"""
A server's text and schemas in Python source.

Only printable characters are ever written, and inside quotes every backslash and quote is escaped.
A hint may let a wrong value pass, since the catalog is checked again when the DAG is parsed.
"""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Collection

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


def is_name(text: str) -> bool:
    """Whether it means itself in a class's body, where Python normalizes names and mangles ``__x``."""
    return (
        text.isidentifier()
        and text.isprintable()
        and not keyword.iskeyword(text)
        and not text.startswith("__")
        and unicodedata.is_normalized("NFKC", text)
    )


def attributes_of(tools: Collection[str]) -> dict[str, str]:
    """The attribute by which ``MCPTools`` finds each tool, for those that have one."""
    spelt = {tool: re.sub(r"\W", "_", tool) for tool in tools}
    uses = Counter(spelt.values())
    return {
        tool: name
        for tool, name in spelt.items()
        if is_name(name) and not name.startswith("_") and (name == tool or uses[name] == 1)
    }


def literals(texts: Collection[str]) -> list[str]:
    """Text that cannot be printed is left out, so each use needs ``str`` beside these."""
    return [f'"{_escaped(text)}"' for text in texts if text.isprintable()]


def docstring(text: str, indent: str) -> list[str]:
    """``indent`` must not be empty: mypy obeys a line that starts with ``# mypy:``, even in a string."""
    lines = [_escaped(_printable(line)).rstrip() for line in text.strip().splitlines()]
    if len(lines) <= 1:
        return [f'{indent}"""{line}"""' for line in lines if line]
    return [line and indent + line for line in ('"""', *lines, '"""')]


def _printable(line: str) -> str:
    return line if line.isprintable() else "".join(char if char.isprintable() else " " for char in line)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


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
