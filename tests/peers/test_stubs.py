"""Stubs under mypy and pyright. Both read all of Airflow's types, which is too slow for make test."""

import json
import keyword
import os
import random
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from airflow_provider_mcp.cli.stubs.module import names_for
from tests.cli.stubs.checkers import mypy, pyright, write_stubs
from tests.cli.stubs.hostile import hostile_tools
from tests.cli.stubs.usage import MISTAKES, START, write_usage
from tests.schema.samples import sample

pytestmark = pytest.mark.parametrize("checker", [mypy, pyright])


def test_every_mistake_is_flagged_and_nothing_else(checker, tmp_path):
    write_usage(tmp_path)
    write_stubs(tmp_path, "hostile", hostile_tools(random.Random(0), 300))
    errors = checker(tmp_path)
    lines = enumerate(MISTAKES.splitlines(), start=START.count("\n") + 2)
    assert [line for number, line in lines if not errors.pop(("wrong.py", number), None)] == []
    assert errors == {}


def valid_calls(entries, chance):
    for entry in entries:
        schema = entry.get("inputSchema")
        if isinstance(schema, dict) and Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(
            schema
        ):
            tries = (sample(schema, schema, chance) for _ in range(50))
            arguments = next(filter(Draft202012Validator(schema).is_valid, tries))
            named = [name for name in arguments if name.isidentifier() and not keyword.iskeyword(name)]
            words = [f"{name}={arguments.pop(name)!r}" for name in named if not name.startswith("__")]
            yield f"[{entry['name']!r}]({', '.join(words + [f'**{arguments!r}'] * bool(arguments))})"


def test_real_catalogs_pass_with_a_valid_call_of_each_tool(checker, tmp_path):
    if "MCP_TEST_DATA" not in os.environ:
        pytest.skip("MCP_TEST_DATA is not set")
    chance, count = random.Random(0), 0
    for file in sorted(Path(os.environ["MCP_TEST_DATA"], "catalogs").glob("*.json")):
        entries = json.loads(file.read_bytes())["tools"]
        write_stubs(tmp_path, file.stem, entries)
        module, variable = names_for(file.name)
        compile((tmp_path / f"{module}.pyi").read_bytes(), module, "exec")
        calls = list(valid_calls(entries, chance))
        lines = [f"from {module} import {variable} as tools", "s = tools.session().__enter__()"]
        lines[1:] *= all(entry["name"] != "session" for entry in entries)
        lines += [owner + call for owner in ("tools", "s")[: len(lines)] for call in calls]
        (tmp_path / f"use_{module}.py").write_text("\n".join(lines), "utf-8")
        count += len(calls)
    print(count, "tools called")
    assert count
    assert checker(tmp_path) == {}
