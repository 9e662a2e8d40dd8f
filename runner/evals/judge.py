"""Has the classifier check a case's `done_when`, after the run, with money of its own."""

import json
from collections.abc import Mapping, Sequence

from runner.agent import claude
from runner.agent.budget import Meter
from runner.agent.budgeted_model import BudgetedModel
from runner.agent.calls import LoggedCall
from runner.agent.compliance import Classifier
from runner.agent.prices import price_of
from runner.agent.prompt import PromptContext
from runner.agent.session_types import ClaimedDigest, ClassifierReview
from runner.clock import Deadline
from runner.routine.cases import Case
from runner.routine.config import Config
from runner.routine.schemas import model_id
from runner.run.attempt import Attempt

# These cover the classifier's longest request, and its longest reply.
_INPUT_TOKENS = 60_000
_OUTPUT_TOKENS = 4000
_MAX_SECONDS = 300
# The routine's instruction is left out, so that every version is judged alike and none can sway the judge.
_INSTRUCTION = "The instruction is not shown. Give the verdict done, and judge only the conditions."


def judge_model(config: Config) -> str:
    return config.compliance or model_id("haiku")


def judge_usd(case: Case, config: Config) -> float:
    """Return the most that judging one run of the case may cost."""
    if not case.done_when:
        return 0.0
    input_rate, output_rate = price_of(judge_model(config), config.prices).max_rates(_INPUT_TOKENS)
    return _INPUT_TOKENS * input_rate + _OUTPUT_TOKENS * output_rate


def judge(
    case: Case,
    attempt: Attempt,
    claim: ClaimedDigest,
    calls: Sequence[LoggedCall],
    *,
    model: str,
    meter: Meter,
    env: Mapping[str, str],
) -> ClassifierReview:
    """Return the classifier's view of each sentence. What it costs is charged to `meter`."""
    event = None if case.payload is None else json.dumps(case.payload, ensure_ascii=False)
    context = PromptContext(
        now=attempt.lease.started_at,
        occurrence=attempt.lease.fire.occurrence,
        trigger=attempt.lease.fire.trigger,
        instruction=_INSTRUCTION,
        gate_output=case.gate,
        fire_text="\n".join(filter(None, [case.text, event])),
    )
    deadline = Deadline(_MAX_SECONDS, attempt.options.stop)
    budgeted = BudgetedModel(
        claude.connect(env), meter, deadline, attempt.redactor, lambda _: None, attempt.transcript
    )
    classifier = Classifier(budgeted, model, context.redacted(attempt.redactor), case.done_when)
    return classifier.review(claim, calls, turn=0, files=attempt.findings.descriptions)
