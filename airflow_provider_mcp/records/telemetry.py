"""Each call as Airflow's metrics and as a span."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from airflow_provider_mcp.client.call import CallState, Seam
from airflow_provider_mcp.client.faults import public_class
from airflow_provider_mcp.client.jobs.handle import Suspended
from airflow_provider_mcp.compat.version import Stats, conf

# Not the configured propagator, which would also hand the server the task's baggage.
_propagator = TraceContextTextMapPropagator()


class Telemetry(Seam):
    def __init__(self, conn_id: str) -> None:
        self._conn_id = conn_id
        self._tracer = trace.get_tracer("airflow_provider_mcp")
        self._has_tags = any(
            conf.getboolean("metrics", option, fallback=False)
            for option in ("otel_on", "statsd_datadog_enabled", "statsd_influxdb_enabled")
        )
        self._is_on = self._has_tags or conf.getboolean("metrics", "statsd_on", fallback=False)

    @contextmanager
    def observe(self, call: CallState) -> Iterator[None]:
        """The span holds names alone: arguments and messages may be secret."""
        attributes = {
            "mcp.method.name": "tools/call",
            "gen_ai.tool.name": call.spec.tool,
            "airflow.conn_id": self._conn_id,
        }
        span = self._tracer.start_span(
            f"tools/call {call.spec.tool}", kind=trace.SpanKind.CLIENT, attributes=attributes
        )
        if span.get_span_context().is_valid:
            _propagator.inject(call.meta, trace.set_span_in_context(span))
        try:
            yield
        except Suspended:
            raise  # It is counted when it ends.
        except BaseException as error:
            span.set_attribute("error.type", public_class(error).__name__)
            span.set_status(trace.StatusCode.ERROR)
            self._count(call, public_class(error).__name__)
            raise
        else:
            self._count(call, None)
        finally:
            span.end()

    def _count(self, call: CallState, error: str | None) -> None:
        if not self._is_on:
            return
        tags = {"conn_id": _plain(self._conn_id), "tool": _plain(call.spec.tool)}
        suffix = "" if self._has_tags else f".{tags['conn_id']}.{tags['tool']}"
        Stats.incr(f"mcp.calls{suffix}", tags=tags)
        Stats.timing(f"mcp.duration{suffix}", timedelta(seconds=time.time() - call.started), tags=tags)
        if retries := sum(bool(attempt.error) for attempt in call.attempts[:-1]):
            Stats.incr(f"mcp.retries{suffix}", retries, tags=tags)
        if error:
            Stats.incr(f"mcp.errors{suffix}", tags=tags | {"error": error})


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(name))[:80]
