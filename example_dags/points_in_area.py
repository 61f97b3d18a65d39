"""A DAG that agents call as the tool ``points_in_area``."""

from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_provider_mcp import geojson_param, publish_as_tool


def collection(*features):
    return {"type": "FeatureCollection", "features": list(features)}


def feature(kind, coordinates, **properties):
    return {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": kind, "coordinates": coordinates},
    }


def is_inside(point, rings):
    """A ray from an inner point crosses the rings, holes included, an odd number of times."""
    x, y = point[:2]
    edges = [(ring[i], ring[i + 1]) for ring in rings for i in range(len(ring) - 1)]
    spanning = [(a, b) for a, b in edges if (a[1] > y) != (b[1] > y)]
    return sum(x < a[0] + (y - a[1]) * (b[0] - a[0]) / (b[1] - a[1]) for a, b in spanning) % 2 == 1


def geometries(features, kind):
    return [
        (found, found["geometry"]["coordinates"])
        for found in features
        if (found["geometry"] or {}).get("type") == kind
    ]


CENTRAL_SPAIN = collection(feature("Polygon", [[[-5, 39], [-2.5, 39.3], [-2.8, 41], [-4.6, 41.2], [-5, 39]]]))
CITIES = collection(
    feature("Point", [-3.70, 40.42], name="Madrid"),
    feature("Point", [-4.03, 39.86], name="Toledo"),
    feature("Point", [2.17, 41.39], name="Barcelona"),
)

with DAG(
    "points_in_area",
    description="Find the points that lie inside an area.",
    params={
        "area": geojson_param(CENTRAL_SPAIN, "The polygons of the area."),
        "points": geojson_param(CITIES, "The points to test."),
        "limit": 100,
    },
    tags=["example"],
):

    @task
    def select_points(params):
        area = params["area"]["features"]
        polygons = [rings for _, rings in geometries(area, "Polygon")]
        polygons += [rings for _, parts in geometries(area, "MultiPolygon") for rings in parts]
        points = geometries(params["points"]["features"], "Point")
        inside = [point for point, place in points if any(is_inside(place, rings) for rings in polygons)]
        return collection(*inside[: params["limit"]])

    publish_as_tool(select_points(), reuse_for=timedelta(minutes=10))
