"""What a task has read and written, in OpenLineage's terms. Only its provider makes this load."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from airflow.providers.openlineage.extractors import OperatorLineage
from airflow.providers.openlineage.utils.utils import translate_airflow_asset
from airflow.sdk import Asset
from openlineage.client.event_v2 import Dataset

from airflow_provider_mcp.assets.mcp import tool_dataset
from airflow_provider_mcp.hooks.task_try import TaskTry

MAX_FILES_IN_FOLDER = 100
_SCHEMES = {"gcs": "gs", "s3a": "s3", "s3n": "s3"}


def lineage_of(ti: Any, inlets: Iterable[Any], outlets: Iterable[Any]) -> OperatorLineage[Any, Any]:
    # OpenLineage looks at inlets and outlets only if the operator names nothing.
    inputs, outputs = _declared(inlets), _declared(outlets)
    if task := TaskTry.of(ti):
        for (conn_id, tool), only_reads in task.tools.items():
            (inputs if only_reads else outputs).append(tool_dataset(conn_id, tool))
        inputs += map(file_dataset, sorted(task.sources))
        for folder, uris in task.files.items():
            outputs += map(file_dataset, sorted(uris) if len(uris) <= MAX_FILES_IN_FOLDER else [folder])
    return OperatorLineage(inputs=_unique(inputs), outputs=_unique(outputs))


def file_dataset(uri: str) -> Dataset:
    scheme, _, path = uri.partition("://")
    if scheme in ("file", "local"):
        return Dataset(namespace="file", name=path)
    authority, _, key = path.partition("/")
    bucket = authority.rpartition("@")[2]
    return Dataset(namespace=f"{_SCHEMES.get(scheme, scheme)}://{bucket}", name=key or "/")


def _declared(entries: Iterable[Any]) -> list[Dataset]:
    found = (translate_airflow_asset(one, None) if isinstance(one, Asset) else one for one in entries)
    return [dataset for dataset in found if isinstance(dataset, Dataset)]


def _unique(datasets: list[Dataset]) -> list[Dataset]:
    return list({(dataset.namespace, dataset.name): dataset for dataset in datasets}.values())
