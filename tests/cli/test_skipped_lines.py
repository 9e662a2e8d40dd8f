"""Every command that reads ledger lines says in the same words how many it skipped."""

import json

import pytest

from tests.support.clocks import clock_at
from tests.support.repos import GREEN_COMMAND

NOW = clock_at("2026-06-20T12:00:00+00:00")
PATH = "ledger/runs/job/2026-06.jsonl"
SUMMARY = "skipped 9 damaged ledger lines, so runs and spend may be missing"


def line(number):
    stamp = f"2026-06-19T10:{number:02}:00.000Z"
    run_id = f"20260619T10{number:02}00Z-{number:010}"
    fields = {"run_id": run_id, "routine": "job", "status": "green", "bullets": [], "cost_usd": 0.5}
    return json.dumps({"ts": stamp, **fields})


def push_lines(repo, damaged):
    """Push sixty lines, of which those with these numbers are cut off before their status."""
    repo.add_routine("job", command=GREEN_COMMAND, sandbox="none")
    lines = [line(number)[:90] if number in damaged else line(number) for number in range(60)]
    repo.write(PATH, "\n".join(lines) + "\n")
    repo.push()


@pytest.fixture
def nine_damaged(repo):
    # Some lie further back than drift or a short list of runs needs to read.
    push_lines(repo, damaged={1, 2, 3, 4, 54, 55, 56, 57, 58})
    return repo


@pytest.mark.parametrize("command", ["status", "runs -n 2", "runs --failed", "drift", "cost"])
def test_each_line_is_listed_and_counted(nine_damaged, command):
    done = nine_damaged.routine(*command.split(), env=NOW, expect=0)
    text = done.stdout + done.stderr
    assert text.count(f"note: {PATH}:") == 9 and f"note: {SUMMARY}" in text
    done = nine_damaged.routine(*command.split(), "--json", env=NOW, expect=0)
    *listed, summary = json.loads(done.stdout)["notes"]
    assert (len(listed), summary) == (9, SUMMARY)


def test_show_plan_and_the_dashboard_say_so_too(nine_damaged, tmp_path):
    repo = nine_damaged
    assert SUMMARY in repo.routine("show", "20260619T100100Z-0000000001", env=NOW, expect=2).stderr
    assert SUMMARY in repo.routine("dashboard", "--out", tmp_path / "site", env=NOW, expect=0).stderr
    assert SUMMARY in (tmp_path / "site/index.html").read_text()
    repo.add_routine("job", schedule="@daily")
    assert SUMMARY in repo.routine("plan", "--base", "main", env=NOW, expect=0).stderr
    plan = json.loads(repo.routine("plan", "--base", "main", "--json", env=NOW, expect=0).stdout)
    assert plan["notes"][-1] == SUMMARY


@pytest.mark.parametrize(("command", "code"), [("status", 2), ("drift", 2), ("runs", 0), ("cost", 0)])
def test_a_long_list_is_cut_and_a_damaged_end_is_counted(repo, command, code):
    push_lines(repo, damaged=range(35, 60))
    *listed, summary = json.loads(repo.routine(command, "--json", env=NOW, expect=code).stdout)["notes"]
    assert len(listed) == 20
    assert summary.startswith("skipped 25 damaged ledger lines") and summary.endswith(
        "the first 20 are listed"
    )


def test_show_says_that_a_newer_line_was_skipped(repo):
    push_lines(repo, damaged={59})
    done = repo.routine("show", "job", "--json", env=NOW, expect=0)
    assert json.loads(done.stdout)["run_id"].endswith("58")
    assert f"note: {PATH}:60: " in done.stderr and "note: skipped 1 damaged ledger line," in done.stderr


def test_a_sound_ledger_gets_no_note(repo):
    push_lines(repo, damaged=())
    for command in ("runs --failed", "cost"):
        assert json.loads(repo.routine(*command.split(), "--json", env=NOW, expect=0).stdout)["notes"] == []
