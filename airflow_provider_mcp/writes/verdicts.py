"""What the ledger reports: its count of the writes, and its reasons to refuse one."""

from __future__ import annotations

from collections import Counter

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPOutcomeUnknownError, MCPOutputError

Tally = Counter[Outcome]


class LedgerUnavailable(MCPConnectionError):
    """A write was held back, since the ledger's store has failed."""

    def __init__(self, message: str, hides_earlier_tries: bool = False) -> None:
        super().__init__(message)
        self.hides_earlier_tries = hides_earlier_tries


class ArgumentsChanged(MCPOutcomeUnknownError):
    pass


class ResultNotKept(MCPOutputError):
    pass


class AlreadyDone(Exception):
    """An earlier try has finished the write and accepted its result, of which the task keeps nothing."""


def has_run(writes: Tally) -> bool:
    return writes.total() > writes[Outcome.NOT_RUN]
