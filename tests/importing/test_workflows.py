"""What each part of a workflow becomes."""

import json
import subprocess

import pytest

from runner.importing.gh_aw.schedule import to_cron
from runner.schedule.timer import parse_schedule
from tests.support.imports import convert, source_text


@pytest.mark.parametrize(
    ("text", "cron"),
    [
        ("0 9 * * MON", "0 9 * * mon"),
        ("daily around 14:00", "0 14 * * *"),
        ("Daily around 3pm utc-5", "0 20 * * *"),
        ("daily around noon on weekdays", "0 12 * * 1-5"),
        ("daily around 1am utc+9 on weekdays", "0 16 * * 0-4"),
        ("weekly on monday around 04:00 utc+05:30", "30 22 * * 0"),
        ("weekly on saturday around 11pm utc-8", "0 7 * * 0"),
        ("every 10 minutes", "*/10 * * * *"),
        ("every 2mo", "0 0 1 */2 *"),
        ("every 1w", "0 0 * * 0"),
        ("weekly on someday", None),
        ("daily around 25:00", None),
        ("whenever", None),
    ],
)
def test_a_schedule_becomes_cron_in_utc(text, cron):
    assert to_cron(text, "x") == cron


def test_a_loose_schedule_is_spread_by_name_within_its_window():
    lines = [to_cron("daily between 9am and 11am utc-5", f"routine-{number}") for number in range(50)]
    assert len(set(lines)) > 30
    assert {line.split()[1] for line in lines} == {"14", "15"}
    for text in ("hourly", "every 4 hours", "daily", "daily on weekdays", "weekly", "bi-weekly"):
        parse_schedule(to_cron(text, "x"), "UTC")


@pytest.mark.parametrize(
    ("condition", "filters"),
    [
        ("${{ github.event.issue.state == 'it''s' }}", ["issue.state == 'it\\'s'"]),
        (
            "(github.actor != 'sam') && !github.event.issue.locked",
            ["sender.login != 'sam'", "issue.locked in [null, false]"],
        ),
        ("contains(github.event.issue.labels.*.name, 'a && b')", ["issue.labels contains 'a && b'"]),
        ("github.event.action == 'a' || github.event.action == 'b'", ["action in ['a', 'b']"]),
        (
            "github.event_name == 'workflow_dispatch' || startsWith(github.event.issue.title, '[x]')",
            ["issue.title starts_with '[x]'"],
        ),
        ("github.event.action == 'a' || github.actor == 'sam'", None),
        ("github.event.action == 'a' && github.actor == 'sam' || github.event.action == 'b'", None),
        ("!contains(github.event.issue.title, 'x')", None),
    ],
)
def test_a_condition_becomes_filters_or_stops_the_trigger(tmp_path, condition, filters):
    routine = convert(tmp_path, {"on": "issues", "if": condition})
    assert routine.fields.get("trigger", {}).get("filter") == filters
    assert routine.left == ([] if filters else ["if"])
    assert ("trigger" in routine.fields) == bool(filters)


@pytest.mark.parametrize(
    ("on", "text", "expected"),
    [
        (
            "issues",
            "${{ github.event.issue.number || github.event.pull_request.number }}",
            "{{issue.number}}{{pull_request.number}}",
        ),
        (
            "issues",
            "${{github.event.issue.milestone.title || 'none'}}",
            "{{issue.milestone.title}} (or, if that is empty, none)",
        ),
        ("issues", "${{ steps.sanitized.outputs.text }}", "{{issue.title}} {{issue.body}}"),
        ("issue_comment", "${{ needs.activation.outputs.text }}", "{{comment.body}}"),
        (
            "/ask",
            "${{ steps.sanitized.outputs.text }} by ${{ github.actor }}",
            "{{command.args}} by {{sender.login}}",
        ),
        ("daily", "[${{ github.event.issue.number }}] ${{ github.workspace }}/a", "[] ./a"),
        (
            "daily",
            "${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}",
            "{{run_url}}",
        ),
        (
            "daily",
            "a\n<!-- one\n\ntwo -->\nb <!-- c -->d\n```\n<!-- kept -->\n```",
            "a\nb d\n```\n<!-- kept -->\n```",
        ),
    ],
)
def test_the_instruction_keeps_its_meaning(tmp_path, on, text, expected):
    routine = convert(tmp_path, {"on": on}, text)
    assert (routine.body.strip(), routine.left) == (expected, [])


def test_what_the_instruction_cannot_have_is_reported_on_its_line(tmp_path):
    lines = [
        "<!-- a",
        "b -->",
        "${{ needs.build.outputs.url }}",
        "Fill {{name}}.",
        "Run `gh aw logs`.",
        "{{#each x}}",
    ]
    routine = convert(tmp_path, "on: issues", "\n".join(lines))
    assert [remark.line for remark in routine.draft.left_behind] == [6, 7, 8, 9]


def test_a_variable_is_reported_until_its_value_is_given(tmp_path):
    header = {
        "on": "issues",
        "env": {"PLACE": "${{ vars.Place || github.repository }}"},
        "safe-outputs": {"add-labels": {"target-repo": "${{ vars.PLACE }}"}},
    }
    text = "Look at ${{ env.PLACE }}."
    needed = convert(tmp_path, header | {"env": {"PLACE": "${{ github.repository || vars.Place }}"}}, text)
    assert "--var Place=VALUE" in needed.draft.left_behind[0].message and not needed.writes
    unset = convert(tmp_path, header, text, {"PLACE": ""})
    assert (unset.left, unset.writes, unset.body) == ([], {"add_labels": True}, "Look at {{repository}}.\n")
    other = convert(tmp_path, header, text, {"PLACE": "acme/web"})
    assert (other.writes, other.fields["env"]) == ({}, {"PLACE": "acme/web"})


def test_a_variable_with_a_fallback_is_taken_as_unset_and_the_job_checks_that(tmp_path):
    header = {"on": "issues", "safe-outputs": {"add-labels": {"target-repo": "${{ vars.PLACE }}"}}}
    text = "Look at ${{ vars.Place || github.repository }}."
    routine = convert(tmp_path, header, text)
    assert (routine.left, routine.writes, routine.body) == (
        [],
        {"add_labels": True},
        "Look at {{repository}}.\n",
    )
    assert "--var PLACE=VALUE" in routine.draft.notes[0].message
    (step,) = routine.fields["actions"]["steps"]
    assert step["env"] == {"VALUE": "${{ vars.PLACE }}"}
    for value, code in (("", 0), ("acme/web", 1)):
        done = subprocess.run(
            ["/bin/bash", "-ec", step["run"]], env={"VALUE": value}, capture_output=True, check=False
        )
        assert done.returncode == code
    assert "actions" not in convert(tmp_path, header, text, {"PLACE": ""}).fields


def test_the_workflows_name_is_filled_into_its_keys(tmp_path):
    outputs = {"create-issue": {"title-prefix": "[${{ github.workflow }}] "}}
    routine = convert(tmp_path, {"name": "Tidy", "on": "daily", "safe-outputs": outputs})
    assert (routine.left, routine.writes) == ([], {"create_issue": {"title_prefix": "[Tidy] "}})


@pytest.mark.parametrize(
    ("events", "text", "allowed", "left_lines"),
    [
        (None, "Review it.\nDo **not** approve it.", ["request_changes"], []),
        (None, "Review it.\nIf all is well, use `APPROVE`.", ["request_changes"], [8]),
        ("[COMMENT, APPROVE]", "Review it.", None, [5]),
        ("[COMMENT]", "A person will approve it.", None, []),
    ],
)
def test_approving_is_never_granted_and_is_reported_where_it_is_asked_for(
    tmp_path, events, text, allowed, left_lines
):
    options = f"{{allowed-events: {events}}}" if events else ""
    outputs = f"  create-pull-request-review-comment:\n  submit-pull-request-review: {options}"
    routine = convert(tmp_path, f"on: pull_request\nsafe-outputs:\n{outputs}", text)
    assert routine.writes == {"review": {"allowed": allowed} if allowed else True}
    assert [remark.line for remark in routine.draft.left_behind] == left_lines
    assert any("approve" in note.message for note in routine.draft.notes) is (events != "[COMMENT]")


@pytest.mark.parametrize("permissions", ["read-all", {"actions": "read"}, {"contents": "read"}])
def test_the_tool_that_inspects_workflows_only_reads_routines(tmp_path, permissions):
    header = {"on": "daily", "permissions": permissions, "tools": {"agentic-workflows": None}}
    routine = convert(tmp_path, header)
    may_read = permissions != {"contents": "read"}
    assert [name for name in routine.fields["tools"] if "Routines" in name] == ["ReadRoutines"] * may_read
    assert bool(routine.left) is not may_read


@pytest.mark.parametrize(
    ("settings", "paths"),
    [
        ({"paths": ["src/**.py", "!**.md", "a/*"]}, ["src/**/*.py", "!**/*.md", "a/*"]),
        ({"paths-ignore": ["docs/**"]}, ["**", "!docs/**"]),
        ({"paths": ["*.jsx?"]}, None),
        ({"paths-ignore": ["docs/**", "!docs/a.md"]}, None),
        ({"paths": ["a"], "paths-ignore": ["b"]}, None),
    ],
)
def test_paths_are_kept_or_the_event_fires_nothing(tmp_path, settings, paths):
    routine = convert(tmp_path, {"on": {"push": settings}})
    assert routine.fields.get("trigger") == (paths and {"github": "push", "paths": paths})
    assert bool(routine.left) is not bool(paths)


@pytest.mark.parametrize(
    ("toolset", "permissions", "is_granted"),
    [
        ("dependabot", "read-all", True),
        ("all", {"vulnerability-alerts": "read"}, True),
        ("all", "read-all", False),
        ("dependabot", {"security-events": "read"}, False),
    ],
)
def test_dependabots_alerts_are_read_only_where_named_and_permitted(
    tmp_path, toolset, permissions, is_granted
):
    header = {"on": "daily", "permissions": permissions, "tools": {"github": {"toolsets": [toolset]}}}
    areas = convert(tmp_path, header).fields.get("github", {}).get("read", [])
    assert ("dependabot" in areas) == is_granted


def test_a_moderator_keeps_its_roles_forks_and_locking(tmp_path):
    on = {
        "issues": {"lock-for-agent": True},
        "pull_request": {"forks": "*"},
        "roles": "all",
        "skip-roles": ["maintainer", "triage"],
    }
    header = {"on": on, "permissions": "read-all"}
    routine = convert(tmp_path, header)
    expected = {"from": "anyone", "skip_roles": ["maintain", "triage"], "lock": True, "forks": True}
    assert (routine.left, routine.fields["trigger"]) == (
        [],
        {"github": ["issues", "pull_request"], **expected},
    )
    for change, key in (
        ({"on": on | {"pull_request": {"forks": ["acme/*"]}}}, "forks"),
        ({"steps": [{"run": "make"}]}, "forks"),
        ({"permissions": {"issues": "read"}}, "forks"),
        ({"on": on | {"issue_comment": None}}, "lock"),
    ):
        narrower = convert(tmp_path, header | change)
        assert len(narrower.left) == 1 and narrower.fields["trigger"].keys() >= expected.keys() - {key}
        assert key not in narrower.fields["trigger"]


def test_imports_merge_their_keys_and_share_their_text(tmp_path):
    shared = tmp_path / ".github/workflows/shared"
    shared.mkdir(parents=True)
    (shared / "tone.md").write_text("Be brief about ${{ github.repository }}.\n")
    keys = {
        "imports": ["tone.md", "../x.md"],
        "tools": {"bash": ["jq *"]},
        "network": {"allowed": ["rust"]},
        "safe-outputs": {"add-comment": {"max": 9}, "add-labels": None},
        "steps": [{"run": "first"}],
        "timeout-minutes": 3,
    }
    (shared / "kit.md").write_text(source_text(keys, "Issue ${{ github.event.issue.number }}."))
    (tmp_path / ".github/note.md").write_text("---\ntools: {edit: }\n---\nA note.")
    header = {
        "on": "issues",
        "imports": ["shared/kit.md"],
        "tools": {"bash": ["make *"]},
        "network": "defaults",
        "safe-outputs": {"add-comment": None},
        "steps": [{"run": "second"}],
    }
    routine = convert(tmp_path, header, "Start.\n{{#runtime-import note.md}}\n{{#import? absent.md}}\nEnd.")
    assert routine.draft.shared_files == {"routines/_shared/tone.md": "Be brief about {{repository}}.\n"}
    assert routine.body == "Issue {{issue.number}}.\n\nStart.\n\nA note.\n\nEnd.\n"
    assert routine.fields["tools"][-2:] == ["Bash(make *)", "Bash(jq *)"]
    assert {"rust", "json-schema.org"} <= set(routine.fields["network"])
    assert routine.writes == {"add_labels": True, "comment": True}
    assert routine.fields["setup"]["run"].index("first") < routine.fields["setup"]["run"].index("second")
    [left] = routine.draft.left_behind
    assert (left.path.endswith("shared/kit.md"), left.key) == (True, "timeout-minutes")


@pytest.mark.parametrize("name", ["../../../private.md", "link.md", "/.env", "acme/kit/a.md@v1"])
def test_an_import_reads_only_markdown_of_its_own_repository(tmp_path, name):
    (tmp_path / "private.md").write_text("PRIVATE")
    project = tmp_path / "project"
    (project / ".github/workflows").mkdir(parents=True)
    (project / ".github/workflows/link.md").symlink_to(tmp_path / "private.md")
    (project / ".env").write_text("PRIVATE")
    routine = convert(project, {"on": "daily", "imports": [name]}, f"{{{{#import {name}}}}} Go.")
    assert len(routine.left) == 2 and "PRIVATE" not in f"{routine.body}{routine.draft.shared_files}"


@pytest.mark.parametrize(
    "step",
    [
        {"run": "npm start &"},
        {"run": "gh issue close 1"},
        {"run": "gh api -X POST repos/a/b/issues"},
        {"run": "gh run list"},
        {"run": 'echo A=1 >> "$GITHUB_ENV"'},
        {"run": "echo '${{ github.event.issue.title }}'"},
        {"run": 'curl -H "Authorization: $GH_TOKEN" example.com', "env": {"GH_TOKEN": "${{ github.token }}"}},
        {"run": "gh issue list", "env": {"KEY": "${{ secrets.KEY }}"}},
        {"run": "make", "if": "always()"},
        {"run": "cd docs && make > /tmp/gh-aw/log"},
        {"uses": "actions/setup-node@v4"},
        {"uses": "acme/build@" + "a" * 40},
    ],
    ids=str,
)
def test_a_step_that_would_not_work_here_is_reported_and_left_out(tmp_path, step):
    routine = convert(tmp_path, {"on": "issues", "permissions": {"issues": "read"}, "steps": [step]})
    assert len(routine.left) == 1 and not routine.fields.keys() & {"gate", "setup", "actions"}


def test_a_step_does_not_hand_the_agent_text_that_was_filtered_there(tmp_path):
    header = {
        "on": "daily",
        "permissions": "read-all",
        "steps": [{"run": "gh issue list > /tmp/gh-aw/issues"}],
    }
    assert "gate" in convert(tmp_path, header).fields
    filtered = convert(tmp_path, header | {"tools": {"github": {"min-integrity": "approved"}}})
    assert filtered.left == ["steps"] and "gate" not in filtered.fields


def test_an_installer_gets_the_commit_that_the_workflow_was_compiled_with(tmp_path):
    lock = tmp_path / ".github/aw/actions-lock.json"
    lock.parent.mkdir(parents=True)
    lock.write_text(json.dumps({"entries": {"actions/setup-go@v6.1.0": {"sha": "b" * 40}}}))
    steps = [{"uses": "actions/checkout@v5"}, {"uses": "actions/setup-go@v6", "with": {"go-version": "1.20"}}]
    routine = convert(tmp_path, {"on": "daily", "steps": steps})
    assert routine.left == []
    assert routine.fields["actions"]["steps"] == [
        {"uses": f"actions/setup-go@{'b' * 40}", "with": {"go-version": "1.20"}}
    ]


@pytest.mark.parametrize(
    ("header", "tools", "left"),
    [
        ("", ["Read", "Glob", "Grep", "Write", "Edit", "Bash", "WebFetch", "WebSearch"], []),
        ("tools: Read, MultiEdit, TodoWrite, mcp__desk__find", ["Read", "Edit", "mcp__desk__find"], []),
        ("tools: []", [], []),
        ("tools: Read, NotebookEdit, mcp__absent__x, Agent(a, b), Routines", ["Read"], ["tools"]),
        (
            "disallowedTools: Write, Edit, Bash(rm *), WebSearch",
            ["Read", "Glob", "Grep", "WebFetch"],
            ["disallowedTools"],
        ),
        ("tools: Read, Bash\npermissionMode: plan", ["Read"], []),
        ("tools: Read, Bash\npermissionMode: acceptEdits\nmemory: project", ["Read", "Bash", "Memory"], []),
        ("tools: Read, Bash\nhooks: {PreToolUse: [x]}", ["Read"], ["hooks"]),
        ("tools: Read\ninitialPrompt: Hello", ["Read"], ["initialPrompt"]),
    ],
)
def test_an_agent_has_no_tool_that_it_lacked(tmp_path, header, tools, left):
    routine = convert(tmp_path, f"name: x\ndescription: Use it: now\n{header}", agent=True)
    assert (routine.fields["tools"], routine.left) == (tools, left)
