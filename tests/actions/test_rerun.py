"""A failed job is followed to its cause, kept as a case, mended and run again, from a fresh clone."""

import json
import re

import pytest

from tests.actions.test_jobs import change_config, publish, with_model
from tests.support.evals import model, opening, steps, writes
from tests.support.messages_api import finish, use
from tests.support.repos import clean_env
from tests.support.transcripts import new_key

REPORT = "reports/triage/today.md"


def agent(body):
    """Reads the file that its instruction names, and writes the report only if that worked."""
    path = re.search(r"with the owners in (\S+\.txt)", opening(body))[1]
    has_owners = "login: dana" in json.dumps(body["messages"])
    title = re.search(r"Login fails on \w+", opening(body))[0]
    last = writes(f"{title} goes to dana", REPORT) if has_owners else finish("red")
    return steps(use("Bash", command=f"cat {path}"), last)(body)


def add_triage(clone, owners):
    body = f"Assign {{{{issue.title}}}} with the owners in {owners}"
    trigger = {"github": "issues", "from": "anyone"}
    clone.add_routine("triage", body, trigger=trigger, tools=["Bash", "Write"], expect=[REPORT])


@pytest.mark.needs("bwrap")
def test_from_a_failed_job_to_a_green_rerun(origin, repo, actions, tmp_path):
    key = tmp_path / "key.txt"
    change_config(repo, transcripts={"readers": [new_key(key)]})
    repo.write("docs/owners.txt", "login: dana\n")
    add_triage(repo, "owners.txt")
    publish(repo)
    with model(agent) as api:
        with_model(actions, api)
        issue = {"number": 1, "title": "Login fails on Safari"}
        job = actions.run("routine-triage.yml", "issues", {"action": "opened", "issue": issue})
        assert job.returncode == 1 and "No such file" not in job.log + job.summary
        [failed] = set(re.findall(r"\d{8}T\d{6}Z-[0-9a-f]{10}", job.log))
        assert f"`routine show {failed}`" in job.summary

        fresh = origin.clone()
        fresh.env = clean_env(tmp_path / "new-home") | api.env | {"ROUTINE_TRANSCRIPT_KEY_FILE": str(key)}
        show, save, rerun = map(str.split, json.loads(fresh.routine("show", failed, "--json").stdout)["next"])
        assert "cat: owners.txt: No such file or directory" in fresh.run(*show, expect=0).stdout
        fresh.run(*save, expect=0)
        fresh.routine("eval", "triage", expect=1)
        add_triage(fresh, "docs/owners.txt")
        fresh.routine("eval", "triage", expect=0)
        assert len(origin.lines()) == 1
        fresh.push()
        fresh.run(*rerun, expect=0)

    assert not api.refusals
    assert [(line["status"], line.get("rerun_of")) for line in origin.lines()] == [
        ("red", None),
        ("green", failed),
    ]
    assert origin.read(REPORT) == "Login fails on Safari goes to dana"
