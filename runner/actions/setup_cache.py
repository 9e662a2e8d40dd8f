"""Carries the cached result of `setup` from one job to the next, through the cache of GitHub Actions.

An entry there can never be replaced, and only the runner knows all that makes a result stale. So a job
restores the newest entry of its routine, and saves another whenever the runner has stored a new result.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from runner.actions.context import ActionsEvent
from runner.baseline.cache import SNAPSHOTS, cache_folder
from runner.baseline.snapshot import BaselineSnapshot
from runner.renames import base_name
from runner.routine.config import Config
from runner.routine.model import Routine

OUTPUT = "setup-cache"  # The run's step sets this output to the end of the key under which to save.


def key_prefix(routine: Routine, config: Config, runs_on: str | list[str]) -> str | None:
    """Return how the keys of the routine's entries start, or None if its jobs must share no result."""
    setup = routine.setup
    if not (setup and setup.cache):
        return None
    # Anyone can open a pull request to a public repository, and its job can restore any entry.
    if config.public and (setup.secrets or routine.repositories or routine.repository_tokens):
        return None
    digest = hashlib.sha256(
        repr((base_name(routine.name), runs_on, setup.run, setup.cache)).encode()
    ).hexdigest()
    return f"routine-setup-{digest[:16]}-"


def may_write(event: ActionsEvent) -> bool:
    """Return whether the job may store a result. A pull request can change its own job's workflow."""
    return not event.name.startswith(("pull_request", "merge_group"))


@contextmanager
def reporting_new_result(env: Mapping[str, str]) -> Iterator[None]:
    """Set the step's output if the block stores a new result."""
    before = _stored_ids(env)
    yield
    new_ids = _stored_ids(env) - before
    if new_ids and env.get("GITHUB_OUTPUT"):
        with Path(env["GITHUB_OUTPUT"]).open("a") as outputs:
            outputs.write(f"{OUTPUT}={min(new_ids)}\n")


def _stored_ids(env: Mapping[str, str]) -> set[str]:
    snapshots = map(BaselineSnapshot.load, cache_folder(env).glob(f"{SNAPSHOTS}/*"))
    return {snapshot.manifest.id for snapshot in snapshots if snapshot}
