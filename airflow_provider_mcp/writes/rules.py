"""
What becomes of a write when its task runs again. ``docs/writes.md`` tells users the same.

    NOT_RUN --noted, then sent--> UNKNOWN --the tool's result--> FINISHED
       ^                           |   |
       +------------proof----------+   +----the tool's error---> FAILED
"""

from __future__ import annotations

from collections import Counter
from enum import Enum, auto

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPOutcomeUnknownError, MCPOutputError


class Noted(Enum):
    """What the ledger holds of a call."""

    # Or a person has said to send it again.
    NOT_RUN = auto()
    UNKNOWN = auto()
    FAILED = auto()
    # It failed by a fail_if that no longer holds of its kept answer.
    MENDED = auto()
    FINISHED = auto()
    # It finished, in a batch that succeeded with failures. A clear is for those.
    BESIDE_FAILURES = auto()
    # It finished, and its result was too large or too private to keep, or a person has only said that it ran.
    UNKEPT = auto()
    # Its job went on when the try was cut off.
    JOB = auto()
    # The try gave up on its job and could not cancel it, or a mended JobPolling finds the job again.
    JOB_LEFT = auto()
    JOB_LOST = auto()


class Rerun(Enum):
    """Why the task runs again. A reset by Airflow counts as a retry."""

    RETRY = 0
    CLEAR = 1
    CLEAR_OF_SUCCESS = 2


class Verdict(Enum):
    SEND = auto()
    # The kept answer is read again.
    REPLAY = auto()
    # The job is waited for.
    ATTACH = auto()
    REFUSE = auto()
    # It is searched for, and sent only if it is not found.
    LOOK_UP = auto()


SEND, REPLAY, ATTACH, REFUSE, LOOK_UP = Verdict
# fmt: off
_TABLE = {
    #                RETRY   CLEAR   CLEAR_OF_SUCCESS
    Noted.NOT_RUN:  (SEND,   SEND,   SEND),
    Noted.UNKNOWN:  (REFUSE, SEND,   SEND),
    Noted.FAILED:   (REFUSE, SEND,   SEND),
    Noted.MENDED:   (REPLAY, REPLAY, SEND),
    Noted.FINISHED: (REPLAY, REPLAY, SEND),
    Noted.BESIDE_FAILURES: (REPLAY, REPLAY, REPLAY),
    Noted.UNKEPT:   (REFUSE, REFUSE, SEND),
    Noted.JOB:      (ATTACH, SEND,   SEND),
    Noted.JOB_LEFT: (ATTACH, ATTACH, SEND),
    Noted.JOB_LOST: (REFUSE, SEND,   SEND),
}
# fmt: on


def decide(
    noted: Noted,
    rerun: Rerun,
    *,
    once: bool = False,
    is_write: bool = True,
    has_lookup: bool = False,
    is_held: bool = False,
) -> Verdict:
    """
    What is safe to repeat is never refused, and what a retry could reuse of it ends with a clear.

    :param is_held: A person has begun to settle the writes, so their clear is no word on this one.
    """
    if has_lookup and is_write and noted is Noted.UNKNOWN:
        return LOOK_UP
    rerun = Rerun.RETRY if is_held else rerun
    verdict = _TABLE[noted][Rerun.CLEAR.value if once and rerun is Rerun.CLEAR_OF_SUCCESS else rerun.value]
    return verdict if is_write or (rerun is Rerun.RETRY and verdict is not REFUSE) else SEND


Tally = Counter[Outcome]


def has_run(writes: Tally) -> bool:
    return writes.total() > writes[Outcome.NOT_RUN]


class LedgerUnavailable(MCPConnectionError):
    """A write was held back, since the ledger's store has failed."""

    def __init__(self, message: str, hides_earlier_tries: bool = False) -> None:
        super().__init__(message)
        self.hides_earlier_tries = hides_earlier_tries


class ArgumentsChanged(MCPOutcomeUnknownError):
    pass


class Unguarded(MCPOutcomeUnknownError):
    pass


class ResultNotKept(MCPOutputError):
    pass
