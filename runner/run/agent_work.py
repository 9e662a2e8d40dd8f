"""Does a run's work with its agent, which leaves a claim or a fault."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

from runner.agent import claude, replay
from runner.agent.batching import BatchedModel, Batching
from runner.agent.model import Model
from runner.agent.prompt import PromptContext
from runner.agent.session import run_session
from runner.agent.session_input import SessionInput
from runner.agent.tools.tool import Tool, ToolFailed
from runner.errors import RunnerError
from runner.github.names import repository_name
from runner.github.writes.run_facts import run_facts
from runner.ledger.entry import Entry
from runner.ledger.reader import Reader
from runner.redact import Redactor
from runner.routine.claude_files import skill_file
from runner.routine.guidance import Guidance
from runner.routine.prompt_hash import prompt_hash
from runner.run import ladder, outputs, prompt_context
from runner.run.attempt import Attempt
from runner.run.checks import WorkChecks
from runner.run.environment import RunEnvironment
from runner.run.findings import session_fault
from runner.run.unpublished import unpublishable
from runner.withhold import advice


def agent_context(
    attempt: Attempt,
    environment: RunEnvironment,
    *,
    reader: Reader,
    last_good: Entry | None,
    gate_output: bytes | None,
    now: datetime,
) -> PromptContext:
    """Gather what the agent is told as it starts."""
    routine = attempt.routine
    fire = attempt.lease.fire
    checkpoint = attempt.lease.checkpoint
    guidance = Guidance(environment.source.definitions)
    for problem in guidance.problems:
        attempt.timeline.note("guidance", str(problem))
    env = environment.shells.env
    repository = repository_name(env, environment.source.remote.url)
    instruction = prompt_context.instruction(
        routine,
        fire,
        repository,
        {"run_id": attempt.lease.run_id, "run_url": run_facts(routine.name, repository, env).url},
        on_missing=lambda path: attempt.timeline.note("template", f"the event has no {path}"),
    )
    same_chat = routine.target == "same_chat"
    return PromptContext(
        now=now,
        timezone=routine.timezone,
        occurrence=fire.occurrence,
        trigger=fire.trigger,
        instruction=instruction,
        last_good=last_good,
        guidance=guidance.text,
        pull_request=environment.source.pull_request,
        gate_output=gate_output.decode(errors="replace").strip() if gate_output else None,
        fire_text=fire.text,
        upstream=[upstream.to_json() for upstream in attempt.findings.upstream],
        open_proposals=attempt.findings.open_proposals,
        rejected_proposals=attempt.findings.rejected_proposals,
        scope=attempt.trust.spec.scope if attempt.trust.spec else None,
        checkpoint_marker=checkpoint.marker if checkpoint else None,
        history=prompt_context.earlier_exchanges(reader, routine.name) if same_chat else (),
        lasting_effects=ladder.lasting_effects(attempt),
    )


def run_agent(
    attempt: Attempt,
    environment: RunEnvironment,
    context: PromptContext,
    checks: WorkChecks,
    *,
    env: Mapping[str, str],
    classifier_model: str | None,
) -> None:
    """Let the agent work until it calls Finish or is stopped. `env` holds the model's key."""
    assert environment.tools
    # The hash is of the routine as its file has it, before a pull request takes any grant away.
    declared = attempt.trust.routine
    skill_files = environment.source.definitions.read(map(skill_file, declared.skills))
    attempt.findings.prompt = prompt_hash(declared, skill_files)
    attempt.model = attempt.model or _open_model(attempt, environment.redactor, env)
    with ladder.within_share(attempt) as routine:
        session = run_session(
            SessionInput(
                routine=routine,
                prompt_context=context,
                model=attempt.model,
                meter=attempt.meter,
                tools=environment.tools.granted,
                deadline=attempt.deadline,
                redactor=environment.redactor,
                transcript=attempt.transcript,
                max_tool_calls=routine.budget.max_tool_calls - attempt.rung_tool_calls,
                on_step=partial(attempt.timeline.step, with_details=not attempt.reads_private_data),
                on_checkpoint=partial(_save_checkpoint, attempt, environment),
                compliance=classifier_model,
                on_finish=checks.at_finish,
                describe_files=checks.describe_files,
                rounds=attempt.rounds,
                adapt_tools=partial(_agent_tools, attempt),
                rung=len(attempt.tried_rungs) + 1 if len(attempt.routine.rungs) > 1 else None,
            )
        )
    attempt.findings.session = session
    attempt.findings.claim = session.claim
    fault = session_fault(session, attempt.deadline)
    if fault:
        attempt.findings.fail(fault)


def _open_model(attempt: Attempt, redactor: Redactor, env: Mapping[str, str]) -> Model:
    options = attempt.options
    instruction = attempt.routine.instruction
    if not options.rehearse:
        return claude.connect(env, options.record, redactor, instruction, partial(_with_batches, attempt))
    recording = replay.load(options.rehearse)
    if recording.is_outdated_by(instruction):
        attempt.findings.warnings.append(
            f"The instruction has changed since {options.rehearse.name} was recorded, so this rehearsal "
            "says nothing about the new one; record it again"
        )
    return recording


def _with_batches(attempt: Attempt, model: claude.Claude) -> Model:
    if not attempt.routine.batch:
        return model
    note = partial(attempt.timeline.note, "batch")
    # Somebody waits for a dry run or an eval, and neither has a lease on which to record a batch.
    if attempt.keeper is None:
        note("a dry run or an eval uses ordinary requests")
        return model
    batching = Batching(
        run_id=attempt.lease.run_id,
        policy=attempt.batch_policy,
        on_note=note,
        on_open_batch=attempt.keeper.note_batch,
    )
    return BatchedModel(model, batching)


def _agent_tools(attempt: Attempt, granted: Sequence[Tool]) -> list[Tool]:
    offline = attempt.options.offline
    return offline.adapt_tools(granted, attempt.findings.calls) if offline else list(granted)


def _save_checkpoint(attempt: Attempt, environment: RunEnvironment, marker: str) -> None:
    """Save the agent's marker with all its files so far, or save nothing and raise.

    A marker without its files would make the next attempt skip work.
    """
    if attempt.keeper is None:  # A dry run saves nothing.
        return
    changes = environment.changes()
    changes.unconverted += attempt.notes.unconverted()
    reasons = unpublishable(changes, attempt.routine.budget.max_files)
    if reasons:
        raise RunnerError(reasons[0])
    if changes.barred:
        raise ToolFailed(
            f"Nothing was saved, as a checkpoint cannot hold {changes.barred[0].path}. Go on, and Finish."
        )
    if changes.withheld:
        raise ToolFailed(f"Nothing was saved. {advice(changes.withheld)}")
    unchanged = outputs.unchanged_but_expected(attempt.routine, environment.source, changes)
    files = [*changes.outputs, *unchanged, *changes.proposed, *attempt.notes.files()]
    attempt.keeper.checkpoint(
        marker,
        files,
        attempt.meter.spent_usd,
        attempt.tool_calls,
        needs_gate=environment.baseline.has_gate_leftovers,
        rounds=attempt.rounds,
        writes=attempt.findings.writes,
        calls=attempt.findings.calls,
        transcript=attempt.transcript.compressed(),
    )
