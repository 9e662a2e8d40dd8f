"""`routine import` writes valid, disabled routines, says what it left behind, and replaces no file."""

import json

import pytest
import yaml

from tests.support.imports import source_text

WORKFLOW = """\
---
description: Sorts new issues
on:
  issues:
    types: [opened]
permissions: read-all
imports: [shared/tone.md]
safe-outputs:
  add-labels:
    allowed: [bug]
---
Label issue ${{ github.event.issue.number }} with `add_labels`.
"""
AGENT = source_text("name: reviewer\ndescription: Reviews code: all of it\ntools: Read, Grep\nmodel: haiku")
PATH = ".github/workflows/triage.md"


@pytest.fixture
def repo(repo):
    repo.write(PATH, WORKFLOW)
    repo.write(".github/workflows/shared/tone.md", "Be kind.\n")
    return repo


def text_of(repo, name):
    return (repo.path / f"routines/{name}.md").read_text()


def test_a_folder_of_both_kinds_becomes_valid_disabled_routines(repo):
    repo.write(".github/workflows/old.md", '---\nredirect: "acme/kit/new.md@main"\n---\n')
    repo.write(".claude/agents/Code Reviewer.md", AGENT)
    result = json.loads(
        repo.routine("import", ".github/workflows", ".claude/agents", "--json", expect=0).stdout
    )
    assert result["ok"] and "acme/kit/new.md@main" in str(result["imports"])
    assert [each["files"] for each in result["imports"] if not each["skipped"]] == [
        ["routines/triage.md", "routines/_shared/tone.md"],
        ["routines/reviewer.md"],
    ]
    repo.routine("validate", "--strict", expect=0)
    assert (
        text_of(repo, "triage").count("enabled: false")
        == text_of(repo, "reviewer").count("enabled: false")
        == 1
    )
    assert (repo.path / PATH).read_text() == WORKFLOW


def test_what_is_left_behind_is_listed_by_line_and_kept_as_a_comment(repo):
    repo.write(
        PATH,
        WORKFLOW.replace("    allowed: [bug]\n", "    allowed: [bug]\n    only-if-red: true\nmood: calm\n"),
    )
    said = repo.routine("import", PATH, expect=1).stdout
    assert f"left behind: {PATH}:11: safe-outputs.add-labels.only-if-red has no counterpart" in said
    assert f"left behind: {PATH}:12: mood has no counterpart" in said
    assert "\n#     add_labels:\n" in text_of(repo, "triage") and "\n    add_labels" not in text_of(
        repo, "triage"
    )
    repo.routine("validate", expect=0)


def test_a_routine_that_does_not_validate_is_no_success(repo):
    repo.write(PATH, source_text("on: every 10 minutes"))
    assert "lower minIntervalMinutes" in repo.routine("import", PATH, expect=1).stdout


def test_nothing_is_replaced_without_force(repo):
    repo.routine("import", PATH, expect=0)
    repo.write("routines/triage.md", "mine")
    assert "--force" in repo.routine("import", PATH, expect=2).stderr
    repo.write("routines/_shared/tone.md", "my tone")
    repo.write(".github/workflows/second.md", WORKFLOW)
    assert (
        "tone.md is already there" in repo.routine("import", ".github/workflows/second.md", expect=2).stderr
    )
    assert (text_of(repo, "triage"), text_of(repo, "_shared/tone")) == ("mine", "my tone")
    assert not (repo.path / "routines/second.md").exists()
    repo.write("other/triage.md", source_text("on: daily"))
    assert "has just become" in repo.routine("import", PATH, "other/triage.md", "--force", expect=2).stderr
    assert "Label issue" in text_of(repo, "triage")


def test_validate_says_to_import_it_and_the_import_never_replaces_its_source(repo):
    repo.write("routines/triage.md", WORKFLOW)
    said = repo.routine("validate", "routines/triage.md", PATH, expect=1).stdout
    assert (
        said.count("triage.md:3: this is a GitHub Agentic Workflows file")
        == said.count("`routine import`")
        == 2
    )
    assert "move it out" in repo.routine("import", "routines/triage.md", "--force", expect=2).stderr
    assert text_of(repo, "triage") == WORKFLOW


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"# Notes\n", "neither a workflow"),
        (b"---\non: [daily\n---\nGo.", "triage.md:2: not valid YAML"),
        (b"---\non: daily\non: push\n---\nGo.", "triage.md:3: on is given twice"),
        (b"---\non: daily\n---\nCaf\xe9", "triage.md:4: the file is not UTF-8"),
        (b"---\non: daily\n---\n" + b"x" * 300_000, "over 256 KB"),
        (b"---\non: daily\n---\nUse ghp_" + b"aB3dE6gH9" * 4, "shaped like a credential"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_imported_gets_a_clear_error(repo, content, words):
    repo.write(PATH, content)
    assert words in repo.routine("import", PATH, expect=2).stderr
    assert not (repo.path / "routines").exists()


def test_a_file_as_windows_saves_it_gives_the_same_routine(repo):
    repo.routine("import", PATH, expect=0)
    clean = text_of(repo, "triage")
    repo.write(PATH, f"\ufeff\n{WORKFLOW}".replace("\n", "\r\n"))
    repo.routine("import", PATH, "--force", expect=0)
    assert text_of(repo, "triage") == clean


def test_the_configs_defaults_grant_an_import_nothing(repo):
    grants = {"network": True, "propose": True, "secrets": ["KEY"], "schedule": "@daily", "sandbox": "none"}
    repo.configure(defaults=grants | {"github": {"read": True}, "outputs": ["docs/**"]})
    repo.write("agent.md", AGENT)
    repo.routine("import", "agent.md", expect=0)
    fields = yaml.safe_load(text_of(repo, "reviewer").split("---\n")[1])
    assert [fields[name] for name in grants] == [False, False, None, None, "bubblewrap"]
    assert (fields["github"], fields["outputs"]) == (None, ["reports/<name>/**"])


def test_a_server_is_added_to_the_projects_own(repo):
    repo.write(".mcp.json", '{"mcpServers": {"time": {"command": "time"}}}')
    desk = {
        "url": "https://desk.example.com",
        "headers": {"Authorization": "${{ secrets.DESK }}"},
        "allowed": ["find"],
    }
    repo.write(
        PATH, source_text({"on": "daily", "mcp-servers": {"desk": desk, "time": {"container": "clock"}}})
    )
    assert "time differs from the server" in repo.routine("import", PATH, expect=1).stdout
    assert json.loads((repo.path / ".mcp.json").read_text())["mcpServers"] == {
        "time": {"command": "time"},
        "desk": {"type": "http", "url": "https://desk.example.com", "headers": {"Authorization": "${DESK}"}},
    }
    assert "mcp__desk__find" in text_of(repo, "triage") and "mcpServers" not in text_of(repo, "triage")
