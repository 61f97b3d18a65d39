"""The tools that the server scenarios of the conformance suite call."""

import time

from airflow.sdk import DAG, task

from airflow_provider_mcp import publish_as_tool


@task
def step(seconds=0.0, fails=False):
    time.sleep(seconds)
    if fails:
        raise ValueError("as asked")
    return "done"


with DAG("test_simple_text", description="Answers."):
    publish_as_tool(step())

with DAG("test_error_handling", description="Fails."):
    publish_as_tool(step(fails=True))

with DAG("test_tool_with_progress", description="Takes two steps."):
    publish_as_tool(step() >> step(0.5))
