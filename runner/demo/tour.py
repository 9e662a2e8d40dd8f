"""Makes the demo's scratch repository, and runs the demo's routines in it."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from runner.errors import Failed
from runner.git.repository import Repository
from runner.ledger.entry import Status
from runner.occurrences.fire import Fire
from runner.project import Project
from runner.run.options import RunOptions, RunResult
from runner.scheduler.dispatch import dispatch

_HERE = Path(__file__).parent
_REPLIES = "replies"  # This folder is copied next to the checkout, so that the user can replay it.


class Scene(NamedTuple):
    """One run of the tour."""

    routine: str
    caption: str
    expected: Status
    replies: Path | None = None  # If set, these recorded replies stand in for the model.

    @property
    def command(self) -> str:
        """The command that runs this scene again from the checkout, and needs no more than the demo did."""
        rehearse = f" --rehearse ../{_REPLIES}/{self.replies.name}" if self.replies else ""
        return f"routine run {self.routine}{rehearse}"

    def went_as_expected(self, result: RunResult) -> bool:
        has_landed = result.receipt is not None and result.receipt.is_saved
        return has_landed and result.entry.status == self.expected


def scenes(with_claude: bool) -> list[Scene]:
    model = "Claude, for $0.10 at most" if with_claude else "a scripted model, as no ANTHROPIC_API_KEY is set"
    return [
        # The demo needs no sandbox, so it must never run code that a real model wrote.
        Scene(
            "fix-tests",
            "A fix that fails its check, is mended, and becomes a proposal (always scripted)",
            "green",
            _HERE / _REPLIES / "fix-tests.jsonl",
        ),
        Scene("todo-count", "A routine that is a script", "green"),
        Scene(
            "todo-plan",
            f"A routine that is an agent ({model})",
            "green",
            None if with_claude else _HERE / _REPLIES / "todo-plan.jsonl",
        ),
        Scene(
            "narrator",
            "An agent that claims green and did nothing (always scripted)",
            "red",
            _HERE / _REPLIES / "narrator.jsonl",
        ),
    ]


def make_project(folder: Path, env: Mapping[str, str]) -> Project:
    """Make a checkout and its bare remote, unaffected by the user's git settings or a surrounding CI job."""
    env = {name: value for name, value in env.items() if not name.startswith(("GIT", "ROUTINE_"))}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    root = folder / "checkout"
    remote = str(folder / "remote.git")
    shutil.copytree(_HERE / "project", root, copy_function=shutil.copyfile)
    shutil.copytree(_HERE / _REPLIES, folder / _REPLIES, copy_function=shutil.copyfile)
    repository = Repository(root, root / ".git", env)
    for args in (
        ("init", "--bare", "--initial-branch=main", remote),
        ("init", "--initial-branch=main"),
        ("config", "user.name", "routine demo"),
        ("config", "user.email", "demo@example.com"),
        ("remote", "add", "origin", remote),
        ("add", "--all"),
        ("commit", "--message", "Add a shop and its routines"),
        ("push", "--set-upstream", "origin", "main"),
    ):
        repository.git(*args)
    return Project.local(root, env)


def play(project: Project, scene: Scene, options: RunOptions) -> RunResult:
    """Run a scene's routine. Raises Failed if it does not start."""
    routine = project.fleet.get(scene.routine)
    result = dispatch(project, routine, Fire.manual(routine.name), replace(options, rehearse=scene.replies))
    if not isinstance(result, RunResult):
        raise Failed(f"{routine.name} did not run: {result.reason}")
    return result


def proposed_diff(repository: Repository, branch: str) -> tuple[str, list[str]]:
    """Fetch a run's proposal. Return the command that shows it, and the lines that it prints."""
    args = ("diff", f"main...origin/{branch}")
    repository.git("fetch", "origin")
    return f"git {' '.join(args)}", repository.text(*args).splitlines()


def published_files(repository: Repository) -> list[str]:
    """Bring the checkout up to date, and return the paths that the runs added."""
    repository.git("pull", "--ff-only")
    return repository.text("ls-files", "ledger", "reports").splitlines()
