"""The published DAGs, read from their serialized form. No DAG file is imported."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from airflow_provider_mcp.authoring.publishing import TAG
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.web.access import Visitor
from airflow_provider_mcp.web.serving.published import PublishedDag

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Offer:
    """``obstacle`` says why it cannot be run just now."""

    dag: PublishedDag
    obstacle: str | None
    has_name_clash: bool


def offers_to(visitor: Visitor) -> list[Offer]:
    """Return the published DAGs that the visitor may read, disabled ones too."""
    rows = database.tagged_dags(TAG)
    found = [(dag, row) for row in rows if (dag := _read(row.id, f"{row.dag_hash} {row.bundle_version}"))]
    uses = Counter(dag.listed_name for dag, _ in found if dag.settings.enabled)
    readable, offers = visitor.readable_dag_ids(), []
    for dag, row in found:
        name, obstacle = dag.listed_name, None
        if has_name_clash := dag.settings.enabled and uses[name] > 1:
            obstacle = f"{uses[name]} DAGs are published as {name!r}. Give each its own name."
            _warn_once(obstacle)
        elif row.has_import_errors:
            obstacle = f"The file of DAG {dag.dag_id!r} has an import error."
        elif row.is_paused:
            obstacle = f"DAG {dag.dag_id!r} is paused. Unpause it in Airflow."
        if dag.dag_id in readable:
            offers.append(Offer(dag, obstacle, has_name_clash))
    return offers


@lru_cache(maxsize=4096)
def _read(row_id: object, content: str) -> PublishedDag | None:
    if (serialized := database.serialized_dag(row_id)) is None:
        return None
    dag_id, version_id, data = serialized
    try:
        return PublishedDag.from_serialized(data["dag"], f"{version_id} {content}")
    except (KeyError, TypeError, ValueError, AttributeError, MCPConfigError) as error:
        log.warning("DAG %r has the tag %r, but is not served: %r", dag_id, TAG, error)
        return None


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    log.warning("%s", message)
