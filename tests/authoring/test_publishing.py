import json

import pytest
from airflow.sdk import Param, dag, task

from airflow_provider_mcp import geojson_param, publish_as_tool
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError
from airflow_provider_mcp.web.serving.published import PublishedDag
from tests.dag_runs import new_dag, serialized


@task
def answer():
    return 1


def served(built):
    return PublishedDag.from_serialized(json.loads(json.dumps(serialized(built)))["dag"], "1")


def with_params(**params):
    with new_dag(description="Answers.", params=params) as built:
        publish_as_tool(answer())
    return served(built)


def test_name_description_and_arguments_come_from_the_decorated_function():
    @dag
    def lookup(city: str = "Oslo", days: int = 3, exact: bool = False):
        """Looks a city up."""
        publish_as_tool(answer())

    built = lookup()
    tool = served(built)
    assert (tool.settings.name, tool.settings.description, built.task_ids) == (
        "lookup",
        "Looks a city up.",
        ["answer"],
    )
    assert [field["type"] for field in tool.properties.values()] == ["string", "integer", "boolean"]
    assert tool.conf_of({"days": 5}) == {"city": "Oslo", "days": 5, "exact": False}


def test_only_params_without_a_usable_default_are_required():
    tool = with_params(
        bare=Param(type="string"),
        null_but_not_nullable=Param(None, type="string"),
        nullable=Param(None, type=["null", "string"], section="More"),
        anything=None,
        listed=[{"a": 1}],
        area=geojson_param(),
    )
    assert tool.input_schema["required"] == ["bare", "null_but_not_nullable", "area"]
    assert tool.properties["nullable"] == {"type": ["null", "string"], "default": None}
    assert tool.properties["listed"] == {"type": "array", "default": [{"a": 1}]}
    assert tool.properties["area"]["type"] == "string"


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        ({"type": "Circle"}, "unknown type Circle"),
        ({"type": "Point", "coordinates": ["1", 2]}, "not \\[longitude, latitude\\]"),
        ({"type": "Polygon", "coordinates": [[0, 0], [1, 1]]}, "do not fit a Polygon"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1]]]}, "not closed"),
    ],
)
def test_broken_geometry_is_named(geometry, cause):
    area = {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": geometry}]}
    with pytest.raises(MCPArgumentError, match=rf"'area'.*features\[0\] has .*{cause}"):
        with_params(area=geojson_param()).conf_of({"area": json.dumps(area)})


def test_references_of_a_wrapped_output_schema_still_hold():
    schema = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
    with new_dag(description="Answers.") as built:
        publish_as_tool(answer(), output_schema=schema)
    assert served(built).answer_of([1]) == {"result": [1]}
    with pytest.raises(Exception, match="must be an integer"):
        served(built).answer_of(["one"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"description": " "}, "need a description"),
        ({"name": "my tool"}, "ASCII letters"),
        ({"name": "cancel_job"}, "is taken"),
        ({"mode": "later"}, "'sync' or 'async'"),
        ({"reuse_for": 60}, "must be a timedelta"),
        ({"output_schema": {"type": "text"}}, "not a valid JSON Schema"),
        ({}, "called twice"),
    ],
)
def test_mistake_is_an_import_error(options, cause):
    with new_dag(), pytest.raises(MCPConfigError, match=cause):
        [publish_as_tool(answer(), **{"description": "Answers."} | options) for _ in range(2)]
