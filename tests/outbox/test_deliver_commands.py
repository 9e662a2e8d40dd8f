"""Delivery through `routine run` and `routine tick`, with kills and races between real processes."""

import json
import threading
from datetime import timedelta

from runner.outbox.service import flush
from tests.outbox.test_deliver import folded, machine, outbox, set_up
from tests.support.chat_services import Discord, Slack
from tests.support.messages_api import MessagesApi, finish
from tests.support.repos import GREEN_COMMAND
from tests.support.service import accept_then_hang, limited

SCRIPT = {"command": GREEN_COMMAND, "sandbox": "none"}


def test_a_channel_that_hangs_is_marked_unknown_and_a_limited_one_is_retried_alone(origin, repo):
    with Slack(accept_then_hang) as slack, Discord(limited(60)) as discord:
        project = set_up(repo, delivery=["slack", "discord"], **SCRIPT)
        shown = repo.routine("run", "daily", env=slack.env | discord.env, expect=0)
        assert "AMBER" in shown.stdout
        assert discord.posts == []
        flush(machine(origin.clone(), slack, discord, ahead=timedelta(minutes=2)))
    run = folded(project, origin.lines()[0]["run_id"])
    assert {name: post["state"] for name, post in run.delivery.items()} == {
        "slack": "unknown",
        "discord": "sent",
    }
    assert (run.status, len(slack.requests), len(discord.posts), outbox(origin)) == ("amber", 1, 1, [])


def kill_as_it_lands(origin, repo, slack, pid):
    origin.hook("post-receive", f'grep -q " refs/heads/main" && kill -9 "$(cat {pid})"')
    killed = repo.run("sh", "-c", f"echo $$ > {pid}; exec routine run daily", env=slack.env)
    origin.hook("post-receive", "true")
    assert (killed.returncode, len(origin.lines()), slack.requests) == (-9, 1, [])


def test_a_run_killed_in_the_push_that_takes_its_post_turns_amber(origin, repo, tmp_path):
    with Slack() as slack:
        set_up(repo, delivery="slack", **SCRIPT)
        kill_as_it_lands(origin, repo, slack, tmp_path / "pid")
        flush(machine(origin.clone(), slack, ahead=timedelta(minutes=6)))
    amended = origin.lines()[-1]
    assert (amended["status"], amended["delivery"]["slack"]["state"]) == ("amber", "unknown")
    assert (slack.requests, outbox(origin)) == ([], [])


def test_a_run_killed_between_saving_and_posting_is_posted_once_by_two_racing_ticks(origin, repo, tmp_path):
    with Slack() as slack:
        set_up(repo, delivery="slack", **SCRIPT)
        # The branch is busy at the first try, so the result is parked and then landed in a push of its own.
        origin.hook("pre-receive", 'grep -q " refs/heads/main" && mkdir busy && exit 1; exit 0')
        kill_as_it_lands(origin, repo, slack, tmp_path / "pid")
        ticks = [origin.clone().start("routine", "tick", env=slack.env) for _ in range(2)]
        said = [tick.communicate(timeout=300) for tick in ticks]
    assert [tick.returncode for tick in ticks] == [0, 0], said
    assert (len(slack.requests), len(origin.lines()), outbox(origin)) == (1, 1, [])


def test_a_post_whose_sender_died_is_not_sent_again(origin, repo):
    arrived = threading.Event()

    def hold(service, request):
        arrived.set()
        accept_then_hang(service, request)

    with Slack(hold) as slack:
        project = set_up(repo, slack, delivery="slack", **SCRIPT)
        with repo.start("routine", "run", "daily", env=slack.env) as run:
            assert arrived.wait(120)
            run.kill()
        assert flush(project) == []
        flush(machine(repo, slack, ahead=timedelta(minutes=6)))
    run = folded(project, origin.lines()[0]["run_id"])
    assert (run.status, run.delivery["slack"]["state"], len(slack.requests)) == ("amber", "unknown", 1)


def test_a_routine_is_told_what_failed_and_why(origin, repo):
    repo.add_routine("medic", "Find out what broke.")
    set_up(repo, command="echo disk is full >&2; exit 3", sandbox="none", escalates_to="medic")
    for _ in range(2):
        repo.routine("run", "daily", expect=1)
    with MessagesApi([finish()]) as api:
        repo.routine("tick", env=api.env, expect=0)
    [line] = origin.lines("medic")
    asked = json.dumps(api.requests[0], default=vars)
    assert line["trigger"] == "escalation"
    assert "Routine daily needs attention" in asked
    assert "disk is full" in asked
