"""Reads where a routine's proposals stand: which are open, who wrote on them, and what was rejected."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from runner.errors import RunnerError
from runner.git.differences import FileDifference, differences
from runner.git.history import fetch_whole_history
from runner.git.remote import Remote, Snapshot
from runner.github.api import GitHub
from runner.proposal.edits import repeats
from runner.proposal.merge import contains
from runner.proposal.pulls import PullRequest, list_pulls
from runner.routine.propose_field import KEY_SEPARATOR

# A run's commit names its parent and its tree in this trailer, so one that a person has amended or rebased
# no longer matches it. A third word names the newest commit of the default branch that it holds. Older
# commits have only a parent that was on the default branch, or the words "this branch".
TRAILER = "Proposed-on"
_MAX_REJECTED = 50


class BranchCommit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    is_by_run: bool
    built_on: str | None  # This was on the default branch when the commit was made, if that is known.


class _History(NamedTuple):
    """How a branch parts from the default branch. The fields are as in `OpenBranch`."""

    fork: str | None
    commits: tuple[BranchCommit, ...]
    has_removed_commits: bool


class OpenBranch(NamedTuple):
    """A branch whose changes still wait for review."""

    name: str
    tip: str
    fork: str  # The changes that wait are those after this commit.
    commits: tuple[BranchCommit, ...]  # The oldest comes first.
    pull: PullRequest | None
    # The branch rests on commits that a force-push has removed from the default branch, perhaps to purge
    # a secret. They end at `fork` or before it, and are not among `commits`.
    has_removed_commits: bool

    @property
    def is_only_by_runs(self) -> bool:
        return all(commit.is_by_run for commit in self.commits)

    @property
    def must_be_mended(self) -> bool:
        """Whether only a person can take the removed commits out, since runs never rewrite a person's."""
        return self.has_removed_commits and not self.is_only_by_runs


class RejectedChange(NamedTuple):
    pull: PullRequest
    fork: str
    files: Mapping[str, FileDifference]


def branch_name(routine_name: str, key: str = "") -> str:
    name = f"routine/{routine_name.replace('/', '--')}"
    return f"{name}{KEY_SEPARATOR}{key}" if key else name


class ProposalBranches:
    """A branch and those of its keys, at one moment. Raises RunnerError if they cannot be read.

    `github` is None where there are no pull requests. Then every branch that is not merged is open.
    """

    def __init__(
        self, remote: Remote, snapshot: Snapshot, github: GitHub | None, name: str, *, has_keys: bool = False
    ) -> None:
        self._remote = remote
        self._repository = remote.repository
        if f"refs/heads/{name}" == snapshot.default_branch:
            raise RunnerError(f"the remote has no default branch for {name} to be merged into")
        name, _, key = name.partition(KEY_SEPARATOR)
        self.target = snapshot.default_branch.removeprefix("refs/heads/")
        self.tips = {
            ref.removeprefix("refs/heads/"): tip
            for ref, tip in snapshot.refs.items()
            if ref.partition(KEY_SEPARATOR)[0] == f"refs/heads/{name}"
        }
        names = sorted({name, *self.tips})
        self._pulls = list_pulls(github, names, name if has_keys or key else None) if github else []
        self._rejected_pulls = [pull for pull in self._pulls if pull.is_rejected][:_MAX_REJECTED]
        self.default = remote.fetch_default_branch(snapshot)
        commits = [*self.tips.values(), *(pull.tip for pull in self._rejected_pulls)]
        if commits:
            remote.fetch(commits)
            for commit in (self.default, *commits):
                fetch_whole_history(remote, commit)

    @cached_property
    def open(self) -> dict[str, OpenBranch]:
        branches = (self._open_branch(name, tip) for name, tip in sorted(self.tips.items()))
        return {branch.name: branch for branch in branches if branch}

    @cached_property
    def rejected(self) -> list[RejectedChange]:
        """What people have closed unmerged, the newest first."""
        changes = []
        for pull in self._rejected_pulls:
            fork = self._history(pull.tip).fork
            if fork:
                changes.append(RejectedChange(pull, fork, differences(self._repository, fork, pull.tip)))
        return changes

    def rejection_of(self, path: str, change: FileDifference) -> RejectedChange | None:
        """Return the rejected change that this change of a file repeats, if there is one."""
        for rejected in self.rejected:
            if path in rejected.files and repeats(self._repository, change, rejected.files[path]):
                return rejected
        return None

    def _open_branch(self, name: str, tip: str) -> OpenBranch | None:
        pulls = [pull for pull in self._pulls if pull.branch == name]
        open_pull = next((pull for pull in pulls if pull.is_open), None)
        fork, commits, has_removed_commits = self._history(tip)
        if fork is None:
            raise RunnerError(f"{name} shares no history with {self.target}; delete or rename that branch")
        if pulls and not open_pull:
            # GitHub keeps a closed pull request's commits, so only those pushed afterwards still wait.
            ids = [commit.id for commit in commits]
            if pulls[0].tip in ids:
                later = commits[ids.index(pulls[0].tip) + 1 :]
                # A run that has pushed since has left the closed changes out already.
                if not any(commit.is_by_run for commit in later):
                    fork = pulls[0].tip
                commits = later
        if not open_pull and (fork == tip or contains(self._repository, self.default, tip)):
            return None
        return OpenBranch(name, tip, fork, commits, open_pull, has_removed_commits)

    def _history(self, tip: str) -> _History:
        commits = self._commits(tip)
        removed = _once_on_default(commits)
        if removed:
            fork = next(commit.id for commit in reversed(commits) if commit.id in removed)
            own = tuple(commit for commit in commits if commit.id not in removed)
            return _History(fork, own, has_removed_commits=True)
        return _History(self._repository.merge_base(self.default, tip), commits, has_removed_commits=False)

    def _commits(self, tip: str) -> tuple[BranchCommit, ...]:
        """Return the commits that the default branch lacks, the oldest first."""
        options = ("--reverse", "--topo-order", "--no-show-signature", "-z", "--format=%H %T %P%n%B")
        commits = []
        for entry in self._repository.text("log", *options, tip, f"^{self.default}").split("\0")[:-1]:
            header, _, message = entry.partition("\n")
            commit, tree, *parents = header.split()
            trailers = re.findall(rf"^{TRAILER}: (.+)$", message, re.MULTILINE)
            words = trailers[-1].split(" ") if trailers else []
            is_by_run = bool(words) and words[:2] in (["this", "branch"], parents[:1], [*parents[:1], tree])
            built_on = words[-1] if len(words) in (1, 3) else None
            if len(parents) == 2 and self._merges_default(message):
                built_on = built_on or parents[1]
            commits.append(BranchCommit(commit, tuple(parents), is_by_run, built_on))
        return tuple(commits)

    def _merges_default(self, message: str) -> bool:
        """Return whether this is the message that git or GitHub gives to a merge of the default branch."""
        name = re.escape(self.target)
        return bool(re.match(rf"Merge (branch '|remote-tracking branch '[^/']+/){name}'", message))


def _once_on_default(commits: Sequence[BranchCommit]) -> set[str]:
    """Return those of the commits that the default branch is known to have had. The oldest comes first."""
    known = {commit.built_on for commit in commits}
    found = set()
    for commit in reversed(commits):
        if commit.id in known:
            found.add(commit.id)
            known.update(commit.parents)
    return found
