"""Makes one run of one case, on the code of a dry run, and judges it."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from runner.agent.budget import Meter
from runner.agent.model import Usage
from runner.clock import Deadline, now
from runner.evals import grading
from runner.evals.confinement import confined
from runner.evals.judge import judge, judge_model, judge_usd
from runner.evals.recorded_github import open_recorded_stager, with_repository
from runner.evals.recorded_tools import RecordedTools
from runner.evals.results import Trial
from runner.git.tree import CommitTree
from runner.github.pull_head import fired_pull
from runner.ledger.entry import Entry, new_run_id
from runner.occurrences.fire import Fire, TriggerKind
from runner.redact import Redactor
from runner.routine.cases import Case
from runner.routine.config import Config
from runner.routine.model import Routine
from runner.run.attempt import Attempt
from runner.run.offline import Offline
from runner.run.options import PreflightRed, RunOptions
from runner.run.pull_request import without_push
from runner.run.report import submission_of
from runner.run.source import Source, VisibleObjects
from runner.run.transcribing import end_transcript
from runner.run.upstream import UpstreamRun
from runner.transcript.reading import parse

# This makes a run at the case's time, if it has one, with that many dollars to spend.
RunOffline = Callable[[Routine, Fire, RunOptions, datetime | None, float], Attempt]


class Version(NamedTuple):
    """A routine as one commit, or the user's checkout, has it."""

    routine: Routine
    source: Source
    is_base: bool = False


class TrialPlan(NamedTuple):
    """A version on a case. `commit` has the files that its runs work on."""

    version: Version
    case: Case
    commit: str


@dataclass(frozen=True, kw_only=True)
class TrialRunner:
    """Runs the trials of one eval, from any thread."""

    run_offline: RunOffline
    config: Config
    env: Mapping[str, str]
    redactor: Redactor
    repository: str  # This is its full name, for a case whose event names none.
    objects: VisibleObjects | None
    stop: Deadline
    # This is given a run's id and its transcript, and returns whether it kept it.
    keep_transcript: Callable[[str, bytes], bool] | None

    def run(self, plan: TrialPlan, usd: float, on_spend: Callable[[float], None]) -> Trial:
        """Spend at most `usd`, and tell `on_spend` of it. Raises PreflightRed if the run cannot start."""
        case = plan.case
        judging = Meter(judge_usd(case, self.config), self.config.prices)
        budget_usd = plan.version.routine.budget.max_cost_usd
        ceiling_usd = budget_usd if usd >= budget_usd + judging.cap_usd else usd - judging.cap_usd
        tools = RecordedTools(case, plan.version.routine, self.redactor)
        attempt = self._attempt(plan, tools, ceiling_usd)
        try:
            trial = self._judged(plan, attempt, tools, judging)
        finally:
            on_spend(attempt.meter.spent_usd + judging.spent_usd)
        # An agent that is short of money hurries or is stopped, and that says nothing of the routine.
        fault = attempt.findings.fault
        felt_limit = (fault and fault.over_budget) or attempt.meter.spent_usd > ceiling_usd / 2
        if self.stop.ended or (ceiling_usd < budget_usd and felt_limit):
            trial = trial._replace(outcome="cut short", reasons=())
        if trial.outcome in ("failed", "error"):
            trial = self._with_transcript(trial, attempt)
        return trial._replace(
            reasons=tuple(map(self.redactor.text, trial.reasons)),
            cost_usd=attempt.meter.spent_usd,
            cold_cost_usd=attempt.meter.spent_usd + _saved_by_other_runs(attempt),
            judge_usd=judging.spent_usd,
            turns=attempt.turns,
            unanswered=tuple(dict.fromkeys(tools.unanswered)),
        )

    def _with_transcript(self, trial: Trial, attempt: Attempt) -> Trial:
        """End the run's transcript with why it did not pass, and keep it."""
        if self.keep_transcript is None:
            return trial
        end_transcript(attempt.transcript, submission_of(attempt, attempt.verdict(), now()))
        case = f"{trial.case} (base)" if trial.is_base else trial.case
        for reason in trial.reasons:
            attempt.transcript.add("step", name="eval", text=f"{case}: {reason}", ok=False)
        run_id = attempt.lease.run_id
        is_kept = self.keep_transcript(run_id, attempt.transcript.compressed())
        return trial._replace(run_id=run_id) if is_kept else trial

    def _attempt(self, plan: TrialPlan, tools: RecordedTools, ceiling_usd: float) -> Attempt:
        case = plan.case
        routine = confined(plan.version.routine)
        pull = fired_pull(with_repository(case.payload, self.repository)) if routine.works_on_head else None
        if pull is None:
            routine = without_push(routine)
        # A tree may be read by only one thread, so each run gets its own.
        tree = CommitTree(plan.version.source.tree.repository, plan.commit)
        source = replace(
            plan.version.source,
            commit=plan.commit,
            tree=tree,
            published=tree,
            protected=plan.version.source.protected.in_tree(tree),
            pull_request=pull.number if pull else None,
            objects=self.objects,
        )
        offline = Offline(
            source=source,
            upstream=[_upstream_run(run, case.now or now()) for run in case.after] if routine.after else (),
            gate_output=case.gate,
            open_stager=partial(open_recorded_stager, case, routine.github, self.repository),
            adapt_tools=tools.adapt,
            describes_files=bool(case.done_when),
        )
        options = RunOptions(stop=self.stop, offline=offline)
        return self.run_offline(routine, _fire(routine, case), options, case.now, ceiling_usd)

    def _judged(self, plan: TrialPlan, attempt: Attempt, tools: RecordedTools, judging: Meter) -> Trial:
        case = plan.case
        findings = attempt.findings
        if findings.not_started:
            raise PreflightRed([self.redactor.text(problem) for problem in findings.not_started])
        trial = Trial(case.name, plan.version.is_base, "failed")
        if findings.session and findings.session.ending == "api_error":
            return trial._replace(outcome="error", reasons=[findings.session.detail])
        reasons = grading.unmet(case, _observed(attempt, tools, plan))
        # A run that has failed already is not worth the cost of judging.
        if case.done_when and not reasons and findings.claim is None:
            reasons.append("It gave no report, so `done_when` cannot be met")
        elif case.done_when and not reasons and findings.claim:
            model = judge_model(self.config)
            review = judge(case, attempt, findings.claim, tools.log, model=model, meter=judging, env=self.env)
            if review.verdict == "unknown":
                return trial._replace(
                    outcome="error", reasons=[f"`done_when` was not judged: {review.reason}"]
                )
            for condition in review.conditions:
                if not condition.met:
                    word = "not met" if condition.met is False else "not shown"
                    reasons.append(f'"{condition.sentence}" is {word}: {condition.reason}')
        return trial._replace(outcome="failed" if reasons else "passed", reasons=reasons)


def _fire(routine: Routine, case: Case) -> Fire:
    """Return the kind of fire that the case stands for, since the agent is told of it."""
    trigger: TriggerKind = "manual" if case.payload is None else "event"
    if case.after and routine.after:
        trigger = "after"
    elif case.now and routine.timer and case.payload is None and case.text is None:
        return replace(Fire.scheduled(routine.name, case.now), inputs=dict(case.inputs))
    occurrence = f"{trigger}-{secrets.token_hex(8)}"
    return Fire(routine.name, occurrence, trigger, case.text, case.payload, inputs=dict(case.inputs))


def _saved_by_other_runs(attempt: Attempt) -> float:
    """Return what the run's first request saved by reading a cache that another run filled."""
    events = parse(attempt.transcript.compressed(), attempt.lease.run_id)
    first = next((event for event in events if event["kind"] == "reply"), None)
    if first is None:
        return 0.0
    tokens = first["usage"]["cache_read"]
    price = attempt.meter.price(first["model"])
    return price.cost(Usage(cache_write=tokens)) - price.cost(Usage(cache_read=tokens))


def _upstream_run(described: Mapping[str, Any], ended_at: datetime) -> UpstreamRun:
    """Its outputs are only named, since the case's files are in the checkout already."""
    status = described.get("status", "green")
    bullets = tuple(described.get("bullets", ()))
    entry = Entry(ended_at, described["routine"], status, bullets, run_id=new_run_id(ended_at))
    return UpstreamRun(
        entry, blob_ids={}, parked_files={}, unchanged=described.get("outputs", ()), deleted=()
    )


def _observed(attempt: Attempt, tools: RecordedTools, plan: TrialPlan) -> grading.Observed:
    findings = attempt.findings
    verdict = attempt.verdict()
    contents: dict[str, bytes | None] = {file.path: file.content for file in findings.changes.as_written()}
    contents |= CommitTree(plan.version.source.tree.repository, plan.commit).read(findings.changes.unchanged)
    return grading.Observed(
        status="idle" if findings.idle and verdict.status == "green" else verdict.status,
        bullets=verdict.bullets,
        response=(findings.claim.response if findings.claim else None) or "",
        files={
            path: None if data is None else data.decode(errors="replace") for path, data in contents.items()
        },
        writes=[
            (write["action"], {**write["fields"], "number": write["number"], "repo": write["repo"]})
            for write in findings.writes
        ],
        calls=tools.calls,
    )
