"""Carries over the steps that only a job on Actions can run: actions, and scripts that need its machine."""

import json
import re
from typing import Any

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.folders import TEMPORARY
from runner.importing.gh_aw.settings import carry_checkout
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.source import CannotCarry, SourceKey
from runner.routine.problems import MAX_FILE_BYTES

# Each of these runtimes is installed by this action, which takes the version in this input.
_RUNTIMES = {
    "node": ("actions/setup-node", "node-version"),
    "python": ("actions/setup-python", "python-version"),
    "go": ("actions/setup-go", "go-version"),
    "dotnet": ("actions/setup-dotnet", "dotnet-version"),
    "ruby": ("ruby/setup-ruby", "ruby-version"),
    "uv": ("astral-sh/setup-uv", "version"),
    "bun": ("oven-sh/setup-bun", "bun-version"),
    "deno": ("denoland/setup-deno", "deno-version"),
}
_INSTALLER = re.compile(r"[\w.-]+/(?:setup[\w.-]*|[\w.-]*-(?:setup|toolchain)|install-action)")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_MACHINE_COMMAND = re.compile(r"(?m)^[^#\n]*\bsudo\b")
_ONLY_ON_ACTIONS = "is now in `actions.steps`, which only a job on Actions runs"


def needs_the_machine(step: SourceKey) -> bool:
    script = step.peek("run").value
    return isinstance(script, str) and bool(_MACHINE_COMMAND.search(script))


def carry_action_step(key: SourceKey, workflow: Workflow, draft: ImportDraft) -> None:
    """Add the step to `actions.steps` if all that it does is to install something. Raises CannotCarry."""
    uses = key.get("uses")
    action, _, version = uses.text().partition("@")
    if action == "actions/checkout":
        draft.ignore(uses, "checks the repository out, as every run does")
        carry_checkout(key.get("with"), draft)
        return
    if action.startswith("actions/cache"):
        draft.ignore(key, "only saves time; `setup.cache` does that for a routine")
        return
    if action and not _INSTALLER.fullmatch(action):
        raise CannotCarry(uses, f"is {action}, whose files would not reach the run; do its work in `setup`")
    step: dict[str, Any] = {"name": key.peek("name").raw()} if key.peek("name") else {}
    if action:
        step["uses"] = _pinned(action, version, uses, workflow)
    else:
        step["run"] = key.get("run").text()
        if TEMPORARY in step["run"]:
            raise CannotCarry(key.get("run"), f"needs sudo, and what it leaves in {TEMPORARY} would be lost")
    for name in ("with", "env"):
        if key.peek(name):
            step[name] = {child.name: child.text() for child in key.get(name).children()}
    for stray in key.unread():
        raise CannotCarry(stray, "has no counterpart here, so the step is left out")
    draft.section("actions").setdefault("steps", []).append(step)
    draft.note(key, _ONLY_ON_ACTIONS)


def carry_runtimes(workflow: Workflow, draft: ImportDraft) -> None:
    for key in workflow.root.get("runtimes").children():
        if key.name not in _RUNTIMES:
            continue
        key.opened = True
        action, version_input = _RUNTIMES[key.name]
        with draft.attempt(key):
            uses = _pinned(
                key.get("action-repo").text() or action, key.get("action-version").text(), key, workflow
            )
            step = {"uses": uses, "with": {version_input: key.get("version").text()}}
            draft.section("actions").setdefault("steps", []).append(step)
            draft.note(key, _ONLY_ON_ACTIONS)


def _pinned(action: str, version: str, key: SourceKey, workflow: Workflow) -> str:
    """Return the action at a commit: the one that it names, or else the one in the original's lock file."""
    if _COMMIT.fullmatch(version):
        return f"{action}@{version}"
    for name, commit in _locked_commits(workflow).items():
        if name == f"{action}@{version}" or name.startswith(
            f"{action}@{version}." if version else f"{action}@"
        ):
            return f"{action}@{commit}"
    raise CannotCarry(key, f"needs the commit of {action}; add it to `actions.steps` as {action}@COMMIT")


def _locked_commits(workflow: Workflow) -> dict[str, str]:
    file = workflow.github_folder / "aw" / "actions-lock.json"
    if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
        return {}
    try:
        return {name: entry["sha"] for name, entry in json.loads(file.read_bytes())["entries"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
