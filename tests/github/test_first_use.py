"""The commands give true advice about a routine that acts on GitHub."""

from runner.github.grants import read_github_grants
from tests.support.messages_api import MessagesApi


def test_an_event_routine_is_not_run_without_an_event(repo, origin, api):
    advice = "`routine run tri --on NUMBER --dry-run`, where NUMBER is that of an issue"
    assert advice in repo.routine("new", "tri", "--template", "issue-triage", expect=0).stdout
    repo.push()
    with MessagesApi([]) as model:
        assert advice in repo.routine("run", "tri", env=model.env | api.env, expect=2).stderr
    assert (model.requests, origin.lines()) == ([], [])


def test_a_wrong_trigger_is_not_called_missing(repo):
    repo.add_routine("x", trigger={"github": "issues.opened"}, github={"write": {"comment": True}})
    result = repo.routine("validate", expect=1)
    assert "there is no `trigger`" not in result.stdout + result.stderr


def test_push_needs_a_trigger_that_fires_on_a_pull_request(repo):
    repo.add_routine("x", trigger={"github": "issues"}, github={"write": {"push": True}})
    result = repo.routine("validate", expect=1)
    assert "push needs a run on a pull request" in result.stdout + result.stderr


def test_a_plan_writes_values_as_a_routine_does():
    grants = read_github_grants({"write": {"create_issue": {"labels": ["ci"], "close_older": True}}})
    assert list(grants.describe()) == ['create_issue (max 1; labels: ["ci"]; close_older: true)']
