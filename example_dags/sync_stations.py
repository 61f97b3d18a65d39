"""Rows are enriched by one tool, and a sync makes the server's records match them."""

import os
from pathlib import Path

from airflow.sdk import dag

from airflow_provider_mcp import Lookup, MCPTools, sync

demo = MCPTools("demo", catalog="demo.mcp.json")
# With several workers, name an object store, as in "s3://lake/stations".
FOLDER = Path(os.getenv("AIRFLOW_HOME", "~/airflow")).expanduser() / "stations"


@dag(tags=["example"])
def sync_stations():
    """One weather station in each city. A second run finds nothing to send."""
    places = demo.geocode.override(
        for_each=[{"name": name} for name in ("Madrid", "Oslo", "Toledo")],
        row_arguments="{address: name}",
        into="place",
        output_path=f"{FOLDER}/places.jsonl",
    ).batch()
    demo.sync(
        task_id="stations",
        for_each=places,
        key="name",
        create=sync.Call("create_station", "{name: name, lat: place.lat, lon: place.lon}", id="id"),
        update=sync.Call("move_station", "{id: _id, lat: place.lat, lon: place.lon}"),
        delete=sync.Call("delete_station", "{id: _id}"),
        lookup=Lookup("find_stations", "{name: name}", found="stations[0].id"),
        state_path=f"{FOLDER}/state",
    )


sync_stations()
