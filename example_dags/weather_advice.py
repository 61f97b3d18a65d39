"""One tool's text becomes fields, and a field becomes the next tool's argument."""

from airflow.sdk import dag

from airflow_provider_mcp import MCPToolOperator, parsers


@dag(tags=["example"])
def weather_advice(city: str = "New York"):
    """What to wear in a city today."""
    weather = MCPToolOperator(
        task_id="weather",
        mcp_conn_id="demo",
        tool="get_weather",
        arguments={"location": "{{ params.city }}"},
        parser=parsers.Template(
            "Current weather in {location}:\nTemperature: {temperature:d}°F\nConditions: {conditions}"
        ),
    )
    MCPToolOperator(
        task_id="advice",
        mcp_conn_id="demo",
        tool="what_to_wear",
        arguments={"fahrenheit": weather.output["temperature"]},
    )


weather_advice()
