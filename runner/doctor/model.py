"""Sends the model one small request, to see that the key, the provider and the model work together."""

from collections import Counter
from collections.abc import Collection, Mapping

from runner.agent import claude
from runner.agent.budget import Meter, OverBudget
from runner.agent.model import ModelError, Request
from runner.agent.prices import Overrides, price_problem
from runner.clock import Deadline
from runner.doctor.diagnosis import Diagnosis
from runner.routine.model import Routine
from runner.routine.schemas import model_id

MAX_USD = 0.009
_PART = "model"
_SECONDS = 60
_REPLY_TOKENS = 16
_INPUT_BOUND = 200


def check_model(routines: Collection[Routine], prices: Overrides, env: Mapping[str, str]) -> Diagnosis:
    """Try the model that most of the routines start with, or the cheapest while there are no routines."""
    models = Counter(routine.model for routine in routines if not routine.command)
    if routines and not models:
        return Diagnosis(_PART, "skipped", "no routine uses a model")
    model = models.most_common(1)[0][0] if models else model_id("haiku")
    on_any_rung = (rung.model for routine in routines if not routine.command for rung in routine.rungs)
    price_problems = [price_problem(name, prices) for name in dict.fromkeys(on_any_rung)]
    problems = [*claude.credential_problems(env), *filter(None, price_problems)]
    if problems:
        return Diagnosis(_PART, "failed", "; ".join(problems))
    request = Request(
        purpose="review",
        model=model,
        system="Answer in one word.",
        tools=(),
        messages=[{"role": "user", "content": "Say hello."}],
        max_tokens=_REPLY_TOKENS,
        input_bound=_INPUT_BOUND,
    )
    meter = Meter(MAX_USD, prices)
    try:
        reservation = meter.reserve(request)
        reply = claude.connect(env).send(reservation.request, Deadline(_SECONDS))
    except OverBudget:
        return Diagnosis(_PART, "skipped", f"even a short request to {model} could cost a cent")
    except ModelError as error:
        return Diagnosis(_PART, "failed", f"{error}; try again" if error.retry else str(error))
    meter.charge(reservation, reply.usage)
    return Diagnosis(_PART, "ok", f"{model} answered, for ${meter.spent_usd:.5f}")
