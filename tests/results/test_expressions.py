from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.results.expressions import Expression


def pick(source, value):
    return Expression(source, option="select").pick(value)


def test_one_process_takes_any_number_of_expressions():
    assert [pick(f"a{n}", {f"a{n}": n}) for n in range(600)] == list(range(600))


@pytest.mark.parametrize(
    ("source", "value", "message"),
    [
        ("[*].id", {"id": 1}, r"needs a list, but meets \{'id': 1\}.*Json\(many=True\)"),
        ("[*].id", "", r"Json\(many=True\)"),
        ("[*].id", "Error: no such table", "needs a list, but meets 'Error: no such table'"),
        ("[*].id", [{"id": 1}, "Error: timeout"], "needs an object, but meets 'Error: timeout'"),
        ("id", [{"id": 1}], "needs an object"),
        ("[*].id", [[{"id": 1}]], r"drop many=True.*\[\]\.id"),
        ("{a: a}", "Error", "needs an object"),
        ("rows[0]", {"rows": "none"}, "needs a list, but meets 'none'. The whole value was"),
        ("rows[].id", {"rows": {"id": 1}}, "needs a list"),
        ("rows[:2]", {"rows": 5}, "needs a list"),
        ("[?ok]", {"ok": True}, "needs a list"),
        ("[?ok]", ["a", "b"], "needs an object"),
        ("*.id", "Error", "needs an object"),
        ("rows || `[]`", "Error", "needs an object"),
        ("not_null(rows, `[]`)", "Error", "needs an object"),
        ("sort_by(rows, &n)[0].n.x", {"rows": [{"n": 1}]}, "needs an object, but meets 1"),
    ],
)
def test_value_of_another_shape_is_an_error_that_shows_it(source, value, message):
    with pytest.raises(MCPOutputError, match=message):
        pick(source, value)


@pytest.mark.parametrize(
    ("source", "value", "picked"),
    [
        ("a.b[0].c", {}, None),
        ("rows[*].id", {"rows": None}, None),
        ("[*].id", [{"id": 1}, {}, None], [1]),
        ("[0]", [], None),
        ("rows || `[]`", {}, []),
        ("error.message || error", {"error": "no"}, "no"),
        ("not_null(message, @)", "plain", "plain"),
        ("*.id", {"count": 2, "a": {"id": 1}}, [1]),
        ("[?kind == 'row'].id", ["a title", {"kind": "row", "id": 1}], [1]),
        ("[?n > `1`] | [0].n", [{"n": 1}, {"n": 2}], 2),
        ("[][]", [[1, [2]], 3], [1, 2, 3]),
    ],
)
def test_missing_field_and_provision_for_several_shapes_pick_as_in_jmespath(source, value, picked):
    assert pick(source, value) == picked == Expression(source, option="select").search(value)


@pytest.mark.parametrize("option", ["select", "until", "fail_if", "retry_if", "parse_from"])
@pytest.mark.parametrize(
    "source", ["results[?day > '{{ params.since }}']", "{{ params.path }}", "'{% if a %}'"]
)
def test_template_is_refused(source, option):
    with pytest.raises(MCPConfigError, match=f"{option} is not rendered"):
        Expression(source, option=option)


def test_braces_that_are_no_template_are_allowed():
    assert pick("contains(@, '{{')", "{{") is True
    assert pick("{a: {b: @}}", 1) == {"a": {"b": 1}}


@pytest.mark.parametrize("value", [[{"id": 1}], {"id": 1}, None, 7])
@pytest.mark.parametrize(
    "source", ["starts_with(@, 'Error')", "ends_with(message, '!')", "contains(@, 'Error')"]
)
def test_string_function_in_fail_if_is_false_of_what_is_no_string(source, value):
    assert Expression(source, option="fail_if").holds(value) is False


def test_string_function_in_until_does_not_end_the_wait_for_a_missing_field():
    with pytest.raises(MCPOutputError, match="takes string"):
        Expression("!starts_with(state, 'run')", option="until").holds({})


@pytest.mark.parametrize(
    ("source", "fields"),
    [
        ("width", {"width"}),
        ("items[?size > `1`].id | [0]", {"items"}),
        ("{a: a.b, n: length(rows)}", {"a", "rows"}),
        ("sort_by(rows, &id)", {"rows"}),
        ("keys(@)", {None}),
        ("[*].id", {None}),
        ("*.id", {None}),
    ],
)
def test_fields_read(source, fields):
    assert Expression(source, option="select").fields_read() == fields


TYPED = [
    {
        "id": 1,
        "p": Decimal("19.99"),
        "d": date(2026, 1, 2),
        "t": datetime(2026, 1, 2, tzinfo=UTC),
        "u": UUID(int=1),
    },
    {"id": 2, "p": Decimal("0.1"), "d": date(2025, 1, 2), "t": None, "u": UUID(int=2)},
]


@pytest.mark.parametrize(
    ("source", "picked"),
    [
        ("[?d >= '2026-01-01'].id", [1]),
        ("[?'2025-01-02' == d].id", [2]),
        ("[?t < '2026-01-02T02:00+01:00'].id", [1]),
        ("[?t == `null`].id", [2]),
        (f"[?u == '{UUID(int=2)}'].id", [2]),
        ("[?p == `19.99`].id", [1]),
        ("[?p >= `0.1`].id", [1, 2]),
        ("[?p == '19.990'].id", [1]),
        ("[?contains(['2025-01-02'], d)].id", [2]),
        ("sum([].p)", Decimal("20.09")),
        ("avg([].p)", Decimal("10.045")),
        ("max([].d)", date(2026, 1, 2)),
        ("sort_by(@, &d)[].id", [2, 1]),
        ("min_by(@, &p).id", 2),
        ("to_number([0].p)", 19.99),
    ],
)
def test_dates_and_decimals_are_compared_by_value(source, picked):
    assert pick(source, TYPED) == picked


@pytest.mark.parametrize("option", ["until", "fail_if"])
def test_conditions_compare_dates_and_decimals(option):
    assert Expression("d > '2026-01-01' && p == `19.99`", option=option).holds(TYPED[0])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("[?d == 'today']", "cannot be read as a date"),
        ("[?t == '2026-01-02']", "offset"),
        ("[?d > `2026`]", "not supported"),
        ("abs([0].p)", "to_number"),
    ],
)
def test_comparison_that_has_no_answer_is_an_error(source, message):
    with pytest.raises(MCPOutputError, match=message):
        pick(source, TYPED)
