# Written by `airflow-mcp lock --stubs`. Do not edit it: `lock` replaces it.
# ruff: noqa
# airflow-mcp stubs: {"version": 1, "catalog": "weather.mcp.json", "connection": "stored", "digest": "4b1a3f5e3fddde5d"}
# fmt: off
# mypy: disable-error-code="assignment, misc, override, overload-overlap, overload-cannot-match"
# pyright: reportIncompatibleMethodOverride=false, reportAssignmentType=false
# pyright: reportIncompatibleVariableOverride=false, reportOverlappingOverload=false
# pyright: reportUnusedImport=false
import builtins as _builtins
import datetime as _datetime
import typing as _typing
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager as _ContextManager
from decimal import Decimal
from enum import Enum
from os import PathLike
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, TypeVar, overload
from uuid import UUID

from airflow_provider_mcp import MCPTools
from airflow_provider_mcp.typed import Call, Output, Task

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

class _Partial_get_weather(Task):
    def __call__(self, /, *, city: _Text | _Later = ...) -> Output: ...
    def partial(self, /, *, city: _Text | _Later = ...) -> _Partial_get_weather: ...
    def expand(self, /, *, city: _List[_Text | _Later] | _Later = ...) -> Output: ...
    def extract(self, /, *, city: _Text | _Later = ...) -> Output: ...

class _Task_get_weather(_Partial_get_weather):
    def __call__(self, /, *, city: _Text | _Later) -> Output:
        """The weather in a city, in °F."""

class _Call_get_weather(Call):
    def __call__(self, /, *, city: _Text) -> Any:
        """The weather in a city, in °F."""

class _Session:
    get_weather: _Call_get_weather
    """The weather in a city, in °F."""
    @_typing.overload
    def __getitem__(self, name: _typing.Literal["get_weather"]) -> _Call_get_weather: ...
    @_typing.overload
    def __getitem__(self, name: _builtins.str) -> _typing.Any: ...

class _Tools(MCPTools):
    __getattr__: None  # Any other name is a mistake.
    get_weather: _Task_get_weather
    """The weather in a city, in °F."""
    @_typing.overload
    def __getitem__(self, name: _typing.Literal["get_weather"]) -> _Task_get_weather: ...
    @_typing.overload
    def __getitem__(self, name: _builtins.str) -> _typing.Any: ...
    def session(self, *, call_timeout: _builtins.float = 300) -> _ContextManager[_Session]:
        """Inside a task, open one session in which calls give their values at once."""

weather: _Tools
