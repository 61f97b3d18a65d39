"""Whether this process has Airflow. The command loads it only to read a connection: it costs seconds."""

from __future__ import annotations

import sys


def is_airflow_loaded() -> bool:
    return "airflow" in sys.modules
