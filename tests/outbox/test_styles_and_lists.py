"""`style: plain`, and channels that are lists of channels."""

import json

import pytest

from runner.outbox.service import alert, flush
from tests.outbox.test_deliver import outbox, post, set_up
from tests.support.github_runs import minutes_later
from tests.support.repos import BULLETS, GREEN_COMMAND
from tests.support.smtp import MailServer

SCRIPT = {"command": GREEN_COMMAND, "sandbox": "none"}
NESTED = {"all": ["chat", "slack"], "chat": ["slack", "discord"]}
CUSTOMER = {"channel": "email", "to": "customer@example.com", "style": "plain"}


def test_a_customer_gets_the_response_alone_and_hears_of_no_failure(origin, repo, tmp_path):
    digest = {
        "status": "green",
        "bullets": BULLETS,
        "title": "Your March usage",
        "response": "You used 4 GB.",
    }
    script = f"test ! -e {tmp_path}/broken && echo '{json.dumps(digest)}'"
    repo.add_routine("x", command=script, sandbox="none", delivery=CUSTOMER, escalates_to="email")
    repo.push()
    (tmp_path / "broken").touch()
    with MailServer(tmp_path) as server:
        repo.routine("run", "x", env=server.env, expect=1)
        (tmp_path / "broken").unlink()
        repo.routine("run", "x", env=server.env, expect=0)
    received = sorted(
        (to, mail["Subject"][:17]) for [to], mail in zip(server.recipients, server.mails, strict=True)
    )
    assert received == [
        ("customer@example.com", "Your March usage"),
        ("team@example.com", "x: green, recover"),
        ("team@example.com", "x: red, needs att"),
    ]
    mail = server.mails[server.recipients.index(["customer@example.com"])]
    assert mail.get_body(["plain"]).get_content().strip() == "You used 4 GB."
    assert mail.get_body(["html"]).get_content().strip() == "<p>You used 4 GB.</p>"


def test_a_plain_channel_stands_in_for_no_escalation_or_alert(origin, repo, slack, discord):
    config = {"channels": {"customers": {"type": "discord", "style": "plain"}}}
    project = set_up(
        repo, slack, discord, config=config, delivery=["customers", "slack"], escalates_to="gone"
    )
    post(project, "red")
    alert(project, "tripped/daily", "It has tripped.", routine=project.fleet.get("daily"))
    post(project, "amber", response=None)
    assert (len(slack.texts), discord.texts) == (3, [])
    post(project, "amber")
    assert (discord.texts, outbox(origin)) == (["The report."], [])


def test_a_post_that_waits_follows_a_channel_that_has_become_a_list_or_plain(origin, repo, slack, discord):
    project = set_up(repo, config={"channels": {"all": {"type": "slack"}}}, delivery="all")
    post(project, "red")
    post(project)
    channels = {"all": ["slack", "discord"], "discord": {"type": "discord", "style": "plain"}}
    flush(set_up(repo, slack, discord, config={"channels": channels}, delivery="all"))
    assert (len(slack.texts), discord.texts, outbox(origin)) == (2, ["The report."], [])


def test_each_member_of_nested_lists_gets_one_post_alert_reminder_and_sample(repo, slack, discord):
    env = slack.env | discord.env
    config = {"channels": NESTED, "alerts": "all"}
    project = set_up(
        repo, slack, discord, config=config, delivery=["all", "chat"], escalates_to="all", **SCRIPT
    )
    assert "warning" not in repo.routine("validate", expect=0).stdout.replace("0 warnings", "")
    repo.routine("run", "daily", env=env, expect=0)
    post(project, "red")
    alert(project, "tripped/daily", "It has tripped.")
    repo.routine("channels", "test", "all", env=env, expect=0)
    repo.routine("remind", "in 10 minutes", "Call back", "--channel", "all", env=env, expect=0)
    repo.routine("tick", env=env | minutes_later(12))
    for chat in (slack, discord):
        words = [BULLETS[0], "needs attention", "has tripped", "channel works", "Call back"]
        assert all(word in text for word, text in zip(words, chat.texts, strict=True))


def test_what_a_member_lacks_stops_the_run_and_its_secret_reaches_the_workflow(repo, slack):
    config = {"channels": {**NESTED, "ops": ["telegram"]}, "alerts": "ops", "install": "."}
    set_up(repo, config=config, delivery="all", **SCRIPT)
    refused = repo.routine("run", "daily", env=slack.env, expect=2)
    assert "DISCORD_WEBHOOK_URL is not set" in refused.stdout + refused.stderr
    listed = json.loads(repo.routine("channels", "--json", env=slack.env, expect=1).stdout)["channels"]
    rows = {row["name"]: row for row in listed}
    assert (rows["all"]["type"], rows["all"]["members"]) == ("list", ["slack", "discord"])
    assert rows["all"]["lacks"] == ["discord: DISCORD_WEBHOOK_URL is not set"]
    assert rows["all"]["used_by"] == rows["discord"]["used_by"] == ["daily"]
    repo.routine("sync", expect=0)
    workflow = (repo.path / ".github/workflows/routine-daily.yml").read_text()
    for variable in ("SLACK_WEBHOOK_URL", "DISCORD_WEBHOOK_URL", "TELEGRAM_BOT_TOKEN"):
        assert f"secrets.{variable}" in workflow
    repo.configure(**{**config, "channels": {**NESTED, "ops": ["telegram"], "chat": ["discord", "email"]}})
    assert "SMTP_URL" in repo.routine("plan", "--base", "HEAD").stdout


def test_a_workspace_that_is_granted_a_list_posts_to_its_members(repo, slack, discord):
    config = {"channels": NESTED, "workspaces": {"sales": {"channels": ["all"]}}}
    delivery = {"channel": "all", "style": "plain"}
    post(set_up(repo, slack, discord, config=config, name="sales/x", delivery=delivery), name="sales/x")
    assert slack.texts == discord.texts == ["The report."]


@pytest.mark.parametrize(
    ("channels", "fields", "said"),
    [
        ({"a": ["b"], "b": ["slack", "a"]}, {}, "channels.a includes itself through b"),
        ({"slack": ["slack", "email"]}, {}, "channels.slack includes itself; remove slack, or rename"),
        ({"a": ["slak"]}, {}, "slak is not a channel (did you mean slack?)"),
        ({"a": []}, {}, "must list at least 1"),
        ({"a": "slack"}, {}, "must be a mapping of keys to values or a list"),
        ({"a": [{"type": "slack"}]}, {}, "must be text"),
        (NESTED, {"delivery": {"channel": "all", "to": "a@example.com"}}, "to has no effect on any channel"),
        ({}, {"delivery": {"channel": "webhook", "style": "plain"}}, "style has no effect"),
        ({"a": {"type": "email", "style": "plain"}}, {"escalates_to": "a"}, "never told of a failure"),
    ],
)
def test_validate_names_what_is_wrong(repo, channels, fields, said):
    repo.configure(channels=channels)
    repo.add_routine("x", **SCRIPT, **fields)
    assert said in repo.routine("validate", expect=1).stdout


def test_validate_warns_when_a_list_is_overruled(repo):
    repo.configure(channels={"team": ["slack", "email"]})
    repo.add_routine("x", delivery=["team", CUSTOMER], **SCRIPT)
    assert "email gets one post" in repo.routine("validate", expect=0).stdout
