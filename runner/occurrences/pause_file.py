"""Keeps a copy of the fleet's pauses and trips on the ledger's branch, which outlives the state refs.

The copy is used only for a routine that has no state document, as after the state refs were deleted.
It also gives a new member of a matrix the pause of the whole matrix.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from runner.clock import iso, parse_instant
from runner.errors import RunnerError
from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.remote import RefUpdate
from runner.git.repository import Repository
from runner.ledger.draft import SKIP_CI
from runner.ledger.entry import VERSION, check_version, dump_json, load_json
from runner.ledger.ledger import Ledger
from runner.occurrences.model import Pause, RoutineState, read_states
from runner.renames import base_name
from runner.state.store import Store, Transaction, UnreadableState

MAX_RACES = 10


def restored_states(ledger: Ledger, view: Transaction, names: Iterable[str]) -> dict[str, RoutineState]:
    """Return the state that the copy has for each of these routines. One that it lacks is left out."""
    keys = {name: view.names.first(name) for name in names}
    try:
        saved = _read(ledger, ledger.tip(view.snapshot)) if keys else {}
    except UnreadableState as error:
        # Any of these routines may be paused, so none may run.
        return {name: RoutineState(unreadable=str(error)) for name in keys}
    states = {}
    for name, key in keys.items():
        if key in saved:
            states[name] = _state_of(saved[key])
        elif base_name(key) in saved:
            whole = _state_of(saved[base_name(key)])
            states[name] = RoutineState(paused=whole.paused, resumed_at=whole.resumed_at)
    return states


def with_restored(
    ledger: Ledger, declared: Iterable[str], view: Transaction, states: Mapping[str, RoutineState]
) -> dict[str, RoutineState]:
    """Return the stored states, and restored ones for those of the `declared` routines that have none."""
    return {**restored_states(ledger, view, (name for name in declared if name not in states)), **states}


def save(ledger: Ledger, store: Store, view: Transaction | None = None) -> list[str]:
    """Bring the copy up to date with the state. A failure is returned as a message, and not raised."""
    try:
        for _ in range(MAX_RACES):
            if _try_to_save(ledger, view or store.view()):
                return []
            view = None
        problem = "other writers kept changing the branch"
    except RunnerError as error:
        problem = str(error)
    return [f"{ledger.pauses_path} is not up to date, and a later tick will try again: {problem}"]


def is_worth_saving(state: RoutineState) -> bool:
    return bool(state.paused or state.tripped or state.resumed_at)


def _try_to_save(ledger: Ledger, view: Transaction) -> bool:
    """Push the copy if it has changed. Returns False if another writer moved the branch first."""
    tip = ledger.tip(view.snapshot)
    saved = _read(ledger, tip)
    states = read_states(view).items()
    current = {
        view.names.first(name): _saved_fields_of(state) for name, state in states if not state.unreadable
    }
    wanted = {
        name: saved_fields for name, saved_fields in sorted({**saved, **current}.items()) if saved_fields
    }
    if wanted == saved:
        return True
    content = dump_json({"v": VERSION, "routines": wanted}, indent=1)
    commit = NewCommit(
        tip, f"chore(routine): record pauses and trips{SKIP_CI}", {ledger.pauses_path: Blob(content)}
    )
    ref = ledger.branch.ref(view.snapshot)
    update = RefUpdate(ref, view.snapshot.refs.get(ref), write_commits(ledger.remote.repository, [commit])[0])
    pushed = ledger.remote.push([update])
    if pushed.outcome == "refused":
        raise RunnerError(f"the remote refuses pushes to {ref}. It said: {pushed.message}")
    return pushed.outcome == "done"


def _read(ledger: Ledger, tip: str | None) -> Mapping[str, Any]:
    return _read_commit(ledger.remote.repository, tip, ledger.pauses_path) if tip else {}


@lru_cache(maxsize=8)
def _read_commit(repository: Repository, commit: str, path: str) -> Mapping[str, Any]:
    name = f"{commit}:{path}"
    content = repository.read_objects([name]).get(name)
    if content is None:
        return {}
    try:
        document = load_json(content)
        check_version(document)
        return {
            name: _saved_fields_of(_state_of(saved_fields))
            for name, saved_fields in document["routines"].items()
        }
    except (RunnerError, LookupError, TypeError, ValueError, AttributeError) as fault:
        remedy = "revert the edit, or delete the file"
        raise UnreadableState(f"{path} cannot be read ({fault}); {remedy}") from None


def _saved_fields_of(state: RoutineState) -> dict[str, Any]:
    saved_fields: dict[str, Any] = {}
    pause = state.paused
    if pause:
        saved_fields["paused"] = {"at": iso(pause.at), "reason": pause.reason, "by_run": pause.by_run}
    trip = state.tripped
    if trip:
        cause = {"failures": state.failures, "file": state.failing_file}
        saved_fields["tripped"] = {"at": iso(trip.at), "reason": trip.reason, **cause}
    if state.resumed_at:
        saved_fields["resumed_at"] = iso(state.resumed_at)
    return saved_fields


def _state_of(saved_fields: Mapping[str, Any]) -> RoutineState:
    state = RoutineState()
    pause = saved_fields.get("paused")
    if pause:
        state.paused = Pause(parse_instant(pause["at"]), pause.get("reason"), pause.get("by_run"))
    trip = saved_fields.get("tripped")
    if trip:
        state.tripped = Pause(parse_instant(trip["at"]), trip.get("reason"))
        state.failures = int(trip["failures"])
        state.failing_file = trip["file"]
    resumed_at = saved_fields.get("resumed_at")
    if resumed_at:
        state.resumed_at = parse_instant(resumed_at)
    return state
