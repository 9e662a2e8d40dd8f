"""Compares changes line by line, to find one that repeats a closed change or undoes a person's."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from runner.git.differences import FileDifference
from runner.git.pack import Pack
from runner.git.repository import Repository
from runner.proposal.merge import content_of

# A line with no letter or digit, such as a closing brace, is part of too many changes to identify one.
_WORD = re.compile(rb"[\w\x80-\xff]")


class Edit(NamedTuple):
    """Some lines that took the place of others, without their indentation."""

    removed: frozenset[bytes]
    added: frozenset[bytes]


def repeats(repository: Repository, change: FileDifference, closed: FileDifference) -> bool:
    """Return whether a change of a file makes the closed change again, or a part of it.

    Lines that were only inserted, such as an import, may serve another change too. So they count only if
    all of the closed change is there.
    """
    if change.new == closed.new:
        return change.old != change.new
    edits = _edits(repository, change)
    removed = {line for edit in edits for line in edit.removed}
    added = {line for edit in edits for line in edit.added}
    present = _lines(content_of(repository, change.old).split(b"\n"))

    def is_repeated(edit: Edit) -> bool:
        # The default branch may have changed the lines that the closed edit removed.
        still_there = edit.removed & present
        return bool(edit.added or still_there) and edit.added <= added and still_there <= removed

    closed_edits = _edits(repository, closed)
    repeated = list(filter(is_repeated, closed_edits))
    return any(edit.removed for edit in repeated) or 0 < len(repeated) == len(closed_edits)


def undone_line(repository: Repository, change: FileDifference, theirs: FileDifference) -> str | None:
    """Return a line that `theirs` added and `change` takes away, or that it removed and `change` restores."""
    old, new, their_old, their_new = (
        _lines(content_of(repository, node).split(b"\n")) for node in (*change, *theirs)
    )
    undone = ((their_new - their_old) & (old - new)) | ((their_old - their_new) & (new - old))
    return min(undone).decode(errors="replace") if undone else None


def _edits(repository: Repository, change: FileDifference) -> list[Edit]:
    """Return a file's hunks. One that replaces line for line, as in a list of versions, is split up."""
    pack = Pack(repository)
    blobs = [node.id if node and node.is_file else pack.add("blob", b"") for node in change]
    pack.store()
    options = ("--unified=0", "--inter-hunk-context=0", "--no-ext-diff", "--no-textconv", "--no-color")
    edits = []
    for hunk in repository.git("diff", *options, *blobs).split(b"\n@@")[1:]:
        rows = hunk.split(b"\n")
        removed = [row[1:] for row in rows if row.startswith(b"-")]
        added = [row[1:] for row in rows if row.startswith(b"+")]
        if len(removed) == len(added):
            edits += [Edit(_lines([old]), _lines([new])) for old, new in zip(removed, added, strict=True)]
        else:
            edits.append(Edit(_lines(removed), _lines(added)))
    return [edit for edit in edits if edit.removed or edit.added]


def _lines(rows: Iterable[bytes]) -> frozenset[bytes]:
    return frozenset(row.strip() for row in rows if _WORD.search(row))
