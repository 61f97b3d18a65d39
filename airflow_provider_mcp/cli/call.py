"""``call``."""

from __future__ import annotations

import argparse
import json
import logging
from typing import TextIO

from airflow_provider_mcp.cli.options import named_values, parser_of
from airflow_provider_mcp.cli.output import write_json, write_text
from airflow_provider_mcp.cli.target import connector_for
from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.files.finish import Finisher
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.results.shaping import Shaping

log = logging.getLogger(__name__)


def call_tool(options: argparse.Namespace, out: TextIO) -> None:
    shaping = Shaping(parser_of(options), options.select, options.fail_if, options.parse_from)
    finisher, connector = Finisher(options.files_path), connector_for(options)
    spec = CallSpec(
        tool=options.tool,
        arguments=named_values(options.pairs),
        idempotent=options.idempotent,
        validate_output=not options.no_validate_output,
        shaping=shaping,
    )
    call = CallState(spec, Questions(options.answer and named_values(options.answer)))
    result = connector.run(lambda caller: caller.call_alone(call))
    with ErrorScope(connector.conn_id, call, secrets=connector.settings.secrets).failures():
        finished = finisher.finish(call, result)
    for entry in finished.files:
        log.info("File: %s", json.dumps(entry))
    value = finished.value
    (write_text if isinstance(value, str) and not options.json else write_json)(out, value)
