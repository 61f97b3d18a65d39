"""What the plugin must know of Airflow. It imports little, so that ours loads even where the rest cannot."""

from __future__ import annotations

from airflow import __version__ as airflow_version

_VERSION = tuple(int(part) for part in airflow_version.split(".")[:2])
_IS_3_4_PLUS = _VERSION >= (3, 4)

# A view can say with ``applies_to`` which tasks it is for.
CAN_SCOPE_TABS = _IS_3_4_PLUS
# The test of a connection fills in what the request leaves out from the stored one. Later it refuses that.
MERGES_TESTED_CONNECTION = not _IS_3_4_PLUS
# The status with which a browser's answer to a question is refused. Before 3.4 that form shows only the name
# of a status that it knows, and the reply's text for any other.
ANSWER_REFUSED = 400 if _IS_3_4_PLUS else 420
# A field of several types shows a stored object as JSON, and keeps as text what parses to none of its types.
FORM_SHOWS_JSON_AS_TEXT = _VERSION >= (3, 3)
