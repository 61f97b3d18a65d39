from decimal import Decimal

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.schema.checker import SchemaChecker
from tests.schema.helpers import INTEGER, NUMBER, STRING, list_of, object_of, sent

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)

TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
NAMES = st.sampled_from("abc")
SCALARS = st.sampled_from([None, True, False, 0, 1, 5, 2.5, "", "5", "true", "None", "[1]", "A", "a"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=5
)
SCHEMAS = st.recursive(
    st.one_of(
        st.fixed_dictionaries({"type": TYPES | st.lists(TYPES, min_size=1, unique=True)}),
        st.fixed_dictionaries({"enum": st.lists(SCALARS, min_size=1)}),
        st.sampled_from([True, False, {"minimum": 1}, {"minLength": 1}, {"uniqueItems": True}]),
    ),
    lambda inner: st.one_of(
        st.builds(list_of, inner),
        st.fixed_dictionaries(
            {"properties": st.dictionaries(NAMES, inner)},
            optional={"required": st.lists(NAMES, unique=True), "additionalProperties": inner},
        ),
        st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1, max_size=3)
        ),
        st.dictionaries(st.sampled_from(["not", "if", "then", "else", "contains", "propertyNames"]), inner),
    ),
    max_leaves=6,
)
KEYWORDS = st.one_of(
    st.sampled_from(["type", "enum", "const", "nullable", "pattern", "minLength", "$ref", "a"]),
    st.sampled_from(["minimum", "exclusiveMinimum", "multipleOf", "required", "dependencies"]),
    st.sampled_from(["properties", "patternProperties", "additionalProperties", "unevaluatedProperties"]),
    st.sampled_from(["items", "prefixItems", "contains", "unevaluatedItems"]),
    st.sampled_from(["anyOf", "oneOf", "allOf", "not", "if", "then"]),
)
JUNK = st.recursive(
    SCALARS | TYPES | st.sampled_from(["#", "#/properties/x", "("]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=4),
    max_leaves=10,
)


def outcome(schema, value):
    try:
        return [sent(schema, value)]
    except MCPArgumentError:
        return []


@seeded
@given(SCHEMAS, st.lists(VALUES, min_size=4, max_size=4))
def test_valid_values_pass_unchanged_and_nothing_invalid_is_sent(schema, values):
    reference = Draft202012Validator(schema)
    for value in values:
        assert SchemaChecker(schema, label="Demo").is_valid(value) == reference.is_valid(value)
        results = outcome(schema, value)
        assert all(map(reference.is_valid, results))
        if reference.is_valid(value):
            assert repr(results) == repr([value])


@seeded
@given(st.dictionaries(KEYWORDS, JUNK, max_size=4), VALUES)
def test_no_junk_in_a_schema_hides_the_faults_beside_it(junk, value):
    checker = SchemaChecker(object_of({"x": junk, "n": INTEGER}), label="Demo")
    assert "argument 'n' must be an integer, got 'a'." in checker.faults({"x": value, "n": "a"})
    assert all(checker.is_valid({"x": result}) for result in outcome(junk, value))


@seeded
@given(st.decimals(allow_nan=False, allow_infinity=False) | st.integers())
def test_no_digit_is_lost_in_either_direction(number):
    assert Decimal(str(sent(NUMBER, str(number)))) == number
    assert Decimal(sent(STRING, number)) == number


@seeded
@given(st.lists(VALUES, max_size=3))
def test_list_is_read_back_from_either_spelling(value):
    for text in (repr(value), sent(STRING, value)):
        assert repr(sent(list_of({}), text)) == repr(value)
