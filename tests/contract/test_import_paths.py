"""Serialized DAGs, trigger rows, stored errors and entry points name these, so they can never move."""

import pkgutil

import pytest

PATHS = (
    "operators.tool:MCPToolOperator",
    "operators.batch:MCPBatchOperator",
    "operators.sync:MCPSyncOperator",
    "triggers.pause:MCPPauseTrigger",
    "operators.resource:MCPResourceOperator",
    "operators.extract:MCPExtractOperator",
    "operators.changes:MCPChangesOperator",
    "operators.link:MCPCallLink",
    "sensors.tool:MCPToolSensor",
    "triggers.job:MCPJobTrigger",
    "triggers.sensor:MCPSensorTrigger",
    "triggers.watch:MCPWatchTrigger",
    "authoring.operators:CatalogToolOperator",
    "authoring.operators:CatalogExtractOperator",
    "authoring.operators:CatalogBatchOperator",
    "authoring.operators:FormToolOperator",
    "authoring.shared_session:OpenSessionOperator",
    "authoring.shared_session:CloseSessionOperator",
    "hooks.mcp:MCPHook",
    "hooks.failures:MCPOutcomeUnknownError",
    "web.plugin:MCPPlugin",
    "cli.main:main",
)


@pytest.mark.parametrize("path", PATHS)
def test_name_is_where_it_was_released(path):
    found = pkgutil.resolve_name(f"airflow_provider_mcp.{path}")
    assert f"{found.__module__}:{found.__name__}" == f"airflow_provider_mcp.{path}"


@pytest.mark.parametrize("path", ["operators.tool:MCPToolOperator", "sensors.tool:MCPToolSensor"])
def test_deferred_task_finds_its_method(path):
    assert callable(pkgutil.resolve_name(f"airflow_provider_mcp.{path}").execute_complete)
