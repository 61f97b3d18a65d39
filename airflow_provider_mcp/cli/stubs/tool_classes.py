"""The classes that type one tool: as a task, as a task after ``partial()``, and as a call in a session."""

from __future__ import annotations

import json

from airflow_provider_mcp.cli.stubs.hints import hint_of, item_of
from airflow_provider_mcp.cli.stubs.spelling import docstring, is_name
from airflow_provider_mcp.schema.argument_paths import declared_names
from airflow_provider_mcp.schema.outline import Field, outline
from airflow_provider_mcp.schema.references import flatten
from airflow_provider_mcp.schema.tool import Tool

# Checkers do not read the keys of **{"from": x}, and would hold x against every other parameter.
# So a second signature takes such calls, and only those: nothing but ** can fill this parameter.
_UNPACKED = "_unpacked: Any"
_MORE = "**_more: Any"
_OUR_PARAMETERS = ("_self", "_unpacked", "_more")


class ToolClasses:
    """``label`` ends the classes' names, and is unique in the file."""

    def __init__(self, tool: Tool, label: str) -> None:
        self.tool = tool
        self.task, self.call = f"_Task_{label}", f"_Call_{label}"
        self._root = root = tool.input_schema
        self._fields = outline(root)
        self._named = [one for one in self._fields if is_name(one.name) and one.name not in _OUR_PARAMETERS]
        self._is_open = not declared_names(tool) and (
            bool(self._fields) or flatten(root, root).get("additionalProperties") is not False
        )
        self._partial = f"_Partial_{label}" if any(one.required for one in self._fields) else self.task

    def lines(self) -> list[str]:
        docs = self._docs()
        hints = [hint_of(field, self._root, in_task=True) for field in self._named]
        plain = [hint_of(field, self._root, in_task=False) for field in self._named]
        lists = [f"_List[{hint}] | _Later" for hint in hints]
        lines = [
            f"class {self._partial}(Task):",
            *self._method("__call__", hints, "Output", docs=docs * (self._partial == self.task)),
            *self._method("partial", hints, self._partial),
            *self._method("expand", lists, "Output"),
            # Paging or an increment may set a required argument.
            *self._method("extract", hints, "Output"),
            "",
        ]
        if self._partial != self.task:
            lines += [f"class {self.task}({self._partial}):"]
            lines += [*self._method("__call__", hints, "Output", complete=True, docs=docs), ""]
        lines += [f"class {self.call}(Call):"]
        return [*lines, *self._method("__call__", plain, "Any", complete=True, docs=docs), ""]

    def _method(
        self, name: str, hints: list[str], returns: str, *, complete: bool = False, docs: str = ""
    ) -> list[str]:
        keywords = [
            f"{field.name}: {hint}{'' if complete and field.required else ' = ...'}"
            for field, hint in zip(self._named, hints, strict=True)
        ]
        unnamed = [field for field in self._fields if field not in self._named]
        if complete and any(field.required for field in unnamed):
            keywords.append(_UNPACKED)
        lines = self._signature(name, keywords + [_MORE] * self._is_open, returns, docs)
        if not unnamed:
            return lines
        return ["    @overload", *lines, "    @overload", *self._signature(name, [_UNPACKED, _MORE], returns)]

    def _signature(self, name: str, keywords: list[str], returns: str, docs: str = "") -> list[str]:
        own = "_self" if any(field.name == "self" for field in self._named) else "self"
        star = ["*"] * (keywords not in ([], [_MORE]))
        head = f"    def {name}({', '.join([own, '/', *star, *keywords])}) -> {returns}:"
        body = docstring(docs, " " * 8)
        return [head, *body] if body else [f"{head} ..."]

    def _docs(self) -> str:
        arguments = [
            f":param {field.name}: {about}"
            for field in self._fields
            if (about := self._about(field)) or field not in self._named
        ]
        return "\n".join([self.tool.description.strip(), "", *arguments])

    def _about(self, field: Field) -> str:
        sentences = [" ".join(field.description.split())]
        if (default := field.schema.get("default")) is not None:
            sentences.append(f"Default: {json.dumps(default, ensure_ascii=False)}.")
        inner = item_of(field, self._root) if "array" in field.types else field
        if isinstance(members := inner.schema.get("properties"), dict) and members:
            sentences.append(f"Fields: {', '.join(members)}.")
        return " ".join(filter(None, sentences))
