"""A published DAG as a tool: its schemas, its arguments and its answer."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property, partial
from typing import Any

from airflow_provider_mcp.authoring.publishing import SETTINGS_KEY, PublishedSettings, schema_flaw
from airflow_provider_mcp.client.wire import as_object
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPOutputError
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.results.times import from_iso
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.checker import SchemaChecker
from airflow_provider_mcp.schema.geojson import MEDIA_TYPE, read_feature_collection
from airflow_provider_mcp.schema.tool import Tool

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_FORM_KEYWORDS = ("section", "values_display", "description_md")
_REQUIRED: Any = object()
_SAFE_TOOL = re.compile(r"[A-Za-z0-9_-]{1,64}")
_SAFE_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_TIMES: dict[str, tuple[Callable[[str], object], str]] = {
    "date-time": (partial(from_iso, datetime), "a date and time, such as 2026-01-31T09:30:00Z"),
    "date": (partial(from_iso, date), "a date, such as 2026-01-31"),
    "time": (time.fromisoformat, "a time, such as 09:30:00"),
}
_DATA = ("default", "enum", "const", "examples")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


@dataclass
class PublishedDag:
    dag_id: str
    version: str
    settings: PublishedSettings
    properties: dict[str, Any]
    defaults: dict[str, Any]

    @classmethod
    def from_serialized(cls, dag: dict[str, Any], version: str) -> PublishedDag:
        settings = PublishedSettings.from_text(database.default_arg_in(dag, SETTINGS_KEY))
        properties, defaults = {}, {}
        for name, schema, value, description in database.params_in(dag):
            described, default = _property_of(schema, value, description)
            properties[name] = _moved(described, name)
            if default is not _REQUIRED:
                defaults[name] = default
        return cls(dag["dag_id"], version, settings, properties, defaults)

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        required = [name for name in self.properties if name not in self.defaults]
        return {
            "type": "object",
            "properties": self.properties,
            "required": required,
            "additionalProperties": False,
        }

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        given = self.settings.output_schema
        if given is None or not self._wraps_always:
            return given and {"type": "object", **given}
        return {"type": "object", "properties": {"result": _moved(given, "result")}, "required": ["result"]}

    @cached_property
    def listed_name(self) -> str:
        return tool_name(self.settings.name)

    @cached_property
    def listed_schema(self) -> dict[str, Any]:
        properties = {
            argument_name(name): argument_schema(name, schema) for name, schema in self.properties.items()
        }
        required = list(map(argument_name, self.input_schema["required"]))
        return self.input_schema | {"properties": properties, "required": required}

    def has_answer(self, states: set[str | None]) -> bool:
        """``states`` are those of the task whose value is the answer."""
        fit = {"success", "skipped", "removed"} if self.settings.is_mapped else {"success"}
        return bool(states) and states <= fit

    def conf_of(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the run's conf: the arguments, coerced and valid, with the defaults filled in."""
        names = {argument_name(name): name for name in self.properties}
        if twice := [
            name for listed, name in names.items() if listed != name and {listed, name} <= {*arguments}
        ]:
            raise MCPArgumentError(f"argument {twice[0]!r} is given under both of its names.")
        arguments = {names.get(name, name): value for name, value in arguments.items()}
        shapes = {
            name: read_feature_collection(name, value)
            for name, value in arguments.items()
            if self.properties.get(name, {}).get("contentMediaType") == MEDIA_TYPE and value is not None
        }
        conf = self.defaults | self._preparer.prepare(arguments | dict.fromkeys(shapes, "{}")) | shapes
        for name in arguments.keys() & conf.keys():
            _check_times(name, conf[name], self.properties.get(name))
        storable, changes = make_storable(conf)
        if changes:
            raise MCPArgumentError(f"Airflow cannot store the arguments as they are: {changes[0]}")
        return dict(storable)

    def answer_of(self, value: Any) -> dict[str, Any]:
        answer = value if isinstance(value, dict) and not self._wraps_always else {"result": value}
        if self.output_schema and (
            faults := self._checker.faults(answer if self._wraps_always else value, noun="field")
        ):
            raise MCPOutputError(f"the DAG's answer does not fit its output_schema: {'; '.join(faults[:10])}")
        return answer

    @property
    def _wraps_always(self) -> bool:
        given = self.settings.output_schema
        return (
            given is not None and given.get("type", "object" if "properties" in given else None) != "object"
        )

    @cached_property
    def _preparer(self) -> ArgumentPreparer:
        return ArgumentPreparer(Tool(self.settings.name, input_schema=self.input_schema))

    @cached_property
    def _checker(self) -> SchemaChecker:
        return SchemaChecker(self.output_schema, label=f"output_schema of DAG {self.dag_id!r}")


def _check_times(name: str, value: Any, schema: Any) -> None:
    """Airflow checks a Param's ``date-time`` only if a package is installed that it does not require."""
    if not isinstance(schema, dict):
        return
    if isinstance(value, list):
        for index, item in enumerate(value):
            _check_times(f"{name}[{index}]", item, schema.get("items"))
    elif isinstance(value, dict):
        for key, member in value.items():
            _check_times(f"{name}.{key}", member, as_object(schema.get("properties")).get(key))
    elif isinstance(value, str) and value != schema.get("default") and str(schema.get("format")) in _TIMES:
        read, kind = _TIMES[schema["format"]]
        try:
            read(value.upper())
        except ValueError:
            raise MCPArgumentError(f"argument {name!r} must be {kind}, got {value[:80]!r}.") from None


def _property_of(given: dict[str, Any], default: Any, description: str | None) -> tuple[dict[str, Any], Any]:
    default = list(default) if isinstance(default, tuple) else default
    schema = {keyword: value for keyword, value in given.items() if keyword not in _FORM_KEYWORDS}
    if description := description or given.get("description_md"):
        schema["description"] = description
    if default is None:
        default = None if SchemaChecker(schema, label="Param").is_valid(None) else _REQUIRED
    elif type(default) not in _TYPES:
        default = _REQUIRED
    elif not schema.keys() & {"type", "enum", "const", "anyOf", "oneOf", "$ref"}:
        schema["type"] = _TYPES[type(default)]
    shown = default
    if schema.get("contentMediaType") == MEDIA_TYPE:
        about = f"{description or ''} A GeoJSON FeatureCollection, as a string.".lstrip()
        schema = {"type": "string", "contentMediaType": MEDIA_TYPE, "description": about}
        shown = default if default is _REQUIRED else json.dumps(default)
    return schema | ({} if shown is _REQUIRED else {"default": shown}), default


def _moved(node: Any, name: str) -> Any:
    """Return a schema whose references still hold when it becomes the property ``name``."""
    if isinstance(node, list):
        return [_moved(item, name) for item in node]
    if not isinstance(node, dict):
        return node
    moved = {keyword: _moved(value, name) for keyword, value in node.items()}
    if isinstance(target := node.get("$ref"), str) and (target == "#" or target.startswith("#/")):
        moved["$ref"] = f"#/properties/{name}{target[1:]}"
    return moved


def tool_name(name: str) -> str:
    return name if _SAFE_TOOL.fullmatch(name) else _made_safe(name)


def argument_name(name: str) -> str:
    return name if _SAFE_ARGUMENT.fullmatch(name) else _made_safe(name)


def argument_schema(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    listed = (
        {"description": str(schema.get("description", ""))} if schema_flaw(schema) else _with_items(schema)
    )
    # Errors call an argument by its own name.
    return listed if argument_name(name) == name else {"title": name} | listed


def _made_safe(name: str) -> str:
    """The digest keeps it apart from every other name, whichever DAGs come and go."""
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _with_items(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_with_items, node))
    if not isinstance(node, dict):
        return node
    mended = dict(node)
    for keyword, value in node.items():
        if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            mended[keyword] = {name: _with_items(member) for name, member in value.items()}
        elif keyword not in _DATA:
            mended[keyword] = _with_items(value)
    types = node.get("type")
    if "array" in (types if isinstance(types, list) else [types]):
        mended.setdefault("items", {})
    return mended
