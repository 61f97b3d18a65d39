"""Every page of a list tool goes into a file, and each later run gets only what is new."""

import json
import tempfile

from airflow.sdk import ObjectStoragePath, dag, task

from airflow_provider_mcp import Incremental, MCPTools, paging

demo = MCPTools("demo", catalog="demo.mcp.json")


@dag(tags=["example"], max_active_runs=1)
def new_readings():
    """The warmest of the readings that have come since the last run."""
    readings = demo.list_readings.override(
        rows="readings",
        paging=paging.Cursor("cursor", next="next_cursor"),
        incremental=Incremental("since", field="taken_at", key="id"),
        # On a cluster, name an object store that every worker reaches.
        output_path=tempfile.gettempdir() + "/airflow-mcp-demo/{{ run_id }}.jsonl",
        skip_if_empty=True,
    ).extract()

    @task
    def warmest(uri):
        with ObjectStoragePath(uri).open() as lines:
            return max(map(json.loads, lines), key=lambda reading: reading["fahrenheit"])

    warmest(readings["uri"])


new_readings()
