"""A matrix through an MCP client, and the thread that each member posts in."""

import pytest

from tests.mcp_server.test_client import Refused, connected
from tests.support.chains import add_step, followed, run_ids
from tests.support.chat_services import Slack

CUSTOMERS = {"customer": ["acme", "globex"]}


def test_a_client_sees_fires_pauses_and_edits_a_matrix(origin, repo):
    add_step(repo, "job", matrix=CUSTOMERS)
    add_step(repo, "next", matrix=CUSTOMERS, after="job")
    repo.push()
    with connected(repo) as call:
        listed = {one["name"] for one in call("list_routines")["routines"]}
        assert listed == {"job.acme", "job.globex", "next.acme", "next.globex"}
        with pytest.raises(Refused, match=r"name one of its members: job\.acme, job\.globex"):
            call("fire_routine", name="job")
        with pytest.raises(Refused, match="customer"):
            call("fire_routine", name="job.acme", inputs={"customer": "globex"})
        run_id = call("fire_routine", name="job.acme", wait_seconds=280)["run_id"]
        assert call("read_run", run_id=run_id)["routine"] == "job.acme"
        assert [one["run_id"] for one in call("list_runs", name="job")["runs"]] == [run_id]

        call("pause_routine", name="job")
        call("resume_routine", name="job.globex")
        assert call("get_routine", name="job.acme")["paused"]
        assert not call("get_routine", name="job.globex")["paused"]
        assert "globex" in str(call("get_routine", name="job"))

        more = {"matrix": {"customer": ["acme", "globex", "initech"]}}
        with pytest.raises(Refused, match="shares its file"):
            call("update_routine", name="job.acme", fields=more)
        call("update_routine", name="job", fields=more)
    assert "job.initech" in repo.routine("list", expect=0).stdout
    assert origin.lines("next.acme") == []
    repo.routine("tick", expect=0)
    assert (followed(origin, "next.acme"), run_ids(origin, "next.globex")) == ([[run_id]], [])


def test_each_member_posts_in_a_thread_of_its_own(repo):
    with Slack() as slack:
        repo.configure(channels={"team": slack.bot})
        add_step(repo, "job", matrix=CUSTOMERS, delivery="team", target="same_chat")
        repo.push()
        for _ in range(2):
            repo.routine("run", "job", env=slack.env, expect=0)
    assert ["job.acme" in text for text in slack.texts] == [True, False, True, False]
    threads = [post["thread"] for post in slack.posts]
    assert threads == [None, None, "1800000000.000001", "1800000000.000002"]
