"""Connects a run to its GitHub writes: opens its access, and stages what a `command` lists."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from runner.agent.tools.folder import Folder
from runner.agent.tools.tool import ToolDenied, ToolFailed
from runner.errors import RunnerError
from runner.github.access import open_access
from runner.github.writes.action import StagedWrite, WriteRefused
from runner.github.writes.run_facts import run_facts
from runner.github.writes.stager import WriteStager
from runner.occurrences.admission import Lease
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.run.source import Source
from runner.run.verdict import Fault


def open_stager(
    routine: Routine,
    lease: Lease,
    env: Mapping[str, str],
    source: Source,
    redactor: Redactor,
    given: Iterable[str],
) -> WriteStager:
    """Return what stages the run's writes, with those of any checkpoint. Raises RunnerError.

    `given` names the variables that the routine's MCP servers get.
    """
    access = open_access(routine.github, env, source.remote.url, lease.fire.payload)
    token = access.own.token or ""
    for name in (*routine.all_secrets, *given):
        if token in env.get(name, ""):
            raise RunnerError(
                f"{name} holds the token of `github`, which only the runner may hold; use another"
            )
    redactor.add(token, routine.github.token_env)
    resumed = lease.checkpoint.writes if lease.checkpoint else ()
    ref = f"refs/pull/{source.pull_request}/head" if source.pull_request else source.branch
    run = run_facts(routine.name, access.own.repository, env, source.commit, ref)
    return WriteStager(access, redactor, (StagedWrite(**write) for write in resumed), run)


def read_from_checkout(root: Path, given: str, limit: int) -> tuple[str, bytes]:
    """Return the path from the root, and at most `limit` bytes, of a file that a write names."""
    folder = Folder(root)
    try:
        path = folder.locate(given)
        with folder.open(path) as file:
            return path, file.read(limit)
    except (ToolDenied, ToolFailed) as error:
        raise WriteRefused(str(error)) from None


def stage_listed(stager: WriteStager | None, listed: Any, redactor: Redactor) -> Fault | None:
    """Stage the `github` list of a command's last line. Return a fault for the first that is refused."""
    if stager is None:
        return Fault("`command` listed GitHub writes, and the routine has no `github.write`; add it", "hard")
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        return Fault(
            '`command` must print `github` as a list like [{"action": "comment", "body": "…"}]', "hard"
        )
    for position, item in enumerate(listed, 1):
        arguments = {key: value for key, value in item.items() if key != "action"}
        try:
            stager.stage(str(item.get("action")), arguments)
        except RunnerError as error:
            reason = f"GitHub write {position} of `command` is refused"
            return Fault(reason, "hard", quote=redactor.text(str(error)))
    return None
