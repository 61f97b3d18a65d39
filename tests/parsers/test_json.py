from __future__ import annotations

import json

import pytest

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Json


@pytest.mark.parametrize(
    "text",
    [
        "kind: Pod\nspec:\n  limits: {}",
        "Kind: Pod\nSpec:\n  Limits: {}",
        'kind: Pod\nargs: ["a"]',
        "- name: web\n  ports: [80, 443]",
        'kind: Pod\nmetadata:\n  labels: {"app": "web"}',
        "kind: Pod\nnote: '{\"a\": 1}'",
        'applied: |\n  {"a": 1}\nkind: Pod',
        'title: Bug\nbody: |\n  ```json\n  {"a": 1}\n  ```\n',
        "```yaml\nkind: Pod\nlimits: {}\n```",
    ],
)
@pytest.mark.parametrize("many", [False, True])
def test_no_piece_is_taken_out_of_yaml(text, many):
    with pytest.raises(MCPOutputError, match=r"is YAML.*Yaml\(\)"):
        Json(many=many)(text)


@pytest.mark.parametrize(
    "text",
    [
        "x = [1, 2]",
        'def f():\n    return {"a": 1}',
        "```python\nprint([1, 2])\n```",
        "for x in [1, 2]:\n    pass",
        "call(\n  [1, 2]\n)",
        '[tool]\ndeps = ["a"]',
        'Row(id=1, tags=["a"])',
        "[(1, [2, 3])]",
        "[Decimal('1'), [1, 2]]",
        "{'a': [1, 2]}",
        '1}, {"a": 2}]',
        '"a": [1, 2]}',
    ],
)
@pytest.mark.parametrize("many", [False, True])
def test_no_piece_is_taken_out_of_code_a_repr_or_a_cut_document(text, many):
    with pytest.raises(MCPOutputError, match=r"Python\(\)"):
        Json(many=many)(text)


@pytest.mark.parametrize(
    "wrapper",
    [
        "Found 2 rows (of 9):\n%s\nDone.",
        "Status: 200\nBody: %s",
        "status: 200\nbody: %s",
        "event: message\ndata: %s",
        "Summary:\n- rows: 2\n- took: 3 ms\nData: %s",
        "Order:\n  Name: x\n  Data: %s",
        "Result = %s",
        "Rows => %s",
        "return value: %s",
        "1) get_user(id=7) returned %s",
        "Error count: 0\n%s",
        "Rows follow.\n<data>\n%s\n</data>",
    ],
)
@pytest.mark.parametrize("value", [{"id": 7}, [{"id": 1}, {"id": 2}]])
@pytest.mark.parametrize("indent", [None, 2])
def test_labels_and_sentences_are_left_out(wrapper, value, indent):
    assert Json()(wrapper % json.dumps(value, indent=indent)) == value


@pytest.mark.parametrize("value", [{}, []])
def test_labelled_value_may_be_empty(value):
    assert Json()(f"Status: 200\nBody: {value}") == value


@pytest.mark.parametrize("line", ["Error: timeout", "Rate limit exceeded", '{"a": ', "7"])
def test_last_block_is_not_dropped(line):
    with pytest.raises(MCPOutputError):
        Json(many=True)('Rows:\n{"a": 1}\n' + line)


def test_text_between_rows_is_refused_unless_it_is_a_label():
    assert Json(many=True)('Row 1\n{"a": 1}\nRow 2\n{"a": 2}') == [{"a": 1}, {"a": 2}]
    with pytest.raises(MCPOutputError, match="'Oslo' stands among"):
        Json(many=True)('{"a": 1}\nOslo\n{"a": 2}')
