"""The budget's property, for a ladder whose runner may die between any two rungs' sessions."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from hypothesis import event, given, settings
from hypothesis import strategies as st

from runner.agent import claude
from runner.agent.session import run_session
from runner.agent.session_input import SessionInput
from runner.agent.session_types import CheckFailure
from runner.git.tree import WorkTree
from runner.ledger.rungs import read_tried_rungs
from runner.occurrences.admission import Lease
from runner.occurrences.fire import Fire
from runner.redact import Redactor
from runner.routine.config import load_config
from runner.routine.model_field import Rung
from runner.run import ladder
from runner.run.attempt import Attempt
from runner.run.findings import session_fault
from runner.run.options import RunOptions
from runner.run.trust import TrustDecision
from runner.run.verdict import Fault
from tests.agent.sessions import ECHO, NOW, briefing, default_routine
from tests.agent.test_budget import MOVES, RATES, WorstModel, listed_usd
from tests.support.messages_api import MessagesApi, hang

CONFIG = load_config(WorkTree(Path(__file__).parent))
MODELS = st.sampled_from(["own", "claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"])
MAX_CALLS = 24
LEASE = Lease("run", Fire("feeds", "manual-1", "manual"), 1, NOW, "holder", ceiling_usd=1)


def work(attempt, model):
    with ladder.within_share(attempt) as routine:
        inputs = SessionInput(
            routine=routine,
            prompt_context=briefing(),
            model=model,
            meter=attempt.meter,
            tools=[ECHO],
            deadline=attempt.deadline,
            redactor=attempt.redactor,
            transcript=attempt.transcript,
            max_tool_calls=routine.budget.max_tool_calls - attempt.rung_tool_calls,
            on_step=attempt.timeline.step,
            on_checkpoint=print,
            compliance="claude-haiku-5-5",
            on_finish=lambda claim: [CheckFailure("verify failed", "Mend it.")],
        )
        session = run_session(inputs)
    attempt.findings.session = session
    attempt.findings.fail(session_fault(session, attempt.deadline) or Fault("verify failed", "soft"))


@settings(max_examples=80)
@given(
    moves=MOVES,
    rates=RATES,
    models=st.lists(MODELS, min_size=2, max_size=4),
    cap=st.floats(0.3, 8) | st.floats(0.01, 0.3),
    deaths=st.lists(st.booleans(), max_size=5),
)
def test_a_ladder_never_passes_the_cap_and_leaves_each_rung_its_share(moves, rates, models, cap, deaths):
    def bill(name, usage):
        if name != "own":
            return listed_usd(name, usage)
        counts = {"input": usage.input, "output": usage.output}
        counts |= {"cacheRead": usage.cache_read, "cacheWrite": usage.cache_write}
        return sum(count * rates[kind] for kind, count in counts.items()) / 1e6

    budget = replace(default_routine().budget, max_cost_usd=cap, max_tool_calls=MAX_CALLS)
    routine = replace(default_routine(), ladder=tuple(map(Rung, models)), budget=budget, max_turns=6)
    routine = replace(routine, tools=("Task", "WebSearch"))
    stored = replace(LEASE, ceiling_usd=cap)

    def authorise(usd):
        nonlocal stored
        stored = replace(stored, spent_usd=max(stored.spent_usd, usd))

    def climb(rungs, tool_calls, transcript):
        nonlocal stored
        stored = replace(
            stored, rungs=read_tried_rungs(rung.to_json() for rung in rungs), tool_calls=tool_calls
        )

    def resume():
        keeper = SimpleNamespace(authorise=authorise, climb=climb)
        shared = {
            "config": CONFIG._replace(prices={"own": rates}),
            "redactor": Redactor([]),
            "memory_dir": "m",
        }
        return Attempt(TrustDecision(routine, stored), keeper, RunOptions(), **shared)

    model = WorstModel(moves, bill, "")
    attempt = resume()
    while True:
        if len(attempt.rungs_left) == 1 and not attempt.lease.spent_usd:
            assert attempt.meter.left_usd >= cap / len(models) - 1e-6
        work(attempt, model)
        if deaths and deaths.pop():
            attempt = resume()
        elif not ladder.climb(attempt):
            break
    event(f"rungs that gave way: {len(attempt.tried_rungs)}")
    assert model.billed_usd <= attempt.meter.spent_usd + 1e-9 <= cap + 2e-9
    assert attempt.tool_calls <= MAX_CALLS
    share = 1 - 1 / len(models)
    assert sum(rung.cost_usd for rung in attempt.tried_rungs) <= cap * share + 1e-6
    assert sum(rung.tool_calls for rung in attempt.tried_rungs) <= MAX_CALLS * share


def test_a_rung_that_hangs_leaves_the_next_its_time():
    budget = replace(default_routine().budget, max_runtime_minutes=1)
    routine = replace(
        default_routine(), ladder=(Rung("claude-haiku-5-5"), Rung("claude-sonnet-5-6")), budget=budget
    )
    lease = replace(LEASE, elapsed_s=29.8)
    shared = {"config": CONFIG, "redactor": Redactor([]), "memory_dir": "m"}
    attempt = Attempt(TrustDecision(routine, lease), None, RunOptions(), **shared)
    with MessagesApi([hang()]) as api:
        work(attempt, claude.connect(api.env))
    assert ladder.climb(attempt)
    assert attempt.tried_rungs[0].reason == "It used up its share of the run's limits (time)"
    assert not attempt.deadline.ended
