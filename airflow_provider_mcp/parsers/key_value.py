"""Fields from lines such as ``Temperature: 72``."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.parsers.base import (
    AllowEmpty,
    Parser,
    check_not_announced_as_part,
    clean,
    lines,
    names,
)
from airflow_provider_mcp.parsers.field_types import FieldTypes, Types
from airflow_provider_mcp.parsers.python_repr import USE_PYTHON, is_repr
from airflow_provider_mcp.results.error_sentences import is_only_an_error
from airflow_provider_mcp.results.excerpts import show, unreadable
from airflow_provider_mcp.results.page_notes import page_note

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
    rest: io.StringIO | None = None
    has_prose: bool = False

    def add(self, text: str) -> None:
        self.rest = self.rest or io.StringIO()
        self.rest.write(text)

    @property
    def below(self) -> str:
        return self.rest.getvalue() if self.rest else ""

    @property
    def value(self) -> str:
        return (self.first + self.below).strip()


class KeyValue(Parser):
    """
    Gives an object from lines of ``key: value`` or ``key = value``.

    A title above the first field is skipped. Any other line continues the value above it.

    :param separator: What stands between key and value. By default the first colon or equals sign.
    :param keys: The only keys that start a field, for values whose lines can look like fields. A key that
        a record lacks is None.
    :param many: Give a list of objects. A new one starts each time the first key comes again.
    :param types: Maps a field to ``int``, ``float``, ``bool``, ``date``, their names, or any callable.
    :param allow_empty: With ``many``, give ``[]`` for a text with no match: ``True`` for any text but an
        error, or a regex that the text must match.
    """

    def __init__(
        self,
        *,
        separator: str | None = None,
        keys: Sequence[str] | None = None,
        many: bool = False,
        types: Types | None = None,
        allow_empty: bool | str | re.Pattern[str] = False,
    ) -> None:
        if separator is not None and not (isinstance(separator, str) and separator):
            raise MCPConfigError(f"separator must be a string such as ':', got {show(separator)}.")
        self._separator = re.compile(re.escape(separator) if separator else _SEPARATOR)
        self._keys = names(keys, option="keys")
        self.gives_list = self._many = many
        self._empty = AllowEmpty(allow_empty, gives_list=many)
        self._types = FieldTypes(types)
        if self._keys:
            self._types.require(self._keys)
        super().__init__(
            separator=separator,
            keys=self._keys,
            many=many,
            types=self._types.converters,
            allow_empty=allow_empty,
        )

    def __call__(self, text: str) -> Any:
        cleaned = clean(text)
        if self._empty.says_no_rows(cleaned):
            return []
        if not self._keys and not self._types.converters and is_only_an_error(cleaned):
            return self._empty.no_match("it is no record. If it is one, name its keys in keys=.", text)
        fields = self._fields(_without_page_note(cleaned) if self._many else cleaned)
        first = next(fields, None)
        if first and self._is_title(first, cleaned):
            first = next(fields, None)
        if not first:
            wanted = f"one of the keys {show(self._keys)}" if self._keys else "the form 'key: value'"
            return self._empty.no_match(f"no line has {wanted}.", text)
        if is_repr(cleaned):
            raise unreadable(USE_PYTHON, text)
        if _opens_json_object(first.key, cleaned):
            raise unreadable("it is JSON. Use Json().", text)

        records = list(self._records(first, fields, text))
        if self._many:
            self._check_no_note(cleaned, first, records)
        if self._types.converters and not self._keys:
            found = {key: None for record in records for key in record}
            if fault := self._types.missing_from(found):
                raise unreadable(f"{fault} If it is optional, list all the keys in keys=.", text)
        for index, record in enumerate(records):
            values = dict.fromkeys(self._keys) | record if self._keys else record
            records[index] = self._types.apply(values, "record", index + 1)
        return records if self._many else records[0]

    def _check_no_note(self, text: str, first: _Field, records: list[dict[str, Any]]) -> None:
        """A note that records are missing would pass for a title, or for the end of the last record."""
        beside = list(islice(lines(text), first.number - 1))
        last = text.rstrip().rpartition("\n")[2]
        if not (pair := self._split(last.strip())) or pair[0] not in records[0]:
            beside.append(last)
        check_not_announced_as_part("\n".join(beside))

    def _fields(self, text: str) -> Iterator[_Field]:
        above = None
        for number, line in enumerate(lines(text), 1):
            bare = line.strip()
            if _RULE.fullmatch(bare):
                continue
            if pair := self._split(bare):
                if above:
                    yield above
                above = _Field(*pair, line, number)
            elif above:
                above.add(f"\n{line.rstrip()}")
                above.has_prose |= bool(bare)
        if above:
            yield above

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

    def _is_title(self, first: _Field, text: str) -> bool:
        """Tell a first line such as "Commit history:" from a field that is blank."""
        if first.value or self._keys or first.key in self._types.converters:
            return False
        return not any(found.key == first.key and found.number > first.number for found in self._fields(text))

    def _records(self, first: _Field, fields: Iterator[_Field], text: str) -> Iterator[dict[str, Any]]:
        keys: dict[str, str] = {}  # Records share their keys, which take as much room as the values.
        above = opening = first
        record = {first.key: ""}
        for found in fields:
            starts_record = found.key == first.key
            if found.key in record and not (starts_record and self._many):
                if starts_record or not above.has_prose:
                    raise unreadable(self._repeated(found, opening, text), text)
                # Running text, such as a commit message, in which a line happens to look like a field.
                above.add(f"\n{found.line}{found.below}")
                continue
            record[above.key] = above.value
            if starts_record:
                yield record
                record, opening = {}, found
            record[keys.setdefault(found.key, found.key) if self._many else found.key] = ""
            above = found
        record[above.key] = above.value
        yield record

    def _repeated(self, found: _Field, opening: _Field, text: str) -> str:
        numbers = (other.number for other in self._fields(clean(text)) if other.key == found.key)
        earlier = next(number for number in numbers if number >= opening.number)
        advice = (
            f"A record starts only at {opening.key!r}; use Regex or Template for this text."
            if self._many
            else "If the text holds several records, pass many=True."
        )
        where = f"on line {earlier} and again on line {found.number}"
        return f"the key {show(found.key, 100)} is {where}. {advice}"


def _without_page_note(text: str) -> str:
    above, _, last = text.rstrip().rpartition("\n\n")
    return above if above and page_note(last) else text


def _opens_json_object(key: str, text: str) -> bool:
    name = key.rpartition("{")[2].strip()
    return name.startswith('"') and bool(re.search(rf"\{{\s*+{re.escape(name)}\s*+:", text))
