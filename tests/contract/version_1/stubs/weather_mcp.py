# Written by `airflow-mcp lock --stubs`. Do not edit it: `lock` replaces it.
# ruff: noqa
# airflow-mcp stubs: {"version": 1, "catalog": "weather.mcp.json", "connection": "stored", "digest": "4b1a3f5e3fddde5d"}
# fmt: off
from airflow_provider_mcp import MCPTools

weather = MCPTools('stored', catalog='weather.mcp.json')
