"""Builds the fire that repeats an earlier run. It is a fire by hand, with no more power than the first."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from runner.errors import RunnerError
from runner.ledger.entry import Entry, month_of_run
from runner.occurrences.fire import Fire
from runner.occurrences.followers import origins_of_request
from runner.redact import MASK, Redactor
from runner.renames import member_part
from runner.routine.definitions import Definitions
from runner.routine.event_need import check_run_without_event
from runner.routine.input_filling import BadInputs, accept_inputs
from runner.routine.inputs import with_defaults
from runner.routine.member_choice import choose_members
from runner.routine.model import Routine
from runner.run.trust import sentinels_of
from runner.state.reminders import UNATTACHED
from runner.transcript.reading import Transcript
from runner.trust.spec import without_specs
from runner.views.fleet_view import FleetView
from runner.views.run import Run
from runner.views.runs import find_run

# These fires never have an event, a text or inputs, so the ledger says all that there is to know of them.
_EMPTY_TRIGGERS = ("schedule", "after")


class Rerun(NamedTuple):
    """A fire that repeats a run. `warnings` say how it differs from the first."""

    routine: Routine
    fire: Fire
    warnings: list[str]


@dataclass(frozen=True)
class RerunBuilder:
    """Finds runs in `view`, and repeats them with the routines of `definitions`."""

    view: FleetView
    definitions: Definitions
    redactor: Redactor
    load_transcript: Callable[[str], Transcript]
    find_in_spool: Callable[[Entry], Fire | None]

    def build(self, run_id: str, other_inputs: Mapping[str, str]) -> Rerun:
        """Return the rerun, or raise RunnerError saying why there can be none and what to do instead."""
        run = self._ended_run(run_id)
        entry = run.entry
        name = self._present_name(entry)
        if entry.trust:
            raise _needs_new_spec(run_id, name)
        first = self._first_fire(entry, name)
        inputs = {**first.inputs, **other_inputs}
        routine = self._routine(name, inputs)
        # A fire that was skipped still has its spec in the spool.
        text = first.text or ""
        if routine.trust_spec_parsing and without_specs(text, sentinels_of(self.definitions.config)) != text:
            raise _needs_new_spec(run_id, name)
        if first.payload is None:
            check_run_without_event(routine, first.text, inputs)
        fire = replace(
            first.repeated(run_id),
            routine=routine.name,
            inputs=self._accepted_inputs(routine, inputs, run_id),
            upstream=self._same_upstream(run, routine),
            origins=self._origins(entry),
            fork_commit=run.pull_request_commit,
        )
        return Rerun(routine, fire, list(_differences(run, routine, fire)))

    def _ended_run(self, run_id: str) -> Run:
        if not month_of_run(run_id):
            raise RunnerError(f"{run_id!r} is not a run's id; `routine runs [NAME]` lists them")
        run = find_run(self.view, run_id)
        if not isinstance(run, Run):
            raise RunnerError(f"run {run_id} has not ended, so a rerun would double it. {run.progress}")
        if run.entry.routine == UNATTACHED:
            raise RunnerError(f"{run_id} was a reminder that ran no routine; `routine remind` sets another")
        if run.entry.trigger is None:
            raise RunnerError(f"run {run_id} was reported from outside, so this runner cannot repeat it")
        return run

    def _present_name(self, entry: Entry) -> str:
        fleet = self.definitions.fleet
        name = fleet.former.current(entry.routine)
        if fleet.knows(name):
            return name
        if self.view.definitions.fleet.knows(entry.routine):
            remedy = "the default branch has it, so run `git pull`"
        elif member_part(name):
            remedy = "restore its file, or its values in `matrix`"
        else:
            remedy = "restore its file"
        raise RunnerError(f"run {entry.run_id} was of {name}, which this checkout does not have; {remedy}")

    def _routine(self, name: str, inputs: Mapping[str, str]) -> Routine:
        routines = choose_members(self.definitions.fleet.select(name), inputs)
        if len(routines) > 1:
            key = next(key for key in routines[0].matrix if key not in inputs)
            raise RunnerError(f"{name} has become a matrix; choose one member with --input {key}=VALUE")
        return routines[0]

    def _first_fire(self, entry: Entry, name: str) -> Fire:
        """Return what the run was given. The spool is tried first, as it needs no key and masks nothing."""
        assert entry.run_id
        if entry.trigger in _EMPTY_TRIGGERS:
            return Fire.manual(name)
        spooled = self.find_in_spool(entry)
        if spooled:
            return spooled
        try:
            return _fire_in(self.load_transcript(entry.run_id))
        except RunnerError as error:
            raise RunnerError(
                f"the event, text and inputs of run {entry.run_id} cannot be read: {error}\n"
                f"{_other_ways(entry, name)}"
            ) from None

    def _accepted_inputs(self, routine: Routine, inputs: Mapping[str, str], run_id: str) -> dict[str, str]:
        """An input that is gone is not just left out. If it was renamed, its default would take its place."""
        try:
            return accept_inputs(routine, inputs, self.redactor)
        except BadInputs as error:
            raise BadInputs(f"{routine.path} does not take the inputs of run {run_id}:\n{error}") from None

    def _same_upstream(self, run: Run, routine: Routine) -> dict[str, str]:
        """Return the runs that the first came after, unless `after` names other routines now."""
        fleet = self.definitions.fleet
        followed = {fleet.former.current(name): run_id for name, run_id in run.followed}
        if set(followed) != set(fleet.dependencies.upstream_of(routine.name)):
            return {}
        return {fleet.former.first(name): run_id for name, run_id in followed.items()}

    def _origins(self, entry: Entry) -> dict[str, str]:
        """Return the origins of the fire that began it all, so that a rerun joins that event's round."""
        seen = set()
        while entry.rerun_of and entry.rerun_of not in seen:
            seen.add(entry.rerun_of)
            entry = self.view.reader.find(entry.rerun_of) or entry
        names = self.view.reader.names
        return origins_of_request(entry.routine, entry.trigger or "", entry.occurrence or "", names) or {}


def _fire_in(transcript: Transcript) -> Fire:
    given = transcript.run
    if given.get("is_fire_cut"):
        raise RunnerError("the event was too large for the transcript")
    fire = Fire.manual(given["routine"], given.get("text"), given.get("payload"), given.get("inputs"))
    return replace(fire, depth=given.get("depth", 0), places=given.get("places", {}))


def _other_ways(entry: Entry, name: str) -> str:
    by_hand = f"To give them yourself, use `routine run {name}` with --payload, --text or --input."
    if entry.trigger not in ("event", "fire"):
        return by_hand
    return f"If a server received it, try `routine rerun` or `routine events` in that clone. {by_hand}"


def _needs_new_spec(run_id: str, name: str) -> RunnerError:
    return RunnerError(
        f"run {run_id} had a trust spec, which is good for one run, and a rerun would lack its scope and "
        f"budget; make another with `routine sign`, and give it to `routine run {name} --text`"
    )


def _differences(run: Run, routine: Routine, fire: Fire) -> Iterator[str]:
    if run.entry.routine != routine.name or run.entry.ran_as:
        yield f"{run.entry.ran_as or run.entry.routine} is now {routine.name}"
    masked = json.dumps([fire.text, fire.payload]).count(MASK)
    if masked:
        places = "1 place" if masked == 1 else f"{masked} places"
        yield f"secrets were masked in the event or text, so this run gets {MASK} in {places}"
    for name, value in with_defaults(routine.inputs, fire.inputs).items():
        earlier = run.inputs.get(name, value)
        if name not in fire.inputs and earlier != value:
            yield f"the default of {name} was {earlier!r} and is now {value!r}; --input sets it"
    if routine.after and not fire.upstream and (run.followed or run.entry.trigger == "after"):
        yield f"it is shown the last good run of {', '.join(routine.after)}, whichever the first came after"
