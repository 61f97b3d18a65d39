"""A list that waits on the worker's disk."""

from __future__ import annotations

import os
import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from airflow_provider_mcp.results.json_text import from_json, to_json_lines

T = TypeVar("T")


class Spool(Generic[T]):
    """Its places may be filled in any order. One that is empty gives None."""

    def __init__(self, values: Iterable[T] = ()) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._starts, self._sizes, self._end = array("q"), array("I"), 0
        for value in values:
            self.append(value)

    def append(self, value: T) -> None:
        self[len(self._starts)] = value

    def __len__(self) -> int:
        return len(self._starts)

    def __setitem__(self, index: int, value: T) -> None:
        if (missing := index + 1 - len(self._starts)) > 0:
            self._starts.extend([0] * missing)
            self._sizes.extend([0] * missing)
        data = packed(value)
        if os.pwrite(self._file.fileno(), data, self._end) < len(data):
            raise OSError("the worker's temporary folder is full")
        self._starts[index], self._sizes[index] = self._end, len(data)
        self._end += len(data)

    def __getitem__(self, index: int) -> Any:
        if index >= len(self._starts) or not self._sizes[index]:
            return None
        return pickle.loads(os.pread(self._file.fileno(), self._sizes[index], self._starts[index]))

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def __del__(self) -> None:
        self._file.close()


def packed(value: Any) -> bytes:
    """Only for this process to read back."""
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):  # A parser's class that a function defines.
        return pickle.dumps(from_json(to_json_lines([value]).decode()))
