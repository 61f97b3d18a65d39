"""All that another process needs to go on with a call."""

from __future__ import annotations

import json
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import asdict

from airflow_provider_mcp.client.wire import Message

DEFAULT_INTERVAL = 1.0
# A value of Airflow's task state store holds 64 KB.
_MAX_CHARACTERS = 50_000


class Handle(Struct, kw_only=True):
    """
    ``task`` is a Task of the extension and ``session_task`` one of 2025-11-25, ``vendor`` a job of
    ``JobPolling``, and ``rounds`` a request that waits for its answers.
    """

    kind: Literal["task", "session_task", "vendor", "rounds"]
    id: str = ""
    idempotent: bool = False
    interval: float = DEFAULT_INTERVAL
    peer: Message | None = None
    details: Message = field(default_factory=dict)
    # By key: the questions that a person has been asked, and the keys that have had their answer.
    asked: dict[str, Message] = field(default_factory=dict)
    answered: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{'job' if self.kind == 'vendor' else 'task'} {self.id[:100]}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def is_small(self) -> bool:
        return len(json.dumps(self.to_json(), default=str)) <= _MAX_CHARACTERS


class Suspended(Exception):
    """The call goes on elsewhere: in a trigger, or once a person has answered ``handle.asked``."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
