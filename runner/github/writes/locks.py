"""Locks an issue for `trigger.lock`, and has the `unlock` write, which undoes only that lock."""

from typing import Any

from runner.github.api import GitHub
from runner.github.write_table import UNLOCK
from runner.github.writes.action import WriteAction, WriteJob, refuse_runners_own


def lock_events(github: GitHub, number: int) -> list[Any]:
    """Return each time that the issue was locked, oldest first."""
    return [event for event in github.pages(f"/issues/{number}/events") if event["event"] == "locked"]


def unlock(github: GitHub, number: int, earlier_locks: int) -> None:
    """Unlock the issue if our account has locked it once since it had that many locks, and nobody else has.

    Locks are counted, and not timed, so that this does not depend on the machine's clock.
    """
    since = lock_events(github, number)[earlier_locks:]
    lockers = [(event.get("actor") or {}).get("login") for event in since]
    if lockers == [github.login()] and github.call("GET", f"/issues/{number}")["locked"]:
        github.call("DELETE", f"/issues/{number}/lock")


def _apply(job: WriteJob) -> str:
    assert job.write.number
    unlock(job.github, job.write.number, job.fields["earlier_locks"])
    return str(job.fields["url"])


ACTIONS = {UNLOCK.name: WriteAction("", {}, {}, refuse_runners_own, _apply)}
