"""Gives a run on a pull request its head's files, and takes away what a fork's code must not have."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from runner.errors import RunnerError
from runner.events.paths import text_at
from runner.git.submodules import declared_submodules
from runner.github.api import GitHub
from runner.github.items import FiredItem
from runner.github.pull_head import fired_pull, read_head
from runner.occurrences.fire import Fire
from runner.routine.model import Routine
from runner.run.source import Source


def on_head(
    routine: Routine, source: Source, fire: Fire, env: Mapping[str, str], note: Callable[[str], None]
) -> tuple[Routine, Source] | None:
    """Return the routine and the source for a run on the head, or None if this is no such run."""
    pull = fired_pull(fire.payload)
    if pull is None:
        return None
    github = GitHub.find(env, source.remote.url)
    if github and routine.github.own_token:
        github = replace(github, token=env.get(routine.github.token_env, "").strip() or github.token)

    def note_default(why: str) -> None:
        note(f"the run has the default branch's files, as pull request #{pull.number} {why}")

    if not _is_ours(pull, source, github):
        note_default("is in another repository")
        return None
    if github is None and "pull_request" not in fire.payload:
        note_default("is not on GitHub, and the event does not name its head")
        return None
    try:
        head = read_head(pull.number, fire.payload, github)
        if head.is_merged:
            note_default("is merged")
            return None
        if head.is_fork and fire.rerun_of:
            if not fire.fork_commit:
                note_default("is from a fork, and the run that this repeats did not have its files")
                return None
            # No writer has asked for a run on what the fork has pushed since.
            head = head._replace(commit=fire.fork_commit)
        elif head.is_fork and not _is_asked_for_by_a_writer(routine, fire, github):
            note_default("is from a fork, and no writer's command or label started this")
            return None
        source.remote.fetch([head.commit])
    except RunnerError as error:
        raise RunnerError(
            f"the head of pull request #{pull.number} cannot be read ({error}); mend that,"
            f" or set `checkout: default` in {routine.path}"
        ) from error

    note(f"the run has the files of pull request #{pull.number}, at commit {head.commit[:12]}")
    # The branch's own name is its author's text, and would become a path in the run's git directory.
    source = source.with_code(head.commit, f"refs/heads/pull/{pull.number}", routine)
    source = replace(source, pull_request=pull.number)
    if head.is_fork:
        note("it is from a fork, so the run is sandboxed, and has no `secrets` or `repositories`")
        routine = _for_fork(routine, source, note)
    return routine, source


def _is_ours(pull: FiredItem, source: Source, github: GitHub | None) -> bool:
    if github:
        return github.repository.lower() == pull.repository.lower()
    # On another host, such as Gitea, the remote's address ends in the repository's name.
    address = source.remote.url.lower().rstrip("/").removesuffix(".git").replace(":", "/")
    return address.endswith(f"/{pull.repository.lower()}")


def _is_asked_for_by_a_writer(routine: Routine, fire: Fire, github: GitHub | None) -> bool:
    """`from: anyone` and `bots` do not count here. Whoever runs a routine by hand can push already."""
    if fire.trigger == "manual":
        return True
    sender = text_at("sender.login", fire.payload)
    is_request = routine.trigger and routine.trigger.is_request
    return bool(is_request and sender and github and github.can_write(sender))


def _for_fork(routine: Routine, source: Source, note: Callable[[str], None]) -> Routine:
    setup = routine.setup
    if setup and setup.secrets:
        # The cached result holds what those secrets fetched.
        setup = replace(setup, secrets=(), cache=())
    routine = replace(routine, sandboxed=True, secrets=(), setup=setup, repositories=())
    if routine.submodules:
        # A fork could otherwise name any private repository that the runner's login can read.
        repository = source.tree.repository
        wanted = list(declared_submodules(repository, source.tree.commit))
        if wanted != list(declared_submodules(repository, source.definitions.commit)):
            note("its submodules are left out, as they differ from the default branch's")
            routine = replace(routine, submodules=None)
    return routine
