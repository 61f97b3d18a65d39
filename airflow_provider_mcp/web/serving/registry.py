"""The published DAGs, read from their serialized form. No DAG file is imported."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from airflow.models import DagModel, DagTag
from airflow.models.dag_version import DagVersion
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import func, select

from airflow_provider_mcp.authoring.publishing import TAG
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
    newest = (
        select(DagVersion.dag_id, func.max(DagVersion.version_number).label("number"))
        .join(DagTag, (DagTag.dag_id == DagVersion.dag_id) & (DagTag.name == TAG))
        .group_by(DagVersion.dag_id)
        .subquery()
    )
    query = (
        select(SerializedDagModel.id, SerializedDagModel.dag_hash, DagVersion.bundle_version)
        .add_columns(DagModel.is_paused, DagModel.has_import_errors)
        .select_from(DagVersion)
        .join(newest, (newest.c.dag_id == DagVersion.dag_id) & (newest.c.number == DagVersion.version_number))
        .join(SerializedDagModel, SerializedDagModel.dag_version_id == DagVersion.id)
        .join(DagModel, DagModel.dag_id == DagVersion.dag_id)
        .where(~DagModel.is_stale | DagModel.has_import_errors)
        .order_by(DagVersion.dag_id)
    )
    with create_session() as session:
        rows = session.execute(query).all()
    found = [(dag, row) for row in rows if (dag := _read(row.id, f"{row.dag_hash} {row.bundle_version}"))]
    uses = Counter(dag.settings.name for dag, _ in found if dag.settings.enabled)
    readable, offers = visitor.readable_dag_ids(), []
    for dag, row in found:
        name, obstacle = dag.settings.name, None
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
    with create_session() as session:
        row = session.get(SerializedDagModel, row_id)
        if row is None or row.data is None:
            return None
        try:
            return PublishedDag.from_serialized(row.data["dag"], f"{row.dag_version_id} {content}")
        except (KeyError, TypeError, ValueError, AttributeError, MCPConfigError) as error:
            log.warning("DAG %r has the tag %r, but is not served: %r", row.dag_id, TAG, error)
            return None


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    log.warning("%s", message)
