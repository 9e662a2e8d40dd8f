"""A chain of three with a matrix of ten in the middle, run by racing ticks of which some are killed.

`collect` is followed by the ten agents of `review`, and they by `summary`. `letter` follows one member only.
All rounds are queued at the start, so the members get out of step with one another.
"""

import itertools
import json
import random
import re
import time
from collections import Counter
from typing import NamedTuple

from runner.occurrences.model import read_states
from runner.project import Project
from tests.support.chains import add_step, queue, shown_to
from tests.support.messages_api import MessagesApi, finish, results, use

CUSTOMERS = [f"c{number}" for number in range(10)]
MEMBERS = [f"review.{customer}" for customer in CUSTOMERS]
LETTER_FOLLOWS = MEMBERS[0]
_RACING_TICKS = 3


class ChainReport(NamedTuple):
    faults: list
    runs: Counter  # This counts the ledger's lines by their file and outcome.
    killed: int
    taken_over: int
    prompts: int


def run_chain(origin, *, seed, rounds, kills, lease_seconds):
    """One member is red in every second round, starting with the first."""
    chance = random.Random(seed)
    red_by_round = {f"round-{number}": chance.choice(MEMBERS[1:]) for number in range(0, rounds, 2)}
    repo = origin.first_clone
    _add_routines(repo, lease_seconds)
    for number in range(rounds):
        queue(repo, "collect", f"round-{number}")
    # A kill comes when the model has had this many requests, which spreads the kills over the work.
    moments = sorted(chance.sample(range(1, 2 * len(MEMBERS) * rounds), kills))
    with MessagesApi(itertools.repeat(lambda body: _reply(body, red_by_round))) as api:
        killed = _tick_until_done(origin, api, moments, chance)
    lines = origin.lines()
    prompts = [json.dumps(body) for body in api.requests]
    return ChainReport(
        faults=[*_chain_faults(origin, lines, rounds, red_by_round), *_prompt_faults(prompts), *api.refusals],
        runs=Counter(f"{line['routine'].partition('.')[0]} {line['outcome']}" for line in lines),
        killed=killed,
        taken_over=sum(line.get("attempt", 1) > 1 for line in lines),
        prompts=len(prompts),
    )


def _add_routines(repo, lease_seconds):
    add_step(repo, "collect", 'echo "$ROUTINE_OCCURRENCE" > reports/collect/round.txt')
    repo.add_routine(
        "review",
        "Review {{inputs.customer}}.",
        after="collect",
        matrix={"customer": CUSTOMERS},
        target="same_chat",
        tools=["Read", "Write"],
        budget={"max_cost_usd": 20, "max_runtime_minutes": 10},
    )
    add_step(
        repo,
        "summary",
        'cat reports/review.*/round.txt > "reports/summary/$ROUTINE_RUN_ID.txt"',
        after="review",
    )
    add_step(repo, "letter", after=LETTER_FOLLOWS)
    repo.configure(leaseSeconds=lease_seconds, compliance=False, maxConcurrentRuns=2)
    repo.push()


def _reply(body, red_by_round):
    """The agent copies the round's name from the checkout to its own folder."""
    name = _member_in(json.dumps(body))
    turn = len(body["messages"]) // 2
    if turn == 0:
        return use("Read", file_path="reports/collect/round.txt")
    round_name = re.search(r"round-\d+", json.dumps(body["messages"][2]))[0]
    if turn == 1:
        return use("Write", file_path=f"reports/{name}/round.txt", content=f"{round_name}\n")
    assert not any(result.get("is_error") for result in results(body))
    status = "red" if red_by_round.get(round_name) == name else "green"
    return finish(status, [f"Private finding of {name}", "Read the tickets", "Nothing else came up"])


def _member_in(prompt):
    return re.search(r"Routine: (review\.c\d)", prompt)[1]


def _tick_until_done(origin, api, moments, chance):
    """Keep several machines ticking until no routine is busy. Return how many ticks were killed."""
    store = Project.local(origin.first_clone.path, origin.first_clone.env).store
    clones = [origin.clone() for _ in range(_RACING_TICKS)]
    ticks = [clone.start("routine", "tick", env=api.env) for clone in clones]
    killed = 0
    gives_up = time.monotonic() + 3000
    try:
        while ticks.count(None) < len(ticks):
            assert time.monotonic() < gives_up, "the chain never ended"
            time.sleep(0.3)
            running = [index for index, tick in enumerate(ticks) if tick and tick.poll() is None]
            if running and moments and len(api.requests) >= moments[0]:
                moments.pop(0)
                victim = chance.choice(running)
                ticks[victim].kill()
                killed += 1
                if chance.random() < 0.5:  # The machine is gone, with any result that it had kept.
                    clones[victim] = origin.clone()
            for index, tick in enumerate(ticks):
                if tick and tick.poll() is not None:
                    _, stderr = tick.communicate()
                    assert "Traceback" not in stderr and "internal error" not in stderr, stderr
                    is_busy = any(state.is_busy for state in read_states(store.view()).values())
                    has_work = is_busy or origin.refs("refs/routines/parked/")
                    ticks[index] = clones[index].start("routine", "tick", env=api.env) if has_work else None
    finally:
        for tick in filter(None, ticks):
            tick.kill()
            tick.communicate()
    return killed


def _chain_faults(origin, lines, rounds, red_by_round):
    """Compare the ledger with what each round should have led to."""
    by_fire = {}
    for line in lines:
        by_fire.setdefault((line["routine"], line["occurrence"]), []).append(line)
    faults = [f"{fire} has {len(found)} lines" for fire, found in by_fire.items() if len(found) > 1]
    unexplained = {fire: found[0] for fire, found in by_fire.items()}

    def take(name, occurrences, status="green"):
        """Return the routine's one line for any of these fires, if it has the status."""
        found = [unexplained.pop((name, one)) for one in occurrences if (name, one) in unexplained]
        if [line["status"] for line in found] != [status]:
            faults.append(f"{name} should be {status} once for {occurrences[0]}, and has {found}")
        return found[0] if found and found[0]["status"] == "green" else None

    for round_name in (f"round-{number}" for number in range(rounds)):
        collected = take("collect", [round_name])
        if not collected:
            continue
        fire = [f"after-{collected['run_id']}"]
        reviews = {
            name: take(name, fire, "red" if red_by_round.get(round_name) == name else "green")
            for name in MEMBERS
        }
        if reviews[LETTER_FOLLOWS]:
            take("letter", [f"after-{reviews[LETTER_FOLLOWS]['run_id']}"])
        if all(reviews.values()):
            review_ids = [line["run_id"] for line in reviews.values()]
            summary = take("summary", [f"after-{run_id}" for run_id in review_ids])
            if summary and [run["run_id"] for run in shown_to(origin, summary)] != review_ids:
                faults.append(f"the summary of {round_name} was shown other runs")
            if (
                summary
                and origin.read(f"reports/summary/{summary['run_id']}.txt").split() != [round_name] * 10
            ):
                faults.append(f"the summary of {round_name} had other outputs in its checkout")
    return faults + [f"{fire} should not have run" for fire in unexplained]


def _prompt_faults(prompts):
    faults = []
    with_history = 0
    for prompt in prompts:
        name = _member_in(prompt)
        others = set(re.findall(r"review\.c\d", prompt)) - {name}
        faults += [f"a prompt of {name} mentions {other}" for other in others]
        with_history += f"Private finding of {name}" in prompt
    return faults if with_history else [*faults, "no prompt had any history, so the check shows nothing"]
