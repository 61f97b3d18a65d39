"""A sensor and a vendor's job, both waiting in the triggerer."""

from datetime import timedelta

from airflow.sdk import dag

from airflow_provider_mcp import JobPolling, MCPToolOperator, MCPToolSensor, parsers

FORECAST_JOB = JobPolling(
    status_tool="forecast_status",
    status_arguments="{job: jobId}",
    state="status",
    finished="done",
    failed="error",
    result_tool="forecast_result",
    poll_interval=1,
)


@dag(tags=["example"], default_args={"mcp_conn_id": "demo", "deferrable": True})
def long_forecast(city: str = "Madrid"):
    """A forecast for a city, once it is warm there."""
    warm = MCPToolSensor(
        task_id="warm",
        tool="get_weather",
        arguments={"location": city},
        parser=parsers.Template("Temperature: {temperature:d}°F"),
        until="temperature > `70`",
        timeout=600,
    )
    warm >> MCPToolOperator(
        task_id="forecast",
        tool="start_forecast",
        arguments={"location": city},
        job=FORECAST_JOB,
        execution_timeout=timedelta(minutes=10),
    )


long_forecast()
