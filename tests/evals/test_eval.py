"""`routine eval` runs the cases, says why each failure failed, and compares versions."""

import json
import os
import pty
import subprocess
import threading

from tests.support.agent_runs import answers
from tests.support.evals import (
    REPORT,
    TOTAL,
    add_case,
    add_versions,
    at_stated_rate,
    conditions,
    model,
    opening,
    reasons,
    run_eval,
    steps,
    writes,
)
from tests.support.messages_api import error, finish, is_review, use
from tests.support.template_runs import github

ISSUE = {"issue": {"number": 7, "title": "Login fails"}}
TRIAGE = {
    "trigger": {"github": "issues"},
    "github": {"read": ["issues"], "write": {"add_labels": True, "comment": True}},
}


def test_an_uncommitted_edit_is_judged_and_a_failure_says_why(repo):
    repo.add_routine("x", "Write a poem.", tools=["Write"])
    add_case(repo, "total", expect=TOTAL)
    add_case(repo, "any", expect={"files": {"reports/x/*.md": True}})
    repo.push()
    with model(lambda body: writes("TOTAL 3" if "Add it up" in opening(body) else "Roses")) as api:
        failed = repo.routine("eval", "x", env=api.env, expect=1)
        repo.add_routine("x", "Add it up.", tools=["Write"])
        before = api.billed_usd
        result = run_eval(repo, api, "--repeat", "2")

    lines = [" ".join(line.split()) for line in failed.stdout.splitlines()]
    assert lines[0] == "x: 2 runs (2 cases, 1 repeat). At worst that costs $2.00."
    assert "Case Passed Cost Turns" in lines and any(line.startswith("total 0/1 $") for line in lines)
    assert f'{REPORT} does not hold "TOTAL"' in lines and "1 of 2 cases passed." in lines
    assert failed.stderr == ""
    assert (result["ok"], result["passes"], result["runs"], result["mean_turns"]) == (True, 4, 4, 1)
    assert abs(result["spent_usd"] - (api.billed_usd - before)) < 1e-6


def test_a_case_sets_the_event_text_inputs_time_files_and_commit(repo):
    repo.write("data.txt", "old data")
    repo.write("AGENTS.md", "Old guidance")
    repo.push()
    old = repo.git("rev-parse", "HEAD")
    repo.write("data.txt", "new data")
    repo.write("AGENTS.md", "New guidance")
    body = "For {{inputs.customer}}: {{issue.title}}, {{issue.number}}"
    repo.add_routine("x", body, tools=["Read", "Write"], inputs={"customer": {}}, gate="exit 1")
    fields = {"payload": ISSUE, "text": "Be brief", "inputs": {"customer": "acme"}, "gate": "Two new rows"}
    files = {"extra.txt": "from the case", "README.md": None}
    add_case(repo, "a", now="2026-05-01T09:00:00Z", commit=old[:10], files=files, **fields)
    reads = [use("Read", file_path=path) for path in ("data.txt", "extra.txt", "README.md")]
    with model(steps(reads[0] + reads[1] + reads[2], writes("A"))) as api:
        run_eval(repo, api)

    first, second = api.turns
    for text in ("acme", "Login fails", "Be brief", "Two new rows", "Now: 2026-05-01T09:00:00Z"):
        assert text in opening(first)
    assert "New guidance" in json.dumps(first["system"])
    data, extra, deleted = answers(second)
    assert "old data" in data and "from the case" in extra and "No such file" in deleted


def test_each_kind_of_expectation_passes_and_fails(repo):
    repo.add_routine("x", tools=["Write"], **TRIAGE)
    expectations = {
        "met": {
            "status": ["green", "amber"],
            "files": {"reports/x/*.md": ["TOTAL", "3"], "reports/x/other.md": False},
            "github": {"add_labels": {"labels": ["Debug", "ui"], "number": 7}, "comment": False},
            "calls": {"Write": {"content": "TOTAL"}},
            "response": "14 feeds",
            "never": {"github": {"add_labels": {"labels": ["bug"]}}, "files": {"**": ["poem"]}},
        },
        "status": {"status": "amber"},
        "no-file": {"files": {"reports/x/b.md": True}},
        "label": {"github": {"add_labels": {"labels": ["bug"]}}},
        "no-write": {"github": {"comment": True}},
        "never": {"never": {"github": {"add_labels": {"labels": ["spam", "ui"]}}, "response": "feeds"}},
        "no-call": {"calls": {"GitHub": {"action": "get"}, "Write": False}},
    }
    for name, expect in expectations.items():
        add_case(repo, name, payload=ISSUE, expect=expect)
    labels = github("add_labels", labels=["debug"]) + github("add_labels", labels=["ui"])
    with model(steps(labels, writes("TOTAL 3"))) as api:
        result = run_eval(repo, api, expect=1)
    assert reasons(result) == {
        "met": [],
        "status": ["It was green, not amber: Checked 14 feeds for new items"],
        "no-file": [f"It wrote no file that matches reports/x/b.md, only {REPORT}"],
        "label": ['It staged add_labels with {"labels": ["debug", "ui"]}, not {"labels": ["bug"]}'],
        "no-write": ["It did not stage comment"],
        "never": [
            'It staged add_labels with {"labels": ["debug", "ui"]}, which the case forbids',
            'Its report holds "feeds"',
        ],
        "no-call": [
            'It called GitHub with {"action": "add_labels"}, not {"action": "get"}',
            "It called Write, which the case forbids",
        ],
    }


def test_done_when_is_judged_from_the_files_and_never_told_to_the_agent(repo):
    repo.add_routine("x", tools=["Write"])
    add_case(repo, "met", expect={"done_when": ["Names the file at fault"]})
    add_case(repo, "unmet", expect={"done_when": ["Gives the line"]})

    def review(body):
        return conditions("Names the file" in opening(body) and "app.py is at fault" in opening(body))

    with model(steps(writes("app.py is at fault")), review=review) as api:
        result = run_eval(repo, api, expect=1)
    assert reasons(result) == {"met": [], "unmet": ['"Gives the line" is not met: It says so.']}
    assert len(api.turns) == 2 and "Names the file" not in json.dumps(api.turns)
    assert abs(result["spent_usd"] - api.billed_usd) < 1e-6 and result["worst_case_usd"] > 2


def test_calls_are_answered_by_the_closest_recorded_result(repo):
    repo.add_routine("x", tools=["Write"], **TRIAGE)
    results = [
        {"tool": "GitHub", "arguments": {"action": "search"}, "result": "first"},
        {"tool": "GitHub", "arguments": {"action": "search"}, "result": ["second"]},
        {"tool": "GitHub", "arguments": {"action": "search", "query": "*CRASH*"}, "result": "a <crash>"},
        {"tool": "GitHub", "arguments": {"action": "comment"}, "error": "The issue is locked."},
    ]
    add_case(repo, "a", payload=ISSUE, results=results, github={"labels": ["bug"]}, expect=TOTAL)
    calls = [github("search", query=query) for query in ("a", "is:issue crash", "b", "c")]
    calls += [github("get", number=7), github("comment", body="Hi"), github("add_labels", labels=["ui"])]
    calls += [github("add_labels", labels=["bug"], number=8), github("close_issue", reason="completed")]
    with model(steps(*calls, writes("A"))) as api:
        shown = repo.routine("eval", "x", env=api.env, expect=1).stdout

    told = [answers(turn)[0] for turn in api.turns[1:]]
    marked = '<untrusted-data source="github">{}</untrusted-data>'.format
    assert told[:4] == [marked("first"), marked("a &lt;crash>"), marked('["second"]'), marked('["second"]')]
    assert told[4:6] == ["Nothing is available for that call.", "The issue is locked."]
    assert "There is no label 'ui'" in told[6] and "#7, which fired the run" in told[7]
    assert "`action` must be one of" in told[8]
    assert 'The case has no result for GitHub {"action": "get", "number": 7}' in shown


def test_every_write_passes_its_checks_without_github(repo):
    text = {"title": "T", "body": "B"}
    on_pull = {
        "comment": {"body": "B"},
        "add_labels": {"labels": ["a"]},
        "remove_labels": {"labels": ["b"]},
        "assign": {"assignees": ["ann"]},
        "create_issue": text,
        "review": {"body": "B", "comments": [{"path": "a.py", "line": 9, "body": "B"}]},
        "reply_to_review": {"comment_id": 3, "body": "B"},
        "push": {"message": "Mend it"},
        "update_pull_request": text,
        "close_pull_request": {},
        "create_discussion": text,
        "dispatch_workflow": {"workflow": "ci.yml"},
    }
    elsewhere = {
        "update_issue": {**text, "number": 1},
        "close_issue": {"reason": "completed", "number": 1},
        "close_discussion": {"reason": "resolved", "number": 2},
    }
    grants = dict.fromkeys(on_pull, True) | {name: {"target": "any"} for name in elsewhere}
    grants["dispatch_workflow"] = {"allowed": ["ci.yml"]}
    repo.add_routine("x", tools=["Write"], trigger={"command": "go"}, github={"write": grants})
    add_case(
        repo, "a", payload={"pull_request": {"number": 5}}, expect={"github": dict.fromkeys(grants, True)}
    )
    calls = [github(name, **arguments) for name, arguments in (on_pull | elsewhere).items()]
    with model(steps(*calls, writes("A", "a.py"))) as api:
        run_eval(repo, api)


def test_a_worse_version_exits_1_and_a_better_one_0(repo):
    add_versions(repo, 1.0, 0.0, cases=2)
    with model(at_stated_rate(0)) as api:
        shown = repo.routine("eval", "x", "--against", "HEAD", env=api.env, expect=1).stdout
        assert "x: 12 runs (2 cases, 3 repeats, 2 versions). At worst that costs $12.00." in shown
        assert "Worse than HEAD: 0 of 6 runs passed, against 6 of 6 (p = 0.005; Fisher's exact test" in shown
        assert "The cost of a run changed by" in shown

        repo.push()
        repo.git("checkout", "HEAD^", "--", "routines")
        against = run_eval(repo, api, "--against", "HEAD")["against"]
        assert (against["verdict"], against["passes"], against["runs"]) == ("better", 0, 6)


def test_another_model_is_compared_with_the_routines_own(repo):
    add_versions(repo, 0.0, 0.0, cases=1)
    with model(at_stated_rate(0)) as api:
        result = run_eval(repo, api, "--against", "HEAD", "--model", "haiku", "--repeat", "1")
    assert {("haiku" in turn["model"], "Version edit" in opening(turn)) for turn in api.turns} == {
        (True, True),
        (False, False),
    }
    assert result["against"]["verdict"] == "cannot tell" and result["against"]["cost_change"] < -0.3


def test_the_run_that_fills_the_prompt_cache_does_not_make_its_version_dearer(repo):
    repo.write("AGENTS.md", "Keep reports short and exact. " * 600)
    add_versions(repo, 1.0, 1.0, cases=1)
    repo.configure(compliance=False, maxConcurrentRuns=1)
    with model(at_stated_rate(0)) as api:
        result = run_eval(repo, api, "--against", "HEAD", "--repeat", "1")
    [case] = result["cases"]
    assert case["trials"][0]["cost_usd"] > 2 * case["base"]["trials"][0]["cost_usd"]
    assert abs(result["against"]["cost_change"]) < 0.01


def test_cases_run_side_by_side_with_a_bar_on_a_terminal(repo):
    repo.add_routine("x", tools=["Write"])
    for name in "abc":
        add_case(repo, name, expect=TOTAL)
    all_started = threading.Barrier(3, timeout=60)

    def answer(_):
        all_started.wait()
        return writes("TOTAL")

    screen, terminal = pty.openpty()
    with model(answer) as api:
        env = repo.env | api.env | {"TERM": "xterm"}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            ["routine", "eval", "x"], cwd=repo.path, env=env, stdout=pipe, stderr=terminal
        ) as child:
            drawn = b""
            while b"3/3" not in drawn:
                drawn += os.read(screen, 4096)
            assert child.wait() == 0
    os.close(screen)
    os.close(terminal)
    assert b"0/3" in drawn


def test_what_cannot_be_checked_exits_2(repo):
    repo.add_routine("x", tools=["Write"])
    assert "has no cases; write one as evals/x/NAME.yaml" in repo.routine("eval", "x", expect=2).stderr
    add_case(repo, "a", expect=TOTAL)
    assert "ANTHROPIC_API_KEY" in repo.routine("eval", "x", expect=2).stderr
    assert "nope is no commit" in repo.routine("eval", "x", "--against", "nope", expect=2).stderr
    assert (
        "at HEAD, there is no routine named x"
        in repo.routine("eval", "x", "--against", "HEAD", expect=2).stderr
    )
    assert "above 0" in repo.routine("eval", "x", "--max-cost", "nan", expect=2).stderr
    assert "past the limit of 2,000" in repo.routine("eval", "x", "--repeat", "9999", expect=2).stderr

    # An outage says nothing of the routine, and the eval does not keep trying.
    with model(lambda _: error(401)) as api:
        result = run_eval(repo, api, "--repeat", "20", expect=2)
    assert (result["runs"], result["stopped"]) == (0, "3 runs ended in an error") and len(api.turns) < 10


def test_a_member_of_a_matrix_has_the_files_cases_and_its_own(repo):
    repo.add_routine("x", "For {{inputs.customer}}", tools=["Write"], matrix={"customer": ["acme", "globex"]})
    add_case(repo, "shared", expect={"status": "green"})
    add_case(repo, "own", routine="x.acme", expect={"status": "green"})
    with model(lambda body: finish() if is_review(body) else writes("A", "reports/x.acme/a.md")) as api:
        assert reasons(run_eval(repo, api, name="x.acme")) == {"shared": [], "own": []}


def test_cases_that_never_ran_are_not_reported_as_failed(repo):
    repo.add_routine("x", tools=["Write"])
    add_case(repo, "total", expect=TOTAL)
    with model(steps(writes("TOTAL"))) as api:
        shown = repo.routine("eval", "x", "--max-cost", "0.0001", env=api.env, expect=2).stdout
    assert "1 of 1 run did not count" in shown and "passed." not in shown


def test_a_misspelt_model_gets_a_suggestion_before_anything_is_spent(repo):
    add_versions(repo, 0.0, 0.0, cases=1)
    with model(at_stated_rate(0)) as api:
        done = repo.routine("eval", "x", "--against", "HEAD", "--model", "sonet", env=api.env, expect=2)
    assert "did you mean sonnet?" in done.stderr
    assert not api.turns
