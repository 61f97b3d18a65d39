"""Parsers that turn a tool's text into fields. Any other ``callable(text)`` works in their place."""

from __future__ import annotations

from airflow_provider_mcp.parsers.embedded_json import Json
from airflow_provider_mcp.parsers.key_value import KeyValue
from airflow_provider_mcp.parsers.plain import Lines, Text
from airflow_provider_mcp.parsers.python_repr import Python
from airflow_provider_mcp.parsers.regex import Regex
from airflow_provider_mcp.parsers.table.parser import Table
from airflow_provider_mcp.parsers.template import Template
from airflow_provider_mcp.parsers.yaml_data import Yaml

__all__ = ["Json", "KeyValue", "Lines", "Python", "Regex", "Table", "Template", "Text", "Yaml"]
