"""Find the name that was probably meant."""

from __future__ import annotations

from collections.abc import Iterable

# Lets two swapped letters of four through, and keeps 'min_x' apart from 'max_x'.
_CUTOFF = 0.75
# Comparing is quadratic in the length, and nobody types a longer name.
_MAX_LENGTH = 200


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, with its leading space, or ``""`` if nothing is near."""
    match = nearest(name, known)
    return "" if match is None else f" Did you mean {match!r}?"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name closest to ``name``, if any is close. Letter case and separators do not count."""
    if len(name) > _MAX_LENGTH:
        return None
    by_letters: dict[str, str] = {}
    for candidate in known:
        by_letters.setdefault(_letters(candidate), candidate)
    letters = _letters(name)
    if letters in by_letters:
        return by_letters[letters]
    import difflib  # Only a mistake needs it.

    matches = difflib.get_close_matches(letters, by_letters, n=1, cutoff=_CUTOFF)
    return by_letters[matches[0]] if matches else None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name
