"""Every error this provider raises. The class says whether the tool ran."""

from __future__ import annotations

__all__ = [
    "MCPArgumentError",
    "MCPAuthError",
    "MCPConfigError",
    "MCPConnectionError",
    "MCPDriftError",
    "MCPError",
    "MCPOutcomeUnknownError",
    "MCPOutputError",
    "MCPProtocolError",
    "MCPToolError",
]


class MCPError(Exception):
    """The root of this provider's errors. Raised itself, it says that a write had run before the fault."""


class MCPConfigError(MCPError):
    """A connection, an option or a name is wrong. The tool did not run."""


class MCPConnectionError(MCPError):
    """The server could not be reached or turned the request away. The tool did not run, or it only reads."""


class MCPAuthError(MCPError):
    """The server did not accept the credentials. The tool did not run."""


class MCPOutcomeUnknownError(MCPError):
    """The request was sent and no answer came. The tool may have run."""


class MCPProtocolError(MCPError):
    """The server's answer is an error of the protocol, is not MCP, or is past a limit."""


class MCPToolError(MCPError):
    """The tool ran and reported a failure."""


class MCPArgumentError(MCPError):
    """The arguments do not fit the tool's input schema. Nothing was sent."""


class MCPOutputError(MCPError):
    """The tool ran, but its result could not be checked, parsed or stored."""


class MCPDriftError(MCPError):
    """The tool differs from the catalog in a way that breaks this call. It was not called."""
