"""Finds the commit that a run works on, with the user's uncommitted edits if it was started by hand."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from runner.errors import RunnerError
from runner.git.checkout import as_stored
from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.conversion import ATTRIBUTES_FILE, Conversion
from runner.git.history import fetch_whole_history
from runner.git.links import is_within
from runner.git.remote import Remote, Snapshot
from runner.git.repository import Repository
from runner.git.tree import CommitTree, Tree
from runner.ledger.ledger import Ledger
from runner.routine.claude_files import MCP_FILE, skill_folder
from runner.routine.definitions import Definitions
from runner.routine.guidance import Guidance
from runner.routine.model import Routine
from runner.routine.protected import ProtectedPaths
from runner.routine.setup import script_words
from runner.run.nested import FetchedCommit


class VisibleObjects(NamedTuple):
    """The Git objects that a run's own git may read, in place of all those of the runner's clone."""

    folder: Path
    replaced: Mapping[str, str]  # The blob of each key is withheld, and reads as the blob of its value.


@dataclass(frozen=True)
class Source:
    """Everything that a run's checkout is made from."""

    remote: Remote
    commit: str
    branch: str
    tree: CommitTree  # This is the commit, plus the user's uncommitted edits in a run by hand.
    published: CommitTree | None  # This is the ledger branch, where outputs go.
    ledger_folders: tuple[str, ...]  # These are checked out as the ledger branch has them.
    left_out: tuple[str, ...]  # These folders are not checked out.
    protected: ProtectedPaths
    has_ledger_branch: bool = False  # If so, a run sees the outputs of no other routine.
    fetched: tuple[FetchedCommit, ...] = ()  # These are the other repositories and the submodules.
    with_lfs: bool = False
    branches: tuple[tuple[str, str], ...] = ()  # With `branches: true`, these are their full names and tips.
    # If `tree` is code that nobody has merged, this is the source that the run would otherwise have had.
    reviewed: "Source | None" = None
    reviewed_globs: tuple[str, ...] = ()  # These files are checked out as `reviewed` has them.
    pull_request: int | None = None  # `tree` is the head of the pull request with this number.
    objects: VisibleObjects | None = None  # An eval sets this, to keep its cases from the run.
    upstream_globs: tuple[str, ...] = ()  # These are the outputs of the routines that it follows.
    # If this is set, it is `published` with those outputs as the runs that it follows left them.
    upstream_commit: str | None = None

    @property
    def definitions(self) -> CommitTree:
        """The tree with all that steers the run: guidance, skills, MCP servers and attribute files."""
        return (self.reviewed or self).tree

    @cached_property
    def conversion(self) -> Conversion:
        return Conversion.at(self.tree.repository, self.definitions.commit)

    @cached_property
    def committed(self) -> CommitTree:
        """The files of `commit`, which are those of `tree` without any uncommitted edits."""
        return CommitTree(self.tree.repository, self.commit)

    @cached_property
    def fork_point(self) -> CommitTree | None:
        """The last commit that `definitions` and `published` share, or None if this clone has none."""
        if self.published is None:
            return None
        repository = self.tree.repository
        commit = repository.merge_base(self.definitions.commit, self.published.commit)
        return CommitTree(repository, commit) if commit else None

    def with_code(self, commit: str, branch: str, routine: Routine) -> "Source":
        """Return a source whose files are those of `commit`, and whose definitions are still this one's.

        The clone must have the commit. `branch` is a full ref name. `with_fetched` comes after this.
        """
        if routine.runs_commands:
            fetch_whole_history(self.remote, commit)
        # A skill tells the agent to run its scripts, which the shell finds in the checkout.
        folders = [skill_folder(skill) for skill in routine.skills]
        linked = [path for folder in folders for path in self.tree.linked(folder)]
        return replace(
            self,
            commit=commit,
            branch=branch,
            tree=CommitTree(self.tree.repository, commit),
            reviewed=self,
            reviewed_globs=tuple(glob for path in (*folders, *linked) for glob in (path, f"{path}/**")),
        )

    @property
    def notes(self) -> Tree | None:
        """The tree from which the Memory tool reads earlier notes."""
        return _SmudgedTree(self.published, self.conversion) if self.published else None

    def fetch_missing_blobs(self) -> None:
        """Fetch the files that a partial clone lacks, since the run's own git directory cannot."""
        repository = self.remote.repository
        if any((repository.git_dir / "objects" / "pack").glob("*.promisor")):
            commits = [tree.commit for tree in (self.tree, self.definitions, self.published) if tree]
            rows = repository.text("rev-list", "--objects", "--no-walk", "--missing=print", *commits)
            self.remote.fetch(row[1:] for row in rows.splitlines() if row.startswith("?"))


class _SmudgedTree(CommitTree):
    """A commit whose files are read as a checkout would have them."""

    def __init__(self, tree: CommitTree, conversion: Conversion) -> None:
        super().__init__(tree.repository, tree.commit)
        self._conversion = conversion

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        return self._conversion.smudge(super().read(paths))


def find_source(
    routine: Routine, definitions: Definitions, remote: Remote, ledger: Ledger, snapshot: Snapshot | None
) -> Source:
    """Return the source for the tree that `definitions` came from. An offline dry run has no `snapshot`."""
    repository = remote.repository
    if isinstance(definitions.tree, CommitTree):
        tree = definitions.tree
        commit = tree.commit
    else:
        head = repository.resolve("HEAD")
        if not head:
            raise RunnerError("this repository has no commit yet; make one and push it")
        tree = CommitTree(repository, _with_edits(repository, definitions.tree, routine, head))
        commit = head
    if routine.runs_commands:
        # Where history is cut off, `git log` shows every file as new, and the commits before it not at all.
        fetch_whole_history(remote, commit)
    tip = ledger.tip(snapshot) if snapshot else None
    ledger_dir = definitions.storage.ledger_dir
    return Source(
        remote,
        commit,
        branch=snapshot.default_branch if snapshot else "refs/heads/main",
        tree=tree,
        published=CommitTree(repository, tip) if tip else None,
        ledger_folders=(f"{ledger_dir}/runs", f"{ledger_dir}/digests"),
        # Each run adds a record, so there are many, and a run must not see other workspaces' notes.
        left_out=(f"{ledger_dir}/records", ledger.memory_dir),
        protected=ProtectedPaths(tree, definitions.config, definitions.fleet.included_paths),
        has_ledger_branch=ledger.branch.configured is not None,
    )


def _with_edits(repository: Repository, work_tree: Tree, routine: Routine, head: str) -> str:
    """Return a commit of HEAD plus the edits to tracked files, and the new files that the routine names.

    Other untracked files stay out, since that is where people keep what they would never commit.
    """
    edited = repository.git("diff-index", "--name-only", "-z", "--ignore-submodules", head)
    untracked = os.fsdecode(repository.git("ls-files", "-z", "--others", "--exclude-standard")).split("\0")
    named = named_paths(routine, work_tree)
    named |= {path for path in untracked if path.rpartition("/")[2] == ATTRIBUTES_FILE}
    paths = os.fsdecode(edited).split("\0")[:-1] + [path for path in untracked if path in named]
    files: dict[str, Blob | None] = {}
    links = {path for path in paths if (repository.root / path).is_symlink()}
    for path in paths:
        file = repository.root / path
        if any(is_within(path, link) for link in links - {path}):
            continue  # A link has taken the place of its folder.
        if path in links:
            files[path] = Blob(os.fsencode(file.readlink()), is_link=True)
        elif not os.path.lexists(file):
            files[path] = None
        elif file.is_file():
            files[path] = Blob(file.read_bytes(), executable=bool(file.stat().st_mode & 0o100))
    if not files:
        return head
    files |= _cleaned(repository, {path: blob for path, blob in files.items() if blob and not blob.is_link})
    return write_commits(repository, [NewCommit(head, "Uncommitted edits", files)])[0]


def _cleaned(repository: Repository, files: dict[str, Blob]) -> dict[str, Blob]:
    """Return the edits as a commit would hold them, so that this run sees what a later one will."""
    stored, failed = as_stored(repository, {path: blob.content for path, blob in files.items()})
    for file in failed:
        # Without its filter, the user's checkout holds a file as it is stored.
        if not file.lacks_filter:
            raise RunnerError(f"your uncommitted edit of {file}")
    return {path: files[path]._replace(content=content) for path, content in stored.items()}


def named_paths(routine: Routine, tree: Tree) -> set[str]:
    """Return the files that a run of the routine reads, with the links that lead to them."""
    scripts = (routine.gate, routine.setup.run if routine.setup else None, routine.command, routine.verify)
    words = {*script_words(" ".join(filter(None, scripts))), *(routine.setup.cache if routine.setup else ())}
    skills = (file.path for skill in routine.skills for file in tree.walk(skill_folder(skill)))
    named = {*words, *skills, routine.path, MCP_FILE}
    return {path for name in named for path in tree.route(name).paths} | Guidance(tree).paths
