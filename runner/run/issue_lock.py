"""Keeps the issue that fired a run locked while the run works. This is `trigger.lock`.

The unlocking is stored before the issue is locked, so a tick does it if the runner is lost.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from runner.errors import RunnerError
from runner.github.api import GitHub
from runner.github.items import fired_item
from runner.github.write_table import UNLOCK
from runner.github.writes.locks import lock_events, unlock
from runner.outbox.expiries import drop_unlock, stage_unlock, staged_unlock
from runner.outbox.writes import WriteTask
from runner.routine.model import Routine
from runner.state.store import Store

# A tick unlocks the issue this long after the run's time is up.
_GRACE = timedelta(minutes=5)


@contextmanager
def issue_locked(
    routine: Routine,
    payload: Any,
    store: Store,
    *,
    env: Mapping[str, str],
    remote_url: str,
    now: datetime,
    warn: Callable[[str], None],
) -> Iterator[None]:
    """Lock the event's issue for the block. If GitHub refuses, the block runs all the same."""
    item = fired_item(payload)
    github = GitHub.find(env, remote_url)
    if not (
        item and item.kind == "issue" and github and item.repository.lower() == github.repository.lower()
    ):
        yield
        return
    token_env = "GITHUB_TOKEN" if github.token else routine.github.token_env
    github = replace(github, token=env.get(token_env))
    due = now + timedelta(minutes=routine.budget.max_runtime_minutes) + _GRACE
    task = None
    try:
        task = _plan_unlock(github, item.number, routine.name, store, token_env)
        if task:
            store.transact(partial(stage_unlock, routine=routine.name, task=task, due=due))
            github.call("PUT", f"/issues/{item.number}/lock", {})
    except RunnerError as error:
        warn(f"issue #{item.number} could not be locked: {error}")
    try:
        yield
    finally:
        try:
            if task:
                unlock(github, item.number, task.fields["earlier_locks"])
                store.transact(partial(drop_unlock, routine=routine.name, url=task.fields["url"]))
        except RunnerError as error:
            warn(f"the unlocking of issue #{item.number} is left to a tick: {error}")


def _plan_unlock(github: GitHub, number: int, routine: str, store: Store, token_env: str) -> WriteTask | None:
    """Return the write that will undo the run's lock, or None if someone else has locked the issue."""
    issue = github.call("GET", f"/issues/{number}")
    if issue["locked"]:
        # An attempt that was lost may have left its lock, which this one then takes over.
        return staged_unlock(store.view(), routine, issue["html_url"])
    fields = {"url": issue["html_url"], "earlier_locks": len(lock_events(github, number))}
    return WriteTask(UNLOCK.name, github.repository, number, fields, token_env)
