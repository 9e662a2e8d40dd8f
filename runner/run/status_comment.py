"""Keeps one comment on the item that fired a run, which says how the run stands. This is `trigger.replies`.

Like a reaction, it is a courtesy: it does not go through the outbox, and a failure leaves the run as it is.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from runner.clock import iso
from runner.errors import RunnerError
from runner.github.api import GitHub
from runner.github.items import fired_item
from runner.github.writes.action import StagedWrite, WriteJob, WriteSuperseded, action_named
from runner.github.writes.authorship import Authorship, Marker, hashed
from runner.github.writes.run_facts import run_facts
from runner.github.writes.texts import body_text
from runner.occurrences.fire import Fire
from runner.routine.model import Routine


def show_status(
    routine: Routine,
    fire: Fire,
    status: str | None,
    *,
    env: Mapping[str, str],
    remote_url: str,
    now: datetime,
) -> str | None:
    """Post or edit the comment. `status` is None as the work starts. Return a warning if that fails."""
    assert routine.trigger
    stage = "started" if status is None else "failed" if status == "red" else "succeeded"
    template = routine.trigger.replies.get(stage)
    item = fired_item(fire.payload)
    github = GitHub.find(env, remote_url)
    if not (template and item and github and item.repository.lower() == github.repository.lower()):
        return None
    github = replace(github, token=github.token or env.get(routine.github.token_env))
    text = run_facts(routine.name, github.repository, env).fill(template, status=stage, item=item.kind)
    # Each attempt at the occurrence finds the comment by its key. It is signed apart from the routine's own
    # writes, so that `hide_older` and `replace` pass it over.
    marker = Marker(
        iso(now, "milliseconds"), "status", 0, hashed(f"status of {routine.name}"), hashed(fire.occurrence)
    )
    try:
        fields = {"body": body_text(text), "key": fire.occurrence, "on_discussion": item.kind == "discussion"}
        write = StagedWrite("comment", github.repository, item.number, fields, routine.github.token_env)
        authorship = Authorship(github, github.login(), marker)
        action_named("comment").apply(WriteJob(write, github, authorship, is_repeat=True))
    except (RunnerError, WriteSuperseded) as error:
        return f"the reply that it {stage} could not be posted: {error}"
    return None
