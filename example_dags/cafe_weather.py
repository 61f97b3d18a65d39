"""Tools of a catalog as tasks. A misspelt name or a wrong literal here is an import error."""

from airflow.sdk import dag

from airflow_provider_mcp import MCPTools, parsers, publish_as_tool

geo = MCPTools("demo", catalog="demo.mcp.json")  # Written by: airflow-mcp lock demo --no-stubs


@dag(tags=["example"])
def cafe_weather(address: str = "Sol, Madrid"):
    """The weather in the cities near an address."""
    place = geo.geocode(address=address)
    cities = geo.search_places.override(select="places[*].city")(lat=place["lat"], lon=place["lon"])
    report = parsers.Template("Temperature: {temperature:d}°F")
    publish_as_tool(geo.get_weather.override(parser=report).expand(location=cities))


cafe_weather()
