"""What happened during one call, kept whether it succeeds or fails."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Attempt:
    started: float
    seconds: float
    error: str | None


@dataclass
class Trace:
    started: float = field(default_factory=time.time)
    server: str | None = None
    protocol: str | None = None
    arguments: dict[str, Any] | None = None
    idempotent: bool | None = None
    may_have_run: bool = False
    job: str | None = None
    is_job_kept: bool = False
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def may_have_written(self) -> bool:
        return self.may_have_run and not self.idempotent
