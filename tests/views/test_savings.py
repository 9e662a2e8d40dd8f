"""`routine cost` says how each ladder has done, and suggests only what a routine's own runs support."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from runner.clock import iso
from runner.ledger.entry import month_of

HAIKU = "claude-haiku-5-5"
SONNET = "claude-sonnet-5-6"
# On Sonnet these cost ten cents, and on Haiku half a cent.
TOKENS = {"cache_write": 20_000, "output": 5000}


def sonnet(**fields):
    return {"model": SONNET, "cost_usd": 0.1, "tokens": TOKENS, "turns": 5, **fields}


def haiku(**fields):
    return sonnet(model=HAIKU, cost_usd=0.005, **fields)


def sufficed(model=HAIKU, usd=0.005, **effort):
    rung = {"model": model, "cost_usd": usd, **effort}
    return sonnet(**rung, rungs=[{**rung, "ended": "passed"}])


def climbed(first_usd=0.005):
    first = {"model": HAIKU, "cost_usd": first_usd, "ended": "failed", "reason": "verify failed"}
    return sonnet(
        cost_usd=first_usd + 0.2, rungs=[first, {"model": SONNET, "cost_usd": 0.2, "ended": "passed"}]
    )


def add(repo, name, runs, **fields):
    now = datetime.now(UTC)
    common = {"ts": iso(now), "routine": name, "status": "green", "bullets": [], "outcome": "completed"}
    repo.add_routine(name, **fields)
    lines = "".join(json.dumps(common | run) + "\n" for run in runs)
    repo.write(f"ledger/runs/{name}/{month_of(now)}.jsonl", lines)


def cost(repo, *options):
    return repo.routine("cost", "--local", *options, expect=0).stdout


def test_each_ladder_is_set_beside_its_last_rung_alone(repo):
    ladder = ["haiku", "sonnet"]
    add(repo, "paid", [*[sufficed()] * 3, climbed()], model=ladder)
    add(repo, "wasted", [climbed(0.05)] * 2, model=ladder)
    add(
        repo,
        "untold",
        [sufficed(SONNET, 0.05, effort="low")],
        model=[{"model": "sonnet", "effort": "low"}, "sonnet"],
    )
    add(repo, "changed", [climbed()], model=["sonnet", "opus"])
    report = json.loads(cost(repo, "--json"))
    ladders = {ladder["routine"]: ladder for ladder in report["ladders"]}
    assert {name: (ladder["saved_usd"], ladder["break_even"]) for name, ladder in ladders.items()} == {
        "paid": (0.28, 0.04),
        "wasted": (-0.1, 0.25),
        "untold": (None, None),
    }
    assert [(rung["tried"], rung["sufficed"]) for rung in ladders["paid"]["rungs"]] == [(4, 3), (1, 1)]
    assert report["models"] == {HAIKU: 0.125, SONNET: 0.85}
    text = cost(repo)
    assert (
        "paid: the ladder has saved $0.28 in 4 runs" in text
        and "sufficed in 75%, and break even at 4%" in text
    )
    assert "wasted: the ladder has not paid, and cost an extra $0.10" in text


def test_a_saving_is_named_only_where_the_history_shows_it(repo):
    failed = {"status": "red", "outcome": "failed"}
    thinking = sonnet(thinking_tokens=4000)
    earlier = iso(datetime.now(UTC) - timedelta(seconds=5))
    low = sonnet(effort="low", cost_usd=0.06)
    tools = sonnet(mcp={"listed": 10, "listed_bytes": 40_000, "used": ["mcp__desk__list"]})
    add(repo, "thinks", [thinking] * 5)
    add(repo, "tried-low", [thinking, low] * 5)
    add(repo, "tried-haiku", [*[sonnet()] * 5, *[haiku()] * 3, *[haiku(**failed)] * 2])
    add(repo, "tools", [tools] * 5)
    add(repo, "nightly", [sonnet(trigger="schedule", tokens=TOKENS | {"cache_read": 10_000})] * 5)
    add(repo, "batched", [thinking | {"cost_usd": 0.05, "batch": {"turns": 5}}] * 5, batch=True)

    add(repo, "plain", [sonnet()] * 9)
    add(repo, "long", [sonnet(trigger="schedule", tokens=TOKENS | {"cache_read": 100_000})] * 5)
    add(repo, "too-few", [thinking] * 4)
    add(repo, "lowest", [thinking | {"effort": "low"}] * 5, effort="low")
    add(repo, "low-failed", [thinking, low | failed] * 5)
    add(repo, "haiku-failed", [sonnet(), haiku(**failed)] * 5)
    add(repo, "edited", [*[thinking | {"prompt": "old", "ts": earlier}] * 5, thinking | {"prompt": "new"}])
    add(repo, "damaged", [sonnet(mcp={"listed": "x", "used": 3}, rungs=[{"cost_usd": "x", "model": 1}])] * 5)

    found = {(one["routine"], one["kind"]): one["usd"] for one in json.loads(cost(repo, "--json"))["savings"]}
    assert found == pytest.approx(
        {
            ("thinks", "effort"): 0.2,
            ("tried-low", "effort"): 0.2,
            ("tried-haiku", "ladder"): 0.275,
            ("nightly", "batch"): 5 * (0.101 - 7000 * 2.4 / 1e6) / 2,
            ("batched", "effort"): 0.1,
            ("tools", "tools"): 5 * 9000 * (2.5 + 4 * 0.1) / 1e6,
        }
    )
    text = cost(repo)
    assert (
        "thinks: up to $0.20. Thinking is 40%" in text and "tried-low: about $0.20. Set `effort: low`" in text
    )
    on_bedrock = repo.routine("cost", "--local", env={"CLAUDE_CODE_USE_BEDROCK": "1"}, expect=0).stdout
    assert "`batch: true`" in text and "`batch: true`" not in on_bedrock
