"""Finds everything that would stop a run before any money is spent, and opens the run's environment."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from runner.agent import prices, providers, search
from runner.agent.memory import Memory
from runner.agent.tools.tool import Tool
from runner.clock import Deadline
from runner.errors import RunnerError, how_to_set
from runner.git.remote import UNREACHABLE, Remote, Snapshot, Unreachable
from runner.git.tree import CommitTree
from runner.ledger.reader import Reader
from runner.manage.caller import Caller
from runner.model_credentials import batch_problem
from runner.occurrences import service
from runner.occurrences.admission import Lease, LeaseLost
from runner.occurrences.caps import caps_on
from runner.occurrences.fire import Fire
from runner.occurrences.lease import change_under_lease
from runner.occurrences.spending import CapRefusal
from runner.outbox.service import channel_problems
from runner.project import Project
from runner.routine.claude_files import read_mcp_servers
from runner.routine.config import Config
from runner.routine.grants import missing_grants, servers_used
from runner.routine.input_filling import input_problems
from runner.routine.mcp_entry import variables_in
from runner.routine.model import Routine
from runner.routine.protected import ProtectedPaths
from runner.routine.schemas import is_built_in
from runner.run.attempt import Attempt
from runner.run.environment import RunEnvironment, Shells, open_environment
from runner.run.fetching import with_fetched
from runner.run.filter_check import missing_filters
from runner.run.options import PreflightRed
from runner.run.pull_request import on_pull_request
from runner.run.source import Source, find_source
from runner.run.trust import TrustChecker, TrustDecision
from runner.run.upstream import with_upstream
from runner.run.visibility import fetched_problem, public_problem
from runner.sandbox import shell, variables
from runner.state.store import Refused
from runner.state.tallies import has_latest_run

if TYPE_CHECKING:
    from runner.github.writes.stager import WriteStager

_MAX_OUTAGE_SECONDS = 120.0
_RETRY_SECONDS = 2


def check_trust(project: Project, routine: Routine, lease: Lease) -> TrustDecision:
    """Decide what the fire's trust spec allows, if it has one. This changes nothing on the remote."""
    return _trust_checker(project).decide(routine, lease)


def accept_trust(project: Project, decision: TrustDecision) -> None:
    """Mark the trust spec, if any, as used, so that it cannot be replayed. Raises Rejected or LeaseLost."""
    if decision.spec is None:
        return
    checker = _trust_checker(project)
    try:
        change_under_lease(
            project, decision.routine.name, decision.lease, lambda tx, *_: checker.use_nonce(tx, decision)
        )
    except LeaseLost:
        raise
    except RunnerError as error:
        decision.reject(error)
        decision.raise_if_rejected()


def reserve_dry_run_budget(project: Project, routine: Routine, run_id: str, usd: float) -> bool:
    """Reserve a dry run's budget under the caps. Returns False, and pushes nothing, if no cap covers it.

    Raises PreflightRed if a cap has no room, or if the reservation cannot be saved.
    """
    if not usd:
        return False
    try:
        return service.reserve_for_dry_run(project, routine, run_id, usd)
    except CapRefusal as refusal:
        raise PreflightRed([str(refusal)]) from None
    except (Unreachable, Refused) as error:
        if not project.remote.latest and not any(caps_on(routine.name, project.config)):
            return False
        raise PreflightRed([f"a cap covers this dry run, and its spend cannot be counted: {error}"]) from None


def prepare(project: Project, attempt: Attempt, stack: ExitStack) -> tuple[RunEnvironment, Reader]:
    """Return the attempt's environment, which closes with `stack`, and a reader of the ledger.

    Raises PreflightRed with all the problems that were found, so that they can be mended in one go.
    """
    routine = attempt.routine
    ledger = project.ledger
    # The file may have changed since the fire was queued. Nothing else can be checked without the inputs.
    refused_inputs = input_problems(routine, attempt.lease.fire.inputs)
    if refused_inputs:
        raise PreflightRed(refused_inputs)
    needs_key = not attempt.options.rehearse
    problems = problems_running(project, routine, needs_key=needs_key)
    saving_problems: list[str] = []
    snapshot: Snapshot | None
    try:
        if attempt.keeper:
            snapshot, saving_problems = check_saving(project, routine, attempt.lease.fire, attempt.deadline)
            problems += saving_problems
        else:
            snapshot = None if attempt.options.offline else _snapshot_if_reachable(project.remote)
        limited, source = _find_source(project, attempt, snapshot)
        followed = [run.to_json() for run in attempt.findings.upstream]
        attempt.transcript.add("step", name="checkout", text=source.commit, after=followed or None)
        if limited is not routine:
            routine = attempt.routine = limited
            problems = [*problems_running(project, routine, needs_key=needs_key), *saving_problems]
        source = with_fetched(source, routine, project.env)
        attempt.findings.fetched = source.fetched
        if attempt.keeper:
            problems += _problems_with_fetched(project, routine, source)
        problems += missing_filters(routine, source.conversion, ledger.memory_dir)
        environment = open_work(project, attempt, source, stack)
    except RunnerError as error:
        raise PreflightRed([*problems, *str(error).splitlines()]) from error
    if problems:
        raise PreflightRed(problems)
    attempt.timeline.note("preflight", f"passed, at commit {source.commit[:12]}")
    for fetched in source.fetched:
        if not fetched.is_submodule:
            attempt.timeline.note("preflight", f"{fetched.path} is at commit {fetched.commit[:12]}")
    reader = ledger.reader(snapshot) if snapshot else ledger.local_reader()
    return environment, reader


def open_work(project: Project, attempt: Attempt, source: Source, stack: ExitStack) -> RunEnvironment:
    """Return a clean checkout with its tools, notes and GitHub writes. Each rung of a ladder gets its own."""
    routine = attempt.routine
    former_names = project.storage.names.every(routine.name)[:-1]
    memory = Memory(source.notes, project.ledger.memory_dir, routine, project.clock(), former_names)
    attempt.notes.attach(memory, source.conversion)
    if routine.github and attempt.options.offline:
        attempt.findings.github = attempt.options.offline.open_stager(attempt.redactor)
    elif routine.github:
        _open_github(project, attempt, source)
    attempt.findings.calls += attempt.lease.checkpoint.calls if attempt.lease.checkpoint else ()
    shells = Shells(routine, project.env, project.remote, attempt.timeline)
    make_routines_tool = partial(_routines_tool, project, attempt)
    environment = stack.enter_context(open_environment(attempt, source, memory, shells, make_routines_tool))
    if attempt.findings.github:
        _let_writes_read(attempt.findings.github, environment)
    return environment


def _find_source(project: Project, attempt: Attempt, snapshot: Snapshot | None) -> tuple[Routine, Source]:
    """Return the routine as this fire may have it, and the files that it works on."""
    routine = attempt.routine
    if attempt.options.offline:
        attempt.findings.upstream = attempt.options.offline.upstream
        return routine, attempt.options.offline.source
    source = find_source(routine, project.definitions, project.remote, project.ledger, snapshot)
    if snapshot and not isinstance(project.tree, CommitTree):
        source = _with_published_protection(project, source, snapshot)
    attempt.findings.source = source.commit
    if routine.after or attempt.lease.upstream:
        source, attempt.findings.upstream = with_upstream(
            source, routine, attempt.lease.upstream, project.definitions, project.ledger, snapshot
        )
    note = partial(attempt.timeline.note, "preflight")
    routine, source = on_pull_request(routine, source, attempt.lease.fire, project.env, note)
    if source.pull_request:
        attempt.findings.pull_request = (source.pull_request, source.commit)
    return routine, source


def _with_published_protection(project: Project, source: Source, snapshot: Snapshot) -> Source:
    """Protect what the default branch does too, since the checkout of a run by hand may be behind it."""
    tip = snapshot.refs.get(snapshot.default_branch)
    if tip is None or tip == source.tree.commit:
        return source
    config = project.remote_config(snapshot)  # This also fetches the commit.
    included = project.remote_fleet(snapshot).included_paths
    published = ProtectedPaths(CommitTree(project.repository, tip), config, included)
    return replace(source, protected=source.protected.joined(published))


def problems_running(project: Project, routine: Routine, *, needs_key: bool) -> list[str]:
    """Return what would stop the work itself. Tools, servers and skills are checked by opening them."""
    problems = [*missing_grants(routine, project.config)]
    remedy = how_to_set(project.env)
    problems += [
        f"the secret {name} is not set; {remedy}, or remove it from `secrets` in {routine.path}"
        for name in routine.all_secrets
        if not project.env.get(name)
    ]
    if routine.all_secrets:
        problems += [
            f"{name} is the runner's own credential, which no routine is given; make one under another name"
            for name in variables.withheld(routine.all_secrets, project.env, project.remote.secrets())
        ]
    sandbox_problem = shell.problem() if routine.needs_sandbox else None
    if sandbox_problem:
        problems.append(sandbox_problem)
    if not routine.command:
        problems += _model_problems(routine, project.config, project.env if needs_key else None)
    return problems


def _model_problems(routine: Routine, config: Config, env: Mapping[str, str] | None) -> list[str]:
    """Return what would stop the agent's requests. A rehearsal has no provider, and so no `env`."""
    models = dict.fromkeys(filter(None, (*(rung.model for rung in routine.rungs), config.compliance)))
    # A built-in model always has a price. The table is slow to load, and an idle run never needs it.
    problems = [prices.price_problem(model, config.prices) for model in models if not is_built_in(model)]
    problems.append(search.budget_problem(routine, config.prices))
    if env is not None:
        search_problem = providers.search_problem(routine.usable_tools, env)
        no_batches = batch_problem(env) if routine.batch else None
        problems = [*providers.credential_problems(env), search_problem, no_batches, *problems]
    return [problem for problem in problems if problem]


def check_saving(
    project: Project, routine: Routine, fire: Fire, deadline: Deadline
) -> tuple[Snapshot, list[str]]:
    """Return the remote as the run should see it, and what would stop its result being saved or posted.

    This waits out a brief outage, which would otherwise use the fire up without running it.
    """
    patience = Deadline(0 if fire.trigger == "manual" else _MAX_OUTAGE_SECONDS, deadline)
    visibility_problem = public_problem(
        routine, project.config, env=project.env, remote_url=project.remote.url, now=project.clock()
    )
    audience_problems = list(channel_problems(project, routine))
    if visibility_problem:
        audience_problems.append(visibility_problem)
    while True:
        try:
            snapshot = _snapshot_with_earlier_runs(project, fire)
            # Taking the lease was a real push, so a trial push would prove no more.
            problems = project.ledger.preflight(snapshot, routine.name, probe=False)
            if project.ledger.has_lines_to_land(snapshot):
                snapshot = project.remote.recent()  # Preflight has just moved them into the ledger.
            # The ledger's branch is fetched here, where an outage is still waited out.
            project.ledger.tip(snapshot)
            if not any(UNREACHABLE in problem for problem in problems) or not patience.sleep(_RETRY_SECONDS):
                return snapshot, [*problems, *audience_problems]
        except Unreachable:
            if not patience.sleep(_RETRY_SECONDS):
                raise


def _snapshot_with_earlier_runs(project: Project, fire: Fire) -> Snapshot:
    """Return a snapshot that holds what the routine's previous run, or the run that fired it, published.

    The one that the lease was taken from will nearly always do. But a listing is not atomic, so it may show
    that a run has ended and not yet show its result.
    """
    known = project.remote.known() if fire.trigger in ("schedule", "event", "manual") else None
    if known and has_latest_run(project.store.view(known), project.ledger, fire.routine):
        return known
    return project.remote.snapshot()


def _problems_with_fetched(project: Project, routine: Routine, source: Source) -> list[str]:
    addresses = [fetched.address for fetched in source.fetched]
    problem = fetched_problem(
        routine,
        addresses,
        project.config,
        env=project.env,
        remote_url=project.remote.url,
        now=project.clock(),
    )
    return [problem] if problem else []


def _snapshot_if_reachable(remote: Remote) -> Snapshot | None:
    """Return the remote's refs, or None. A dry run saves nothing, so it can do without them."""
    try:
        return remote.snapshot()
    except Unreachable:
        return None


def _trust_checker(project: Project) -> TrustChecker:
    return TrustChecker(
        config=project.config,
        env=project.env,
        store=project.store,
        ledger=project.ledger,
        redactor=project.redactor,
        clock=project.clock,
    )


def _open_github(project: Project, attempt: Attempt, source: Source) -> None:
    # Other runs start faster without the writes and their Markdown parser.
    from runner.run.github_writes import open_stager

    routine = attempt.routine
    used = servers_used(routine)
    servers = read_mcp_servers(source.definitions) if used else {}
    given = [variable for name in used for variable in variables_in(servers.get(name, {}))]
    attempt.findings.github = open_stager(
        routine, attempt.lease, project.env, source, attempt.redactor, given
    )


def _let_writes_read(stager: "WriteStager", environment: RunEnvironment) -> None:
    from runner.run.github_writes import read_from_checkout  # See `_open_github`.

    stager.read_file = partial(read_from_checkout, environment.checkout.root)


def _routines_tool(project: Project, attempt: Attempt) -> Tool:
    # Few routines are granted this tool, and it loads all the views, so other runs start faster without it.
    from runner.manage.tool import Routines

    if attempt.routines_tool is None:
        caller = Caller(attempt.routine, attempt.lease)
        attempt.routines_tool = Routines(project, caller, attempt.run_deadline).tool()
    return attempt.routines_tool
