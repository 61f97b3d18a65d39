"""
The one place where errors get their last wording, and the class that tells Airflow whether to retry.

Only Airflow's own exceptions stop a retry, so each of our errors has a twin that is also one of those.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from airflow_provider_mcp import exceptions
from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.client.faults import JobUnreachable, NotDefined, SharedSessionLost
from airflow_provider_mcp.client.questions import Unanswered
from airflow_provider_mcp.client.secrets import Secrets
from airflow_provider_mcp.runtime.loop_thread import Stopped
from airflow_provider_mcp.runtime.masking import MAX_MESSAGE, masked_text
from airflow_provider_mcp.runtime.task_try import TaskTry
from airflow_provider_mcp.version_compat import AirflowFailException, AirflowTaskTimeout

NOT_REPEATED = (
    "The tool may have run, so it is not called again. Check its effect, "
    "then clear the task to run it again. If repeating it is safe, set idempotent=True."
)

_KINDS: list[type[exceptions.MCPError]] = [getattr(exceptions, name) for name in exceptions.__all__]
_FINAL = {
    kind.__name__: type(kind.__name__, (kind, AirflowFailException), {"__module__": __name__})
    for kind in _KINDS
}
_NEVER_PASSING = (
    exceptions.MCPConfigError,
    exceptions.MCPArgumentError,
    exceptions.MCPAuthError,
    exceptions.MCPDriftError,
    SharedSessionLost,
    Unanswered,
)


@dataclass
class ErrorScope:
    """What an error is about."""

    conn_id: str
    call: CallState | None = None
    noun: str = "Tool"
    secrets: Secrets = field(default_factory=Secrets)

    def __str__(self) -> str:
        if self.call is None:
            return f"Connection {self.conn_id!r}"
        return f"{self.noun} {self.call.spec.tool!r} on connection {self.conn_id!r}"

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except exceptions.MCPError as error:
            if getattr(error, "is_worded", False):
                raise
            raise self.worded(error) from _users_own(error.__cause__)
        except Stopped:
            raise self.worded(self._interrupted("the task was stopped")) from None
        except AirflowTaskTimeout:
            if not self._has_written():
                raise
            raise self.worded(self._interrupted("the task ran past its execution_timeout")) from None

    def worded(self, error: exceptions.MCPError) -> exceptions.MCPError:
        kind = next(kind for kind in type(error).__mro__ if kind in _KINDS)
        cause = masked_text(str(error)[: 4 * MAX_MESSAGE], self.secrets, self.call and self.call.arguments)[
            :MAX_MESSAGE
        ]
        subject = masked_text(str(self), self.secrets)
        message = cause if isinstance(error, NotDefined) else f"{subject}: {cause}"
        is_unknown_write = kind is exceptions.MCPOutcomeUnknownError and not (
            self.call and self.call.idempotent
        )
        is_final = isinstance(error, _NEVER_PASSING) or is_unknown_write
        gap = "\n" if "\n" in cause else " "
        if isinstance(error, JobUnreachable) and self.call and self.call.handle and self.call.save:
            is_final = False
            message += gap + "It may still be running; a retry attaches to it."
        elif is_unknown_write:
            message += gap + NOT_REPEATED
        elif not is_final and self._has_written():
            is_final = True
            if (task := TaskTry.current()) and task.has_retries:
                message += gap + "The task is not retried, since it has called a tool that is not idempotent."
        worded: exceptions.MCPError = (_FINAL[kind.__name__] if is_final else kind)(message)
        worded.is_worded = True  # type: ignore[attr-defined]
        worded.leaves_job = isinstance(error, JobUnreachable)  # type: ignore[attr-defined]
        return worded

    def _has_written(self) -> bool:
        task = TaskTry.current()
        return bool(self.call and self.call.may_have_written) or bool(task and task.has_written)

    def _interrupted(self, cause: str) -> exceptions.MCPError:
        if (self.call and self.call.may_have_run) or self._has_written():
            return exceptions.MCPOutcomeUnknownError(f"{cause}, and the call was cancelled.")
        return exceptions.MCPConnectionError(f"{cause}, with no write under way that a retry could repeat.")


def reworded(error: exceptions.MCPError, opening: str) -> exceptions.MCPError:
    """Return an error that was already worded, with something in front."""
    longer = type(error)(opening + str(error))
    vars(longer).update(vars(error))
    return longer


def _users_own(cause: BaseException | None) -> BaseException | None:
    """The traceback of a user's parser or callback helps; that of our own lower layers does not."""
    return None if isinstance(cause, exceptions.MCPError) else cause


def __getattr__(name: str) -> type:
    # Pickle and Airflow's serializer find a class by its module and name.
    if name in _FINAL:
        return _FINAL[name]
    raise AttributeError(name)
