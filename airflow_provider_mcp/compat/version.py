"""Airflow's version, and what differs with it. Outside ``compat``, code asks for a capability by its name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow import __version__ as airflow_version

_VERSION = tuple(int(part) for part in airflow_version.split(".")[:2])
AIRFLOW_V_3_2_PLUS = _VERSION >= (3, 2)
AIRFLOW_V_3_3_PLUS = _VERSION >= (3, 3)
AIRFLOW_V_3_4_PLUS = _VERSION >= (3, 4)

READS_FORM_FROM_PROVIDER_INFO = AIRFLOW_V_3_2_PLUS
CLEAR_EMPTIES_TASK_STORE = AIRFLOW_V_3_4_PLUS
# The REST API's routes use pooled async connections, which belong to the server's event loop.
ROUTES_NEED_SERVERS_LOOP = AIRFLOW_V_3_4_PLUS
TELLS_TRIGGER_OF_KILL = AIRFLOW_V_3_3_PLUS

if TYPE_CHECKING or AIRFLOW_V_3_2_PLUS:
    from airflow.sdk import conf, serde
    from airflow.sdk.exceptions import (
        AirflowFailException,
        AirflowNotFoundException,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
    )
    from airflow.sdk.observability.stats import Stats
else:
    from airflow.configuration import conf
    from airflow.exceptions import (
        AirflowFailException,
        AirflowNotFoundException,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
    )
    from airflow.serialization import serde
    from airflow.stats import Stats

LINEAGE_MODULE = "airflow.sdk.lineage" if AIRFLOW_V_3_2_PLUS else "airflow.lineage.hook"

__all__ = [
    "AIRFLOW_V_3_2_PLUS",
    "AIRFLOW_V_3_3_PLUS",
    "AIRFLOW_V_3_4_PLUS",
    "CLEAR_EMPTIES_TASK_STORE",
    "LINEAGE_MODULE",
    "READS_FORM_FROM_PROVIDER_INFO",
    "ROUTES_NEED_SERVERS_LOOP",
    "TELLS_TRIGGER_OF_KILL",
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowSensorTimeout",
    "AirflowSkipException",
    "AirflowTaskTimeout",
    "Stats",
    "conf",
    "serde",
]
