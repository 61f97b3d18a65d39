"""Operators: MCP calls as tasks."""
