import json
import threading
from itertools import chain, repeat

import pytest

from tests.agent.sessions import last_said
from tests.support.evals import add_case, run_eval
from tests.support.github_api import GitHubApi
from tests.support.github_runs import minutes_later
from tests.support.mail_mcp_server import mail_server
from tests.support.messages_api import MessagesApi, error, finish, hang, results, use

HAIKU = "claude-haiku-5-5"
SONNET = "claude-sonnet-5-6"
LADDER = ["haiku", {"model": "sonnet", "effort": "high"}]


def write(name):
    return use("Write", file_path=f"reports/x/{name}.md", content=f"By {name}.\n")


def by_model(haiku, sonnet):
    """A script in which each model follows its own."""
    scripts = {HAIKU: iter(haiku), SONNET: iter(sonnet)}

    def answer(body):
        item = next(scripts[body["model"]])
        return item(body) if callable(item) else item

    return repeat(answer)


def prepare(repo, **fields):
    repo.add_routine("x", model=LADDER, effort="low", **fields)
    repo.push()


def run(repo, haiku, sonnet, *options, expect=0, env=None):
    with MessagesApi(by_model(haiku, sonnet)) as api:
        repo.routine("run", "x", *options, env={**api.env, **(env or {})}, expect=expect)
    assert not api.refusals
    return api


def turns_of(api, model):
    return [body for body in api.turns if body["model"] == model]


def endings(line):
    return [(rung["model"], rung["ended"]) for rung in line["rungs"]]


def reports(origin):
    return [path for path in origin.files() if path.startswith("reports/x/")]


def test_a_first_rung_that_passes_is_the_whole_run(origin, repo):
    prepare(repo)
    api = run(repo, [write("haiku"), finish("amber")], [])
    [line] = origin.lines()
    assert (line["status"], line["model"], line["effort"]) == ("amber", HAIKU, "low")
    assert endings(line) == [(HAIKU, "passed")]
    assert "Limits: $0.25, 1 minutes, 25 turns, 50 tool calls" in last_said(api.turns[0])


def test_only_the_last_rungs_files_notes_and_staged_calls_count(origin, repo, tmp_path):
    repo.write(".mcp.json", json.dumps({"mcpServers": {"mail": mail_server()}}))
    prepare(
        repo,
        tools=["Write", "Glob", "Memory"],
        mcpServers=["mail"],
        approval=["mcp__mail__send"],
        gate=f"echo ran >> {tmp_path}/gate; echo news",
    )

    def work(name):
        note = use("Memory", action="write", text=f"Note of {name}")
        return write(name) + note + use("mcp__mail__send", to=name)

    haiku = [
        work("haiku"),
        use("mcp__mail__draft", to="ann"),
        use("Checkpoint", marker="Begun"),
        finish("red"),
    ]
    sonnet = [use("Glob", pattern="reports/**"), work("sonnet"), finish()]
    api = run(repo, haiku, sonnet, env={"SENT": str(tmp_path / "sent")})

    first, second, _ = turns_of(api, SONNET)
    assert first["output_config"] == {"effort": "high"} and len(first["messages"]) == 1
    assert "news" in last_said(first) and (tmp_path / "gate").read_text() == "ran\n"
    assert 'mcp__mail__draft {"to": "ann"}' in last_said(first)
    assert "Begun" not in last_said(first) and "mcp__mail__send" not in last_said(first)
    assert "haiku" not in results(second)[0]["content"]
    [line] = origin.lines()
    assert endings(line) == [(HAIKU, "failed"), (SONNET, "passed")]
    assert (line["model"], line["turns"], line["tool_calls"], len(line["calls"])) == (SONNET, 7, 9, 1)
    assert line["cost_usd"] == pytest.approx(api.billed_usd)
    assert sum(rung["cost_usd"] for rung in line["rungs"]) == pytest.approx(api.billed_usd)
    assert reports(origin) == ["reports/x/sonnet.md"]
    notes = [origin.read(path) for path in origin.files() if "memory" in path]
    assert len(notes) == 1 and "Note of sonnet" in notes[0]
    shown = repo.routine("show", line["run_id"], expect=0).stdout
    assert f"{HAIKU} (low): failed" in shown and "to: sonnet" in shown and "to: haiku" not in shown


def test_each_rung_has_what_the_gate_and_setup_leave_and_not_the_last_rungs_edits_of_it(origin, repo):
    prepare(repo, gate="echo found > found.txt; echo news", setup="echo made > made.txt", tools=["Bash"])
    look = use(
        "Bash",
        command="cat found.txt made.txt ~/left 2>/dev/null; echo spoilt | tee found.txt made.txt ~/left",
    )
    api = run(repo, [look, finish("red")], [look, finish("red")], expect=1)
    assert results(turns_of(api, SONNET)[1])[0]["content"].split() == ["found", "made", "spoilt"]
    [line] = origin.lines()
    assert (line["failure_kind"], endings(line)) == ("soft", [(HAIKU, "failed"), (SONNET, "failed")])


def spendthrift(body):
    is_warned = "nearly used up" in last_said(body)
    return finish("amber") if is_warned else use("Glob", pattern="*").but(output_tokens=10**6)


@pytest.mark.parametrize(
    ("haiku", "limits", "ended"),
    [
        ([error(404)], {}, "unavailable"),
        (repeat(error(529, retry_after=0)), {}, "unavailable"),
        (repeat(use("Glob", pattern="*")), {"max_tool_calls": 4}, "limit"),
        (repeat(spendthrift), {"max_cost_usd": 0.1}, "limit"),
    ],
    ids=["unknown", "overloaded", "tool calls", "amber for want of money"],
)
def test_a_rung_that_cannot_go_on_leaves_the_next_enough(origin, repo, haiku, limits, ended):
    prepare(repo, budget={"max_cost_usd": 1, "max_runtime_minutes": 2, **limits})
    run(repo, haiku, [use("Glob", pattern="*"), write("sonnet"), finish()])
    [line] = origin.lines()
    assert (line["status"], endings(line)) == ("green", [(HAIKU, ended), (SONNET, "passed")])


def test_a_fault_that_no_other_model_would_mend_ends_the_run(origin, repo):
    prepare(repo)
    run(repo, [error(401)], [], expect=1)
    [line] = origin.lines()
    assert (line["failure_kind"], endings(line)) == ("hard", [(HAIKU, "failed")])


def test_a_killed_run_resumes_on_its_rung_without_the_checkpoint_of_the_rung_before(origin, repo):
    prepare(repo, gate="echo news")
    has_climbed = threading.Event()
    haiku = [write("haiku") + use("Checkpoint", marker="Begun"), finish("red")]
    sonnet = chain([lambda body: has_climbed.set() or hang()], [write("sonnet"), finish()])
    with MessagesApi(by_model(haiku, sonnet)) as api:
        with repo.start("routine", "run", "x", env=api.env) as child:
            assert has_climbed.wait(120)
            child.kill()
        repo.routine("tick", env={**api.env, **minutes_later(30)}, expect=0)
    [line] = origin.lines("x")
    assert (line["attempt"], endings(line)) == (2, [(HAIKU, "failed"), (SONNET, "passed")])
    assert api.billed_usd <= line["cost_usd"] <= 1
    assert reports(origin) == ["reports/x/sonnet.md"]
    resumed = last_said(turns_of(api, SONNET)[1])
    assert "news" in resumed and "Begun" not in resumed


def test_an_early_rungs_github_writes_are_dropped_and_use_up_no_limit(origin, repo):
    prepare(repo, github={"write": {"create_issue": {"max": 1}}})
    haiku, sonnet = ([use("GitHub", action="create_issue", title=name, body="Text")] for name in ("A", "B"))
    with GitHubApi(origin=origin) as hub:
        run(repo, [*haiku, finish("red")], [*sonnet, finish()], env=hub.env)
    assert len(origin.lines()[0]["github"]) == 1
    assert [issue["title"] for issue in hub.issues.values()] == ["B"]


def test_an_eval_tries_a_ladder_and_judges_its_last_rung(repo):
    repo.add_routine("x", tools=["Write", "Glob"])
    add_case(
        repo, "report", expect={"files": {"reports/x/sonnet.md": True}, "never": {"calls": {"Glob": True}}}
    )
    repo.push()
    haiku = [use("Glob", pattern="*"), finish("red")]
    with MessagesApi(by_model(haiku, [write("sonnet"), finish()])) as api:
        [case] = run_eval(repo, api, "--model", "haiku,sonnet")["cases"]
    assert (case["trials"][0]["outcome"], case["trials"][0]["turns"]) == ("passed", 4)


def test_a_recording_keeps_its_rungs_apart(repo, tmp_path):
    prepare(repo)
    recording = tmp_path / "replies.jsonl"
    run(repo, [write("haiku"), error(404)], [write("sonnet"), finish()], "--dry-run", "--record", recording)
    shown = repo.routine("run", "x", "--rehearse", recording, expect=0).stdout
    assert "reports/x/sonnet.md" in shown and "reports/x/haiku.md" not in shown
