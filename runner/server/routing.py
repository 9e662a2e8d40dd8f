"""Turns spooled events into jobs: it translates them, filters them, and limits each routine's backlog."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

from runner.clock import Deadline
from runner.crashes import explain_error
from runner.evals.command import is_taken_by_a_routine, names_in
from runner.ledger.layout import name_problem
from runner.occurrences.fire import Fire
from runner.occurrences.model import MAX_QUEUED
from runner.occurrences.payload import PayloadDecoder
from runner.occurrences.service import reject
from runner.occurrences.skip_reasons import QUEUE_FULL
from runner.outbox.approve_comment import run_named_in
from runner.outbox.service import alert, decide, recovered
from runner.renames import Renames, member_part
from runner.routine.definitions import Definitions
from runner.routine.fleet import Fleet
from runner.routine.member_choice import matching_members
from runner.scheduler.own_events import OwnEvents
from runner.server.context import ServerContext
from runner.server.eval_comments import EvalQueue
from runner.server.filtering import (
    Listeners,
    RoutedJob,
    apply_trigger,
    failed_event,
    filtered_event,
    jobs_for,
    listeners_of,
    listens,
)
from runner.server.github_gate import GitHubGate
from runner.server.invalid_routines import HOLD_FULL, NOT_VALID
from runner.server.spool import FIRE_SOURCE, HELD, SpooledEvent, SpoolJob, positions
from runner.server.translate import Translate, Translators

_MAX_BATCH = 200
# One source gets this long at a time, so that a slow translator does not hold up the others.
_MAX_TRANSLATING_SECONDS = 2
# The spool is polled too, because `routine events --replay` writes to it from another process.
_SPOOL_POLL_SECONDS = 1
# This pause lets the events of a burst be routed together, with one read of the remote and one write.
_BURST_PAUSE_SECONDS = 0.1
_PRUNE_SECONDS = 60
_OVERFLOW_REPORT_SECONDS = 3600


class _Branch(NamedTuple):
    """What one pass of the router uses from the default branch. All of it is from the same commit."""

    definitions: Definitions
    own_events: OwnEvents
    translators: Translators
    gate: GitHubGate


class Router:
    """Routes the spool's events on a thread of its own, and alerts on faults that leave no ledger line."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._spool = context.spool
        self._log = context.log
        self._last_health: dict[str, bool] = {}  # This is what was last reported for each incident.
        self._outage_grace = Deadline(context.project.config.lease_seconds)
        self._next_overflow_report: dict[str, Deadline] = {}
        self._next_prune = Deadline(0)
        self._evals = EvalQueue(context)

    def work(self) -> None:
        """Route events until the server is closing."""
        context = self._context
        while not context.closing.ended:
            context.event_arrived.clear()
            pause = context.settings.poll_seconds  # This applies if the pass fails.
            with self._log.catch_errors("following the default branch"):
                pause = self._route_all()
            self._report_following()
            if pause:
                context.closing.sleep(pause)
            else:
                context.event_arrived.wait(_SPOOL_POLL_SECONDS)
        self._evals.close()

    def _route_all(self) -> float:
        """Route a batch from each source. Return the seconds to pause, or 0 to wait for an event instead."""
        self._prune_if_due()
        poll_seconds = self._context.settings.poll_seconds
        sources = self._spool.unrouted_counts()
        branch = self._read_branch(max_age_seconds=0 if sources else poll_seconds * 1.5)
        with self._log.catch_errors("releasing held events"):
            self._release_held(branch.definitions, branch.gate)
        pause = poll_seconds if sources else 0
        for source in sources:
            with self._log.catch_errors(f"routing events from {source}"):
                self._route(branch, source)
                pause = _BURST_PAUSE_SECONDS
        return pause

    def _prune_if_due(self) -> None:
        if self._next_prune.ended:
            dropped = self._spool.prune(self._context.project.clock())
            if not dropped:  # Otherwise, the next pass drops another batch.
                self._next_prune = Deadline(_PRUNE_SECONDS)

    def _read_branch(self, max_age_seconds: float) -> _Branch:
        project = self._context.refresh(max_age_seconds)
        assert project.snapshot
        store = project.store if project.fleet.writes_to_github else None
        return _Branch(
            project.definitions,
            OwnEvents(project.remote, project.ledger, project.storage, project.snapshot, store),
            Translators(project.remote, project.snapshot, project.definitions, project.env, project.redactor),
            GitHubGate(project.env, project.remote.url, self._log),
        )

    def _release_held(self, definitions: Definitions, gate: GitHubGate) -> None:
        """Release the jobs that were held while a routine's file was invalid, and apply its filter."""
        self._share_held_with_members(definitions.fleet)
        for name in self._spool.held_counts():
            current_name = definitions.storage.names.current(name)
            if current_name in definitions.fleet.broken:
                continue
            routine = definitions.fleet.routines.get(current_name)
            jobs = []
            for source, job in self._spool.held(name):
                if job.kind == "fire":
                    jobs.append(job._replace(outcome=None, reason=None))
                elif routine and listens(routine, source, definitions.config):
                    jobs.append(apply_trigger(job, routine, self._spool.fire_of(job).payload, gate))
                elif routine:
                    jobs.append(job._replace(outcome="filtered", reason=f"its trigger is not {source}"))
                else:  # The routine was deleted, and the backend will skip its pending jobs.
                    jobs.append(job._replace(outcome=None, reason=None))
            self._spool.update(jobs, was=HELD)
            self._announce(jobs)
            if not member_part(name):
                self._report_released(name)

    def _share_held_with_members(self, fleet: Fleet) -> None:
        """Give a matrix's members the jobs that were held for it, as an invalid file shows no members."""
        for name in self._spool.held_counts():
            if fleet.former.current(name) not in fleet.matrices:
                continue
            for _, job in self._spool.held(name):
                members = self._members_for(job, fleet)
                if members:
                    self._spool.share_held(job, members)
            self._report_released(name)

    def _members_for(self, job: SpoolJob, fleet: Fleet) -> list[str]:
        """Return the members that a job of a whole matrix is for. Any other job has none."""
        name = fleet.former.current(job.routine)
        if name not in fleet.matrices:
            return []
        inputs = self._spool.fire_of(job).inputs if job.kind == "fire" else {}
        return [member.name for member in matching_members(fleet.select(name), inputs)]

    def _jobs_for_fire(self, event: SpooledEvent, fleet: Fleet) -> list[RoutedJob]:
        job = SpoolJob(event.id, event.source.removeprefix(FIRE_SOURCE), event.key, kind="fire")
        if fleet.former.current(job.routine) in fleet.broken:
            return [(job._replace(outcome=HELD, reason=NOT_VALID), None)]
        names = self._members_for(job, fleet) or [job.routine]
        return [(job._replace(routine=name), None) for name in names]

    def _report_released(self, name: str) -> None:
        text = f"Events no longer wait for the file of {name} to be mended."
        self._report_health(f"held/{name}", text, is_healthy=True)

    def _route(self, branch: _Branch, source: str) -> None:
        """Route one batch of a source's events."""
        events = self._spool.unrouted(source, _MAX_BATCH)
        listeners = listeners_of(branch.definitions, source)
        connector = branch.definitions.config.connectors.get(source)
        if connector and connector["scheme"] == "github":
            events = [event for event in events if not self._take_approval(branch, event)]
            events = [event for event in events if not self._take_eval(branch, event)]
            if not events:
                return
        routed: list[RoutedJob] = []
        if source.startswith(FIRE_SOURCE):
            routed = [job for event in events for job in self._jobs_for_fire(event, branch.definitions.fleet)]
        elif not (listeners and connector):
            routed = [filtered_event(event, f"no routine has {source} as its trigger") for event in events]
        elif connector.get("translator"):
            self._translate_and_store(branch, events, listeners, connector["translator"])
            return
        else:
            is_github = connector["scheme"] == "github"
            for event in events:
                routed += self._jobs_for_json(event, listeners, branch, is_github=is_github)
        self._store(branch.definitions, events, routed)

    def _take_approval(self, branch: _Branch, event: SpooledEvent) -> bool:
        """Obey a comment that approves a run, and return whether the event was one. A later tick sends."""
        body = self._spool.body(event.id)
        payload = _json_if_any(body) if b"/approve" in body.lower() else None
        run_id = run_named_in(payload)
        if run_id is None:
            return False
        outcome = branch.gate.approve(run_id, payload, partial(decide, self._context.project))
        self._context.outbox_filled.set()
        self._store(branch.definitions, [event], [filtered_event(event, outcome)])
        return True

    def _take_eval(self, branch: _Branch, event: SpooledEvent) -> bool:
        """Hand on a comment that asks for an eval, and return whether the event was one."""
        body = self._spool.body(event.id)
        payload = _json_if_any(body) if b"/eval" in body.lower() else None
        if names_in(payload) is None or is_taken_by_a_routine(branch.definitions.fleet.routines.values()):
            return False
        self._evals.add(payload)
        self._store(branch.definitions, [event], [filtered_event(event, "it asks for an eval")])
        return True

    def _jobs_for_json(
        self, event: SpooledEvent, listeners: Listeners, branch: _Branch, *, is_github: bool
    ) -> list[RoutedJob]:
        """Return the jobs for an event whose body is its payload."""
        try:
            payload = json.loads(self._spool.body(event.id), cls=PayloadDecoder)
        except (ValueError, RecursionError):
            return [failed_event(event, "its body is not JSON, and its connector has no translator")]
        if is_github and isinstance(payload, dict) and payload.keys() >= {"zen", "hook_id"}:
            return [filtered_event(event, "it is GitHub's test of the webhook")]
        own_cause = branch.own_events.explain(payload)
        if own_cause:
            return [filtered_event(event, own_cause)]
        return list(jobs_for(event, [payload], listeners, branch.gate, is_translated=False))

    def _translate_and_store(
        self, branch: _Branch, events: Sequence[SpooledEvent], listeners: Listeners, script: str
    ) -> None:
        """Translate as many of the events as there is time for, storing the jobs of each at once."""
        closing = self._context.closing
        deadline = Deadline(_MAX_TRANSLATING_SECONDS)
        translate: Translate | None = None
        with ExitStack() as stack:
            for event in events:
                body = self._spool.body(event.id)
                own_cause = branch.own_events.explain(_json_if_any(body))
                if own_cause:
                    self._store(branch.definitions, [event], [filtered_event(event, own_cause)])
                    continue
                fault = None
                try:
                    translate = translate or stack.enter_context(branch.translators.open(script, closing))
                    routed = list(
                        jobs_for(event, translate(body), listeners, branch.gate, is_translated=True)
                    )
                except Exception as error:
                    if closing.ended:
                        return  # The translator was cut short, and the event is tried at the next start.
                    fault = explain_error(error, branch.translators.redactor)
                    routed = [failed_event(event, fault)]
                self._store(branch.definitions, [event], routed)
                self._report_translator(event.source, is_healthy=not fault)
                if deadline.ended:
                    return

    def _store(
        self, definitions: Definitions, events: Sequence[SpooledEvent], routed: list[RoutedJob]
    ) -> None:
        """Store the jobs of one source's events, rejecting those that a routine's backlog has no room for."""
        routed = _with_skipped_as_duplicates(routed, events, definitions.storage.names)
        backlog = Counter(self._spool.pending_counts()) + Counter(self._spool.held_counts())
        rejected = {}
        for index, (job, _) in enumerate(routed):
            if job.outcome not in (None, HELD):
                continue
            backlog[job.routine] += 1
            if backlog[job.routine] > MAX_QUEUED:
                reason = HOLD_FULL if job.outcome == HELD else QUEUE_FULL
                routed[index] = (job._replace(outcome="rejected", status="red", reason=reason.why), None)
                rejected[job.routine] = job
        self._spool.route(events[0].source, routed)
        self._announce([job for job, _ in routed])
        for job in rejected.values():
            self._report_overflow(definitions, job)

    def _announce(self, jobs: Sequence[SpoolJob]) -> None:
        """Wake the backend for the jobs that are pending, and log the others."""
        if any(not job.outcome for job in jobs):
            self._context.jobs_ready.set()
        self._context.jobs.report_ended(jobs)

    def _report_overflow(self, definitions: Definitions, job: SpoolJob) -> None:
        """Write one red line an hour for a routine's rejected events. A line for each would be a flood."""
        name = job.routine
        is_invalid = name in definitions.fleet.broken
        if is_invalid:  # The routine's own channels cannot be read, so `alerts` is told.
            text = f"Events for {name} are being rejected. {HOLD_FULL.why}. {HOLD_FULL.what_next}."
            self._report_health(f"held/{name}", text, is_healthy=False)
        if not self._next_overflow_report.get(name, Deadline(0)).ended:
            return
        fire = Fire(name, job.occurrence, job.kind)
        if name in definitions.fleet.routines:
            reject(self._context.project, fire, QUEUE_FULL)
        elif is_invalid and not name_problem(name):  # An invalid file's name may be unfit for the ledger.
            reject(self._context.project, fire, HOLD_FULL)
        self._next_overflow_report[name] = Deadline(_OVERFLOW_REPORT_SECONDS)

    def _report_translator(self, source: str, *, is_healthy: bool) -> None:
        """Alert on a failing translator. Its own error is left out, because that may quote a payload."""
        state = "works again" if is_healthy else "is failing; `routine events` says why, and replays an event"
        self._report_health(
            f"translator/{source}", f"The translator of {source} {state}.", is_healthy=is_healthy
        )

    def _report_following(self) -> None:
        """Alert if the config stays broken or the remote stays unreachable, as either stops all runs."""
        if self._context.following:
            self._outage_grace = Deadline(self._context.project.config.lease_seconds)
            self._report_health("server", "The server can read the default branch again.", is_healthy=True)
        elif self._outage_grace.ended:
            state = "cannot reach the remote, or the config is not valid, so nothing runs; its log says why"
            self._report_health("server", f"The server {state}. Events are kept.", is_healthy=False)

    def _report_health(self, incident: str, text: str, *, is_healthy: bool) -> None:
        """Open or close an incident on `alerts`, unless that was the last thing done with it."""
        if self._last_health.get(incident) == is_healthy:
            return
        self._last_health[incident] = is_healthy
        send = recovered if is_healthy else alert
        self._log.notices(send(self._context.project, incident, text))


def _with_skipped_as_duplicates(
    routed: list[RoutedJob], events: Sequence[SpooledEvent], names: Renames
) -> list[RoutedJob]:
    """Return the jobs. Those that a replayed event names in `skip_routines` are ended as duplicates."""
    skipped = set()
    for event in events:
        for line in event.skip_routines.splitlines():
            name, _, position = line.partition("\t")
            skipped.add((event.id, names.current(name), position))
    result: list[RoutedJob] = []
    jobs = [job for job, _ in routed]
    for (job, payload), position in zip(routed, positions(jobs), strict=True):
        name = names.current(job.routine)
        if (job.event, name, "") in skipped or (job.event, name, position) in skipped:
            result.append((job._replace(outcome="duplicate", reason="it has had this event"), None))
        else:
            result.append((job, payload))
    return result


def _json_if_any(body: bytes) -> Any:
    """Return the body as JSON, or None. A translator's input need not be JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(body)
    return None
