"""Lets a transaction's push carry other refs, without ever failing for their sake."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.remote import Pushed, RefUpdate, Remote

_MAX_BYTES_WHEN_UNANSWERED = 100_000


@dataclass
class OptionalRefs:
    """Refs to write and to delete, whatever they point at now."""

    # Each of these refs gets a commit that holds these files.
    files_by_ref: dict[str, Mapping[str, bytes]] = field(default_factory=dict)
    # Every ref that starts with one of these is deleted.
    prefixes_to_delete: list[str] = field(default_factory=list)
    # These are the ids of `commits`, once they are stored.
    commit_ids: Sequence[str] = ()
    # If the push went without the refs to write, this says why.
    failure: str | None = None

    def push_alone(self, remote: Remote) -> None:
        """Write the refs in a push of their own, when there is no transaction to carry them."""
        self.commit_ids = write_commits(remote.repository, self.commits())
        self.push_with(remote, updates=())

    def commits(self) -> list[NewCommit]:
        return [
            NewCommit(None, "Save files", {name: Blob(content) for name, content in files.items()})
            for files in self.files_by_ref.values()
        ]

    def drop_if_large(self) -> None:
        """Give up files that may be the reason why pushes get no answer."""
        size = sum(len(content) for files in self.files_by_ref.values() for content in files.values())
        if size > _MAX_BYTES_WHEN_UNANSWERED:
            self.files_by_ref = {}
            self.failure = f"the remote did not answer a push of {size:,} bytes"

    def push_with(self, remote: Remote, updates: Sequence[RefUpdate]) -> Pushed:
        """Push `updates` with these refs. If that is refused, leave out the deletions, and then the rest."""
        forced = dict(zip(self.files_by_ref, self.commit_ids, strict=True))
        pushed = remote.push(updates, forced=forced, pruned=self.prefixes_to_delete)
        if pushed.outcome == "refused" and pushed.had_pruning:
            pushed = remote.push(updates, forced=forced)
        if pushed.outcome == "refused" and forced:
            self.failure = pushed.message.strip()
            pushed = remote.push(updates)
        return pushed
