import pytest

from runner.actions.needs import routine_needs

ISSUES = "trigger: {github: issues}\n"


@pytest.mark.parametrize(
    ("fields", "line", "words"),
    [
        ("github:\n  write:\n    coment: true", 4, "did you mean comment?"),
        ("github:\n  write:\n    merge: true", 4, "unknown key github.write.merge"),
        ("github:\n  write:\n    create_issue: {target: any}", 4, "unknown key"),
        ("github:\n  write:\n    create_issue:", 4, "has no value"),
        ("github:\n  write:\n    create_issue: {max: 0}", 4, "at least 1"),
        ("github:\n  write:\n    dispatch_workflow: true", 4, "needs `allowed`"),
        ("github:\n  write:\n    comment: true", 4, "set target: any"),
        ("github:\n  read: issues\n  repos: acme/api", 4, "github.tokenEnv"),
        ("github:\n  read: issues\n  tokenEnv: APP\nsecrets: APP", 5, "only the runner may hold"),
        ("github: {read: [isues]}", 2, "did you mean issues?"),
        ("expect: github:comment", 2, "is not granted"),
        ("expect: github:coment", 2, "did you mean comment?"),
    ],
)
def test_a_bad_grant_is_reported_at_its_line(folder, fields, line, words):
    folder.put(fields)
    problem = folder.only_problem()
    assert problem.line == line and words in problem.message


@pytest.mark.parametrize(
    ("fields", "added"),
    [
        (f"{ISSUES}github: {{write: {{comment: yes, review: no}}}}", {"issues": "write"}),
        (
            "trigger: {github: pull_request}\ngithub: {write: {add_labels: true}}",
            {"issues": "read", "pull-requests": "write"},
        ),
        (
            f"{ISSUES}github: {{write: {{comment: {{target: any}}}}}}",
            {"issues": "write", "pull-requests": "write"},
        ),
        (
            "github: {read: 'code, actions, issues', write: {create_issue: true}}",
            {"actions": "read", "issues": "write"},
        ),
        ("github: {read: [dependabot]}", {"vulnerability-alerts": "read"}),
        ("github: {read: true, tokenEnv: APP_TOKEN}", {}),
    ],
)
def test_a_workflow_gets_just_the_permissions_of_the_grants(folder, fields, added):
    folder.put(fields)
    assert folder.problems() == []
    needs = routine_needs(folder.fleet().routines["job"], folder.config(), {})
    assert needs.permissions == {"contents": "write", **added}
    assert ("APP_TOKEN" in needs.secrets) == ("APP_TOKEN" in fields)
