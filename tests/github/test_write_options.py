"""The options that narrow a write or tidy up after it, and the writes beyond comments, labels and issues."""

import json
import subprocess

import pytest

from runner.errors import RunnerError
from runner.github.access import open_access
from runner.github.grants import read_github_grants
from runner.github.writes.stager import WriteStager
from runner.ledger.writes import describe_write, listed_write, within_limit
from runner.project import Project
from runner.redact import Redactor
from runner.scheduler.own_events import OwnEvents
from tests.support.github_runs import (
    ANY,
    add_command,
    last_line,
    minutes_later,
    run_writes,
    shown,
    states,
    tick_later,
    write,
)
from tests.support.messages_api import MessagesApi, finish, is_review, use

HOUR = 60
PNG = b"\x89PNG\r\n\x1a\n\0chart"


def refusal(repo, api, *writes):
    done = repo.routine("run", "x", "--text", last_line(writes), env=api.env, expect=1)
    assert not api.writes
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("grants", "asked", "said"),
    [
        ({"comment": ANY | {"required_title_prefix": "[ci] "}}, write("comment", body="Hi"), "title starts"),
        ({"comment": ANY | {"required_labels": ["bug", "ci"]}}, write("comment", body="Hi"), "bug and ci"),
        (
            {"add_labels": ANY | {"blocked": ["quest*"]}},
            write("add_labels", labels=["Question"]),
            "not allowed",
        ),
        (
            {"close_issue": ANY | {"allowed": ["not_planned"]}},
            write("close_issue", reason="completed"),
            "one of not_planned",
        ),
        (
            {"update_issue": ANY | {"allowed": ["body"]}},
            write("update_issue", title="New"),
            "not change the title",
        ),
        (
            {"set_issue_type": ANY | {"allowed": ["Bug"]}},
            write("set_issue_type", type="Task"),
            "Choose from: Bug",
        ),
        ({"hide_comment": ANY}, write("hide_comment", comment_id=5, reason="spam"), "no comment with"),
        ({"assign": ANY | {"max": 20}}, write("assign", assignees=list("abcdefghijk")), "from 1 to 10"),
    ],
)
def test_a_write_outside_its_grant_is_refused(api, grants, asked, said):
    api.add_issue("Crash", labels=["bug"])
    stager = WriteStager(open_access(read_github_grants({"write": grants}), api.env, "", None), Redactor())
    arguments = asked | {"number": 1}
    with pytest.raises(RunnerError, match=said):
        stager.stage(arguments.pop("action"), arguments)


def test_each_new_write_is_made_once_though_every_reply_is_lost(repo, api):
    issue = api.add_issue("[ci] Crash", "Steps by @sam", labels=["bug"], user="sam")
    spam = api.add_comment(issue, "Buy now")
    closed = api.add_issue("Old", state="closed")
    api.collaborators["sam"] = "write"
    repo.write("chart.png", PNG)
    grants = {
        "update_issue": ANY | {"required_title_prefix": "[ci] ", "required_labels": ["BUG"]},
        "set_issue_type": ANY,
        "hide_comment": ANY,
        "reopen_issue": ANY,
        "create_issue": {"assignees": ["sam"], "group": True, "max": 2},
        "link_sub_issue": True,
        "upload_file": True,
    }
    add_command(repo, grants)
    api.loses_reply = lambda request: (
        request.method != "POST" or "/git/" not in request.path or "refs" in request.path
    )
    run_writes(
        repo,
        api,
        write("update_issue", number=1, body="More", append=True),
        write("set_issue_type", number=1, type="bug"),
        write("hide_comment", number=1, comment_id=spam.fields["id"], reason="spam"),
        write("reopen_issue", number=2),
        write("upload_file", path="chart.png"),
        write("create_issue", title="Theme", body="Text", key="theme"),
        write("link_sub_issue", parent="theme", child=1),
    )
    for minutes in (5, 10, 20):
        tick_later(repo, api, minutes)
    assert states(api.origin.lines("x")[-1]) == ["sent"] * 7
    theme, parent = api.issues[3], api.issues[4]
    assert len(api.issues) == 4 and parent["title"] == "Issues from x"
    assert (theme["parent"], theme["assignees"], issue["parent"]) == (4, ["sam"], 3)
    assert issue["body"].startswith("Steps by @sam\n\nMore\n")
    assert (issue["type"], spam.fields["hidden_as"], closed["state"]) == ("Bug", "SPAM", "open")
    made = [(request.method, request.path, request.body) for request in api.writes]
    assert len(made) == len(set(made))


def test_a_group_keeps_its_parent_when_older_issues_are_closed(repo, api):
    add_command(repo, {"create_issue": {"group": True, "close_older": True}})
    for title in ("Monday", "Tuesday"):
        run_writes(repo, api, write("create_issue", title=title, body="Text"))
    summary = [(one["title"], one["state"], one.get("parent")) for one in api.issues.values()]
    assert summary == [("Monday", "closed", 2), ("Issues from x", "open", None), ("Tuesday", "open", 2)]


def test_copilot_needs_a_persons_token(repo, api):
    grants = {"write": {"create_issue": {"assignees": "copilot"}}}
    repo.add_routine("x", command='cat "$ROUTINE_TEXT_FILE"', github=grants)
    assert "github.tokenEnv" in repo.routine("validate", expect=1).stdout
    repo.add_routine("x", command='cat "$ROUTINE_TEXT_FILE"', github=grants | {"tokenEnv": "OWN_TOKEN"})
    repo.push()
    api.add_token("dummy-own-token", {"issues": "write"}, login="sam")
    run_writes(repo, api, write("create_issue", title="Do", body="It"), env={"OWN_TOKEN": "dummy-own-token"})
    assert api.issues[1]["assignees"] == ["Copilot"]


@pytest.mark.parametrize("kind", ["issue", "discussion"])
def test_only_the_routines_own_earlier_comments_are_hidden(repo, api, kind):
    item = getattr(api, f"add_{kind}")("Crash")
    add_command(repo, {"comment": ANY | {"hide_older": True, "discussions": True, "max": 2}})
    run_writes(repo, api, write("comment", number=1, body="First"))
    api.add_comment(item, str(item["comments"][0]), user="stranger")
    run_writes(repo, api, write("comment", number=1, body="Second"), write("comment", number=1, body="Third"))
    assert [one.fields.get("hidden_as") for one in item["comments"]] == ["OUTDATED", None, None, None]


def test_posts_are_closed_when_their_time_has_passed(repo, api):
    lasting = {"close_after": "1d", "max": 3}
    add_command(repo, {"create_issue": lasting, "create_discussion": lasting})
    titles = ("Lapses", "Reopened", "Written again")
    issues = [write("create_issue", title=title, body="Text") for title in titles]
    run_writes(repo, api, *issues, write("create_discussion", title="Report", body="Text"))
    api.set_state(api.issues[2], "closed")
    api.set_state(api.issues[2], "open")

    run_writes(repo, api, issues[2], env=minutes_later(12 * HOUR))

    def open_posts():
        return [
            one["title"]
            for one in (*api.issues.values(), *api.discussions.values())
            if one["state"] == "open"
        ]

    tick_later(repo, api, 23 * HOUR)
    assert open_posts() == [*titles, "Report"]
    tick_later(repo, api, 25 * HOUR)
    assert open_posts() == ["Reopened", "Written again"]
    tick_later(repo, api, 37 * HOUR)
    assert open_posts() == ["Reopened"]
    assert not [ref for ref in api.origin.refs() if "expiries" in ref]
    assert len(api.origin.lines("x")) == 4  # Each run has its line, and one for its writes.


def test_a_footer_is_added_and_references_leave_no_trace(repo, api):
    github = {"write": {"create_issue": True}, "footer": "By [{routine}]({run_url})", "references": False}
    repo.add_routine("x", command='cat "$ROUTINE_TEXT_FILE"', github=github)
    repo.push()
    body = "See #7, acme/api#8, https://github.com/acme/api/pull/9 and `#10`.\n\n```\nopen #11"
    run_writes(repo, api, write("create_issue", title="Report", body=body), env={"GITHUB_RUN_ID": "55"})
    posted = api.issues[1]["body"]
    assert "#7" not in posted and "#8" not in posted and "`#10`" in posted
    assert "https://redirect.github.com/acme/api/pull/9" in posted
    assert "```\n\nBy [x](<https://github.com/acme/ops/actions/runs/55>)\n" in posted


def test_an_uploaded_chart_is_shown_and_no_other_image_is(repo, origin, api):
    def post(request):
        url = json.dumps(request["messages"][-1]).partition("will be at ")[2].partition('"')[0]
        body = f"![Chart]({url}) ![Other](https://example.com/a.png)"
        return use("GitHub", action="create_issue", title="Report", body=body) + finish()

    repo.write("drawn.bin", PNG)
    repo.add_routine(
        "x", tools="Bash", propose=True, github={"write": {"upload_file": True, "create_issue": True}}
    )
    repo.push()
    script = [
        use("Bash", command="cp drawn.bin chart.png; ln -s /etc/passwd out.png"),
        use("GitHub", action="upload_file", path="out.png")
        + use("GitHub", action="upload_file", path="drawn.bin"),
        use("Bash", command="rm out.png"),
        use("GitHub", action="upload_file", path="chart.png"),
        post,
    ]
    with MessagesApi(script) as model:
        repo.routine("run", "x", env=api.env | model.env, expect=0)
    assert "outside the checkout" in json.dumps(model.turns[2]) and "Only these" in json.dumps(model.turns[2])
    assert shown(repo)["status"] == "green" and not api.pulls
    (name,) = origin.files("routine-files/x")
    assert subprocess.check_output(["git", "show", f"routine-files/x:{name}"], cwd=origin.path) == PNG
    url = f"https://github.com/acme/ops/blob/routine-files/x/{name}?raw=true"
    assert api.issues[1]["body"].startswith(f"![Chart](<{url}>) [Other](")
    assert "base64" not in json.dumps(next(filter(is_review, model.requests)))


def test_a_file_with_a_secret_is_not_uploaded(repo, api):
    line = last_line([write("upload_file", path="a.png")])
    command = f"echo \"$CRM_KEY\" > a.png; echo '{line}'"
    repo.add_routine("x", command=command, secrets=["CRM_KEY"], github={"write": {"upload_file": True}})
    repo.push()
    done = repo.routine("run", "x", env=api.env | {"CRM_KEY": "dummy-crm-value-123"}, expect=1)
    assert "CRM_KEY" in done.stdout + done.stderr and not api.writes


def test_alerts_reach_code_scanning(repo, api):
    repo.write("src/a b.py", "import os\n")
    add_command(repo, {"report_alerts": {"tool": "Scanner"}})
    alert = {"path": "src/a b.py", "line": 1, "rule": "odd-import", "level": "note", "message": "[x]({0})"}
    assert "missing.py" in refusal(repo, api, write("report_alerts", alerts=[alert | {"path": "missing.py"}]))
    commit = run_writes(repo, api, write("report_alerts", alerts=[alert]))["source"]
    (analysis,) = api.analyses
    assert (analysis["commit_sha"], analysis["ref"]) == (commit, "refs/heads/main")
    (run,) = analysis["sarif"]["runs"]
    (result,) = run["results"]
    assert run["tool"]["driver"]["name"] == "Scanner" and result["message"]["text"] == r"\[x\]({{0}})"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "src/a%20b.py"


def test_an_alert_keeps_its_fingerprint_when_its_line_moves_and_no_two_share_one(repo, api):
    def fingerprints(text, *lines):
        repo.write("a.py", text)
        add_command(repo, {"report_alerts": True})
        alert = {"path": "a.py", "rule": "eval", "level": "note", "message": f"Lines {lines}"}
        run_writes(repo, api, write("report_alerts", alerts=[alert | {"line": line} for line in lines]))
        results = api.analyses[-1]["sarif"]["runs"][0]["results"]
        return [result["partialFingerprints"]["primaryLocationLineHash"] for result in results]

    first, twin, other, past_the_end = fingerprints("eval(a)\neval(a)\neval(b)\n", 3, 1, 2, 9)
    assert len({first, twin, other, past_the_end}) == 4
    assert fingerprints("if c:\r\n    eval(b)\r\n    eval(a)\r\n", 2, 3) == [other, first]


def test_changes_cannot_be_requested_on_the_accounts_own_pull_request(repo, api):
    repo.git("push", "origin", "HEAD:refs/heads/topic")
    pull = api.add_pull("topic", user="github-actions[bot]")
    add_command(repo, {"review": ANY | {"allowed": ["request_changes"]}})
    blocking = write("review", number=1, body="No", verdict="request_changes")
    assert "may only comment" in refusal(repo, api, blocking)
    run_writes(repo, api, write("review", number=1, body="No"))
    assert [review["state"] for review in pull["reviews"]] == ["COMMENTED"]


def test_a_review_has_a_verdict_only_if_it_is_granted(repo, api):
    repo.git("push", "origin", "HEAD:refs/heads/topic")
    pull = api.add_pull("topic")
    add_command(repo, {"review": ANY | {"allowed": ["request_changes"]}})
    assert "comment or request_changes" in refusal(
        repo, api, write("review", number=1, body="Ok", verdict="approve")
    )
    run_writes(repo, api, write("review", number=1, body="No", verdict="request_changes"))
    assert [review["state"] for review in pull["reviews"]] == ["CHANGES_REQUESTED"]


def test_only_the_thread_of_the_named_comment_is_resolved(repo, api):
    repo.write("a.txt", "one\n")
    repo.git("add", "a.txt")
    repo.git("commit", "--quiet", "--message", "Add a line")
    repo.git("push", "origin", "HEAD:refs/heads/topic", "HEAD:refs/heads/other")
    pull = api.add_pull("topic")
    other = api.add_pull("other")
    api.add_review(pull, comments=[{"path": "a.txt", "line": 1, "body": body} for body in ("Why?", "How?")])
    first, second = pull["review_comments"]
    reply = api.add_reply(pull, second, "Like so", "sam")
    add_command(repo, {"resolve_thread": ANY})
    elsewhere = write("resolve_thread", number=other["number"], comment_id=reply["id"])
    assert "has no review comment" in refusal(repo, api, elsewhere)
    needed = read_github_grants({"write": {"resolve_thread": ANY}}).permissions()
    api.add_token(api.env["GITHUB_TOKEN"], needed)
    run_writes(repo, api, write("resolve_thread", number=pull["number"], comment_id=reply["id"]))
    assert (first["resolved"], second["resolved"]) == (False, True)


def test_no_routine_can_be_granted_approving(repo):
    repo.add_routine("x", github={"write": {"review": ANY | {"allowed": ["approve"]}}})
    assert "request_changes" in repo.routine("validate", expect=1).stdout


def test_a_run_makes_more_writes_than_its_line_can_list(repo, api):
    issue = api.add_issue("Busy")
    add_command(repo, {"comment": ANY | {"max": 200}})
    run = run_writes(repo, api, *(write("comment", number=1, body=f"No. {index}") for index in range(120)))
    assert [comment.split()[1] for comment in issue["comments"]] == list(map(str, range(120)))
    assert run["status"] == "green" and run["github"][-1] == {"action": "30 more", "state": "sent"}


def test_a_line_counts_the_writes_that_it_cannot_list():
    sent = [listed_write("comment", "acme/ops", number, "sent") for number in range(1, 400)]
    failed = listed_write("comment", "acme/ops", 400, "failed", error="Locked")
    listed = within_limit([*sent, failed])
    assert listed[0] == failed and len(listed) <= 100
    assert describe_write(listed[-1]) == f"{400 - len(listed) + 1} more: done"


def test_an_upload_fires_no_routine(repo):
    project = Project.local(repo.path, repo.env)
    own_events = OwnEvents(project.remote, project.ledger, project.storage, None, None)
    push = {"ref": "refs/heads/routine-files/x", "after": "1" * 40}
    assert own_events.explain(push | {"head_commit": {"message": "Add a file\n\nRoutine-Run: 1"}})
    assert not own_events.explain(push | {"head_commit": {"message": "By a person"}})
