"""Exit 0 is honest: each key of the other product's reference is carried over, has no effect, or is reported.

Each key is tried with several values, beside the same workflow without it. A value that neither changes the
routine nor draws a remark must be listed here as one that only repeats a default.
"""

import copy
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from runner.importing.gh_aw.safe_outputs import WRITES
from runner.routine.schemas import routine_schema
from tests.support.imports import convert

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/importing.md").read_text()
LINES = [
    line for line in Path(__file__).with_name("gh_aw_keys.txt").read_text().splitlines() if line[0] != "#"
]
KEYS = [
    (*filter(None, parent.split(".")), name)
    for parent, _, names in (line.partition(": ") for line in LINES)
    for name in names.split()
]
ANY_VALUES = ["word", 7, True, False]
SECRET = "${{ secrets.OTHER }}"
# These keys need a value of their own kind to do anything.
VALUES = {
    "on": ["daily"],
    "on.schedule*": ["daily"],
    "on.*.types": [["closed"]],
    "on.*.events": [["issues"]],
    "*roles": ["all", "triage"],
    "*.forks": ["*"],
    "on.reaction": ["rocket"],
    "if": ["github.event.issue.state == 'open'"],
    "permissions": ["read-all"],
    "permissions.*": ["read"],
    "env": [{"STAGE": "test"}],
    "engine*model": ["haiku"],
    "model": ["haiku"],
    "network*": [["example.com"], ["github.com"]],
    "tools.github.toolsets": [["issues"]],
    "tools.github.min-integrity": ["none"],
    "*github-token": [SECRET],
    "*.target": ["*"],
    "*.allowed-events": [["COMMENT"]],
    "*.protected-files*": ["blocked", ["README.md"]],
    "*.allowed-github-references": [[]],
    "imports*": ["shared.md"],
    "*steps": [[{"run": "make"}]],
    "steps.uses": ["actions/setup-node@" + "a" * 40],
    "*steps.shell": ["bash"],
    "*.env": [{"STAGE": "test"}],
    "*.headers": [{"Team": "a"}],
    "*.inputs": [{"topic": {}}],
    "*.inputs.*.type": ["boolean"],
    "mcp-servers.*.type": ["stdio"],
}
# These keys mean something only beside others.
BESIDE = {
    "on.workflow_run.*": {"on": {"workflow_run": {"workflows": ["CI"]}}},
    "on.skip-roles": {"on": {"issues": None}},
    "on.label_command*": {"on": {}},
    "on.skip-if-match.*": {"on": {"skip-if-match": {"query": "is:open"}}},
    "on.skip-if-no-match.*": {"on": {"skip-if-no-match": {"query": "is:open"}}},
    "on.schedule.timezone": {"on": {"schedule": [{"cron": "0 9 * * *"}]}},
    "on.steps.*": {"on": {"steps": [{"run": "make"}]}},
    "steps.uses": {},
    "steps.*": {"steps": [{"run": "make"}]},
    "mcp-servers.*.headers": {"mcp-servers": {"node": {"url": "https://example.com"}}},
    "mcp-servers.*.url": {},
    "mcp-servers.*": {"mcp-servers": {"node": {"container": "image"}}},
    "runtimes.*": {"runtimes": {"node": {"version": 1, "action-version": "a" * 40}}},
    "permissions*": {"permissions": {}, "tools": {"github": {"toolsets": ["all"]}}},
    "safe-outputs.submit*": {"safe-outputs": {"create-pull-request-review-comment": None}},
    "safe-outputs.footer": {"safe-outputs": {"add-comment": None}},
    "safe-outputs.messages.footer": {"safe-outputs": {"add-comment": None}},
    "safe-outputs.dispatch-workflow.*": {"safe-outputs": {"dispatch-workflow": {"workflows": ["ci"]}}},
    "concurrency.cancel-in-progress": {"concurrency": {"group": "one"}},
    "safe-outputs.messages.run-*": {"on": {"issues": None, "status-comment": True}},
    "safe-outputs.add-comment.allowed-reasons": {
        "safe-outputs": {"add-comment": {"hide-older-comments": True}}
    },
    "*.protected-files.exclude": {
        "safe-outputs": {"create-pull-request": {"protected-files": {"policy": "blocked"}}}
    },
}
# These values say what holds anyway.
DEFAULTS = {
    "false": (
        *("checkout.submodules", "checkout.lfs", "concurrency.cancel-in-progress", "on.status-comment"),
        *(
            "tools.web-*",
            "tools.playwright",
            "tools.agentic-workflows",
            "tools.*-memory",
            "tools.cache-memory.restore-only",
        ),
        *(
            "safe-outputs.*.group",
            "safe-outputs.*-older-*",
            "safe-outputs.*staged",
            "*.add-comment.discussion",
        ),
        *(
            "*.create-issue.expires",
            "*.create-pull-request.expires",
            "*.update-issue.status",
            "*-issue.title",
        ),
        *("on.workflow_dispatch.inputs.*.required", "on.*.lock-for-agent"),
        # A routine never does these, so here it is `true` that is reported.
        *("on.label_command.remove_label", "safe-outputs.*.fallback-*-issue"),
        *(
            f"safe-outputs.{write}"
            for write in (*WRITES, "create-pull-request", "push-to-*-branch", "submit-*-review")
        ),
    ),
    "true": (
        *("tools.github", "tools.bash", "tools.edit", "tools.github.read-only", "tools.github.lockdown"),
        *("safe-outputs.*footer", "*.create-pull-request.draft", "*.update-*.body", "*-pull-request.title"),
    ),
    "7": ("safe-outputs.create-discussion.expires",),
    "blocked": ("safe-outputs.push-to-pull-request-branch.protected-files",),
    "stdio": ("mcp-servers.*.type",),
}


def name_of(key):
    return ".".join(part for part in key if part != "[]")


def matching(table, name):
    return [value for pattern, value in table.items() if fnmatchcase(name, pattern)]


def workflows(key, value):
    """Return a workflow that has the key's parent but not the key, and the same with the key."""
    beside = next(iter(matching(BESIDE, name_of(key))), {})
    has_own_event = key[0] == "on" and key[1:] and key[1] not in ("roles", "bots", "skip-bots", "reaction")
    on = {} if has_own_event and key[1] != "status-comment" else {"pull_request": None}
    without = copy.deepcopy({"on": on, "permissions": "read-all"} | beside)
    with_key = copy.deepcopy(without)
    *parents, last = ("node" if part == "*" else part for part in key)
    for header in (without, with_key):
        node = header
        for part, following in zip(parents, [*parents[1:], last], strict=False):
            if part == "[]":
                node = node[0]
                continue
            if not node.get(part):
                node[part] = [{}] if following == "[]" else {}
            node = node[part]
    node[last] = value
    return without, with_key


def outcome(folder, key, value):
    name = name_of(key).replace("*", "node")
    before, after = (convert(folder, header) for header in workflows(key, value))

    def is_in(remarks):
        paths = [f"{remark.key}." for remark in remarks if remark.key]
        return any(f"{name}.".startswith(path) or path.startswith(f"{name}.") for path in paths)

    if is_in(after.draft.left_behind):
        return "reported"
    if is_in(after.draft.no_effect):
        return "no effect"
    if set(after.left) - set(before.left):
        return "reported"
    changed = (before.fields, before.body, before.draft.mcp_servers) != (
        after.fields,
        after.body,
        after.draft.mcp_servers,
    )
    return "carried" if changed else "silent"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The values of each key, by what became of them."""
    folder = tmp_path_factory.mktemp("keys")
    convert(folder, {"on": "daily"})
    (folder / ".github/workflows/shared.md").write_text("Be brief.")
    found = {}
    for key in KEYS:
        own_values = [value for values in matching(VALUES, name_of(key)) for value in values]
        by_outcome = found.setdefault(name_of(key), defaultdict(list))
        # A key below one that is reported whatever it holds is tried once, which keeps the test quick.
        parents = (found.get(name_of(key[:length]), {}) for length in range(1, len(key)))
        is_below_reported = any(set(parent) in ({"reported"}, {"no effect"}) for parent in parents)
        values = [*own_values, *ANY_VALUES]
        for value in values[:1] if is_below_reported and len(key) > 2 and key[0] != "on" else values:
            by_outcome[outcome(folder, key, value)].append(value)
    return found


def test_no_value_of_any_key_is_dropped_silently(outcomes):
    assert len(outcomes) > 900
    silent = {
        name: [value for value in found["silent"] if not is_default(name, value)]
        for name, found in outcomes.items()
    }
    assert {name: values for name, values in silent.items() if values} == {}


def is_default(name, value):
    return any(fnmatchcase(name, pattern) for pattern in DEFAULTS.get(str(value).lower(), ()))


def rows(heading):
    """Return the names in backticks in each cell of each row of the tables under that heading."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| `")]
    return [[re.findall(r"`([^`]+)`", cell) for cell in line.split("|")[1:]] for line in lines]


def uncovered(names, heading):
    """Return the names that no row has, and the patterns in rows that stand for none of the names."""
    patterns = [pattern for row in rows(heading) for pattern in row[0]]

    def covers(pattern, name):
        return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")

    missing = [name for name in names if not any(covers(pattern, name) for pattern in patterns)]
    return missing, [pattern for pattern in patterns if not any(covers(pattern, name) for name in names)]


def test_the_manual_lists_just_the_keys_that_are_carried_over(outcomes):
    carried = [name for name, found in outcomes.items() if found["carried"] and name != "on"]
    assert uncovered(carried, "Their keys and ours") == ([], [])


def test_the_manual_lists_just_the_keys_that_have_no_effect(outcomes):
    def has_none(found):
        return found["no effect"] not in ([], [False]) and not found["carried"]

    assert uncovered(
        [name for name, found in outcomes.items() if has_none(found)], "Keys with no effect"
    ) == ([], [])


def test_each_of_our_keys_in_the_manual_is_in_the_schema():
    def exists(name):
        schemas = [routine_schema()]
        for part in name.split("."):
            properties = [item for schema in schemas for item in schema.get("properties", {}).items()]
            schemas = [schema for key, schema in properties if fnmatchcase(key, part)]
        return bool(schemas)

    ours = [name for row in rows("Their keys and ours") for name in row[1]]
    assert len(ours) > 50
    assert [name for name in ours if not exists(name)] == []
