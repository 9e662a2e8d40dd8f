import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from runner.routine.schema_check import is_valid
from runner.routine.schemas import config_schema, routine_schema
from runner.routine.validator import Validator


@pytest.mark.parametrize("schema", [routine_schema(), config_schema()], ids=["routine", "config"])
def test_every_default_is_valid_since_defaults_are_not_checked_again(schema):
    fields = [field for field in schema["properties"].values() if "default" in field]
    assert fields
    assert all(Validator(field).is_valid(field["default"]) for field in fields)


def test_a_remembered_value_does_not_vouch_for_an_equal_one_of_another_type():
    fields = routine_schema()["properties"]
    assert is_valid(fields["maxTurns"], 1)
    assert not is_valid(fields["maxTurns"], True)
    assert not is_valid(fields["enabled"], 1)


@pytest.mark.parametrize(
    ("field", "value"), [("secrets", ["TOKEN\n"]), ("tools", ["mcp__a__b\n"]), ("name", "job\n")]
)
def test_a_pattern_does_not_let_a_final_line_break_pass(field, value):
    assert not is_valid(routine_schema()["properties"][field], value)


KEYS = ("max_cost_usd", "max_files", "channel", "issue", "model", "effort", "repo", "steps", "run", "other")
values = st.recursive(
    st.sampled_from((None, True, 0, 1, 0.5, "", "Read", "low", "a/b", "../a")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150)
@given(values)
def test_nested_values_get_the_errors_that_jsonschema_alone_gives(value):
    def errors(validator):
        return [(error.validator, list(error.absolute_path)) for error in validator.iter_errors(value)]

    for field in routine_schema()["properties"].values():
        assert errors(Validator(field)) == errors(Draft7Validator(field))
