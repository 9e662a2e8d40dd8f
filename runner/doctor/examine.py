"""Lists the parts that the doctor tries, and has the checks that need no other machine."""

from collections.abc import Callable, Collection, Iterator, Mapping

from runner.actions.sync import compare, describe_stale
from runner.doctor.diagnosis import Diagnosis
from runner.doctor.model import check_model
from runner.doctor.pushes import check_pushes
from runner.doctor.stored_state import check_stored_state
from runner.doctor.tokens import check_tokens
from runner.errors import RunnerError, how_to_set
from runner.github.grants import DEFAULT_TOKEN_ENV
from runner.ledger.draft import name_some
from runner.ledger.ledger import Ledger
from runner.outbox.channel_check import ChannelChecker
from runner.routine.definitions import Definitions
from runner.routine.model import Routine
from runner.sandbox import shell
from runner.views.fleet_view import FleetView


def examine(
    definitions: Definitions,
    ledger: Ledger,
    open_view: Callable[[], FleetView],
    channels: ChannelChecker,
    env: Mapping[str, str],
) -> Iterator[Diagnosis]:
    """Yield a diagnosis of each part as soon as it is known. No failure stops the parts after it."""
    config = definitions.config
    routines = list(definitions.fleet.routines.values())
    yield _check_files(definitions)
    yield check_model(routines, config.prices, env)
    yield _check_sandbox(routines)
    yield from check_pushes(ledger)
    yield check_stored_state(ledger, open_view)
    yield from check_tokens(routines, config, env, ledger.remote.url)
    yield _check_secrets(routines, env)
    yield from _check_channels(channels, runs_on_actions=bool(config.install))
    yield _check_workflows(definitions)


def _check_files(definitions: Definitions) -> Diagnosis:
    fleet = definitions.fleet
    if fleet.broken:
        return Diagnosis(
            "routines", "failed", f"{name_some(fleet.broken)} cannot be read; run `routine validate`"
        )
    if not fleet.routines:
        return Diagnosis("routines", "skipped", "there are none yet; `routine new` writes one")
    return Diagnosis("routines", "ok", f"{len(fleet.routines)} can be read")


def _check_sandbox(routines: Collection[Routine]) -> Diagnosis:
    problem = shell.problem()
    if not problem:
        return Diagnosis("sandbox", "ok", "bubblewrap starts")
    if routines and not any(routine.needs_sandbox for routine in routines):
        return Diagnosis("sandbox", "skipped", f"no routine needs it yet. For one that does: {problem}")
    return Diagnosis("sandbox", "failed", problem)


def _check_secrets(routines: Collection[Routine], env: Mapping[str, str]) -> Diagnosis:
    required = {name: routine for routine in routines for name in routine.all_secrets}
    users = {name: routine for routine in routines for name in routine.repository_tokens} | required
    if not users:
        return Diagnosis("secrets", "skipped", "no routine names any")
    missing = [name for name in users if not env.get(name)]
    if not missing:
        return Diagnosis("secrets", "ok", f"all {len(users)} are set")
    listed = ", ".join(f"{name} (for {users[name].name})" for name in missing)
    # A run fetches other repositories with the machine's own login if their token is not set.
    if required.keys().isdisjoint(missing) and not env.get("GITHUB_ACTIONS"):
        return Diagnosis(
            "secrets", "skipped", f"not set: {listed}; on this machine, runs fetch with your own Git login"
        )
    return Diagnosis("secrets", "failed", f"not set: {listed}; for each, {how_to_set(env)}")


def _check_channels(channels: ChannelChecker, *, runs_on_actions: bool) -> Iterator[Diagnosis]:
    reports = [report for report in channels.reports() if report.wanted]
    if not reports:
        yield Diagnosis("channels", "skipped", "none is configured or used")
    for report in reports:
        part = f"channel {report.name}"
        if not report.lacks:
            yield Diagnosis(
                part, "ok", f"its settings are complete; `routine channels test {report.name}` posts"
            )
        elif runs_on_actions and all(map(_is_about_job_token, report.lacks)):
            yield Diagnosis(part, "skipped", f"on Actions, each workflow gives it {DEFAULT_TOKEN_ENV}")
        elif report.used_by:
            yield Diagnosis(part, "failed", "; ".join(report.lacks))
        else:
            yield Diagnosis(
                part, "skipped", f"nothing posts there yet. When something does: {'; '.join(report.lacks)}"
            )


def _is_about_job_token(problem: str) -> bool:
    """In a list of channels, a problem starts with its member's name."""
    return problem.rpartition(": ")[2] == f"{DEFAULT_TOKEN_ENV} is not set"


def _check_workflows(definitions: Definitions) -> Diagnosis:
    if not definitions.config.install:
        return Diagnosis(
            "workflows", "skipped", "the fleet does not run on Actions; `routine sync` sets that up"
        )
    try:
        sync = compare(definitions)
    except RunnerError as error:
        return Diagnosis("workflows", "failed", str(error))
    problems = [str(problem) for problem in sync.problems if problem.severity == "error"]
    if sync.changes:
        problems.append(describe_stale(sync.changes))
    if problems:
        return Diagnosis("workflows", "failed", "; ".join(problems))
    return Diagnosis("workflows", "ok", f"all {len(sync.workflows)} are current")
