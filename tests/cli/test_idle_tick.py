"""A tick that knows that no fire is due still does all else that is owed."""

from datetime import timedelta

from runner import clock
from tests.cli.test_tick import SCRIPT, Monitor
from tests.support.chat_services import Slack
from tests.support.clocks import clock_at
from tests.support.loaded import loaded_by
from tests.support.service import limited


def test_it_pings_the_heartbeat(repo):
    repo.configure(heartbeatUrlEnv="BEAT")
    repo.push()
    with Monitor() as monitor:
        repo.routine("tick", env={"BEAT": monitor.url}, expect=0)
        assert "runner.scheduler.tick" not in loaded_by(repo, "routine", "tick", env={"BEAT": monitor.url})
    assert len(monitor.requests) == 2
    assert "BEAT is not set" in repo.routine("tick", expect=0).stderr


def test_it_looks_at_a_kept_result(repo):
    repo.routine("tick", expect=0)
    repo.write(".git/routine-runner/unsettled/a.result", "damaged\n")
    assert "cannot publish this kept result" in repo.routine("tick").stderr


def test_it_sends_a_post_that_has_come_due(repo):
    repo.add_routine("job", delivery="slack", **SCRIPT)
    repo.push()
    with Slack(limited(600)) as slack:
        repo.routine("run", "job", env=slack.env)
        repo.routine("tick", env=slack.env)
        assert not slack.posts
        later = clock_at(clock.iso(clock.now() + timedelta(minutes=20)))
        repo.routine("tick", env=slack.env | later, expect=0)
    assert len(slack.posts) == 1
