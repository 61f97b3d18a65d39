"""A resource is read as a table, a tool is mapped over its rows, and a task uses the hook."""

from airflow.sdk import dag, task

from airflow_provider_mcp import MCPHook, MCPResourceOperator, MCPToolOperator, parsers


@dag(tags=["example"])
def weather_everywhere():
    """What to wear in the coldest of three cities."""
    cities = MCPResourceOperator(
        task_id="cities",
        mcp_conn_id="demo",
        uri="demo://cities.csv",
        parser=parsers.Table(),
        select="[-3:].{location: city}",
    )
    reports = MCPToolOperator.partial(
        task_id="weather",
        mcp_conn_id="demo",
        tool="get_weather",
        parser=parsers.Template("in {city}:\nTemperature: {fahrenheit:d}°F"),
    ).expand(arguments=cities.output)

    @task
    def dress_for_the_coldest(reports):
        coldest = min(reports, key=lambda report: report["fahrenheit"])
        advice = MCPHook("demo").call_tool("what_to_wear", {"fahrenheit": coldest["fahrenheit"]})
        return f"Wear {advice.value['advice']} in {coldest['city']}."

    dress_for_the_coldest(reports.output)


weather_everywhere()
