"""A check that fails at Finish goes back to the agent, and the last round decides the verdict."""

import json
from itertools import repeat
from pathlib import Path

import pytest

from tests.support.agent_runs import answers
from tests.support.messages_api import MessagesApi, finish, hang, is_review, say, use
from tests.support.repos import BULLETS
from tests.support.server import Server, connector
from tests.support.stage import wait_for

REPORT = "reports/x/a.md"
VERIFY = f'grep -q good {REPORT} || {{ echo "found $(cat {REPORT})"; exit 3; }}'
TOKEN = "ghp_" + "a1B2" * 9
LINKS = "Each item has a link."


def write(content, path=REPORT):
    return use("Write", file_path=path, content=content)


def judged(*met):
    conditions = [{"number": n, "reason": f"reason {n}", "met": value} for n, value in enumerate(met, 1)]
    return say(json.dumps({"reason": "It worked.", "verdict": "done", "conditions": conditions}))


def in_turn(*replies):
    remaining = iter(replies)
    return lambda body: next(remaining)


def reviews(api):
    return [body["messages"][0]["content"] for body in api.requests if is_review(body)]


def saved(origin):
    """Return the run's ledger line and its record."""
    (line,) = origin.lines()
    (path,) = [path for path in origin.files() if path.endswith(f"/{line['run_id']}.json")]
    return line, json.loads(origin.read(path))


def rounds(record):
    return [(item["kind"], bool(item["failures"]), item["sent_back"]) for item in record["rounds"]]


def verify_runs(record):
    return sum(step["kind"] == "verify" for step in record["timeline"])


@pytest.fixture
def run(repo, origin):
    def run(script, *args, code, review="done", **fields):
        repo.add_routine("x", sandbox="none", **fields)
        repo.push()
        with MessagesApi(script, review=review) as api:
            repo.routine("run", "x", *args, env=api.env, expect=code)
        assert not api.refusals
        return api, *saved(origin)

    return run


def test_a_mended_failure_is_green_and_every_view_shows_the_rounds(run, repo, origin, tmp_path):
    script = [write("<bad>"), finish() + finish(), write("good"), finish()]
    api, line, record = run(script, code=0, verify=VERIFY)
    assert "3 more tries" in answers(api.turns[2])[0] and "found <bad>" in answers(api.turns[2])[0]
    assert (line["status"], origin.read(REPORT)) == ("green", "good")
    assert rounds(record) == [("checks", True, True), ("checks", False, False)]
    assert verify_runs(record) == 2

    shown = repo.routine("show", "x", expect=0).stdout
    assert "1. checks  sent back\n    - `verify` exited 3: found <bad>" in shown
    assert json.loads(repo.routine("show", "x", "--json", expect=0).stdout)["rounds"] == record["rounds"]
    repo.routine("dashboard", "--out", tmp_path / "site", expect=0)
    (page,) = (tmp_path / "site").rglob(f"*{line['run_id']}*.html")
    assert "Rounds of checks" in page.read_text() and "<bad>" not in page.read_text()


def test_the_fourth_failure_is_red(run, origin):
    api, line, record = run([write("bad"), *repeat(finish(), 9)], code=1, verify=VERIFY)
    assert (line["bullets"][0], line["failure_kind"]) == ("`verify` exited 3: found bad", "soft")
    assert rounds(record) == [("checks", True, True)] * 3 + [("checks", True, False)]
    assert (len(api.turns), verify_runs(record)) == (5, 4)
    assert REPORT not in origin.files()


def test_an_agent_that_finishes_red_is_not_sent_back(run):
    _, line, record = run([write("bad"), finish(), finish("red")], code=1, verify=VERIFY)
    assert (line["bullets"], verify_runs(record)) == (BULLETS, 1)


WIDGETS = "reports/home-dashboard/widgets.json"
CITING = finish(bullets=[f"Wrote {REPORT}", *BULLETS[1:]])
MENDABLE = {
    "expect": ({"expect": [REPORT]}, [finish()], "wrote no such file", write("a")),
    "citation": ({}, [CITING], "never written", write("a")),
    "secret": ({}, [write(TOKEN), finish(), finish()], "Take the secret out", write("a")),
    "files": (
        {"tools": ["Write", "Bash"], "budget": {"max_cost_usd": 1, "max_runtime_minutes": 2, "max_files": 1}},
        [write("a") + write("b", "reports/x/b.md"), finish()],
        "budget.max_files",
        use("Bash", command="rm reports/x/b.md"),
    ),
    "widgets": (
        {"outputs": [WIDGETS]},
        [write("{}", WIDGETS), finish()],
        "break their schema",
        write('{"widgets": []}', WIDGETS),
    ),
}


@pytest.mark.parametrize("kind", MENDABLE)
def test_each_kind_of_failure_can_be_mended(run, kind):
    fields, script, words, mend = MENDABLE[kind]
    api, line, record = run([*script, mend, script[-1]], code=0, **fields)
    assert words in answers(api.turns[len(script)])[0]
    assert line["status"] == "green" and TOKEN not in json.dumps(record)


def test_long_output_is_redacted_and_keeps_its_end_and_an_events_run_commits_none(run, origin):
    verify = f"seq 200000; echo ghp_$(printf a1B2%.0s {{1..9}}); echo the' 'end; test -f {REPORT}"
    api, _, record = run([finish(), write("a"), finish()], "--text", "Hello", code=0, verify=verify)
    (told,) = answers(api.turns[1])
    assert told.endswith("the end") and "200000" in told and TOKEN not in told and len(told) < 13_000
    assert record["rounds"][0]["failures"] == ["`verify` exited 1"]
    assert "the end" not in str(origin.all_objects())


def test_the_files_that_were_checked_are_the_ones_published(run, repo, origin, tmp_path):
    def change_the_file(body):
        checkout = Path((tmp_path / "where").read_text().strip())
        (checkout / REPORT).write_text("changed after Finish")
        (tmp_path / "late").touch()
        return judged()

    script = [use("Bash", command=f"pwd > {tmp_path}/where"), write("good"), finish()]
    run(script, code=0, review=change_the_file, verify=VERIFY, tools=["Bash", "Write"])
    assert (tmp_path / "late").exists() and origin.read(REPORT) == "good"


@pytest.mark.parametrize("limit", ["turns", "cost"])
def test_with_no_room_to_mend_the_failed_check_is_the_reason(run, limit):
    # This leaves too little even for a fresh context.
    costly = finish().but(usage={"input_tokens": 297_000})
    fields = (
        {"maxTurns": 2} if limit == "turns" else {"budget": {"max_cost_usd": 0.6, "max_runtime_minutes": 2}}
    )
    api, line, record = run([write("bad"), costly, finish()], code=1, verify=VERIFY, **fields)
    assert (line["bullets"][0], len(api.turns)) == ("`verify` exited 3: found bad", 2)
    assert rounds(record) == [("checks", True, False)]
    assert "did not mend its work. Reached the" in str(record["timeline"])


def test_an_agent_that_only_talks_when_sent_back_is_red_for_the_check(run):
    _, line, record = run([write("bad"), finish(), say("No."), say("No.")], code=1, verify=VERIFY)
    assert (line["bullets"][0], rounds(record)) == ("`verify` exited 3: found bad", [("checks", True, True)])


def test_a_limit_reached_while_mending_is_the_reason(run):
    _, line, _ = run([write("bad"), finish(), write("good")], code=1, verify=VERIFY, maxTurns=3)
    assert line["bullets"][0] == "Reached the limit of 3 turns before finishing"


def test_a_verify_that_reaches_the_time_limit_is_not_sent_back(run):
    budget = {"max_cost_usd": 1, "max_runtime_minutes": 0.1}
    api, line, _ = run(repeat(finish()), code=1, verify="sleep 60", budget=budget)
    assert line["bullets"][0].startswith("`verify` reached the time limit") and len(api.turns) == 1


def test_a_recording_that_ends_at_a_failing_finish_has_that_checks_verdict(repo):
    repo.add_routine("x", sandbox="none", verify=VERIFY)
    repo.push()
    calls = [
        {"name": "Write", "input": {"file_path": REPORT, "content": "bad"}},
        {"name": "Finish", "input": {"status": "green", "bullets": BULLETS}},
    ]
    recording = repo.write("old.jsonl", "\n".join(json.dumps({"v": 1, "calls": [call]}) for call in calls))
    done = repo.routine("run", "x", "--rehearse", recording, "--json", expect=1)
    assert '"`verify` exited 3: found bad"' in done.stdout and '"soft"' in done.stdout


def test_a_resumed_run_goes_on_with_the_rounds_of_its_checkpoint(repo, origin):
    repo.configure(connectors={"hub": connector()}, leaseSeconds=3000)
    repo.add_routine("job", trigger={"connector": "hub"}, expect=["reports/job/a.md"])
    repo.push()
    script = [finish(), finish(), use("Checkpoint", marker="twice"), hang(), *repeat(finish(), 9)]
    with MessagesApi(script) as api, Server(repo, api.env, "--drain", 0) as server:
        server.hook({"number": 1})
        wait_for(lambda: len(api.turns) == 4)
        assert server.stop() == 0
        server.start().wait_until_idle()
    assert rounds(saved(origin)[1]) == [("checks", True, True)] * 3 + [("checks", True, False)]
    assert len(api.turns) == 6 and "one more try" in answers(api.turns[5])[0]


def test_an_objection_goes_back_once_and_unchanged_files_are_not_verified_again(run, repo):
    review = in_turn(judged(True, False), judged(True, True))
    script = [write("good news"), finish(), finish()]
    api, line, record = run(script, code=0, review=review, verify=VERIFY, done_when=["It is short.", LINKS])
    assert f"Done only when: {LINKS}" in str(api.turns[0])
    assert "good news" in reviews(api)[0].partition("# Files")[2] and f"2. {LINKS}" in reviews(api)[0]
    (told,) = answers(api.turns[2])
    assert f'"{LINKS}" (reason 2)' in told and "It is short." not in told
    assert (line["status"], verify_runs(record)) == ("green", 1)
    assert rounds(record)[1::2] == [("done_when", True, True), ("done_when", False, False)]
    assert f"{LINKS}  met" in repo.routine("show", "x", expect=0).stdout


@pytest.mark.parametrize(
    ("replies", "status", "words"),
    [
        ([judged(True)], "green", BULLETS[0]),
        ([judged(False), judged(False)], "red", f'`done_when` is not met: "{LINKS}" (reason 1)'),
        ([judged(False), say("Hmm.")], "red", "could not be checked again"),
        ([judged(None)], "amber", f'could not check "{LINKS}"'),
        ([judged()], "amber", "it gave no answer"),
    ],
)
def test_the_classifiers_last_word_on_a_sentence_sets_the_status(run, replies, status, words):
    script = [write("a"), *repeat(finish(), 5)]
    api, line, _ = run(script, code=int(status == "red"), review=in_turn(*replies), done_when=LINKS)
    assert line["status"] == status and words in line["bullets"][0]
    assert (len(reviews(api)), len(api.turns)) == (len(replies), len(replies) + 1)


def test_the_classifier_sees_deletions_and_edits_beside_a_huge_output(run, repo):
    repo.write("test_a.py", "assert a\n")
    repo.write("long.py", "".join(f"line {number}\n" for number in range(20_000)))
    command = f"rm test_a.py; sed -i 's/^line 9000$/pass/' long.py; mkdir -p reports/x; seq 900000 > {REPORT}"
    script = [use("Bash", command=command), finish(), finish("red")]
    api, _, _ = run(script, code=1, review=judged(False), done_when=LINKS, tools=["Bash"], propose=True)
    (material,) = reviews(api)
    assert "## Deleted\ntest_a.py" in material and "-line 9000\n+pass" in material
    assert len(material) < 50_000


def test_done_when_is_refused_where_nothing_would_check_it(repo):
    repo.add_routine("x", done_when=[LINKS])
    repo.add_routine("y", done_when=[LINKS], command="true")
    repo.configure(compliance=False)
    said = repo.routine("validate", expect=1)
    text = said.stdout + said.stderr
    assert "x.md:2" in text and "needs the classifier" in text and "no effect beside `command`" in text
    repo.routine("run", "x", expect=2)


def test_an_agent_that_spends_all_it_can_leaves_enough_for_the_reviews(run):
    greedy = (write("a long line\n" * 100) + finish()).but(output_tokens=10**9)
    replies = (judged(met).but(output_tokens=10**9) for met in (False, True))
    budget = {"max_cost_usd": 0.1, "max_runtime_minutes": 2}
    api, line, _ = run(repeat(greedy), code=0, review=in_turn(*replies), done_when=LINKS, budget=budget)
    assert (line["status"], len(reviews(api))) == ("green", 2)
    assert 0.06 < api.billed_usd <= 0.1
