"""Linear and GitHub: tickets, comments and standing issues."""

import re

import pytest
from graphql import parse, validate

from runner.channels import linear
from tests.channels.posting import channel_for, message, send, serving, texts
from tests.support.github_api import GitHubApi
from tests.support.linear_api import LinearApi, schema, team
from tests.support.service import accept_then_drop, failing, normal


def test_every_linear_query_is_valid_in_the_published_schema():
    queries = [
        text for text in vars(linear).values() if isinstance(text, str) and re.match("query |mutation ", text)
    ]
    assert len(queries) == 6
    assert [validate(schema(), parse(query)) for query in queries] == [[]] * 6


def test_a_ticket_goes_to_its_project_under_its_prefix():
    with LinearApi() as api:
        api.teams.append(team("ENG", "Engineering"))
        project = api.add_project("Launch", api.teams[1])
        assert send(channel_for("linear-ticket", api, project="launch", ticketPrefix="Morning digest")).done
    [issue] = api.issues
    assert (issue["projectId"], issue["team"]["key"]) == (project["id"], "ENG")
    assert issue["title"] == "Morning digest: green (2027-03-01)"


@pytest.mark.parametrize("settings", [{"team": "eng"}, {"team": "Engineering"}, {"ticketPrefix": "ENG"}])
def test_a_team_is_found_by_key_name_or_prefix(settings):
    with LinearApi() as api:
        api.teams.append(team("ENG", "Engineering"))
        send(channel_for("linear-ticket", api, **settings))
    assert api.issues[0]["team"]["key"] == "ENG"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "several teams (OPS, ENG)"),
        ({"team": "Sales"}, "no team called 'Sales'"),
        ({"project": "Moon"}, "no project called 'Moon'"),
        ({"issue": "OPS-9"}, "Could not find referenced Issue"),
    ],
)
def test_a_place_that_linear_lacks_is_named(settings, said):
    with LinearApi() as api:
        api.teams.append(team("ENG", "Engineering"))
        error = send(channel_for("linear-comment", api, **settings)).error
    assert (error.kind, said in str(error), api.issues) == ("permanent", True, [])


@pytest.mark.parametrize(("kind", "calls_before"), [("linear-ticket", 1), ("linear-comment", 3)])
def test_linear_is_sent_a_post_of_unknown_fate_again_and_keeps_one(kind, calls_before):
    with serving(kind, *[normal] * calls_before, accept_then_drop) as (api, channel):
        assert send(channel).error.kind == "unknown"
        assert send(channel).problem is None
    assert len(texts(api)) == 1


@pytest.mark.parametrize("kind", ["linear-comment", "github-comment"])
def test_comments_share_one_standing_issue_even_with_nothing_remembered(kind):
    with serving(kind) as (api, channel):
        threads = {send(channel, message(id=run)).thread for run in "ab"}
    assert (len(threads), len(api.issues), len(texts(api))) == (1, 1, 2)


def accept_then_fail(service, request):
    service.answer(request)
    return 502, {"message": "Server Error"}


@pytest.mark.parametrize("fault", [accept_then_fail, failing(502)])
@pytest.mark.parametrize(("kind", "calls_before"), [("github-issue", 0), ("github-comment", 2)])
def test_github_gets_one_post_whether_or_not_its_error_came_after_saving(kind, calls_before, fault):
    with serving(kind, *[normal] * calls_before, fault) as (api, channel):
        assert send(channel).problem is None
    assert len(texts(api)) == 1


def test_a_lost_reply_about_the_standing_issue_costs_no_post_and_makes_no_second_issue():
    with serving("github-comment", normal, accept_then_drop) as (api, channel):
        assert send(channel).problem is None
    assert (len(api.issues), len(texts(api))) == (1, 1)


def test_a_strangers_issue_is_not_taken_for_the_standing_one():
    with serving("github-comment") as (api, channel):
        lookalike = api.add_issue("Routine: daily", user_type="User")
        assert send(channel).thread == "2"
    assert lookalike["comments"] == []


@pytest.mark.parametrize("issue", [1, "1", "#1"])
def test_a_comment_goes_on_the_issue_that_is_named(issue):
    with GitHubApi() as api:
        named = api.add_issue("Reports")
        send(channel_for("github-comment", api, issue=issue))
    assert "The report." in named["comments"][0]


def test_model_text_neither_pings_nor_closes_on_github():
    text = """Closes #1, fixes: acme/ops#2, **resolved** GH-3, fix https://github.com/acme/ops/issues/4
/close
@octocat, @acme/team, &#64;octocat, <div>`@octocat`</div>, clo&#115;es #5
clo[ses](x) #6, &[#64;](x)octocat"""
    with serving("github-issue") as (api, channel):
        send(channel, message(text))
    body = api.issues[1]["body"]
    assert not re.search(r"(?im)\b(close[sd]?|fix(e[sd])?|resolve[sd]?)\W*(#|GH-|acme|https)|^/close", body)
    assert not re.search(r"(?<!`)@\w|&#64;|(?<!\\)<div", body)
    assert "Closes #1" in body.replace("\u200b", "")


def test_model_text_mentions_nobody_on_linear():
    link = "https://linear.app/acme/profiles/sam"
    with serving("linear-ticket") as (api, channel):
        send(channel, message(f"@sam {link} [Sam]({link}) `{link}`"))
    assert not re.search(r"@sam|/profiles/", api.issues[0]["description"])
