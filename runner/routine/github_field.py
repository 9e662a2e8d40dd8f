"""Checks a routine's `github` field against its other fields."""

from collections.abc import Iterator

from runner import globs
from runner.errors import RunnerError
from runner.github.grants import COPILOT, EXPECT_PREFIX, GitHubGrants
from runner.github.write_table import WRITES
from runner.routine.model import Routine
from runner.routine.problems import FileReport, Where, did_you_mean


def check_github(routine: Routine, report: FileReport) -> None:
    """Add to `report` each grant that is unsafe or cannot work."""
    for where, message in _errors(routine):
        report.error(where, message)
    # A `trigger` that is written wrongly has its own error.
    has_trigger = routine.trigger or ("trigger",) in report.lines
    for name in routine.github.writes_to_fired_item:
        if not has_trigger:
            message = (
                f"github.write.{name} goes only to the item that fired the run, and there is no `trigger`"
            )
            report.warn(("github", "write", name), f"{message}; add one, or set target: any")
    if (
        routine.command
        and routine.github.read
        and not routine.github.in_gate
        and ("github", "read") in report.lines
    ):
        report.warn(
            ("github", "read"), "github.read has no effect beside `command`, which has no tools; remove it"
        )


def _errors(routine: Routine) -> Iterator[tuple[Where, str]]:
    grants = routine.github
    if grants.repos and not grants.own_token:
        message = "github.repos needs a token that reaches them; name its variable in github.tokenEnv"
        yield ("github", "repos"), message
    for name in set(grants.own_token).intersection(routine.secrets):
        yield (
            ("secrets",),
            f"secrets: {name} is the token of `github`, which only the runner may hold; remove it",
        )
    if grants.in_gate and not (routine.gate and grants.read):
        yield ("github", "gate"), "github.gate needs a `gate`, and the areas that it reads in github.read"
    if grants.in_gate and "GH_TOKEN" in routine.secrets:
        yield ("github", "gate"), "github.gate would replace the secret GH_TOKEN in the gate; remove one"
    yield from _errors_in_options(grants)
    push = grants.write.get("push")
    where = ("github", "write", "push")
    if push and not routine.works_on_head:
        cause = "`command`" if routine.command else "`checkout: default`"
        yield where, f"github.write.push needs the pull request's files, which {cause} rules out; remove one"
    if push and routine.trigger and routine.trigger.github and not routine.may_fire_on_pull_request:
        remedy = "use a command, a label or a pull_request event, or use `propose` instead"
        yield where, f"github.write.push needs a run on a pull request, and `trigger` fires none; {remedy}"
    if push and (push.max > 1 or push.target == "any"):
        yield where, "github.write.push is one commit to the pull request that fired the run; set it to true"
    for name in routine.expected_writes:
        if name not in WRITES:
            yield ("expect",), f"expect: {EXPECT_PREFIX}{name} is no write{did_you_mean(name, list(WRITES))}"
        elif name not in grants.write:
            yield ("expect",), f"expect: {EXPECT_PREFIX}{name} is not granted; add {name} to github.write"


def _errors_in_options(grants: GitHubGrants) -> Iterator[tuple[Where, str]]:
    for name, grant in grants.write.items():
        where = ("github", "write", name)
        if COPILOT in map(str.lower, grant.assignees) and not grants.own_token:
            yield where, f"only a person's token can assign {COPILOT}; name its variable in github.tokenEnv"
        for pattern in grant.excepted:
            try:
                globs.alternatives(pattern)
            except RunnerError as error:
                yield where, f"github.write.{name}.except: {error}"
        if name == "dispatch_workflow" and not grant.allowed:
            yield where, f"github.write.{name} needs `allowed`; list the workflows' files, such as ci.yml"
        elif grant.allowed == ():
            yield where, f"github.write.{name}.allowed is empty; list some names, or remove the write"
