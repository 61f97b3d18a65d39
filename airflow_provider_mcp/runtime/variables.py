"""State that outlasts a run, as versioned JSON in Airflow's Variables."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from airflow_provider_mcp.compat.private import get_variable, put_variable, should_hide_value_for_key
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.formats import Format

_MAX_LABEL = 200


class StoredValue:
    """
    One Variable, whose name is ``<prefix>.<label>.<digest of the owner>``.

    :param way_out: What a person can do if it has been spoilt.
    """

    def __init__(self, kind: Format, prefix: str, label: str, owner: Any, way_out: str) -> None:
        self._kind, self._way_out = kind, way_out
        digest = hashlib.sha256(json.dumps(owner, sort_keys=True, default=str).encode()).hexdigest()[:12]
        # Under a name such as "token_prices", Airflow would hide the value and add it to its masks.
        is_shown = not should_hide_value_for_key(label)
        self.name = f"{prefix}.{label[:_MAX_LABEL]}.{digest}" if is_shown else f"{prefix}.{digest}"

    def get(self) -> dict[str, Any] | None:
        return self.decoded(get_variable(self.name))

    def decoded(self, text: str | None) -> dict[str, Any] | None:
        if text is None:
            return None
        try:
            fields: dict[str, Any] = json.loads(text)
            self._kind.check(fields["version"], self.name)
        except (ValueError, LookupError, TypeError):
            raise self.spoilt() from None
        return fields

    def set(self, fields: dict[str, Any], description: str) -> None:
        put_variable(self.name, json.dumps({"version": self._kind.version} | fields), description)

    def spoilt(self) -> MCPConfigError:
        return MCPConfigError(f"the Variable {self.name} cannot be read. {self._way_out}")
