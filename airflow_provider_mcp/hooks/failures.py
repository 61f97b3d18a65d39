"""
The one place where errors get their class, their last wording, and their say on Airflow's retry.

The class and the wording follow the ledger. The retry is decided apart: only Airflow's own exceptions stop
one, so each of our errors has a twin that is also one of those.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mcp import exceptions
from airflow_provider_mcp.client.call import CallState, Outcome
from airflow_provider_mcp.client.faults import EventsLost, NotDefined, SharedSessionLost, public_class
from airflow_provider_mcp.client.questions import Unanswered
from airflow_provider_mcp.compat.channel import is_airflow_loaded
from airflow_provider_mcp.hooks.loop_thread import Stopped
from airflow_provider_mcp.hooks.running import current_try, task_timeouts
from airflow_provider_mcp.secrets.connection import Secrets, writable
from airflow_provider_mcp.secrets.masking import MAX_MESSAGE, masked_text
from airflow_provider_mcp.writes.advice import NOT_REPEATED, on_clear
from airflow_provider_mcp.writes.rules import (
    ArgumentsChanged,
    LedgerUnavailable,
    ResultNotKept,
    Tally,
    Unguarded,
    has_run,
)

if TYPE_CHECKING:
    from airflow_provider_mcp.writes.ledger import Ledger

_FINAL: dict[str, type[exceptions.MCPError]] = {}
_INTERRUPTIONS = {"stop": "the task was stopped.", "timeout": "the task ran past its execution_timeout."}
_WRONG_INPUT = (
    exceptions.MCPConfigError,
    exceptions.MCPArgumentError,
    exceptions.MCPAuthError,
    exceptions.MCPDriftError,
)
_DID_NOT_RUN = (*_WRONG_INPUT, exceptions.MCPConnectionError)
_NEVER_PASSING = (
    *_WRONG_INPUT,
    ArgumentsChanged,
    ResultNotKept,
    Unguarded,
    SharedSessionLost,
    Unanswered,
    EventsLost,
)


class _Cause(Struct, frozen=True):
    """A worded error carries this, so that its task can word it again in the light of all its writes."""

    fault: type[exceptions.MCPError]
    kind: type[exceptions.MCPError]
    text: str
    is_final: bool
    interruption: str | None = None


class ErrorScope(Struct):
    """What an error is about: a connection, one call, or with ``ledger`` all the calls of an operator."""

    conn_id: str
    call: CallState | None = None
    noun: str = "Tool"
    secrets: Secrets = field(default_factory=Secrets)
    ledger: Ledger | None = None
    # For a sync, whose writes are noted in its own state.
    tally: Callable[[], Tally] | None = None

    def __str__(self) -> str:
        if self.call is None or self.tally:
            return f"Connection {self.conn_id!r}"
        return f"{self.noun} {self.call.spec.tool!r} on connection {self.conn_id!r}"

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except exceptions.MCPError as error:
            cause = getattr(error, "_cause", None)
            if cause and not (self.ledger or self.tally):
                raise
            raise self._worded(cause or self._cause_of(error)) from _users_own(error.__cause__)
        except Stopped:
            raise self._interrupted("stop") from None
        except task_timeouts() as timeout:
            worded = self._interrupted("timeout")
            if self._writes()[Outcome.UNKNOWN] or _has_hook_written():
                raise worded from None
            # It stays Airflow's own, which no "except Exception" swallows. Airflow names only the process.
            timeout.args = worded.args
            raise

    def _interrupted(self, by: str) -> exceptions.MCPError:
        is_sent = _has_hook_written() or any(call.outcome is Outcome.UNKNOWN for call in self._calls())
        kind = exceptions.MCPOutcomeUnknownError if is_sent else exceptions.MCPConnectionError
        return self._worded(replace(self._cause_of(kind(_INTERRUPTIONS[by])), interruption=by))

    def _cause_of(self, fault: exceptions.MCPError) -> _Cause:
        arguments = self.call and self.call.arguments
        text = masked_text(str(fault)[: 4 * MAX_MESSAGE], self.secrets, arguments)[:MAX_MESSAGE]
        if not isinstance(fault, NotDefined):
            text = f"{masked_text(str(self), self.secrets)}: {text}"
        kind = public_class(fault)
        if isinstance(fault, LedgerUnavailable) and fault.hides_earlier_tries:
            kind = exceptions.MCPOutcomeUnknownError
        return _Cause(type(fault), kind, text, isinstance(fault, _NEVER_PASSING))

    def _worded(self, cause: _Cause) -> exceptions.MCPError:
        writes, calls, kind = self._writes(), self._calls(), cause.kind
        if kind in _DID_NOT_RUN and has_run(writes):
            kind = exceptions.MCPOutcomeUnknownError if writes[Outcome.UNKNOWN] else exceptions.MCPError
        elif kind is exceptions.MCPOutcomeUnknownError and calls and all(map(_is_plain_read, calls)):
            kind = kind if has_run(writes) or _has_hook_written() else exceptions.MCPConnectionError
        is_refused = bool(calls) and all(map(_is_refused_on_retry, calls))
        cause = replace(cause, is_final=cause.is_final or is_refused or _has_hook_written())
        message = cause.text
        for advice in filter(None, (_on_cancelled_jobs(calls), self._advice(writes))):
            message += (
                "\n" if "\n" in message else " " if message.endswith((".", "!", "?")) else ". "
            ) + advice
        error = (_final(kind.__name__) if cause.is_final and is_airflow_loaded() else kind)(message)
        vars(error)["_cause"] = cause
        return error

    def _advice(self, writes: Tally) -> str | None:
        if self.ledger:
            if self.ledger.is_unreadable:
                return "An earlier try may have sent it."
            is_left = any(call.is_job_left and call.idempotent for call in self.ledger.calls)
            return (
                "The job was not cancelled, and a retry attaches to it." if is_left else on_clear(self.ledger)
            )
        if self.tally or (self.call and self.call.keeper):
            return None  # Its operator has the last word.
        if writes[Outcome.UNKNOWN]:
            return NOT_REPEATED
        if (task := current_try()) and task.ledger.has_hook_written and task.has_retries:
            return "The task is not retried, since it has called a tool that is not idempotent."
        return None

    def _calls(self) -> Sequence[CallState]:
        return (self.ledger and self.ledger.calls) or ([self.call] if self.call else [])

    def _writes(self) -> Tally:
        if self.ledger:
            return self.ledger.writes()
        if self.tally:
            return self.tally()
        return Counter(call.outcome for call in self._calls() if call.may_have_written)


def reworded(error: exceptions.MCPError, opening: str) -> exceptions.MCPError:
    """Return the error with something in front."""
    longer = type(error)(opening + str(error))
    if cause := getattr(error, "_cause", None):
        vars(longer)["_cause"] = replace(cause, text=opening + cause.text)
    return longer


def fault_class_of(error: exceptions.MCPError) -> type[exceptions.MCPError]:
    """What went wrong, for an error whose own class says whether the tool ran."""
    cause: _Cause | None = getattr(error, "_cause", None)
    return cause.fault if cause else type(error)


def interruption_in(error: BaseException) -> str | None:
    """Whether a "stop" or a "timeout" has ended the call, which its error's class does not say."""
    cause: _Cause | None = getattr(error, "_cause", None)
    return cause.interruption if cause else None


def _on_cancelled_jobs(calls: Sequence[CallState]) -> str | None:
    if not (count := sum(call.is_job_cancelled for call in calls)):
        return None
    return "The job was cancelled." if len(calls) == 1 else f"Jobs that were cancelled: {count}."


def _is_refused_on_retry(call: CallState) -> bool:
    is_kept = call.keeper is not None and (call.outcome is Outcome.FINISHED or call.has_job)
    return call.may_have_written and not is_kept and not (call.is_lost and call.spec.has_lookup)


def _is_plain_read(call: CallState) -> bool:
    """Whether it ran makes no difference to anybody."""
    return call.only_reads and call.idempotent is not False and not call.job_name


def _has_hook_written() -> bool:
    task = current_try()
    return bool(task and task.ledger.has_hook_written)


def _users_own(cause: BaseException | None) -> BaseException | None:
    """The traceback of a user's parser or callback helps; that of our own lower layers does not."""
    link = cause
    while link and writable(str(link)) == str(link):
        link = link.__cause__ or link.__context__
    return None if link or isinstance(cause, exceptions.MCPError) else cause


def _final(name: str) -> type[exceptions.MCPError]:
    from airflow_provider_mcp.compat.version import AirflowFailException

    bases = getattr(exceptions, name), AirflowFailException
    return _FINAL.get(name) or _FINAL.setdefault(name, type(name, bases, {"__module__": __name__}))


def __getattr__(name: str) -> type:
    # Pickle and Airflow's serializer find a class by its module and name.
    if name in exceptions.__all__:
        return _final(name)
    raise AttributeError(name)
