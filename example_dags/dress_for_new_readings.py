"""A DAG that starts when the server has a new row. In ``make ui``, trigger report_reading to set it off."""

from airflow.sdk import dag, task

from airflow_provider_mcp import MCPTools, paging

demo = MCPTools("demo", catalog="demo.mcp.json")
readings = demo.list_readings.watch(
    name="new_reading",
    rows="readings",
    key="id",
    paging=paging.Cursor("cursor", next="next_cursor"),
    poll_interval=5,
)


@dag(schedule=readings.asset)
def dress_for_new_readings():
    """What to wear at each temperature that is reported."""

    @task
    def temperatures(rows):
        return [row["fahrenheit"] for row in rows]

    demo.what_to_wear.expand(fahrenheit=temperatures(readings.changes()))


@dag
def report_reading(city: str = "Oslo", fahrenheit: float = 50):
    """Add a reading on the server. dress_for_new_readings starts within seconds."""
    demo.add_reading(city=city, fahrenheit=fahrenheit)


dress_for_new_readings()
report_reading()
