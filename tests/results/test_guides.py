from __future__ import annotations

import doctest
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["text-to-fields.md", "stored-values.md"])
def test_samples_give_what_the_page_shows(page):
    path = Path(__file__).parents[2] / "docs" / page
    outcome = doctest.testfile(str(path), module_relative=False, encoding="utf-8")
    assert outcome.attempted
    assert not outcome.failed
