"""Chooses the ledger's branch and a daily cap for `routine init`. A ledger that exists is never moved."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from runner.actions.push_workflows import started_by_results
from runner.atomic import write_file
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.git.files import CommitFiles, DiskFiles, Files
from runner.git.remote import Remote, Unreachable
from runner.github.api import GitHub
from runner.ledger.draft import name_some
from runner.ledger.layout import Layout
from runner.ledger.ledger import full_ref_name
from runner.network.failure import ServiceError
from runner.routine.config import CONFIG_FILE
from runner.routine.definitions import Definitions
from runner.routine.edit import with_setting
from runner.routine.schema_check import is_valid
from runner.routine.schemas import config_schema
from runner.text import decode_file

USUAL_BRANCH = "routine-ledger"
USUAL_DAILY_USD = 10
_GITHUB_SECONDS = 10


@dataclass
class FirstSettings:
    """What `init` chose. The names of the fields are keys of `routine init --json`."""

    ledger_branch: str | None  # This is as it will be, whether or not it changes.
    daily_usd: float | None
    notes: list[str] = field(default_factory=list)  # These say what was chosen, and why.


class SettingsChooser:
    """Looks at a repository before `init` has changed it."""

    def __init__(self, definitions: Definitions, remote: Remote, env: Mapping[str, str]) -> None:
        self._definitions = definitions
        self._config = definitions.config
        self._remote = remote
        self._env = env

    def choose(self, branch: str | None, *, no_branch: bool) -> FirstSettings:
        """`branch` and `no_branch` are the user's choice. Raises RunnerError if it cannot be followed."""
        chosen = FirstSettings(self._config.storage.ledger_branch, self._config.daily_usd)
        # Only the first `init` decides anything by itself, so a setting that was removed stays removed.
        is_first = not self._config.install
        if branch is not None or no_branch:
            self._check_choice(branch)
            chosen.ledger_branch = branch
            chosen.notes.append(
                f"The ledger and reports go to {branch or 'the default branch'}, as you asked."
            )
        elif is_first and not chosen.ledger_branch and not self._has_ledger:
            self._choose_branch(chosen)
        if is_first and not (self._config.daily_usd or self._config.monthly_usd or self._has_ledger):
            chosen.daily_usd = self._daily_cap()
            chosen.notes.append(
                f"All routines together may spend ${chosen.daily_usd:,} a day; `budget.dailyUsd` sets that."
            )
        return chosen

    def _check_choice(self, branch: str | None) -> None:
        schema = config_schema()["properties"]["ledger"]["properties"]["branch"]
        if branch is not None and not is_valid(schema, branch):
            raise RunnerError(f"--ledger-branch {schema['errorMessage']}")
        present = self._config.storage.ledger_branch
        if branch != present and self._has_ledger:
            raise RunnerError(
                f"there is a ledger on {present or 'the default branch'} already, and `init` never moves "
                f"one; leave out the option, or change ledger.branch in {CONFIG_FILE} yourself"
            )

    def _choose_branch(self, chosen: FirstSettings) -> None:
        default = self._default_branch
        reasons = []
        workflows = self._started_on(default)
        if workflows:
            reasons.append(f"a push to {default} starts {name_some(workflows, most=3)}")
        try:
            if self._is_protected(default):
                reasons.append(f"GitHub reports {default} as protected")
        except ServiceError as error:
            if not reasons:
                chosen.notes.append(
                    f"GitHub did not say whether {default} is protected ({error}). If it is, run "
                    f"`routine init --ledger-branch {USUAL_BRANCH}` before any routine runs."
                )
        if not reasons:
            return
        chosen.ledger_branch = USUAL_BRANCH
        chosen.notes.append(
            f"The ledger and reports go to the branch {USUAL_BRANCH}, because {' and '.join(reasons)}. "
            f"To keep them on {default}, run `routine init --no-ledger-branch`."
        )
        still_started = self._started_on(USUAL_BRANCH)
        if still_started:
            chosen.notes.append(
                f"A push to {USUAL_BRANCH} starts {name_some(still_started, most=3)} too, unless an Actions "
                f"job makes it. To prevent that, add `branches-ignore: [{USUAL_BRANCH}]` under their "
                "`on.push`, or narrow their `branches`, before any routine runs."
            )

    def _started_on(self, branch: str) -> list[str]:
        return started_by_results(self._definitions.tree, branch, self._config.storage.ledger_dir)

    def _is_protected(self, branch: str) -> bool:
        """Ask GitHub about both kinds of protection: a branch's own, and rulesets."""
        try:
            github = GitHub.find(self._env, self._remote.url, Deadline(_GITHUB_SECONDS))
        except Unreachable:  # The repository has no remote yet.
            return False
        if github is None:
            return False
        name = quote(branch, safe="")
        if github.call("GET", f"/branches/{name}").get("protected"):
            return True
        try:
            return bool(github.call("GET", f"/rules/branches/{name}"))
        except ServiceError as error:
            # Some plans and older servers have no rulesets.
            if error.kind == "permanent":
                return False
            raise

    @cached_property
    def _default_branch(self) -> str:
        """The name of the remote's default branch, or of the current one if the remote cannot say."""
        try:
            ref = self._remote.recent().default_branch
        except Unreachable:
            ref = self._remote.repository.current_branch() or "main"
        return ref.removeprefix("refs/heads/")

    @cached_property
    def _has_ledger(self) -> bool:
        """Whether any line has been saved. The remote is asked too, since the checkout may be behind."""
        repository = self._remote.repository
        if self._has_lines(DiskFiles(repository.root)):
            return True
        configured = self._config.storage.ledger_branch
        try:
            snapshot = self._remote.recent()
            if configured and full_ref_name(configured) in snapshot.refs:
                return True
            commit = snapshot.refs.get(snapshot.default_branch)
            self._remote.fetch([commit] if commit else [])
        except Unreachable:
            # A new branch starts from the default one and loses nothing, but leaving a branch would.
            return bool(configured)
        return self._has_lines(CommitFiles(repository, commit))

    def _has_lines(self, files: Files) -> bool:
        layout = Layout.of(files, self._config.storage.ledger_dir, self._env)
        return files.has(layout.single_file) if layout.single_file else bool(files.names(layout.runs))

    def _daily_cap(self) -> int:
        """Return a cap with room for a full day of each routine that is there already."""
        worst_day = 0.0
        for routine in self._definitions.fleet.routines.values():
            rule = routine.timer.rule if routine.timer else None
            worst_day += routine.budget.max_cost_usd * (len(rule.seconds()) if rule else 1)
        return max(USUAL_DAILY_USD, math.ceil(worst_day))


def write_settings(root: Path, chosen: FirstSettings) -> bool:
    """Put the choices in the valid config at `root`. Return whether that changed it."""
    file = root / CONFIG_FILE
    content = file.read_bytes()
    written = json.loads(decode_file(content))
    text = content.decode()
    for section, key, value in (
        ("budget", "dailyUsd", chosen.daily_usd),
        ("ledger", "branch", chosen.ledger_branch),
    ):
        settings: dict[str, Any] = dict(written.get(section) or {})
        if value is None and settings.get(key):
            del settings[key]
        elif value is not None and settings.get(key) != value:
            settings[key] = value
        else:
            continue
        text = with_setting(text, section, settings)
    if text.encode() == content:
        return False
    write_file(file, text.encode())
    return True
