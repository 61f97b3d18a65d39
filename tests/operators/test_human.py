"""From a question to its form, and from what a person typed to the tool's answer."""

from types import SimpleNamespace

import pytest

from airflow_provider_mcp.client.questions import Unanswered
from airflow_provider_mcp.operators import human
from tests.schema.helpers import INTEGER, STRING, list_of, object_of


def asking(field, *, required=False, message="Sure?"):
    return {"q": {"message": message, "requestedSchema": object_of({"x": field}, required=["x"] * required)}}


def accept(asked, history, **typed):
    return human.responses_in({"chosen_options": ["Accept"], "params_input": typed}, asked, history)


@pytest.mark.parametrize(
    ("field", "content"),
    [
        (STRING | {"default": "urgent"}, {"x": ""}),
        (list_of(STRING) | {"default": ["a"]}, {"x": []}),
        (STRING, {}),
        (INTEGER | {"default": 2}, {}),
        (STRING | {"default": "a", "enum": ["a", "b"]}, {}),
        (STRING | {"default": "2026-01-31", "format": "date"}, {}),
    ],
)
def test_emptied_field_is_not_sent_with_its_default(field, content):
    assert accept(asking(field), [], x=None) == {"q": {"action": "accept", "content": content}}


def test_emptied_field_that_is_needed_does_not_fit():
    history = []
    assert accept(asking(STRING | {"default": "a"}, required=True), history, x=None) is None
    assert "'x' is required" in history[0].problem


def test_field_that_a_program_leaves_out_gets_its_default():
    assert accept(asking(INTEGER | {"default": 2}), [])["q"]["content"] == {"x": 2}


def test_form_that_airflow_keeps_serves_only_its_own_question(monkeypatch):
    ending = "*If an answer does not fit, this form opens again, empty. The tab MCP call then says why.*"
    kept = SimpleNamespace(body=f"Sure?\n\n{ending}", params={"x": {}})
    monkeypatch.setattr(human, "post_form", lambda **_: kept)
    human.ask(SimpleNamespace(id=1), "conn", "tool", asking(STRING), str)
    with pytest.raises(Unanswered, match=r"asks 'Really\?' \(fields: x\), but nobody was asked"):
        human.ask(SimpleNamespace(id=1), "conn", "tool", asking(STRING, message="Really?"), str)
