"""Finer kinds of the public errors, for the client's own decisions."""

from __future__ import annotations

from typing import Any

from airflow_provider_mcp import exceptions
from airflow_provider_mcp.exceptions import (
    MCPAuthError,
    MCPConfigError,
    MCPConnectionError,
    MCPOutcomeUnknownError,
    MCPOutputError,
    MCPProtocolError,
    MCPToolError,
)

METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022


def public_class(error: BaseException) -> type[Any]:
    ours = (kind for kind in type(error).__mro__ if kind.__module__ == exceptions.__name__)
    return next(ours, type(error))


class Throttled(MCPConnectionError):
    """The server asks us to come back later."""

    def __init__(self, message: str, retry_after: float | None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(Throttled):
    """The tool says in its result that it did nothing."""


class NotDefined(MCPConfigError):
    """A connection or a tool that does not exist. The message names the connection itself."""


class SessionLost(MCPConnectionError):
    """The session is gone, or seems to be."""


class Unreachable(MCPConnectionError):
    """Asking again within seconds will not help, though a later try of the task may."""


class Unauthorized(MCPAuthError):
    """An HTTP 401 that renewing the credentials did not cure."""


class Forbidden(MCPAuthError):
    """An HTTP 403, with which gateways also turn away methods that they do not know."""


class Rejected(MCPProtocolError):
    """An HTTP 4xx answer."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class RpcError(MCPProtocolError):
    """A JSON-RPC error. ``status`` is the HTTP status that carried it, if that was not a success."""

    def __init__(self, error: Any, status: int | None = None, sender: str = "the server") -> None:
        fields = error if isinstance(error, dict) else {"message": error}
        self.code = fields.get("code")
        self.message = fields.get("message")
        self.data = fields.get("data")
        self.status = status
        detail = f" ({self.data})" if self.data else ""
        super().__init__(f"{sender} answered with error {self.code}: {self.message}{detail}")


class SharedSessionLost(Unreachable):
    """The session that several tasks share is gone, and a new one would lack its state."""


class EventsLost(MCPOutputError):
    """Some of a watch's events can never be delivered. A retry would hide that."""


class JobFailed(MCPToolError):
    """The job itself has ended without a result."""


class JobLost(MCPOutcomeUnknownError):
    """The server no longer knows the job."""


class JobUnreachable(MCPOutcomeUnknownError):
    """The job may well go on, so a retry that attaches to it does no harm."""


class Overdue(MCPOutcomeUnknownError):
    """The task's time ran out while it waited."""
