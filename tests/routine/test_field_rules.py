"""The short cut to the rules that span fields gives the validator's own answer."""

from hypothesis import given
from hypothesis import strategies as st

from runner.routine.field_rules import RULES, broken_rules
from runner.routine.validator import Validator

VALUES = st.sampled_from([True, False, 1, 0.5, "event-triggered", "@daily", "budget", ["at"]])
BUDGETS = st.dictionaries(st.sampled_from(["max_cost_usd", "max_runtime_minutes", "max_files"]), VALUES)
KEYS = "budget command at schedule trust_spec_parsing routine_id_env_key routine_token_env_key model"


@given(st.dictionaries(st.sampled_from(KEYS.split()), VALUES | BUDGETS))
def test_the_answer_is_the_validators(fields):
    assert broken_rules(fields) == [rule for rule in RULES if not Validator(rule).is_valid(fields)]


def keywords(schema):
    for keyword, value in schema.items():
        yield keyword
        if keyword in ("if", "then", "else"):
            yield from keywords(value)
        elif keyword in ("properties", "dependencies"):
            for inner in value.values():
                yield from keywords(inner)
        elif keyword == "enum":
            assert all(isinstance(choice, str | bool) for choice in value)


def test_no_rule_asks_more_than_an_outline_can_answer():
    allowed = "x-field errorMessage required properties dependencies if then else enum"
    assert {keyword for rule in RULES for keyword in keywords(rule)} <= set(allowed.split())
