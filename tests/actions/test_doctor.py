"""The watchdog's workflow can be started by hand to run the doctor, in a job of its own."""

import json

import pytest

from tests.support.actions import parse_workflow
from tests.support.chat_services import Slack
from tests.support.messages_api import MessagesApi, say
from tests.support.repos import DUMMY_KEY

FILE = "routines-watchdog.yml"
ASKED = {"inputs": {"doctor": "true"}}


@pytest.mark.needs("bwrap", "actionlint", "zizmor")
def test_it_names_a_missing_secret_and_only_its_job_is_given_any(origin, repo, actions):
    repo.add_routine("report", schedule="0 9 * * *", delivery="slack", tools=["Bash"], secrets=["PANTRY"])
    repo.routine("sync", expect=0)
    repo.push()
    repo.run("actionlint", expect=0)
    repo.run("zizmor", "--offline", f".github/workflows/{FILE}", expect=0)
    _, watchdog = parse_workflow(origin.read(f".github/workflows/{FILE}"))
    assert "secrets." not in json.dumps(watchdog)
    assert actions.run(FILE, "schedule", job_name="doctor") is None

    with MessagesApi([say("Hello")] * 2) as api, Slack() as slack:
        actions.machine_env["ANTHROPIC_BASE_URL"] = api.url
        actions.secrets = {"ANTHROPIC_API_KEY": DUMMY_KEY, "PANTRY": "quince-marmalade"}
        failed = actions.run(FILE, "workflow_dispatch", ASKED, job_name="doctor")
        actions.secrets |= slack.env
        mended = actions.run(FILE, "workflow_dispatch", ASKED, job_name="doctor")

    assert (failed.returncode, mended.returncode) == (1, 0), failed.log + mended.log
    assert "To mend: channel slack." in failed.log
    assert "**failed** channel slack" in failed.summary
    assert (slack.requests, origin.refs()) == ([], [])
