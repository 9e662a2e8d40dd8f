"""The plan's likely cost rests only on runs that had the same prompt, and follows a change of model."""

import json

import pytest

from runner.project import Project
from runner.routine.prompt_hash import prompt_hash
from tests.actions.test_plan import NOW, changes, record_runs
from tests.support.agent_runs import run_agent
from tests.support.clocks import clock_at

SKILL = ".claude/skills/tidy/SKILL.md"
FIELDS = {"schedule": "@daily", "tools": ["Read"], "include": ["shared/style.md"], "skills": ["tidy"]}
SAME = "Write today's report."


def skill(text):
    return f"---\nname: tidy\ndescription: Tidies.\n---\n{text}\n"


def planned_cost(repo):
    [change] = json.loads(repo.routine("plan", "--base", "main", "--json", expect=0).stdout)["routines"]
    return change["before"]["likely_monthly_usd"], change["after"]["likely_monthly_usd"]


def test_a_real_run_counts_until_the_prompt_changes(repo, origin):
    repo.write("shared/style.md", "Be brief.\n")
    repo.write(SKILL, skill("Sort it."))
    repo.add_routine("x", **FIELDS)
    repo.push()
    run_agent(repo)
    month = round(30 * origin.lines()[0]["cost_usd"], 4)
    edits = [
        lambda: repo.add_routine("x", "Write a poem", **FIELDS),
        lambda: repo.add_routine("x", **FIELDS | {"tools": ["Read", "WebSearch"]}),
        lambda: repo.write("shared/style.md", "Be thorough.\n"),
        lambda: repo.write(SKILL, skill("Rewrite it all.")),
    ]
    for edit in edits:
        edit()
        assert planned_cost(repo) == (month, None)
        repo.git("checkout", ".")
    repo.add_routine("x", SAME.replace(" ", "\r\n"), **FIELDS, title="Rewrapped")
    assert planned_cost(repo) == (month, month)

    repo.add_routine("x", "Write a poem", **FIELDS)
    assert "likely cost unknown (no run has had this" in repo.routine("plan", "--base", "main").stdout
    repo.push()
    repo.add_routine("x", "Write a poem", **FIELDS | {"schedule": "@hourly"})
    assert planned_cost(repo) == (None, None)


def likely(repo):
    after = changes(repo)["job"]["after"]
    return after["likely_monthly_usd"], after["likely_basis"]


def test_runs_from_before_an_earlier_edit_are_left_out(repo):
    repo.add_routine("job")
    prompt = prompt_hash(Project.local(repo.path, repo.env).fleet.get("job"), {})
    runs = [{"cost_usd": 0.9}, {"cost_usd": 0.8, "prompt": "0" * 12}, {"cost_usd": 0.1, "prompt": prompt}]
    record_runs(repo, "job", *runs)
    repo.push()
    repo.add_routine("job", schedule="@daily")
    assert likely(repo) == (3, "from its own runs on claude-sonnet-5-6")


def test_lines_that_name_no_prompt_count_unless_the_change_edits_it(repo):
    repo.add_routine("job")
    record_runs(repo, "job", {"cost_usd": 0.1})
    repo.push()
    repo.add_routine("job", schedule="@daily")
    assert likely(repo) == (3, "from its own runs on claude-sonnet-5-6, whose prompt is not recorded")
    repo.add_routine("job", "Write a poem", schedule="@daily")
    assert likely(repo)[0] is None


@pytest.mark.parametrize(("old_model", "expected"), [("claude-small", 18), ("claude-unpriced", None)])
def test_a_new_model_reprices_the_routines_own_tokens(repo, old_model, expected):
    small = {"input": 1, "output": 5, "cacheRead": 0.1}
    repo.configure(prices={"claude-small": small, "claude-large": {"input": 2, "output": 25, "cacheRead": 1}})
    repo.add_routine("job", schedule="@daily", model="claude-small")
    tokens = {"input": 50_000, "output": 10_000, "cache_read": 250_000}
    record_runs(repo, "job", {"cost_usd": 0.125, "model": old_model, "tokens": tokens})
    record_runs(repo, "other", {"cost_usd": 0.01, "model": "claude-large"})
    repo.push()
    repo.add_routine("job", schedule="@daily", model="claude-large")
    usd, basis = likely(repo)
    assert usd == expected and "repriced for claude-large" in basis


def test_a_ladder_is_priced_by_its_own_runs_or_else_as_if_every_rung_were_tried(repo):
    repo.add_routine("job")
    record_runs(repo, "job", {"cost_usd": 0.2, "tokens": {"output": 20_000}})
    repo.push()
    repo.add_routine("job", schedule="@daily", model=["haiku", "sonnet"])
    usd, basis = likely(repo)
    assert usd == 6.3 and basis.startswith("if every rung is tried; from its own runs on claude-sonnet-5-6")

    haiku = {"model": "claude-haiku-5-5", "cost_usd": 0.01}
    climbed = {"cost_usd": 0.21, "rungs": [haiku, {"model": "claude-sonnet-5-6", "cost_usd": 0.2}]}
    repo.add_routine("job", model=["haiku", "sonnet"])
    record_runs(repo, "job", climbed, *[{**haiku, "rungs": [haiku]}] * 3)
    repo.push()
    repo.add_routine("job", schedule="@daily", model=["haiku", "sonnet"])
    assert likely(repo) == (1.8, "from its own runs on this ladder")


# On Sonnet these cost $0.20, and $0.10 in batches.
OUTPUT = {"cost_usd": 0.2, "tokens": {"output": 20_000}}
BATCHED = OUTPUT | {"cost_usd": 0.12, "batch": {"turns": 3, "saved_usd": 0.08, "waited_s": 60}}
MOSTLY_CACHED = {"cost_usd": 0.2, "tokens": {"cache_read": 900_000, "output": 2000}}


@pytest.mark.parametrize(
    ("owner", "runs", "fields", "usd", "ending"),
    [
        ("job", [OUTPUT], {"batch": True}, 3, "less the least that batches save"),
        ("job", [MOSTLY_CACHED], {"batch": True}, 6, "batches may miss the prompt cache"),
        ("job", [{"cost_usd": 0.2}], {"batch": True}, 6, "which were not batched"),
        ("job", [OUTPUT, BATCHED], {"batch": True}, 3.6, "not recorded"),
        ("job", [OUTPUT, BATCHED], {}, 6, "not recorded"),
        ("job", [BATCHED], {}, 6, "plus what batches saved"),
        ("job", [BATCHED | {"batch": {"saved_usd": "much"}}], {}, 3.6, "which were batched"),
        ("job", [OUTPUT], {"batch": True, "model": "haiku"}, 0.15, "less the least that batches save"),
        ("job", [OUTPUT], {"batch": True, "model": ["haiku", "sonnet"]}, 3.15, "that batches save"),
        ("other", [OUTPUT], {"batch": True}, 3, "less the least that batches save"),
        ("other", [BATCHED], {}, 6, "plus what batches saved"),
    ],
)
def test_the_likely_cost_follows_batch(repo, owner, runs, fields, usd, ending):
    repo.add_routine("job")
    record_runs(repo, owner, *runs)
    repo.push()
    repo.add_routine("job", schedule="@daily", **fields)
    likely_usd, basis = likely(repo)
    assert likely_usd == usd and basis.endswith(ending)


@pytest.mark.parametrize(
    ("fields", "likely_usd", "if_cache_holds_usd"),
    [({}, 6, 3), ({"model": "haiku"}, 0.54, 0.27), ({"model": ["haiku", "sonnet"]}, 6.54, 3.27)],
)
def test_the_command_says_when_no_saving_is_assured(repo, fields, likely_usd, if_cache_holds_usd):
    repo.add_routine("job")
    record_runs(repo, "job", {"cost_usd": 0.2, "tokens": {"cache_read": 1_600_000, "output": 4000}})
    repo.push()
    repo.add_routine("job", schedule="@daily", batch=True, **fields)
    shown = repo.routine("plan", "--base", "main", env=clock_at(NOW.isoformat()), expect=0).stdout
    assert f"likely ${likely_usd:.2f} (" in shown and "no saving is assured" in shown
    assert f"or ${if_cache_holds_usd:.2f} if the cache holds" in shown
    assert "the least that batches save" not in shown and "at half the price" not in shown


def test_the_command_shows_what_turning_batch_on_saves(repo):
    repo.add_routine("x", schedule="@daily")
    repo.push()
    run_agent(repo)
    repo.add_routine("x", schedule="@daily", batch=True)
    before, after = planned_cost(repo)
    assert before / 2 <= after < before
    assert "less the least that batches save" in repo.routine("plan", "--base", "main").stdout
