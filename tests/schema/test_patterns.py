"""A server's patterns have a time limit, and mean what they do to ``re``."""

import random
import re
import subprocess
import sys
import time

import pytest
from jsonschema import Draft202012Validator

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPOutputError, MCPToolError
from airflow_provider_mcp.schema.checker import SchemaChecker
from tests.schema.helpers import INTEGER, list_of, object_of, refused, sent
from tests.servers.scripted import structured

SLOW, NEAR_MISS = "^(a|aa)+$", "a" * 60 + "!"
NAMED = re.escape(f"pattern '{SLOW}' ran past the limit")
PIECES = r"""
    \w \W \s \S \d \D \b \B . ^ $ \A \Z a b é - / {id} {e} {1} {,2} {2,} * + ? *? ++ |
    [^\W_] [\s\S] [^\S\n] [[:alpha:]] [a-c] [^a] (a|b) (a)?(?(1)b|-) (\w)\1 (?=a) (?<!b)
    (?!) (?>a*) (?i:A) (?a:\w) (?s:.) (?m:^) (?#note) (?:) \x41 \. \{
"""
PLACES = {
    "pattern": object_of({"x": {"pattern": SLOW}}),
    "not": object_of({"x": {"not": {"pattern": SLOW}}}),
    "patternProperties": {"patternProperties": {SLOW: INTEGER}},
    "propertyNames": {"propertyNames": {"pattern": SLOW}},
    "additionalProperties": {"additionalProperties": False, "patternProperties": {SLOW: {}}},
    "unevaluatedProperties": {"unevaluatedProperties": False, "patternProperties": {SLOW: {}}},
}


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.schema.patterns.LIMIT_SECONDS", 0.05)


def is_match(pattern, text):
    return SchemaChecker({"pattern": pattern}, label="Test").is_valid(text)


@pytest.mark.parametrize("place", PLACES)
def test_slow_pattern_is_stopped_and_named(conn, server, place, short_limit):
    value = {"x": NEAR_MISS, NEAR_MISS: 1}
    server.add_tool("takes", schema=PLACES[place])
    server.add_tool("gives", lambda _: structured(value), outputSchema=PLACES[place])
    with MCPHook(conn).session() as session:
        with pytest.raises(MCPArgumentError, match=f"{NAMED}.*correct or shorten"):
            session.call_tool("takes", value)
        with pytest.raises(MCPOutputError, match=f"{NAMED}.*validate_output=False"):
            session.call_tool("gives")
        assert session.call_tool("gives", validate_output=False).value == value
    assert server.executions["takes"] == 0


def test_slow_pattern_of_a_question_is_stopped(conn, server, short_limit):
    asked = {"method": "elicitation/create", "params": {"requestedSchema": PLACES["pattern"]}}
    server.stateless = True
    server.add_tool("asks", lambda _: {"resultType": "input_required", "inputRequests": {"q": asked}})
    with pytest.raises(MCPToolError, match=NAMED):
        MCPHook(conn).call_tool("asks", answers={"x": NEAR_MISS})


def test_limit_is_for_all_values_together():
    started = time.process_time()
    assert "ran past the limit of 1 s" in refused(
        list_of({"pattern": SLOW}), [f"{'a' * 22}!{n}" for n in range(10_000)]
    )
    assert time.process_time() - started < 5


def test_large_honest_value_passes(short_limit):
    ids = [f"user-{n}@example.com" for n in range(50_000)]
    assert sent(list_of({"pattern": r"^[\w.-]+@(\w+\.)+\w{2,}$"}), ids) == ids
    assert is_match("^(?:[A-Za-z0-9+/]{4})*$", "QUJD" * 500_000)


def test_pattern_that_would_fill_the_memory_is_refused():
    assert "too large to be checked" in refused({"pattern": "((a{1000}){1000}){1000}"}, "a")
    assert is_match("^.{1,1000000}$", "a")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_verdicts_are_those_of_re():
    pieces = PIECES.split()
    letters = [*"aabbAé-/_ 1²٣:]\n\x1c\xa0\u0301\u203f\u03b9", "{id}", "{e}"]
    chance = random.Random(0)
    for _ in range(1500):
        flags = chance.choice(["", "", "(?i)", "(?a)", "(?x)"])
        pattern = flags + "".join(chance.choices(pieces, k=chance.randint(1, 4)))
        try:
            expected = re.compile(pattern)
        except re.error:
            continue
        checker = SchemaChecker({"pattern": pattern}, label="Test")
        for _ in range(20):
            text = "".join(chance.choices(letters, k=chance.randint(0, 4)))
            assert checker.is_valid(text) == bool(expected.search(text)), (pattern, text)


@pytest.mark.parametrize("rest", [False, INTEGER])
def test_unevaluated_properties_are_those_of_jsonschema(rest):
    schema = {
        "$defs": {"a": {"properties": {"a": {}}}},
        "$ref": "#/$defs/a",
        "anyOf": [{"patternProperties": {"^b": INTEGER}}, {}],
        "if": {"required": ["c"], "properties": {"c": INTEGER}},
        "then": {"properties": {"d": {}}},
        "else": {"properties": {"e": {}}},
        "dependentSchemas": {"a": {"properties": {"f": {}}}},
        "unevaluatedProperties": rest,
    }
    ours, theirs, chance = SchemaChecker(schema, label="Test"), Draft202012Validator(schema), random.Random(0)
    for _ in range(500):
        value = {name: chance.choice([1, "x"]) for name in chance.choices("abcdefg", k=3)}
        assert ours.is_valid(value) == theirs.is_valid(value), value


def test_schema_without_a_pattern_does_not_load_regex():
    script = """
import sys
from airflow_provider_mcp.schema.checker import SchemaChecker
assert SchemaChecker({"type": "string"}, label="Test").is_valid("a") and "regex" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
