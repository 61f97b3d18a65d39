"""Fields from lines such as ``Temperature: 72``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.results.excerpts import show, unreadable
from airflow_provider_mcp.results.parsers.base import Parser, clean, names
from airflow_provider_mcp.results.parsers.field_types import FieldTypes, Types

# The colon of a time of day separates nothing.
_SEPARATOR = r"[=：]|(?<!\d):|:(?!\d\d)"
_BULLET = re.compile(r"\A[-*•]\s+")
_RULE = re.compile(r"[-=_*]{3,}|```\w*")


@dataclass(slots=True)
class _Field:
    """A line that has a key, and the lines below it that have none."""

    key: str
    first: str
    line: str
    number: int
    rest: list[str] = field(default_factory=list)
    has_prose: bool = False

    @property
    def value(self) -> str:
        return "\n".join((self.first, *self.rest)).strip()


class KeyValue(Parser):
    """
    Gives an object from lines of ``key: value`` or ``key = value``.

    A title above the first field is skipped. Any other line continues the value above it.

    :param separator: What stands between key and value. By default the first colon or equals sign.
    :param keys: The only keys that start a field, for values whose lines can look like fields. A key that
        a record lacks is None.
    :param many: Give a list of objects. A new one starts each time the first key comes again.
    :param types: Maps a field to ``int``, ``float``, ``bool``, ``date``, their names, or any callable.
    """

    def __init__(
        self,
        *,
        separator: str | None = None,
        keys: Sequence[str] | None = None,
        many: bool = False,
        types: Types | None = None,
    ) -> None:
        if separator is not None and not (isinstance(separator, str) and separator):
            raise MCPConfigError(f"separator must be a string such as ':', got {show(separator)}.")
        self._separator = re.compile(re.escape(separator) if separator else _SEPARATOR)
        self._keys = names(keys, option="keys")
        self._many = many
        self._types = FieldTypes(types)
        if self._keys:
            self._types.require(self._keys)
        super().__init__(separator=separator, keys=self._keys, many=many, types=self._types.converters)

    def __call__(self, text: str) -> Any:
        fields = self._fields(text)
        if fields and self._is_title(fields):
            del fields[0]
        if not fields:
            wanted = f"one of the keys {show(self._keys)}" if self._keys else "the form 'key: value'"
            raise unreadable(f"no line has {wanted}.", text)
        if not self._keys and (fault := self._types.missing_from({found.key: None for found in fields})):
            raise unreadable(f"{fault} If it is optional, list all the keys in keys=.", text)

        records = []
        for number, record in enumerate(self._records(fields, text), 1):
            values = dict.fromkeys(self._keys) | {key: found.value for key, found in record.items()}
            records.append(self._types.apply(values, "record", number))
        return records if self._many else records[0]

    def _fields(self, text: str) -> list[_Field]:
        fields: list[_Field] = []
        for number, line in enumerate(clean(text).split("\n"), 1):
            bare = line.strip()
            if _RULE.fullmatch(bare):
                continue
            if pair := self._split(bare):
                fields.append(_Field(*pair, line, number))
            elif fields:
                fields[-1].rest.append(line.rstrip())
                fields[-1].has_prose |= bool(bare)
        return fields

    def _split(self, line: str) -> tuple[str, str] | None:
        separator = self._separator.search(line)
        if not separator or line.startswith("://", separator.start()):
            return None
        key, value = _BULLET.sub("", line[: separator.start()].strip()), line[separator.end() :]
        if key.startswith("**"):  # Markdown, as **Key**: or as **Key:**
            value = value if key.endswith("**") else value.removeprefix("**")
            key = key.strip("* ")
        if not key or (self._keys and key not in self._keys):
            return None
        return key, value

    def _is_title(self, fields: list[_Field]) -> bool:
        """Tell a first line such as "Commit history:" from a field that is blank."""
        first = fields[0]
        if first.value or self._keys or first.key in self._types.converters:
            return False
        return sum(found.key == first.key for found in fields) == 1

    def _records(self, fields: list[_Field], text: str) -> list[dict[str, _Field]]:
        above = fields[0]
        records = [{above.key: above}]
        for found in fields[1:]:
            starts_record = found.key == fields[0].key
            if starts_record and self._many:
                records.append({})
            if earlier := records[-1].get(found.key):
                if above.has_prose and not starts_record:
                    # Running text, such as a commit message, in which a line happens to look like a field.
                    above.rest += [found.line, *found.rest]
                    continue
                advice = (
                    f"A record starts only at {fields[0].key!r}; use Regex or Template for this text."
                    if self._many
                    else "If the text holds several records, pass many=True."
                )
                where = f"on line {earlier.number} and again on line {found.number}"
                raise unreadable(f"the key {show(found.key, 100)} is {where}. {advice}", text)
            records[-1][found.key] = above = found
        return records
