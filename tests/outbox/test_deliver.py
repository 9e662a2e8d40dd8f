"""The outbox, on a real remote: lines are saved as a run saves them, and posted by any clone."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from runner import clock
from runner.ledger.entry import Entry, new_run_id
from runner.ledger.submission import FileChange, Submission
from runner.occurrences.fire import Fire
from runner.occurrences.service import queue_editor
from runner.outbox.destinations import with_issues_from_event
from runner.outbox.items import routines_with_posts_due
from runner.outbox.service import alert, channel_problems, flush, open_incidents, recovered, stage_run_posts
from runner.project import Project
from runner.state.transactions import save_lines
from tests.support.github_api import GitHubApi
from tests.support.linear_api import LinearApi
from tests.support.repos import BULLETS, GREEN_COMMAND
from tests.support.service import accept_then_drop, failing, limited, normal

DOWN = failing(503), failing(503)  # One flush asks twice.


def machine(clone, *services, ahead=timedelta()):
    env = {**clone.env, **{name: value for service in services for name, value in service.env.items()}}
    return replace(Project.local(clone.path, env), clock=lambda: clock.now() + ahead)


def set_up(repo, *services, config=None, name="daily", **fields):
    repo.configure(**config or {})
    repo.add_routine(name, **fields)
    repo.push()
    return machine(repo, *services)


def save(
    project,
    status="green",
    response="The report.",
    *,
    name="daily",
    files=(),
    places=(),
    payload=None,
    **fields,
):
    now = project.clock()
    fields.setdefault("outcome", "failed" if status == "red" else "completed")
    entry = Entry(now, name, status, tuple(BULLETS), run_id=new_run_id(now), cost_usd=0.25, **fields)

    def decide(tx):
        def escalate(target, text):
            fire = Fire(target, f"escalation-{entry.run_id}", "escalation", text, depth=1)
            return queue_editor(project).enqueue(tx, fire)

        routine = with_issues_from_event(project.fleet.get(name), payload)
        submission = Submission(entry, record={"response": response})
        stage_run_posts(project, tx, routine, submission, places=dict(places), escalate=escalate)
        return [Submission(entry, files)]

    save_lines(project.store, project.ledger, decide)
    return entry.run_id


def post(project, *args, **options):
    run_id = save(project, *args, **options)
    flush(project)
    return run_id


def folded(project, run_id):
    return project.ledger.reader(project.remote.snapshot()).find(run_id)


def outbox(origin):
    return origin.refs("refs/routines/state/outbox/")


def test_a_post_that_works_leaves_one_line_and_an_empty_outbox(origin, repo, slack):
    project = set_up(repo, slack, delivery=["slack", "slack"])
    run_id = save(project)
    assert (slack.posts, routines_with_posts_due(project.store.view(), clock.now())) == ([], {"daily"})
    assert flush(project) == ["daily: slack: posted"]
    assert flush(project) == []
    assert slack.texts == [f"🟢 *daily*: green · `routine show {run_id}`\n\nThe report."]
    assert (len(origin.lines()), outbox(origin)) == (1, [])


def test_a_post_links_to_the_run_on_github(repo, slack):
    with GitHubApi() as github:
        post(set_up(repo, slack, github, delivery="slack"))
    assert "<https://github.com/acme/ops/blob/main/ledger/runs/daily/" in slack.texts[0]


def test_a_post_links_to_a_record_by_commit_so_that_the_link_outlasts_its_time_on_the_tip(
    origin, repo, slack
):
    with GitHubApi() as github:
        repo.add_routine("daily", command=GREEN_COMMAND, delivery="slack")
        repo.push()
        repo.routine("run", "daily", env=slack.env | github.env, expect=0)
    [record] = [path for path in origin.files() if path.startswith("ledger/records/")]
    assert f"<https://github.com/acme/ops/blob/{origin.git('rev-parse', 'main')}/{record}" in slack.texts[0]


def test_a_refused_post_is_retried_alone_elsewhere_and_the_run_is_amber_until_then(
    origin, repo, slack, discord
):
    project = set_up(repo, slack, discord, delivery=["slack", "discord"])
    discord.faults += DOWN * 2
    run_id = save(project)
    assert flush(project).amended[run_id].status == "amber"
    flush(project)
    waiting = folded(project, run_id)
    assert (waiting.status, waiting.delivery["discord"]["state"]) == ("amber", "retrying")
    assert "the post to discord failed" in waiting.bullets[2]

    flush(machine(origin.clone(), slack, discord, ahead=timedelta(minutes=-3)))
    done = folded(project, run_id)
    assert (done.status, list(done.bullets), done.cost_usd) == ("green", BULLETS, 0.25)
    assert (len(slack.posts), len(discord.posts), outbox(origin)) == (1, 1, [])
    assert [(line["status"], line.get("cost_usd")) for line in origin.lines()] == [
        ("green", 0.25),
        ("amber", None),
        ("green", None),
    ]


def test_retry_after_holds_on_every_machine(origin, repo, slack):
    slack.faults.append(limited(240))
    post(set_up(repo, slack, delivery="slack"))
    other = origin.clone()
    flush(machine(other, slack))
    assert len(slack.requests) == 1
    flush(machine(other, slack, ahead=timedelta(minutes=5)))
    assert len(slack.posts) == 1


def test_a_permanent_error_is_not_retried_and_the_line_says_what_to_mend(origin, repo, slack):
    project = set_up(repo, slack, delivery="slack")
    slack.faults.append(failing(404, "no_service"))
    run = folded(project, post(project))
    assert (run.status, run.delivery["slack"]["state"], outbox(origin)) == ("amber", "failed", [])
    assert "SLACK_WEBHOOK_URL" in run.bullets[2]


def test_a_secret_that_a_service_echoes_is_stored_and_shown_nowhere(origin, repo, slack):
    project = set_up(repo, slack, delivery="slack")
    secret = slack.HOOK.rpartition("/")[2]
    slack.faults += [failing(503, f"no route to {slack.HOOK}")] * 2
    save(project, response=f"The hook is {slack.env['SLACK_WEBHOOK_URL']}")
    said = flush(project) + flush(project)
    assert "no route to" in said[0]
    assert secret not in str(said) + slack.texts[0] + origin.all_objects().decode(errors="replace")


def test_a_long_post_resumes_on_another_machine_at_the_part_that_failed(origin, repo, discord):
    words = [f"w{n:04}" for n in range(1500)]
    discord.faults += [normal, normal, *DOWN]
    post(set_up(repo, discord, delivery="discord"), response=" ".join(words))
    assert len(discord.posts) == 2
    flush(machine(origin.clone(), discord))
    assert " ".join(discord.texts).split()[-1501:] == [discord.texts[0].split()[6], *words]


def test_racing_senders_post_once(origin, repo, slack):
    save(set_up(repo, slack, delivery="slack"))
    racers = [machine(origin.clone(), slack) for _ in range(4)]
    together, waited = threading.Barrier(len(racers)), threading.local()

    def now():  # First asked once a sender has seen the outbox, so all four see the post unclaimed.
        if not hasattr(waited, "once"):
            waited.once = together.wait(120)
        return clock.now()

    with ThreadPoolExecutor(len(racers)) as pool:
        said = list(pool.map(lambda racer: flush(replace(racer, clock=now)), racers))
    assert (len(slack.requests), sorted(said)[-2:], outbox(origin)) == (1, [[], ["daily: slack: posted"]], [])


def test_a_machine_without_the_secret_leaves_the_post_for_one_that_has_it(origin, repo, slack, discord):
    project = set_up(repo, slack, delivery=["slack", "discord"])
    assert channel_problems(project, project.fleet.get("daily")) == [
        "channel discord: DISCORD_WEBHOOK_URL is not set"
    ]
    post(project)
    flush(machine(origin.clone(), discord))
    assert (len(slack.posts), len(discord.posts), len(origin.lines()), outbox(origin)) == (1, 1, 1, [])


def test_a_post_that_nobody_can_send_is_given_up_in_the_end(origin, repo):
    project = set_up(repo, delivery="slack")
    run_id = save(machine(repo, ahead=timedelta(days=-9)))
    flush(project)
    run = folded(project, run_id)
    assert (run.status, outbox(origin)) == ("amber", [])
    assert run.delivery["slack"]["error"] == "gave up after 8 days: SLACK_WEBHOOK_URL is not set"


def test_linear_is_asked_again_about_a_post_of_unknown_fate(repo):
    with LinearApi(normal, accept_then_drop) as linear:
        channels = {"linear-ticket": {"type": "linear-ticket", "apiUrl": linear.url}}
        project = set_up(repo, linear, config={"channels": channels}, delivery="linear-ticket")
        run_id = post(project)
        assert folded(project, run_id).status == "amber"
        flush(machine(repo, linear, ahead=timedelta(minutes=2)))
    assert (len(linear.issues), folded(project, run_id).status) == (1, "green")


def test_a_post_waits_while_its_line_is_only_parked(origin, repo, slack):
    project = set_up(repo, slack, delivery="slack")
    origin.hook("update", 'test "$1" != refs/heads/main')
    post(project)
    assert (slack.posts, origin.lines()) == ([], [])
    origin.hook("update", "true")
    project.ledger.land()
    flush(project)
    assert len(slack.posts) == 1


def test_a_run_lowered_as_it_lands_is_posted_as_amber_and_not_quieted(repo, slack):
    repo.write("reports/daily/today.md", "Someone else's.")
    project = set_up(repo, slack, delivery="slack", quiet_response_regex="report")
    post(project, files=(FileChange("reports/daily/today.md", b"Ours.", None),))
    assert slack.texts[0].startswith("🟡 *daily*: amber")


def test_the_quiet_regex_skips_only_green_runs_that_match(origin, repo, slack):
    project = set_up(repo, slack, delivery="slack", quiet_response_regex=r"^(?<all>QUIET)$|14 feeds")
    for status, response in [("green", "QUIET"), ("green", None), ("green", "quiet"), ("red", "QUIET")]:
        post(project, status, response)
    post(project, response="Nothing new.", outcome="idle")
    assert [text.split()[-1] for text in slack.texts] == ["quiet", "QUIET"]
    assert (len(origin.lines()), outbox(origin)) == (5, [])


@pytest.mark.parametrize(
    ("target", "threads"), [("same_chat", [None, 1, 1, 1]), ("new_chat", [None, None, None, 1])]
)
def test_same_chat_and_reminders_post_into_their_threads(origin, repo, slack, target, threads):
    project = set_up(repo, slack, config={"channels": {"team": slack.bot}}, delivery="team", target=target)
    save(project)
    post(project)
    post(machine(origin.clone(), slack))
    post(project, places={"team": {"thread": "1800000000.000001"}})
    assert [each["thread"] for each in slack.posts] == [n and f"1800000000.{n:06}" for n in threads]


def test_a_comment_goes_on_the_issue_that_the_event_names(origin, repo):
    with GitHubApi() as github:
        project = set_up(repo, github, delivery={"channel": "github-comment", "issue": "{{issue.number}}"})
        assert channel_problems(project, project.fleet.get("daily")) == []
        github.add_issue("A bug")
        for payload in ({"issue": {"number": 1}}, None, {"issue": {"number": "1/../private words"}}):
            post(project, payload=payload)
    found = [(issue["title"], len(issue["comments"])) for issue in github.issues.values()]
    assert found == [("A bug", 1), ("Routine: daily", 2)]
    assert b"private words" not in origin.all_objects()


def test_a_failure_is_escalated_once_and_its_recovery_announced(repo, slack, discord):
    project = set_up(repo, slack, discord, delivery="slack", escalates_to="discord")
    for status in ("green", "red", "red", "green", "green"):
        post(project, status)
    assert len(slack.posts) == 5
    escalation, recovery = discord.texts
    assert "red, needs attention" in escalation
    assert BULLETS[0] in escalation
    assert "green, recovered" in recovery


@pytest.mark.parametrize("escalates_to", ["slack", "the-boss"])
def test_delivery_is_told_once_when_it_is_also_the_escalation(repo, slack, escalates_to):
    project = set_up(repo, slack, delivery="slack", escalates_to=escalates_to, quiet_response_regex=".")
    for status in ("red", "green", "green"):
        post(project, status)
    assert [text.split(": ")[1].split(" ·")[0] for text in slack.texts] == [
        "red, needs attention",
        "green, recovered",
    ]


def test_a_workspace_posts_only_to_the_channels_that_it_is_granted(repo, slack, discord):
    config = {"workspaces": {"team": {"channels": ["slack"]}}}
    project = set_up(repo, slack, discord, config=config, name="team/daily", delivery="slack")
    granted = project.fleet.get("team/daily")
    greedy = replace(granted, delivery=(*granted.delivery, replace(granted.delivery[0], channel="discord")))
    project.fleet.routines["team/daily"] = replace(greedy, escalates_to="discord")
    post(project, "red", name="team/daily")
    assert (len(slack.posts), discord.posts) == (1, [])


def test_an_incident_gets_one_alert_and_one_recovery_from_any_machine(origin, repo, slack):
    here = set_up(repo, slack, config={"alerts": "slack"})
    there = machine(origin.clone(), slack)
    assert recovered(here, "drift/team/daily/silent", "It is back.") == []
    for project in (here, there):
        alert(project, "drift/team/daily/silent", "It is silent.")
    assert open_incidents(there, "drift/") == ["drift/team/daily/silent"]
    for project in (there, here):
        recovered(project, "drift/team/daily/silent", "It is back.")
    assert slack.texts == [
        "🔴 *team/daily*: alert\n\nIt is silent.",
        "🟢 *team/daily*: green, recovered\n\nIt is back.",
    ]
    assert origin.refs() == []


@pytest.mark.parametrize("outage", ["refusing", "gone"])
def test_alerts_work_when_git_does_not(origin, repo, slack, outage):
    project = set_up(repo, slack, config={"alerts": "slack"})
    origin.hook("pre-receive", "false")
    place = origin.path.rename(origin.path.with_name("away")) if outage == "gone" else origin.path
    for _ in range(2):
        alert(project, "unsaved/daily", "The line could not be saved.")
    assert len(slack.posts) == 1
    place.rename(origin.path)
    origin.hook("pre-receive", "true")
    for _ in range(2):
        recovered(project, "unsaved/daily", "Lines are being saved again.")
    assert [text[0] for text in slack.texts] == ["🔴", "🟢"]


def test_an_alert_that_the_channel_refuses_is_kept(repo, slack):
    project = set_up(repo, slack, config={"alerts": "slack"})
    slack.faults += DOWN
    alert(project, "drift/team/daily/silent", "It is silent.")
    assert slack.posts == []
    flush(project, ["another"])
    assert len(slack.posts) == 1


def test_checking_channels_and_an_empty_outbox_load_no_heavy_library(repo):
    set_up(
        repo, delivery=["slack", "discord", "telegram", "linear-ticket", "github-issue", "webhook", "apprise"]
    )
    script = """
import json, sys
from runner.outbox import service
from runner import project
here = project.Project.local()
assert service.channel_problems(here, here.fleet.get("daily")) and not service.flush(here)
print(json.dumps(sorted(sys.modules)))
"""
    loaded = json.loads(repo.run(sys.executable, "-c", script, expect=0).stdout)
    assert not {"httpx2", "markdown_it", "apprise", "smtplib", "standardwebhooks"} & set(loaded)
