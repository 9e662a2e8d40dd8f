"""Fetches what a run reads beside its source commit: branches, repositories, submodules and LFS objects."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from runner.errors import RunnerError
from runner.git import lfs
from runner.git.address import RepositoryAddress, parse_address, remote_address, submodule_address
from runner.git.history import fetch_whole_history
from runner.git.mirror import MissingRef, RepositoryMirror
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.git.submodules import DeclaredSubmodule, declared_submodules
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.routine.repositories import FOLDER, OtherRepository
from runner.run.nested import FetchedCommit
from runner.run.source import Source
from runner.sandbox import variables

MAX_SUBMODULES = 500
MAX_SUBMODULE_DEPTH = 10
_BRANCHES = "refs/heads/"


def with_fetched(source: Source, routine: Routine, env: Mapping[str, str]) -> Source:
    """Return the source with all that the routine asks for beside it.

    Raises RunnerError, with one line for each thing that cannot be fetched.
    """
    if routine.branches and not source.branches:
        source = _with_branches(source)
    if not (routine.repositories or routine.submodules or routine.lfs):
        return source
    fetcher = _Fetcher(routine, source.remote, env)
    repository = source.tree.repository
    if routine.repositories and FOLDER in repository.text(
        "ls-tree", "--name-only", source.tree.commit, FOLDER
    ):
        raise RunnerError(f"{FOLDER} is committed, and `repositories` needs that folder; rename or remove it")
    if routine.lfs:
        if not lfs.is_installed(repository):
            raise RunnerError(f"{routine.path} has `lfs: true`; install Git LFS, and run `git lfs install`")
        source.fetch_missing_blobs()
        lfs.download(repository, source.remote.name, source.tree.commit, Redactor(source.remote.secrets()))
    fetched = list(fetcher.repositories())
    if routine.submodules:
        fetched += fetcher.submodules(repository, source.tree.commit, fetcher.own)
    if fetcher.problems:
        raise RunnerError("\n".join(fetcher.problems))
    return replace(source, fetched=tuple(fetched), with_lfs=routine.lfs)


def _with_branches(source: Source) -> Source:
    refs = source.remote.snapshot(_BRANCHES).refs
    tips = {ref: tip for ref, tip in refs.items() if ref.startswith(_BRANCHES)}
    source.remote.fetch(tips.values())
    for tip in set(tips.values()):
        fetch_whole_history(source.remote, tip)
    return replace(source, branches=tuple(tips.items()))


class _Fetcher:
    """Fetches for one run. It goes on after a failure, so that all can be mended in one go."""

    def __init__(self, routine: Routine, remote: Remote, env: Mapping[str, str]) -> None:
        self.problems: list[str] = []
        self._routine = routine
        self._remote = remote
        self._env = env
        self._submodule_count = 0

    @cached_property
    def own(self) -> RepositoryAddress:
        return remote_address(self._remote.url, self._remote.repository.root)

    def repositories(self) -> Iterator[FetchedCommit]:
        for other in self._routine.repositories:
            try:
                yield self._repository(other)
            except RunnerError as error:
                self.problems.append(f"repositories: {error}")

    def submodules(
        self, parent: Repository, commit: str, address: RepositoryAddress, prefix: str = "", depth: int = 1
    ) -> Iterator[FetchedCommit]:
        """Yield the submodules of a commit at any depth, each before those that it holds."""
        for declared in declared_submodules(parent, commit):
            path = prefix + declared.path
            self._submodule_count += 1
            if self._submodule_count > MAX_SUBMODULES or depth > MAX_SUBMODULE_DEPTH:
                limit = f"{MAX_SUBMODULES} submodules, {MAX_SUBMODULE_DEPTH} deep"
                raise RunnerError(f"a run gets at most {limit}; set `update = none` on some in .gitmodules")
            try:
                fetched = self._submodule(declared, path, address)
            except RunnerError as error:
                self.problems.append(f"the submodule {path!r}: {error}")
                continue
            yield fetched
            yield from self.submodules(fetched.mirror, fetched.commit, fetched.address, f"{path}/", depth + 1)

    def _repository(self, other: OtherRepository) -> FetchedCommit:
        address = parse_address(other.repo) if ":" in other.repo else self.own.neighbour(other.repo)
        mirror = self._mirror(address, other.token_env)
        try:
            commit = mirror.fetch(other.ref or "HEAD")
        except MissingRef as error:
            raise RunnerError(f"{error}; set `ref` in {self._routine.path} to one that it has") from None
        except RunnerError as error:
            raise RunnerError(f"{error}; {_access_remedy(other.token_env, '`tokenEnv`')}") from None
        return FetchedCommit(other.path, mirror.address, commit, mirror.repository, ref=other.ref)

    def _submodule(self, declared: DeclaredSubmodule, path: str, parent: RepositoryAddress) -> FetchedCommit:
        assert self._routine.submodules
        address = submodule_address(declared.url, parent, self.own)
        is_own_host = self.own.shares_login_with(address)
        token_env = self._routine.submodules.token_env if is_own_host else None
        mirror = self._mirror(address, token_env)
        try:
            mirror.fetch(declared.commit)
        except MissingRef as error:
            raise RunnerError(f"{error}; push that commit") from None
        except RunnerError as error:
            remedy = f"check the address, and if it is private give git a login for {address.root}"
            if is_own_host:
                remedy = _access_remedy(token_env, "`submodules: {tokenEnv: NAME}`")
            raise RunnerError(f"{error}; {remedy}") from None
        large_files = mirror.fetch_large_files(declared.commit) if self._routine.lfs else {}
        return FetchedCommit(
            path,
            mirror.address,
            declared.commit,
            mirror.repository,
            is_submodule=True,
            large_files=large_files,
        )

    def _mirror(self, address: RepositoryAddress, token_env: str | None) -> RepositoryMirror:
        if token_env and self._is_withheld(token_env, address):
            raise RunnerError(
                f"{token_env} is the runner's own credential, and is not sent to {address.host}"
            )
        token = self._env.get(token_env, "").strip() if token_env else None
        # A person's own login may do without the token that a job needs, so one that is not set is no error.
        return RepositoryMirror(address, self._remote, self.own, token)

    def _is_withheld(self, name: str, address: RepositoryAddress) -> bool:
        """Return whether a variable holds the model's key, or would take the remote's login elsewhere."""
        if self.own.shares_login_with(address):
            return variables.holds_model_key(name, self._env)
        return bool(variables.withheld([name], self._env, self._remote.secrets()))


def _access_remedy(token_env: str | None, setting: str) -> str:
    if token_env:
        return f"check the address, and that {token_env} is set to a token that can read it"
    return f"check the address, and if it is private name a token that can read it with {setting}"
