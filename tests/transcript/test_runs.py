"""What a run's transcript holds, and where it goes."""

import json
import stat

import pytest

from runner.transcript.store import NoTranscript
from tests.support.messages_api import MessagesApi, finish, say, use
from tests.support.repos import GREEN_COMMAND
from tests.support.transcripts import REFS, add_reader, load_transcript


def last_run_id(origin):
    return origin.lines()[-1]["run_id"]


def test_a_fresh_clone_and_the_key_give_all_of_an_agents_run(origin, repo):
    add_reader(repo)
    repo.add_routine("x", "Read the file.", tools=["Read", "Task"], gate="echo there is work")
    repo.push()
    payload = repo.write("../event.json", json.dumps({"issue": {"title": "Login fails"}}))
    script = [
        use("Read", file_path="missing.md"),
        use("Task", prompt="Look at the README"),
        use("Read", file_path="README.md"),
        say("It is a project."),
        finish(),
    ]
    with MessagesApi(script) as api:
        repo.routine("run", "x", "--text", "hurry", "--payload", payload, env=api.env, expect=0)

    transcript = load_transcript(origin.clone(), last_run_id(origin))

    assert transcript.run["text"] == "hurry"
    assert transcript.run["payload"] == {"issue": {"title": "Login fails"}}
    assert transcript.of_kind("script")[0]["stdout"] == "there is work\n"
    prompts = transcript.of_kind("prompt")
    assert [(prompt["for"], "subtask" in prompt) for prompt in prompts] == [
        ("agent", False),
        ("agent", True),
        ("review", False),
    ]
    assert "Read the file." in prompts[0]["text"]
    calls = transcript.calls
    assert [(made["tool"], made["ok"]) for made in calls] == [
        ("Read", False),
        ("Read", True),
        ("Task", True),
        ("Finish", True),
    ]
    assert calls[1]["input"] == {"file_path": "README.md"}
    assert "# A project" in calls[1]["result"]
    costs = [reply["cost_usd"] for reply in transcript.of_kind("reply")]
    assert len(costs) == 6
    assert sum(costs) == pytest.approx(origin.lines()[-1]["cost_usd"])
    assert transcript.end["status"] == "green"
    assert list((repo.path / ".git/routine-runner/transcripts").iterdir()) == []


def test_with_no_readers_it_stays_in_the_clone_for_its_user_alone(origin, repo):
    repo.add_routine("x", command="echo went wrong >&2; exit 3")
    repo.push()
    repo.routine("run", "x", expect=1)

    [file] = (repo.path / ".git/routine-runner/transcripts").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert origin.refs(REFS) == []
    [script] = load_transcript(repo, last_run_id(origin)).of_kind("script")
    assert (script["exit_code"], script["stderr"]) == (3, "went wrong\n")
    with pytest.raises(NoTranscript, match="stays in the clone where the run was made"):
        load_transcript(origin.clone(), last_run_id(origin))


def test_a_refused_transcript_does_not_cost_the_result(origin, repo):
    add_reader(repo)
    repo.add_routine("x", command=GREEN_COMMAND)
    repo.push()
    origin.hook("update", f'case "$1" in {REFS}*) echo no such refs here; exit 1;; esac')

    done = repo.routine("run", "x", expect=0)

    assert [line["status"] for line in origin.lines()] == ["green"]
    assert "The transcript stays in this clone" in done.stdout + done.stderr
    assert load_transcript(repo, last_run_id(origin)).end["status"] == "green"
