"""Starts an agent from the routine's open proposals, and checks its changes against them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner import globs
from runner.agent.session_types import ClaimedDigest
from runner.git.commits import is_safe_path
from runner.ledger.draft import name_some
from runner.ledger.submission import FileChange
from runner.proposal.branches import OpenBranch, ProposalBranches, branch_name
from runner.proposal.commit import as_differences, carried_over, peoples_changes
from runner.proposal.edits import undone_line
from runner.proposal.merge import MergedBranch, Nodes, has_markers
from runner.routine.model import Routine
from runner.routine.propose_field import KEY_SEPARATOR
from runner.run.source import Source

_MAX_QUOTE_LENGTH = 80
_KEY = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")


class OpenProposal(NamedTuple):
    """A branch that waits for review, as a run finds it."""

    branch: OpenBranch
    merged: MergedBranch
    seen: Nodes  # These are the files of it that go into the checkout.


class OpenProposals:
    """A routine's open proposals by key. The routine's own branch has the key ""."""

    def __init__(self, routine: Routine, source: Source, branches: ProposalBranches) -> None:
        self._routine = routine
        self._source = source
        self._repository = source.tree.repository
        self.branches = branches
        self.by_key: dict[str, OpenProposal] = {}
        self.shown_comments: dict[str, list[str]] = {}  # An update of a proposal answers these.
        self._owners: dict[str, str] = {}  # A file belongs to the first proposal that changes it.
        for name, branch in branches.open.items():
            key = name.partition(KEY_SEPARATOR)[2]
            merged = carried_over(self._repository, branch, source.commit, self._may_edit)
            seen = {
                path: node
                for path, node in merged.files.items()
                if path not in self._owners and self._is_shown(path)
            }
            self._owners |= dict.fromkeys(seen, key)
            self.by_key[key] = OpenProposal(branch, merged, seen)

    @property
    def seen(self) -> Nodes:
        return {path: node for proposal in self.by_key.values() for path, node in proposal.seen.items()}

    def seen_by(self, key: str) -> Nodes:
        return self.by_key[key].seen if key in self.by_key else {}

    def split(self, claim: ClaimedDigest, changes: Sequence[FileChange]) -> dict[str, list[FileChange]]:
        """Return the changes by the key of the proposal that each goes to."""
        parts: dict[str, list[FileChange]] = {}
        for change in changes:
            key = self._owners.get(change.path, _claimed_key(claim, change.path))
            parts.setdefault(key, []).append(change)
        return parts

    def problems(self, claim: ClaimedDigest, changes: Sequence[FileChange]) -> list[str]:
        """Return what the agent must mend before these changes can be proposed."""
        return [*self._key_problems(claim, changes), *self._conflicts(changes), *self._line_problems(changes)]

    def _key_problems(self, claim: ClaimedDigest, changes: Sequence[FileChange]) -> Iterator[str]:
        assert self._routine.propose
        parts = self.split(claim, changes)
        for proposal in claim.proposals:
            if not _KEY.fullmatch(proposal.key):
                yield "A key must be at most 50 lower-case letters, digits, hyphens and underscores"
            elif proposal.key not in parts and proposal.key not in self.by_key:
                yield f"The proposal {proposal.key} has no changed file of its own"
        for change in changes:
            claimed = _claimed_key(claim, change.path)
            owner = self._owners.get(change.path, claimed)
            if claimed and claimed != owner:
                name = branch_name(self._routine.name, owner)
                yield f"{change.path} is in the open proposal on {name}, so it cannot go to {claimed}"
        count = len({*parts, *self.by_key})
        if count > max(self._routine.propose.max, len(self.by_key)):
            yield f"{count} proposals would be open, and propose.max is {self._routine.propose.max}"

    def _conflicts(self, changes: Sequence[FileChange]) -> Iterator[str]:
        contents = {change.path: change.content or b"" for change in changes}
        unresolved = [
            path
            for proposal in self.by_key.values()
            for path in proposal.merged.marked
            if path in proposal.seen and (path not in contents or has_markers(contents[path]))
        ]
        if unresolved:
            yield f"Conflict markers are left in {name_some(unresolved, most=5)}; resolve the conflict"

    def _line_problems(self, changes: Sequence[FileChange]) -> Iterator[str]:
        if not changes:
            return
        repository = self._repository
        differences = as_differences(repository, changes, self._source.tree.commit, self.seen)
        for path, difference in differences.items():
            rejected = self.branches.rejection_of(path, difference)
            if rejected:
                number = rejected.pull.number
                yield f"{path} repeats a change from pull request {number}, which was closed; leave that out"
        for proposal in self.by_key.values():
            for theirs in peoples_changes(repository, proposal.branch, merges=False):
                for path in sorted(differences.keys() & theirs.keys() & proposal.seen.keys()):
                    line = undone_line(repository, differences[path], theirs[path])
                    if line and len(line) <= _MAX_QUOTE_LENGTH:
                        yield f"{path} undoes a reviewer's change of the line `{line}`; keep their change"
                    elif line:
                        yield f"{path} undoes a reviewer's change of a line; keep their change"

    def _is_shown(self, path: str) -> bool:
        """Return whether the checkout takes a file from a proposal. One that steers a run must be merged."""
        if not is_safe_path(path):
            return False
        return not (self._source.protected.covers(path) or globs.matches(self._routine.outputs, path))

    def _may_edit(self, path: str) -> bool:
        return self._routine.keeps_edit_of(path) and self._is_shown(path)


def _claimed_key(claim: ClaimedDigest, path: str) -> str:
    for proposal in claim.proposals:
        if path in proposal.paths:
            return proposal.key
    return ""
