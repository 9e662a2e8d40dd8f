"""The plan must show a change of any field. A new field fails here until it has an example."""

import json
from datetime import UTC, datetime

import pytest

from runner.actions import plan_report
from runner.actions.plan import make_plan
from runner.project import Project
from runner.routine.model import FIELDS
from runner.routine.schemas import routine_schema
from tests.support.repos import Origin

KEYS = routine_schema()["properties"]
BUDGET = {"max_cost_usd": 1, "max_runtime_minutes": 5}
FIRE_KEYS = {"routine_id_env_key": "ID", "routine_token_env_key": "TOKEN"}

# Each example has the fields before the change, the key's new value, and words that the plan must then show.
EXAMPLES = {
    "name": ({}, "renamed", "removed"),
    "title": ({}, "Heading", "Heading"),
    "description": ({}, "Sums up", "Sums up"),
    "when_to_use": ({}, "On call", "On call"),
    "color": ({}, "teal", "teal"),
    "enabled": ({}, False, "disabled"),
    "schedule": ({"schedule": "0 9 * * *"}, "0 11 * * *", "T11:00"),
    "at": ({"at": "2031-01-01 09:00"}, "2031-02-03 09:00", "2031-02-03"),
    "timezone": ({}, "Asia/Tokyo", "Asia/Tokyo"),
    "catch_up": ({}, "all", '"all"'),
    "after": ({}, "job1", "after job1"),
    "overlap": ({}, "skip", "skip"),
    "max_parallel": ({}, 7, "2 -> 7"),
    "target": ({}, "same_chat", "same_chat"),
    "trigger": ({"trigger": {"github": "issues"}}, {"github": "issues", "from": "anyone"}, "from anyone"),
    "include": ({"command": "make"}, ["routines/_shared/tone.md"], "routines/_shared/tone.md"),
    "inputs": ({"inputs": {"team": {"default": "web"}}}, {"team": {"default": "api"}}, '"api"'),
    "matrix": ({"matrix": {"team": ["web", "api"]}}, {"team": ["web", "ops"]}, "new members          ops"),
    "model": ({}, "opus", "claude-opus"),
    "effort": ({}, "low", '"low"'),
    "batch": ({}, True, "Actions bills"),
    "maxTurns": ({}, 9, "25 -> 9"),
    "tools": ({}, ["WebFetch"], "WebFetch"),
    "disallowedTools": ({"mcpServers": ["docs"]}, ["mcp__docs__erase"], "mcp__docs__erase"),
    "mcpServers": ({"tools": ["mcp__docs__read"]}, ["docs"], '["docs"]'),
    "skills": ({}, ["review"], "review"),
    "budget": ({}, BUDGET | {"max_files": 3}, "1000 -> 3"),
    "outputs": ({}, ["notes/*.md"], "notes/*.md"),
    "expect": ({"outputs": ["notes/a.md"]}, ["notes/a.md"], "notes/a.md"),
    "verify": ({}, "make test", "make test"),
    "approval": ({"delivery": "slack"}, ["delivery"], "delivery"),
    "done_when": ({}, ["Each item has a link."], "Each item has a link."),
    "setup": ({"setup": "make"}, {"run": "make", "secrets": ["INDEX"]}, "INDEX (setup)"),
    "gate": ({"gate": "true"}, "make news", "make news"),
    "command": ({}, "make report", "make report"),
    "github": ({}, {"write": {"add_labels": {"target": "any", "allowed": ["bug"]}}}, "add_labels (max 3;"),
    "propose": ({}, True, "pull requests"),
    "env": ({"env": {"STAGE": "test"}}, {"STAGE": "live"}, "STAGE=live"),
    "secrets": ({}, ["CRM"], "CRM"),
    "network": ({}, True, "network: true"),
    "sandbox": ({}, "none", "true -> false"),
    "repositories": ({}, [{"repo": "acme/web", "ref": "stable"}], "acme/web at stable"),
    "checkout": ({}, "default", '"default"'),
    "branches": ({}, True, "all its branches"),
    "lfs": ({}, True, "false -> true"),
    "submodules": ({"submodules": True}, {"tokenEnv": "READER"}, "READER"),
    "actions": ({}, {"steps": [{"run": "make tools"}]}, 'outside the sandbox: {"run": "make tools"}'),
    "isolation": ({}, "none", '"none"'),
    "delivery": ({}, "undefined-channel", "undefined-channel"),
    "quiet_response_regex": ({}, "^calm", "^calm"),
    "escalates_to": ({}, "slack", '"slack"'),
    "trust_spec_parsing": (FIRE_KEYS, True, "false -> true"),
    "routine_id_env_key": (FIRE_KEYS, "OTHER_ID", "OTHER_ID"),
    "routine_token_env_key": (FIRE_KEYS, "OTHER_TOKEN", "OTHER_TOKEN"),
}


def routine_file(fields):
    return f"---\n{json.dumps({'budget': BUDGET} | fields)}\n---\nReport.\n"


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    """Return the plan's text for each routine, after one key was changed in each."""
    repo = Origin(tmp_path_factory.mktemp("plan")).clone()
    names = {key: f"job{number}" for number, key in enumerate(EXAMPLES)}
    for key, (fields, _, _) in EXAMPLES.items():
        repo.write(f"routines/{names[key]}.md", routine_file(fields))
    repo.push()
    for key, (fields, value, _) in EXAMPLES.items():
        repo.write(f"routines/{names[key]}.md", routine_file(fields | {key: value}))
    project = Project.local(repo.path, repo.env)
    now = datetime(2030, 4, 1, tzinfo=UTC)
    plan = make_plan(project.definitions, project.remote, "main", now, lambda: project.ledger)
    assert plan.ok
    blocks = {block.partition(":")[0]: block for block in plan_report.as_text(plan).split("\n\n")}
    return {key: blocks[name] for key, name in names.items()}


def test_every_key_of_the_schema_is_declared_on_the_routine_once():
    assert sorted(key for field in FIELDS.values() for key in field.keys) == sorted(KEYS)


@pytest.mark.parametrize("key", KEYS)
def test_the_plan_shows_a_change_of_each_key(sections, key):
    assert key in EXAMPLES, f"add an example for {key}"
    assert EXAMPLES[key][2] in sections[key]
