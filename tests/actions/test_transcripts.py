"""A job's transcript reaches its readers, and nobody else."""

import json

import pytest

from tests.actions.test_jobs import change_config, publish, with_model
from tests.support.messages_api import MessagesApi, finish, say, use
from tests.support.transcripts import key_file_of, new_key

# Each of these is said in one part of the run. Scripts make theirs in two pieces, as their text is in Git.
PRIVATE = (
    "in-the-event",
    "gate-stdout",
    "gate-stderr",
    "in-a-reply",
    "in-a-command",
    "in-a-result",
    "verify-out",
)


@pytest.mark.needs("bwrap")
def test_without_the_key_neither_the_remote_nor_the_log_has_a_transcripts_text(origin, repo, actions):
    change_config(repo, transcripts={"readers": [new_key(key_file_of(repo))]})
    repo.add_routine(
        "triage",
        trigger={"github": "issues", "from": "anyone"},
        tools=["Bash"],
        gate="echo gate-std''out; echo gate-std''err >&2",
        verify="echo verify-''out; exit 1",
    )
    publish(repo)
    command = "echo in-a-command > /dev/null; echo in-a-''result; exit 1"
    with MessagesApi([say("in-a-reply") + use("Bash", command=command), *[finish()] * 4]) as api:
        with_model(actions, api)
        issue = {"number": 1, "title": "Crash", "body": "in-the-event"}
        job = actions.run("routine-triage.yml", "issues", {"action": "opened", "issue": issue})

    assert job.returncode == 1, job.log
    [line] = origin.lines()
    assert f"routine show {line['run_id']} --transcript" in job.log
    public = origin.all_objects().decode(errors="replace") + job.log + job.summary
    assert [words for words in PRIVATE if words in public] == []
    shown = origin.clone().routine("show", line["run_id"], "--transcript", "--json", expect=0).stdout
    assert [words for words in PRIVATE if words not in shown] == []
    assert json.loads(shown)["events"][-1]["status"] == "red"
