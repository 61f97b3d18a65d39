"""What a plugin may ask of Airflow. It imports little, so that ours loads even where the rest cannot."""

from __future__ import annotations

from airflow import __version__ as airflow_version


def can_scope_tabs() -> bool:
    """Whether a view can say with ``applies_to`` which tasks it is for."""
    return tuple(int(part) for part in airflow_version.split(".")[:2]) >= (3, 4)
