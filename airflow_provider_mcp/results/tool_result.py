"""From a server's answer to a :class:`ToolResult` and its default value."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError, MCPToolError
from airflow_provider_mcp.results.excerpts import cut, show
from airflow_provider_mcp.results.json_text import container_or_text, to_json
from airflow_provider_mcp.schema.checker import SchemaChecker
from airflow_provider_mcp.schema.tool import wraps_result

_MAX_ERROR_CHARS = 4000


class _LazyText:
    """A text field that, given None, is the structured content as JSON, written only if someone reads it."""

    def __get__(self, result: ToolResult | None, owner: type | None = None) -> str:
        if result is None:
            return ""  # Dataclasses ask the class for the field's default.
        text: str | None = vars(result)["text"]
        if text is None:
            text = vars(result)["text"] = _as_text(result.structured)
        return text

    def __set__(self, result: ToolResult, text: str | None) -> None:
        vars(result)["text"] = text


@dataclass(frozen=True, repr=False)
class ToolResult:
    """
    What a tool returned.

    :param value: The structured content, or else the text. Text that is a JSON object or array is parsed.
    :param text: The text blocks and embedded text resources, joined by newlines. Without any, the one
        string that the structured content wraps, or else its JSON.
    :param structured: ``structuredContent`` as it was sent, or None.
    :param content: The content blocks as they were sent.
    """

    value: Any
    text: _LazyText = _LazyText()
    structured: Any = None
    content: list[dict[str, Any]] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"ToolResult(value={show(self.value, 200)}, blocks={len(self.content)})"


class ResultReader:
    """
    Reads the results of one tool.

    :param output_schema: The tool's ``outputSchema``, if it has one.
    :param tool_name: Names the tool in warnings about that schema.
    """

    def __init__(self, output_schema: dict[str, Any] | None, *, tool_name: str) -> None:
        label = f"Output schema of tool {tool_name!r}"
        self._checker = SchemaChecker(output_schema, label=label) if output_schema else None
        self._wraps_result = wraps_result(output_schema)

    def read(self, raw: dict[str, Any], *, validate_output: bool = True) -> ToolResult:
        """Turn the result of ``tools/call`` into a :class:`ToolResult`, or raise the failure it reports."""
        content = _blocks(raw.get("content"))
        texts = _texts(content)
        text = "\n".join(texts)
        structured = raw.get("structuredContent")

        if reports_error(raw):
            text = error_text(raw)
            raise MCPToolError(f"the tool reported an error: {cut(text, _MAX_ERROR_CHARS) or '(no text)'}")

        if "structuredContent" not in raw or (structured is None and not self._null_is_meant(text)):
            return ToolResult(_value_of_texts(texts, text), text, None, content)

        if validate_output:
            self._check(structured)
        if _repeats_blocks(structured, content):
            return ToolResult(_value_of_texts(texts, text), text, structured, content)
        value = structured
        if self._wraps_result and isinstance(value, dict) and value.keys() == {"result"}:
            value = value["result"]
        if isinstance(value, str):
            value = container_or_text(value)
        return ToolResult(value, text or None, structured, content)

    def _null_is_meant(self, text: str) -> bool:
        # Many servers write null for a field that they did not set, and put their answer in the text.
        if text in ("", "null"):
            return True
        return self._checker is not None and not self._checker.faults(None)

    def _check(self, structured: Any) -> None:
        if self._checker and (faults := self._checker.faults(structured, noun="field")):
            listed = "; ".join(fault.rstrip(".") for fault in faults)
            raise MCPOutputError(
                f"the result does not fit the tool's output schema: {listed}. "
                "Pass validate_output=False to accept it as it is."
            )


def reports_error(raw: dict[str, Any]) -> bool:
    return raw.get("isError") in (True, "true")


def read_resource_result(raw: dict[str, Any]) -> ToolResult:
    """Turn the result of ``resources/read`` into a :class:`ToolResult` of embedded resources."""
    content = [{"type": "resource", "resource": item} for item in _blocks(raw.get("contents"))]
    texts = _texts(content)
    text = "\n".join(texts)
    return ToolResult(_value_of_texts(texts, text), text, None, content)


def texts_of(result: ToolResult) -> tuple[list[str], list[str]]:
    """The texts of the text blocks, and those of the embedded resources."""
    is_resource = [block.get("type") == "resource" for block in result.content]
    blocks = [block for block, flag in zip(result.content, is_resource, strict=True) if not flag]
    return _texts(blocks), _texts(list(compress(result.content, is_resource)))


def is_value_from_text(result: ToolResult) -> bool:
    return result.structured is None or _repeats_blocks(result.structured, result.content)


def error_text(raw: dict[str, Any]) -> str:
    text, structured = "\n".join(_texts(_blocks(raw.get("content")))), raw.get("structuredContent")
    return text if text or structured is None else _as_text(structured)


def text_holder(block: dict[str, Any]) -> dict[str, Any] | None:
    """Return the part of a block that has its ``text``, or None if the block is not text."""
    kind = block.get("type", "text")
    if kind == "text":
        return block
    resource = block.get("resource")
    if kind != "resource" or not isinstance(resource, dict) or resource.get("text") is None:
        return None
    # Servers that write every field send an empty text beside a blob.
    return None if resource.get("blob") and not resource["text"] else resource


def _blocks(content: Any) -> list[dict[str, Any]]:
    """Return a list of blocks, also where a server sent one block, or bare values, in its place."""
    items = content if isinstance(content, list) else [content]
    return [
        item if isinstance(item, dict) else {"type": "text", "text": item}
        for item in items
        if item is not None
    ]


def _repeats_blocks(structured: Any, content: list[dict[str, Any]]) -> bool:
    """The SDKs wrap whatever a tool returns, even if that is the content blocks themselves."""
    if isinstance(structured, dict) and structured.keys() in ({"result"}, {"content"}):
        (structured,) = structured.values()
    copies = structured if isinstance(structured, list) else [structured]
    if not content or len(copies) != len(content) or not all(isinstance(copy, dict) for copy in copies):
        return False
    kinds = [[block.get("type", "") for block in blocks] for blocks in (copies, content)]
    return all(kinds[0]) and kinds[0] == kinds[1] and _texts(copies) == _texts(content)


def _texts(content: list[dict[str, Any]]) -> list[str]:
    found = (holder.get("text") for holder in map(text_holder, content) if holder)
    return [text if isinstance(text, str) else _json(text) for text in found if text is not None]


def _value_of_texts(texts: list[str], joined: str) -> Any:
    if len(texts) < 2:
        return container_or_text(joined)
    # The SDKs send a list as one block for each item.
    items = []
    for text in texts:
        item = container_or_text(text)
        if isinstance(item, str):
            return container_or_text(joined)
        items.append(item)
    return items


def _as_text(structured: Any) -> str:
    only = structured
    if isinstance(structured, dict) and len(structured) == 1:
        (only,) = structured.values()
    return only if isinstance(only, str) else _json(structured)


def _json(value: Any) -> str:
    try:
        return to_json(value)
    except RecursionError:
        raise MCPOutputError("the result is nested too deeply to be written as text.") from None
