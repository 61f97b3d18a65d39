"""Check values against a server's JSON Schema, however odd that schema is."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.schema.findings import Finding, unfold
from airflow_provider_mcp.schema.patterns import SlowPatternError, pattern_limit
from airflow_provider_mcp.schema.repair import RepairedSchema, repair
from airflow_provider_mcp.schema.shapes import Shapes
from airflow_provider_mcp.schema.wording import describe

if TYPE_CHECKING:
    from airflow_provider_mcp.schema.references import Schema
    from airflow_provider_mcp.schema.validation import Validation

log = logging.getLogger(__name__)


class SchemaChecker:
    """
    One schema, compiled at its first use. It can be shared between threads.

    :param schema: JSON Schema, draft-07 or 2020-12. A broken piece costs a warning and that piece's check.
    :param label: Names the schema in warnings, such as ``"Output schema of tool 'search'"``.
    """

    def __init__(self, schema: object, *, label: str) -> None:
        self._schema = schema
        self._label = label

    def faults(self, value: Any, *, noun: str = "argument") -> list[str]:
        """A sentence for each thing wrong with a JSON value. ``noun`` is what its members are called."""
        try:
            with pattern_limit():
                return self.describe(list(unfold(self.findings(value))), noun=noun)
        except SlowPatternError as error:
            return [str(error)]

    def is_valid(self, value: Any) -> bool:
        return not self.faults(value)

    def findings(
        self, value: Any, node: Schema | None = None, validation: Validation | None = None
    ) -> list[Finding]:
        """Check against ``node`` or the whole schema, reusing what ``validation`` has already seen."""
        try:
            return (validation or self.start()).check(value, self.repaired.root if node is None else node)
        except RecursionError:
            log.warning("%s: the value or the schema is nested too deeply to be checked.", self._label)
            return []

    def describe(self, findings: Sequence[Finding], *, noun: str) -> list[str]:
        """Sentences for unfolded findings."""
        return describe(findings, noun, self.shapes.is_write_only)

    def start(self) -> Validation:
        """Begin the checks of one value."""
        from airflow_provider_mcp.schema.validation import Validation

        return Validation(self._validator, self.repaired)

    @cached_property
    def repaired(self) -> RepairedSchema:
        return repair(self._schema, label=self._label)

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(self.repaired)

    @cached_property
    def _validator(self) -> Any:
        from airflow_provider_mcp.schema.validation import compile_validator

        return compile_validator(self.repaired)
