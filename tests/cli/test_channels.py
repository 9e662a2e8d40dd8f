import json

from tests.support.chat_services import Slack
from tests.support.github_api import GitHubApi
from tests.support.service import failing


def test_channels_are_listed_with_what_each_lacks(repo):
    repo.configure(channels={"pager": {"type": "discord", "urlEnv": "PAGER_URL"}})
    repo.add_routine("daily", delivery=["slack", "carrier-pigeon"])
    listed = repo.routine(
        "channels", "--json", env={"SLACK_WEBHOOK_URL": "hooks.example/secret-path"}, expect=1
    )
    found = {channel["name"]: channel for channel in json.loads(listed.stdout)["channels"]}
    assert list(found)[:3] == ["carrier-pigeon", "pager", "slack"]
    assert found["pager"]["lacks"] == ["PAGER_URL is not set"]
    assert (found["slack"]["lacks"], found["slack"]["used_by"]) == (
        ["SLACK_WEBHOOK_URL must start with https://"],
        ["daily"],
    )
    assert "not defined" in found["carrier-pigeon"]["lacks"][0]
    assert "secret-path" not in listed.stdout


def test_a_ready_channel_that_nothing_uses_may_lack_its_variables(repo):
    assert "TELEGRAM_CHAT_ID is not set (unused)" in repo.routine("channels", expect=0).stdout


def test_a_sample_is_sent_and_nothing_is_saved(origin, repo):
    with Slack() as slack:
        repo.routine("channels", "test", "slack", env=slack.env, expect=0)
        slack.faults.append(failing(403, f"invalid_token for {slack.HOOK}"))
        refused = repo.routine("channels", "test", "slack", "--json", env=slack.env, expect=1)
    [text] = slack.texts
    assert "*bold*" in text
    assert "SLACK_WEBHOOK_URL" in json.loads(refused.stdout)["error"]
    assert slack.HOOK not in refused.stdout
    assert (origin.refs(), origin.lines()) == ([], [])


def test_a_sample_can_use_a_routines_options(repo):
    repo.add_routine("daily", delivery={"channel": "github-comment", "issue": 1})
    with GitHubApi() as github:
        issue = github.add_issue("Reports")
        repo.routine("channels", "test", "github-comment", "--routine", "daily", env=github.env, expect=0)
    assert len(issue["comments"]) == 1


def test_a_channel_that_cannot_be_tried_is_an_error(repo):
    assert "there are: apprise, discord" in repo.routine("channels", "test", "slak", expect=2).stderr
    assert "SLACK_WEBHOOK_URL is not set" in repo.routine("channels", "test", "slack", expect=2).stderr
