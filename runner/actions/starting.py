"""Starts the jobs of other routines through GitHub's API, since no job has another routine's secrets."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from runner.actions.context import github_client
from runner.actions.jobs import file_name
from runner.actions.member_jobs import as_whole_matrices, member_choice
from runner.git.remote import Remote
from runner.network.failure import ServiceError
from runner.occurrences.fire import FROM_ROUTINES
from runner.occurrences.model import read_states
from runner.routine.fleet import Fleet
from runner.state.store import Transaction


@dataclass
class StartedJobs:
    """What `start_jobs` did."""

    dispatched: list[str] = field(default_factory=list)
    # This says, by routine, why its job could not be started.
    refused: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def start_jobs(names: Iterable[str], branch_ref: str, env: Mapping[str, str], remote: Remote) -> StartedJobs:
    """Ask each routine's workflow for a tick. The state says what is due, so a spare job is harmless."""
    result = StartedJobs()
    branch = branch_ref.removeprefix("refs/heads/")
    for name in names:
        try:
            github = github_client(env, remote)
            github.dispatch_workflow(file_name(name), branch, {"tick": "true", **member_choice(name)})
            result.dispatched.append(name)
        except ServiceError as error:
            text = f"{name} is waiting, and its job could not be started: {error}."
            if error.kind != "permanent":
                # This is an outage or a rate limit. If it lasts, the drift check reports it.
                result.warnings.append(f"{text} It, and any after it, are left for the next watchdog run.")
                break
            result.refused[name] = (
                f"{text} If a workflow is missing or out of date, run `routine sync` and push."
            )
    return result


def fired_by(
    run_ids: Collection[str], candidates: Collection[str], fleet: Fleet, view: Transaction
) -> list[str]:
    """Return the routines among `candidates` that have a fire queued by one of these runs.

    The id of such a fire holds the id of the run that caused it.
    """
    names = []
    for name, state in read_states(view, candidates).items():
        fires = [queued.id for queued in state.queue if queued.trigger in FROM_ROUTINES]
        if name in fleet.routines and any(run_id in fire for fire in fires for run_id in run_ids):
            names.append(name)
    return as_whole_matrices(sorted(names), fleet.matrices)
