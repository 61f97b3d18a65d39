"""With exponential or quadratic work these tests would not finish."""

import pytest

from tests.schema.helpers import INTEGER, NULL, STRING, list_of, object_of, preparer, refusal, refused, sent

SELF = {"$ref": "#"}


def nest(leaf, depth, **members):
    for _ in range(depth):
        leaf = {"next": leaf, **members}
    return leaf


def test_nesting_stops_at_a_hundred_levels():
    schema = object_of({"next": {"anyOf": [SELF, NULL]}, "n": INTEGER})
    assert preparer(schema).prepare(nest({"n": "1"}, 99)) == nest({"n": 1}, 99)
    assert "'next' is nested more than 100 levels deep" in refusal(schema, nest({"n": 1}, 100))


def test_value_that_contains_itself_is_refused():
    loop = []
    loop += [loop, loop]
    assert "contains itself" in refused({}, loop)


@pytest.mark.parametrize("depth", [101, 100_000])
@pytest.mark.parametrize("core", ["1", "None"])
def test_deep_nesting_inside_text_is_refused(depth, core):
    assert "must be a list" in refused(list_of({}), "[" * depth + core + "]" * depth)


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_recursive_union_does_not_blow_up(keyword):
    schema = {keyword: [object_of({"next": SELF, "tag": {"const": tag}, "n": INTEGER}) for tag in "abc"]}
    prepared = preparer(schema).prepare(nest({"tag": "c", "n": "1"}, 60, tag="c"))
    assert prepared == nest({"tag": "c", "n": 1}, 60, tag="c")
    assert refusal(schema, nest({"tag": "c", "n": "x"}, 60, tag="c")) == (
        f"argument '{'next.' * 60}n' must be an integer, got 'x'."
    )


def test_fault_reached_by_many_routes_is_reported_once():
    schema = {"allOf": [object_of({"next": SELF, "n": INTEGER}), object_of({"next": SELF})]}
    assert refusal(schema, nest({"n": "x"}, 60)) == f"argument '{'next.' * 60}n' must be an integer, got 'x'."


def test_many_unions_side_by_side_do_not_blow_up():
    schema = {"allOf": [{"anyOf": [INTEGER, NULL]} for _ in range(40)]}
    assert sent(schema, "5") == 5


def test_long_list_of_unique_objects_is_checked():
    rows = [{"id": number} for number in range(20_000)]
    assert "same item twice" in refused({"uniqueItems": True}, [*rows, {"id": 19_999}])


def test_long_list_is_coerced():
    assert sent(list_of(STRING), range(3000)) == [str(number) for number in range(3000)]
