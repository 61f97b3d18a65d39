from __future__ import annotations

import random

import pytest
import yaml

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Yaml

LEAVES = [None, True, -7, 10**30, 0.1, 1e-9, float("inf"), "NO", "null", "12", "2026-01-02", "<<", "---"]
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture(autouse=True, params=["libyaml", "pure Python"])
def either_loader(request, monkeypatch):
    if request.param == "pure Python":
        monkeypatch.delattr(yaml, "CBaseLoader", raising=False)


def made_up(rng, depth):
    def text():
        return "".join(rng.choices("ab '\"\\\n#,:[]{}-&*!|`é\u2028", k=rng.randrange(8)))

    if not depth:
        return rng.choice([text(), rng.choice(LEAVES)])
    items = [made_up(rng, rng.randrange(depth)) for _ in range(rng.randrange(5))]
    return rng.choice([items, {text(): item for item in items}])


@pytest.mark.parametrize("style", [{}, {"default_flow_style": True}, {"allow_unicode": True, "width": 20}])
def test_dumped_data_is_read_back(style):
    rng = random.Random(1)
    values = [made_up(rng, 4) for _ in range(100)]
    assert [Yaml()(yaml.safe_dump(value, **style)) for value in values] == values
    assert Yaml(many=True)(yaml.safe_dump_all(values, **style)) == values


@pytest.mark.parametrize("wrapper", ["%s", "# The pods (YAML):\n%s\n---\n", "Here it is:\n```yaml\n%s\n```"])
def test_manifest_is_read_whole(wrapper):
    assert Yaml()(wrapper % "kind: Pod\nspec:\n  limits: {}") == {"kind": "Pod", "spec": {"limits": {}}}


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        *((word, word) for word in ("NO", "on", "2026-01-02", "12:30", "1_000", "1234e567")),
        *(("~", None), ("", None), ("TRUE", True), ("'true'", "true"), ("-.inf", float("-inf"))),
        *(("010", 10), ("0o10", 8), ("0x1F", 31), ("1e3", 1000.0)),
    ],
)
def test_types_are_those_of_the_core_schema(word, expected):
    assert repr(Yaml()(f"1: {word}")) == repr({"1": expected})


def test_own_key_wins_over_a_merged_one():
    assert Yaml()("a: &a {x: 1, y: 1}\nb:\n  x: 2\n  <<: *a")["b"] == {"x": 2, "y": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: !!python/name:int", "the tag"),
        ("a: !Ref b", "the tag"),
        pytest.param(BOMB, "aliases repeat too much", id="bomb"),
        ("a: &a [*a]", "no finished value"),
        ("a: 1\nb: 2\na: 3", "'a' comes again on line 3"),
        ("? [a]\n: 1", "not plain text"),
        ("a: [1, 2", "not valid"),
        ("All is well.", "no YAML data"),
        ("a: 1\n---\nb: 2", r"Yaml\(many=True\)"),
        ("a: 1\n---\nError: timeout", "an error among"),
        ("a: 1\n---\nThe rest was cut.", "a sentence among"),
        ("[" * 102 + "]" * 102, "nested too deeply"),
    ],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(MCPOutputError, match=message):
        Yaml()(text)
