import pytest

from runner.routine.model_field import EFFORTS, effort_taken
from tests.agent.sessions import play
from tests.support.messages_api import finish, say, use
from tests.support.messages_rules import Refused, check

MODELS = [
    *("claude-sonnet-5-6", "claude-haiku-5-5", "claude-opus-4-7", "claude-sonnet-4-6", "claude-opus-4-6"),
    *("claude-opus-4-5-20251101", "claude-haiku-4-5", "claude-sonnet-4-20250514", "claude-opus-4-1"),
    *("claude-3-7-sonnet-20250219", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
]


def efforts(run):
    return [body.get("output_config", {}).get("effort") for body in run.api.requests]


def is_accepted(model, effort):
    body = {"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": "Hello"}]}
    try:
        check({**body, "output_config": {"effort": effort}}, {})
    except Refused:
        return False
    return True


def test_the_agent_and_its_sub_agents_get_the_effort_and_the_classifier_the_lowest():
    run = play([use("Task", prompt="Look"), say("Nothing."), finish()], effort="max", grants=["Task"])
    assert efforts(run) == ["max", "max", "max", "low"]


def test_without_an_effort_none_is_sent_and_an_old_classifier_gets_none():
    assert efforts(play([finish()], compliance="claude-haiku-4-5")) == [None, None]


@pytest.mark.parametrize("model", MODELS)
def test_a_model_gets_the_highest_effort_that_it_takes_up_to_the_one_asked(model):
    for position, effort in enumerate(EFFORTS):
        accepted = [None, *(lower for lower in EFFORTS[: position + 1] if is_accepted(model, lower))]
        assert effort_taken(model, effort) == accepted[-1]


def test_a_model_whose_id_hides_its_version_gets_the_effort_as_written():
    assert effort_taken("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", "xhigh") == "xhigh"
