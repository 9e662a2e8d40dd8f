"""Puts together the parts that a command works on: definitions, remote, ledger, state and secrets.

Only the entry points of each package take a whole `Project`. Everything below them takes the parts it uses.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from runner.clock import Clock, now
from runner.errors import RunnerError
from runner.git.remote import EVERY_REF, Remote, Snapshot
from runner.git.repository import Repository
from runner.git.tree import CommitTree, Tree, WorkTree
from runner.ledger.deferred import is_deferred_ref
from runner.ledger.ledger import Ledger, full_ref_name
from runner.model_credentials import credential_names
from runner.redact import Redactor
from runner.routine.config import CONFIG_FILE, Config, Storage, load_config
from runner.routine.definitions import Definitions
from runner.routine.valid_values import VALID_VALUES

if TYPE_CHECKING:
    from runner.routine.fleet import Fleet
    from runner.state.store import Store
    from runner.transcript.store import TranscriptStore

# This covers the branches of both kinds of proposal, `routine/…` and `routine-edit/…`.
PROPOSAL_REFS = "refs/heads/routine"
_STATE_FOLDERS = ("state/", "parked/", "probe/", "replaced/")
_MAX_LIKELY_READS = 500


@dataclass(frozen=True)
class Project:
    """A user's repository, with its routines as `tree` has them. Each part loads when it is first used."""

    remote: Remote
    tree: Tree
    env: Mapping[str, str]
    clock: Clock = now
    # If `tree` is the remote's default branch, these are the remote's refs at the moment it was read.
    snapshot: Snapshot | None = None
    config_path: str = CONFIG_FILE

    @classmethod
    def local(cls, start: Path | None = None, env: Mapping[str, str] = os.environ) -> "Project":
        """Return the project as the user's checkout has it, edits included."""
        repository = Repository.find(start or Path.cwd(), env)
        VALID_VALUES.keep_in(repository.local_dir)
        return cls(Remote(repository), WorkTree(repository.root), dict(env))

    def on_remote(self) -> "Project":
        """Return the project as the remote's default branch has it now."""
        snapshot = self._list_needed_refs()
        commit = self.remote.fetch_default_branch(snapshot, self._likely_reads(snapshot))
        fresh = replace(self, tree=CommitTree(self.repository, commit), snapshot=snapshot)
        # Every run moves the branch but few commits change a routine, so parsed routines are reused.
        if self.definitions.is_fleet_loaded and self._has_same_definitions_as(commit):
            vars(fresh)["definitions"] = self.definitions.for_same_files_in(fresh.tree)
            if "redactor" in vars(self):
                vars(fresh)["redactor"] = self.redactor
        # The default branch's config may keep the ledger or the state elsewhere than this one does.
        return fresh if all(map(snapshot.covers, fresh._needed_prefixes())) else fresh.on_remote()

    def with_remote_settings(self) -> "Project":
        """Return the checkout's routines with the default branch's prices, storage and transcript settings.

        A checkout may be stale, and its runs must still share the fleet's leases and count toward its caps.
        """
        snapshot = self._list_needed_refs()
        published = self.remote_config(snapshot)
        # The checkout's former names stay, since they may tell of a move that is not pushed yet.
        storage = published.storage._replace(names=self.config.storage.names)
        transcripts = published.transcripts
        if published is self.config and not isinstance(self.tree, CommitTree):
            transcripts = transcripts._replace(readers=())  # A reader counts only once it is pushed.
        prices = {**self.config.prices, **published.prices}
        config = self.config._replace(storage=storage, prices=prices, transcripts=transcripts)
        project = replace(self)
        vars(project)["definitions"] = self.definitions.with_config(config)
        if not all(map(snapshot.covers, project._needed_prefixes())):
            project._list_needed_refs()
        return project

    def with_remote(self, remote: Remote) -> "Project":
        """Return the project on another handle to its remote, with the settings that it has now."""
        project = replace(self, remote=remote)
        vars(project)["definitions"] = self.definitions
        return project

    def remote_config(self, snapshot: Snapshot) -> Config:
        """Return the config on the snapshot's default branch, or this project's own until one is pushed."""
        commit = snapshot.refs.get(snapshot.default_branch)
        if commit is None or (isinstance(self.tree, CommitTree) and self.tree.commit == commit):
            return self.config
        published = _config_in(self.remote, commit, self.config_path)
        return published if published.present else self.config

    def watch_needed_refs(self) -> None:
        """Make the remote's snapshots list the refs that this project's runs read."""
        self.remote.watch(self._needed_prefixes())

    def _list_needed_refs(self) -> Snapshot:
        self.watch_needed_refs()
        return self.remote.snapshot()

    def _needed_prefixes(self) -> list[str]:
        """Return the prefixes of the refs that runs read, apart from the default branch."""
        try:
            storage = self.storage
        except RunnerError:  # Whatever needs the settings reports this, so the listing only has to be safe.
            return list(EVERY_REF)
        prefixes = [PROPOSAL_REFS, *(storage.state_prefix + folder for folder in _STATE_FOLDERS)]
        return [*prefixes, full_ref_name(storage.ledger_branch)] if storage.ledger_branch else prefixes

    def _likely_reads(self, snapshot: Snapshot) -> list[str]:
        """Return commits that a run is likely to read, and so are worth fetching with the default branch."""
        try:
            prefix = self.storage.state_prefix
        except RunnerError:
            return []
        # A checkpoint or a parked result can be large, and is seldom needed.
        refs = [
            ref
            for ref in snapshot.under(f"{prefix}state/")
            if not ref.startswith(f"{prefix}state/checkpoint/")
        ]
        refs += filter(is_deferred_ref, snapshot.under(f"{prefix}parked/"))
        refs = refs if len(refs) <= _MAX_LIKELY_READS else []
        refs.append(self.ledger.branch.ref(snapshot))
        return [snapshot.refs[ref] for ref in refs if ref in snapshot.refs]

    def remote_fleet(self, snapshot: Snapshot) -> "Fleet":
        """Return the default branch's routines. A checkout may lack some, or have unpushed ones."""
        commit = snapshot.refs.get(snapshot.default_branch)
        if commit is None or isinstance(self.tree, CommitTree):
            return self.fleet
        return _fleet_in(self.remote, commit, self.config_path)

    def _has_same_definitions_as(self, commit: str) -> bool:
        if not isinstance(self.tree, CommitTree):
            return False
        if commit == self.tree.commit:
            return True
        paths = self.definitions.source_paths
        comparison = self.repository.attempt(
            "diff-tree", "--quiet", "-r", self.tree.commit, commit, "--", *paths
        )
        return comparison.returncode == 0

    @property
    def repository(self) -> Repository:
        return self.remote.repository

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self.tree, self.config_path)

    @property
    def config(self) -> Config:
        return self.definitions.config

    @property
    def storage(self) -> Storage:
        return self.definitions.storage

    @property
    def fleet(self) -> "Fleet":
        return self.definitions.fleet

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(
            self.remote,
            directory=self.storage.ledger_dir,
            branch=self.storage.ledger_branch,
            state_prefix=self.storage.state_prefix,
            env=self.env,
            outputs_of=self.definitions.outputs_of,
            clock=self.clock,
            names=self.storage.names,
            keep_days=self.storage.keep_days,
        )

    @cached_property
    def store(self) -> "Store":
        # `routine-digest emit` uses no state, and starts faster without it.
        from runner.state.store import Store

        return Store(self.remote, self.storage.state_prefix, self.storage.names)

    @cached_property
    def transcripts(self) -> "TranscriptStore":
        # Only a run, and a command that reads a transcript, need this.
        from runner.transcript.store import TranscriptStore

        return TranscriptStore(
            self.remote,
            state_prefix=self.storage.state_prefix,
            readers=self.config.transcripts.readers,
            keep_days=self.config.transcripts.keep_days,
            env=self.env,
            clock=self.clock,
        )

    @cached_property
    def redactor(self) -> Redactor:
        declared = [*self.config.secret_names(), *credential_names(self.env)]
        for routine in self.fleet.routines.values():
            declared += [
                *routine.all_secrets,
                *routine.repository_tokens,
                routine.routine_token_env_key or "",
            ]
            declared += routine.github.own_token
        redactor = Redactor.for_environment(self.env, declared)
        for secret in self.remote.secrets():
            redactor.add(secret, "the git remote's credential")
        return redactor


@lru_cache(maxsize=1)
def _fleet_in(remote: Remote, commit: str, config_path: str) -> "Fleet":
    config = _config_in(remote, commit, config_path)
    definitions = Definitions(CommitTree(remote.repository, commit), config_path)
    definitions.config = config
    return definitions.fleet


@lru_cache(maxsize=8)
def _config_in(remote: Remote, commit: str, path: str) -> Config:
    remote.fetch([commit])
    try:
        return load_config(CommitTree(remote.repository, commit), path)
    except RunnerError as error:
        raise RunnerError(f"on the remote's default branch, {error}") from None
