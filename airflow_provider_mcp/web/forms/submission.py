"""One request of a form."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass
class Submission:
    """A check may mend ``fields``, the request's JSON. It refuses with an ``MCPError``."""

    fields: dict[str, Any]
    # The parts of the path and of the query, by name.
    place: Mapping[str, str]
    # The fields that an edit changes. None means all.
    changed: list[str] | None = None
    # What is left to do once Airflow has accepted it.
    afterwards: Callable[[], None] | None = None

    def changes(self, name: str) -> bool:
        return name in self.fields if self.changed is None else name in self.changed
