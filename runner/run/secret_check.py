"""Compares a run's files with what the repository already holds, to find the secrets that the run added."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from runner.git.repository import GitError
from runner.git.tree import CommitTree
from runner.redact import Redactor
from runner.run.source import Source
from runner.withhold import Withheld, check_file


@dataclass(frozen=True)
class SecretCheck:
    """Decides whether a file is withheld for holding a secret. An already committed secret is ignored."""

    redactor: Redactor
    source: Source

    def check(self, path: str, content: bytes) -> Withheld | None:
        """Return why the file is withheld, or None. `content` is its bytes before any clean filter."""
        withheld = None
        for tree in self._committed():
            withheld = check_file(self.redactor, path, content, partial(self._read, tree, path))
            if withheld is None or (withheld.path == path and _has_copy(tree, content)):
                return None
        return withheld

    def before(self, path: str) -> bytes:
        """Return the file as it is committed, or no bytes if it is new."""
        return next(filter(None, (self._read(tree, path) for tree in self._committed())), b"")

    def _read(self, tree: CommitTree, path: str) -> bytes | None:
        """Return the committed file, in the form that the run's files have."""
        stored = tree.read([path])
        with suppress(GitError):  # Without its filter, the run found it as it is stored.
            return self.source.conversion.smudge(stored).get(path)
        return stored.get(path)

    def _committed(self) -> list[CommitTree]:
        """Return the run's commit and the ledger branch. A user's uncommitted edits are not in Git yet."""
        own = self.source.committed
        published = self.source.published
        return [own, published] if published and published.commit != own.commit else [own]


def _has_copy(tree: CommitTree, content: bytes) -> bool:
    """Return whether the tree has these bytes anywhere, in which case a copy of them reveals nothing."""
    blob = tree.repository.blob_id(content)
    return any(file.blob == blob for file in tree.files(""))
