"""Parsers that turn a tool's text into fields. Any other ``callable(text)`` works in their place."""

from __future__ import annotations

from airflow_provider_mcp.results.parsers.embedded_json import Json
from airflow_provider_mcp.results.parsers.key_value import KeyValue
from airflow_provider_mcp.results.parsers.plain import Lines, Text
from airflow_provider_mcp.results.parsers.python_repr import Python
from airflow_provider_mcp.results.parsers.regex import Regex
from airflow_provider_mcp.results.parsers.table import Table
from airflow_provider_mcp.results.parsers.template import Template
from airflow_provider_mcp.results.parsers.yaml_data import Yaml

__all__ = ["Json", "KeyValue", "Lines", "Python", "Regex", "Table", "Template", "Text", "Yaml"]
