"""Writes what a run proposed as a diff for its record, which outlives the proposal's branch."""

from collections.abc import Sequence

from runner.git.repository import GitError, Repository
from runner.ledger.submission import FileChange
from runner.proposal.commit import as_differences
from runner.proposal.merge import Nodes
from runner.redact import Redactor
from runner.run.file_descriptions import diff_hunks

MAX_DIFF_FILES = 50
MAX_DIFF_LENGTH = 30_000


def proposal_diff(
    repository: Repository, redactor: Redactor, changes: Sequence[FileChange], base: str, seen: Nodes
) -> str:
    """Return a redacted diff for people to read.

    The run found the commit `base`, with `seen` on top. Files are compared as Git stores them, so an
    encrypted one stays so.
    """
    shown = changes[:MAX_DIFF_FILES]
    parts = []
    try:
        differences = as_differences(repository, shown, base, seen)
        old_blobs = {path: difference.old.id for path, difference in differences.items() if difference.old}
        originals = repository.read_objects(old_blobs.values())
        for change in shown:
            before = originals.get(old_blobs.get(change.path, ""), b"")
            after = change.content or b""
            is_binary = b"\0" in before or b"\0" in after
            hunks = "(binary)" if is_binary else diff_hunks(repository, redactor, before, after)
            parts.append(f"File {change.path}{' (deleted)' if change.content is None else ''}\n{hunks}")
    except (GitError, OSError) as error:  # The proposal is pushed already, and its run must still be saved.
        return f"The diff could not be made: {error}"
    # Masking comes first, so that no secret is cut in two.
    diff = redactor.text("\n\n".join(parts))
    is_cut = len(diff) > MAX_DIFF_LENGTH or len(shown) < len(changes)
    return f"{diff[:MAX_DIFF_LENGTH]}\n\nThe branch has the rest." if is_cut else diff
