"""The verdict as tables, with no git: each row of the manual's table, and which reason wins."""

import re
from pathlib import Path

import pytest

from runner.agent.session_types import ClaimedDigest, ClassifierReview, ConditionReview, Session
from runner.clock import Deadline
from runner.git.conversion import Unconverted
from runner.process import Finished
from runner.redact import Redactor
from runner.run import scripts
from runner.run.changes import Changes
from runner.run.findings import session_fault
from runner.run.unpublished import unpublishable
from runner.run.verdict import Evidence, Fault, judge
from runner.withhold import Withheld

BULLETS = ("Read the issues", "Wrote the plan", "Nothing is urgent")
GREEN = ClaimedDigest("green", BULLETS)
AMBER = ClaimedDigest("amber", BULLETS)
RED = ClaimedDigest("red", BULLETS)
FILE = "reports/x/a.md"
SECRET = [Withheld(FILE, "holds a secret")]
NOT_DONE = ClassifierReview("not_done", "it only made plans")
NO_ANSWER = ClassifierReview("unknown", "it timed out")
OBJECTION = ClassifierReview("done", "", (ConditionReview("It gives a total", False, "no total is given"),))
CRASH = Fault("The runner failed: a bug", "hard")


def script_failed(field, past_limit=None):
    finished = Finished(3, stdout=b"", stderr=b"oops\n", stopped=bool(past_limit), past_limit=past_limit)
    return {"fault": scripts.failure(field, finished, Deadline(), Redactor.for_environment({}))}


def session_ended(ending, deadline=None):
    session = Session(claim=None, ending=ending, detail=f"Ended by {ending}", turns=1, calls=[], review=None)
    return {"fault": session_fault(session, deadline or Deadline())}


def cancelled(reason):
    deadline = Deadline()
    deadline.cancel(reason)
    return deadline


def unsaved(**files):
    return {"unpublishable": unpublishable(Changes(**files), max_files=1)}


# Each key starts a row of the table in docs/runs.md, which gives the status and the failure kind to expect.
# A case is the claim, the evidence, some words of the first bullet, and whether the run counts toward a trip.
ROWS = {
    "An `expect` glob": [(GREEN, {"unmet": ["reports/*.md"]}, "Expected reports/*.md", True)],
    "A bullet names a file": [(GREEN, {"cited_but_missing": [FILE]}, f"names {FILE}", True)],
    "The run added a secret": [(GREEN, {"withheld": SECRET}, "holds a secret", True)],
    "`verify` failed": [(GREEN, script_failed("verify"), "`verify` exited 3", True)],
    "The [classifier]": [(GREEN, {"review": NOT_DONE}, "only made plans", True)],
    "A sentence of": [(GREEN, {"review": OBJECTION}, "no total is given", True)],
    "The agent refused": [
        (None, session_ended("refusal"), "refusal", True),
        (None, session_ended("no_finish"), "no_finish", True),
        (RED, {}, BULLETS[0], True),
        (None, {}, "no digest", True),
    ],
    "A limit on cost": [
        (None, session_ended("cost"), "cost", True),
        (None, session_ended("turns"), "turns", True),
        (None, session_ended("tool_calls"), "tool_calls", True),
        (None, session_ended("stopped", Deadline(0)), "time limit", True),
    ],
    "A script passed": [(None, script_failed("command", past_limit="used too much memory"), "memory", True)],
    "Preflight, the gate": [
        (None, script_failed("gate"), "`gate` exited 3", False),
        (None, script_failed("command"), "`command` exited 3", False),
        (RED, {"by_agent": False}, BULLETS[0], False),
        (None, session_ended("api_error"), "api_error", False),
        (None, session_ended("stopped", cancelled("SIGTERM")), "interrupted: SIGTERM", False),
        (GREEN, {"fault": CRASH}, "a bug", False),
    ],
    "The files are past": [
        (GREEN, unsaved(too_large=[FILE]), "10 MB", False),
        (GREEN, unsaved(too_many=[FILE, "reports/x/b.md"]), "2 are under reports/", False),
    ],
    "A file's [filter]": [
        (GREEN, unsaved(unconverted=[Unconverted(FILE, "needs git-crypt")]), "needs git-crypt", False)
    ],
    "A tool was denied": [(GREEN, {"denied": ["Bash"]}, "Bash was denied", False)],
    "Changes outside": [
        (GREEN, {"discarded": ["README.md"], "produced": [FILE]}, "README.md", False),
        (GREEN, {"in_submodule": ["lib/a.md"], "produced": [FILE]}, "inside a submodule", False),
        (GREEN, {"left_by_gate": ["reports/b.md"], "produced": [FILE]}, "the gate changed them", False),
        (GREEN, {"ignored": [FILE]}, ".gitignore", False),
        (GREEN, {"in_gate_folder": [".venv/a"]}, "folder that the gate made", False),
    ],
    "The classifier could not": [
        (GREEN, {"review": NO_ANSWER}, "timed out", False),
        (GREEN, {"overrun_usd": 0.25}, "$0.2500 past the budget", False),
    ],
    # A failed post and a conflict come after the verdict, so the outbox's and the ledger's tests have them.
    "A pull request or a post": [(GREEN, {"proposal_problem": "no pull request"}, "no pull request", False)],
}


def rows_in_manual():
    text = (Path(__file__).parents[2] / "docs/runs.md").read_text(encoding="utf-8")
    return re.findall(r"^\| (red|amber) \| (.+?) \| ?(\w*) \|$", text, re.MULTILINE)


def test_every_row_of_the_manual_has_cases():
    rows = rows_in_manual()
    assert len(rows) == len(ROWS)
    for (_, words, _), start in zip(rows, ROWS, strict=True):
        assert words.startswith(start)


@pytest.mark.parametrize(
    ("row", "claim", "evidence", "words", "counts_to_trip"),
    [pytest.param(row, *case, id=f"{row}: {case[2]}") for row, cases in ROWS.items() for case in cases],
)
def test_the_manuals_table(row, claim, evidence, words, counts_to_trip):
    [(status, kind)] = [(status, kind) for status, text, kind in rows_in_manual() if text.startswith(row)]
    verdict = judge(claim, Evidence(**evidence))
    assert (verdict.status, verdict.failure_kind or "") == (status, kind)
    assert words in verdict.bullets[0]
    assert len(verdict.bullets) == 3
    assert verdict.counts_to_trip == counts_to_trip


@pytest.mark.parametrize(
    ("claim", "evidence", "kind", "reasons"),
    [
        # A step that failed comes first, then files that could not be saved. They hide the later checks.
        (GREEN, {"fault": CRASH, "withheld": SECRET, "unmet": ["*.md"]}, "hard", ["a bug", "secret"]),
        (GREEN, {"withheld": SECRET, **unsaved(too_large=["big"])}, "soft", ["secret", "10 MB"]),
        (GREEN, {**unsaved(too_large=[FILE]), "cited_but_missing": [FILE]}, "hard", ["10 MB"]),
        (None, {"unmet": ["*.md"]}, "soft", ["no digest"]),
        (
            GREEN,
            {"review": NOT_DONE, "unmet": ["*.md"], "cited_but_missing": [FILE]},
            "soft",
            ["never written", "Expected", "classifier"],
        ),
        # Red comes before amber, and the record keeps both.
        (AMBER, {"discarded": ["README.md"], "unmet": ["*.md"]}, "soft", ["Expected", "Discarded"]),
        # These overrule even a claim of red.
        (RED, {"fault": CRASH}, "hard", ["a bug"]),
        (RED, {"withheld": SECRET}, "soft", ["secret"]),
        (RED, {"cited_but_missing": [FILE]}, "soft", ["never written"]),
        (RED, unsaved(too_large=[FILE]), "hard", ["10 MB"]),
        (None, {"idle": True, "fault": CRASH}, "hard", ["a bug"]),
    ],
)
def test_which_reason_makes_a_run_red(claim, evidence, kind, reasons):
    verdict = judge(claim, Evidence(**evidence))
    assert (verdict.status, verdict.failure_kind) == ("red", kind)
    for words, reason in zip(reasons, verdict.reasons, strict=True):
        assert words in reason
    assert reasons[0] in verdict.bullets[0]
    assert set(verdict.bullets).isdisjoint(BULLETS)


@pytest.mark.parametrize(
    ("claim", "evidence"),
    [
        (GREEN, {}),
        (AMBER, {"produced": [FILE]}),
        (GREEN, {"review": ClassifierReview("done", "")}),
        (GREEN, {"denied": ["Bash"], "produced": [FILE]}),
        (GREEN, {"denied": ["Bash"], "has_unchanged": True}),
        (GREEN, {"ignored": ["reports/x/a.pyc"], "produced": [FILE]}),
        (RED, {"unmet": ["*.md"]}),
        (RED, {"review": NOT_DONE}),
        (RED, {"discarded": ["README.md"]}),
    ],
)
def test_the_claim_stands(claim, evidence):
    verdict = judge(claim, Evidence(**evidence))
    assert (verdict.status, verdict.bullets) == (claim.status, BULLETS)


def test_an_amber_run_shows_two_reasons_and_then_its_own_first_bullet():
    verdict = judge(GREEN, Evidence(denied=["Bash"], discarded=["README.md"], review=NO_ANSWER))
    assert len(verdict.reasons) == 3
    assert verdict.bullets == (*verdict.reasons[:2], BULLETS[0])


def test_leftovers_are_a_note_beside_a_result_and_a_reason_without_one():
    sentence = "Not published, as .gitignore covers them: a.pyc"
    beside = judge(GREEN, Evidence(ignored=["a.pyc"], produced=[FILE]))
    alone = judge(GREEN, Evidence(ignored=["a.pyc"]))
    assert (beside.notes, beside.reasons) == ((sentence,), ())
    assert (alone.notes, alone.reasons) == ((), (sentence,))


def test_a_red_run_names_the_files_that_were_set_aside():
    verdict = judge(GREEN, Evidence(fault=CRASH, effort="Spent $1", produced=[FILE]))
    assert verdict.bullets == (CRASH.reason, "Spent $1", f"Set aside, not published: {FILE}")


def test_an_idle_run_is_green_without_a_claim():
    verdict = judge(None, Evidence(idle=True))
    assert (verdict.status, verdict.bullets[0]) == ("green", "The gate found nothing new")
