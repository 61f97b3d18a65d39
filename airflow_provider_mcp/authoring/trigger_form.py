"""From the params of a run to a tool's arguments. The API server checks them, and the task sends them."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from airflow_provider_mcp.operators.form import is_bare_switch, without_blank_end
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.outline import outline
from airflow_provider_mcp.schema.references import Schema
from airflow_provider_mcp.schema.tool import Tool

TAG = "mcp"
# Among a DAG's fields, only default_args carries free text into the serialized DAG.
FORM_KEY = "mcp_form"


class TriggerForm(NamedTuple):
    schema: Schema
    # The presets that show as their fields' defaults, and those that apply while their field is blank.
    shown: Sequence[str] = ()
    unseen: Sequence[str] = ()

    def to_text(self) -> str:
        # The schema is a server's text, which Airflow must neither decode nor mask.
        return base64.b64encode(json.dumps(self).encode()).decode()

    @classmethod
    def from_text(cls, text: str) -> TriggerForm:
        return cls(*json.loads(base64.b64decode(text)))

    def arguments(self, params: Mapping[str, Any], conf: Mapping[str, Any]) -> dict[str, Any]:
        """``params`` is the run's ``conf`` over the defaults."""
        arguments: dict[str, Any] = {}
        for field in outline(self.schema):
            value = without_blank_end(params.get(field.name))
            is_given = field.name in conf or field.name in self.shown
            if value is None or (value == [] and params[field.name] and not field.required):
                if field.required and "null" in (field.types or ["null"]) and field.name not in self.unseen:
                    arguments[field.name] = None
            # Otherwise the value is the schema's default, which the server applies itself.
            elif is_given or (field.required and not is_bare_switch(field)):
                arguments[field.name] = value
        return arguments

    def check(self, params: Mapping[str, Any], conf: Mapping[str, Any]) -> None:
        """Raise what the task would. An unseen preset may be a template, so its value is not known yet."""
        arguments = self.arguments(params, conf)
        unknown = [name for name in self.unseen if name not in arguments]
        ArgumentPreparer(Tool("form", input_schema=self.schema)).check_known(arguments, unknown=unknown)
