"""Plans an eval of the user's checkout, and runs any planned eval. This is the package's entry point."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from runner.agent import claude
from runner.agent.prices import Overrides, price_problem
from runner.baseline.cache import FOLDER_VARIABLE
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.evals import pull_request
from runner.evals.allowance import Allowance
from runner.evals.command import MAX_COMMENT_MINUTES
from runner.evals.planning import EvalPlan, cases_of, version_at
from runner.evals.pool import CapAccount, TrialPool
from runner.evals.results import EvalResult
from runner.evals.saving import SavedCase, case_from
from runner.evals.sources import case_roots, commit_for_case, objects_without_cases
from runner.evals.trial import TrialPlan, TrialRunner, Version
from runner.git.remote import Unreachable
from runner.git.tree import CommitTree
from runner.github.api import GitHub
from runner.github.names import repository_name
from runner.ledger.entry import month_of_run
from runner.occurrences.caps import caps_on
from runner.occurrences.fire import Fire
from runner.occurrences.service import charge_dry_run, reserve_for_dry_run
from runner.project import Project
from runner.routine.model import Routine
from runner.routine.model_field import read_first_model, read_ladder
from runner.run.attempt import Attempt
from runner.run.options import PreflightRed, RunOptions
from runner.run.run import offline_run
from runner.run.source import VisibleObjects, find_source
from runner.sandbox import shell
from runner.state.store import Refused
from runner.temporary import temporary_folder


def open_checkout() -> Project:
    """Return the user's checkout, under the default branch's prices and caps if the remote can be reached."""
    project = Project.local()
    try:
        return project.with_remote_settings()
    except Unreachable:
        return project


def case_from_run(project: Project, name: str, run_id: str) -> SavedCase:
    """Return a case made from one of the routine's runs, without writing it."""
    routine = project.fleet.get(name)
    run_id = run_id.strip()
    if not month_of_run(run_id):
        raise RunnerError(f"--save: {run_id!r} is not a run's id; `routine runs {routine.name}` lists them")
    transcript = project.transcripts.load(run_id)
    ran = project.storage.names.current(transcript.run["routine"])
    if ran != routine.name:
        raise RunnerError(f"{run_id} is a run of {ran}; save it with `routine eval {ran} --save {run_id}`")
    case = case_from(transcript, routine.name)
    if project.tree.files(case.path):
        raise RunnerError(f"{case.path} is already there; edit it, or delete it to save the run again")
    return case


def plan_eval(
    project: Project, name: str, *, against: str | None, model: str | None, repeat: int | None
) -> EvalPlan:
    """Plan an eval of the routine as the checkout has it. `model` is for that version only."""
    routine = project.fleet.get(name)
    if model and routine.command:
        raise RunnerError(f"{name} has a `command` and calls no model; leave out --model")
    if model:
        names = model.replace(",", " ").split() or [model]
        routine = replace(routine, model=read_first_model(names), ladder=read_ladder(names))
    cases = cases_of(project.tree, routine)
    source = find_source(routine, project.definitions, project.remote, project.ledger, None)
    base = (
        version_at(against, project.storage.names.every(name), project.remote, project.ledger)
        if against
        else None
    )
    return EvalPlan(Version(routine, source), base, against, cases, repeat, project.config)


def run_eval(
    project: Project,
    plan: EvalPlan,
    allowance: Allowance,
    stop: Deadline,
    on_trial: Callable[[], None] = lambda: None,
) -> EvalResult:
    """Run the trials, within the allowance and the fleet's caps. Raises RunnerError if one cannot start."""
    _require_prices(plan, project.config.prices)
    if plan.worst_case_usd:
        claude.warm()
    _require_sandbox(plan)
    once = [
        TrialPlan(
            version, case, commit_for_case(version.source, version.routine, case, is_trusted=plan.is_trusted)
        )
        for case in plan.cases
        for version in plan.versions
    ]
    names = [case.name for case in plan.cases]
    result = EvalResult(plan.name, plan.against, names, plan.runs, plan.worst_case_usd)
    project.transcripts.expire_in_clone()
    with temporary_folder("eval") as folder:
        # A case can change what `setup` leaves, so that must never reach the cache of real runs.
        env = {**project.env, FOLDER_VARIABLE: str(folder / "cache")}
        runner = TrialRunner(
            run_offline=partial(_run_offline, project, env),
            config=project.config,
            env=env,
            redactor=project.redactor,
            repository=_full_name(project),
            objects=_visible_objects(plan, once, folder / "objects"),
            stop=stop,
            # Whoever asks on a pull request cannot read this clone, so nothing is kept for them.
            keep_transcript=project.transcripts.keep_in_clone if plan.is_trusted else None,
        )
        TrialPool(runner, allowance, _cap_account(project), result, on_trial).run(once * plan.repeats)
    return result


def answer_comment(project: Project, payload: Mapping[str, object], stop: Deadline) -> str:
    """Obey `/eval` on a pull request, and return what happened."""
    project = project.on_remote()
    github = GitHub.find(project.env, project.remote.url)
    if github is None or not github.token:
        raise RunnerError("/eval needs GitHub; set GITHUB_REPOSITORY and GITHUB_TOKEN")
    # The table must be posted before the job's own time runs out.
    deadline = Deadline(MAX_COMMENT_MINUTES * 60, stop)
    comment = pull_request.EvalComment(
        github=github,
        definitions=project.definitions,
        remote=project.remote,
        ledger=project.ledger,
        store=project.store,
        redactor=project.redactor,
        run_eval=lambda plan, allowance: run_eval(project, plan, allowance, deadline),
    )
    return comment.obey(payload)


def _run_offline(
    project: Project,
    env: Mapping[str, str],
    routine: Routine,
    fire: Fire,
    options: RunOptions,
    now: datetime | None,
    ceiling_usd: float,
) -> Attempt:
    for_run = replace(project, env=env, clock=(lambda: now) if now else project.clock)
    vars(for_run).update(definitions=project.definitions, redactor=project.redactor)
    return offline_run(for_run, routine, fire, options, ceiling_usd)


def _require_prices(plan: EvalPlan, prices: Overrides) -> None:
    """Refuse a model that cannot run, before anything is spent on the other version."""
    routines = (version.routine for version in plan.versions if not version.routine.command)
    for routine in routines:
        for rung in routine.rungs:
            problem = price_problem(rung.model, prices)
            if problem:
                raise RunnerError(problem)


def _require_sandbox(plan: EvalPlan) -> None:
    problem = shell.problem() if _runs_scripts(plan) else None
    if problem:
        cause = problem.partition(", or set `sandbox")[0]
        raise PreflightRed([f"an eval runs every script in the sandbox, and {cause}"])


def _runs_scripts(plan: EvalPlan) -> bool:
    routines = [version.routine for version in plan.versions]
    if all(case.gate is not None for case in plan.cases):
        routines = [replace(routine, gate=None) for routine in routines]
    return any(routine.runs_commands for routine in routines)


def _visible_objects(plan: EvalPlan, trials: Sequence[TrialPlan], folder: Path) -> VisibleObjects | None:
    """Only a script or a shell can read Git's objects, so other runs need no copy of them."""
    if not _runs_scripts(plan):
        return None
    for trial in {trial.commit: trial for trial in trials}.values():
        source = trial.version.source
        replace(source, tree=CommitTree(source.tree.repository, trial.commit)).fetch_missing_blobs()
    trees = [version.source.tree for version in plan.versions]
    roots = sorted({root for tree in trees for root in case_roots(tree)})
    return objects_without_cases(trees[0].repository, (trial.commit for trial in trials), roots, folder)


def _full_name(project: Project) -> str:
    name = repository_name(project.env, project.remote.url)
    return name if "/" in name else f"local/{name or 'repository'}"


def _cap_account(project: Project) -> CapAccount:
    """Each run is reserved and charged as a dry run is. With no cap, the remote is asked only once."""
    is_capped = True
    reserved: set[str] = set()

    def reserve(routine: Routine, run_id: str, usd: float) -> None:
        nonlocal is_capped
        if not (usd and is_capped):
            return
        try:
            is_capped = reserve_for_dry_run(project, routine, run_id, usd)
        except (Unreachable, Refused) as error:
            if project.remote.latest or any(caps_on(routine.name, project.config)):
                raise PreflightRed(
                    [f"a cap covers this eval, and its spend cannot be counted: {error}"]
                ) from None
            is_capped = False
        if is_capped:
            reserved.add(run_id)

    def charge(routine: Routine, run_id: str, usd: float) -> None:
        if run_id in reserved:
            with suppress(RunnerError):  # The reservation then lapses, and counts in full.
                charge_dry_run(project, routine, run_id, usd)

    return CapAccount(reserve, charge)
