"""GeoJSON FeatureCollections (RFC 7946) as arguments."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any

from airflow_provider_mcp.exceptions import MCPArgumentError

MEDIA_TYPE = "application/geo+json"

# How many lists lie around a position.
_DEPTHS = {
    "Point": 0,
    "MultiPoint": 1,
    "LineString": 1,
    "MultiLineString": 2,
    "Polygon": 2,
    "MultiPolygon": 3,
}


def read_feature_collection(name: str, given: Any) -> dict[str, Any]:
    try:
        collection = json.loads(given) if isinstance(given, str) else given
        fault = next(_collection_faults(collection), None)
    except (ValueError, RecursionError) as error:
        fault = f"it is not JSON ({error})"
    if fault:
        raise MCPArgumentError(f"argument {name!r} must hold a GeoJSON FeatureCollection, but {fault}.")
    return dict(collection)


def _type_of(value: Any) -> str | None:
    return str(value.get("type")) if isinstance(value, dict) else None


def _collection_faults(collection: Any) -> Iterator[str]:
    if _type_of(collection) != "FeatureCollection":
        yield f"its type is {_type_of(collection)}"
    elif not isinstance(collection.get("features"), list):
        yield "it has no list of features"
    else:
        for index, feature in enumerate(collection["features"]):
            if _type_of(feature) != "Feature" or "geometry" not in feature:
                yield f"features[{index}] is not a Feature with a geometry"
            elif feature["geometry"] is not None:
                yield from (
                    f"features[{index}] has {fault}" for fault in _geometry_faults(feature["geometry"])
                )


def _geometry_faults(geometry: Any) -> Iterator[str]:
    kind = _type_of(geometry)
    if kind == "GeometryCollection" and isinstance(geometry.get("geometries"), list):
        for member in geometry["geometries"]:
            yield from _geometry_faults(member)
    elif kind in _DEPTHS:
        yield from _coordinate_faults(geometry.get("coordinates"), kind, _DEPTHS[kind])
    else:
        yield f"a geometry of the unknown type {str(kind)[:50]}"


def _coordinate_faults(value: Any, kind: str, depth: int) -> Iterator[str]:
    if not isinstance(value, list):
        yield f"coordinates that do not fit a {kind}"
    elif depth == 0:
        if len(value) < 2 or not all(type(n) in (int, float) and abs(n) < math.inf for n in value):
            yield "a position that is not [longitude, latitude]"
    else:
        for member in value:
            yield from _coordinate_faults(member, kind, depth - 1)
        if depth == 1 and kind.endswith("Polygon") and (len(value) < 4 or value[0] != value[-1]):
            yield "a ring that is not closed, or has fewer than four positions"
