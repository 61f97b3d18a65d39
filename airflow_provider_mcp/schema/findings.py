"""What is wrong with a value, as data. ``wording`` turns it into sentences."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

Path = tuple[str | int, ...]

# Kinds of finding besides those named after a JSON Schema keyword. The comment says what `rule` holds.
EXPECTED = "expected"  # the type names and the exact values that would do
MISSING = "missing"  # the name whose presence makes this one required, or None
MISSING_ONE_OF = "missing one of"  # the groups of names, any of which would do
UNDECLARED = "undeclared"  # the declared names
UNSENDABLE = "unsendable"  # the predicate of the sentence
INSIDE = "inside"  # the findings below this path, which other findings may share


class Finding(Struct, frozen=True, eq=False):
    """One broken rule. ``weight`` says how strongly it suggests that another alternative was meant."""

    path: Path
    kind: str
    rule: Any = None
    value: Any = None
    weight: int = 1


def total_weight(findings: Iterable[Finding]) -> int:
    return sum(finding.weight for finding in findings)


def unfold(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Each finding once, in order, with its full path."""
    seen: set[tuple[int, Path]] = set()
    pending: list[tuple[Path, Finding]] = [((), finding) for finding in reversed(findings)]
    while pending:
        above, finding = pending.pop()
        if (id(finding), above) in seen:
            continue
        seen.add((id(finding), above))
        path = above + finding.path
        if finding.kind == INSIDE:
            pending.extend((path, inner) for inner in reversed(finding.rule))
        else:
            yield replace(finding, path=path)
