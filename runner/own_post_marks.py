"""Marks what the runner posts, so that an event about such a post can be known as the fleet's own.

The author's name cannot show that, because the runner may post with a person's token.
"""

import hashlib
import re
import uuid

MARK_LENGTH = 42  # `marked` adds this many characters to a text.
UPLOAD_BRANCHES = "routine-files/"  # The branches of `upload_file` start with this.
PUSH_TRAILER = "Routine-Run"  # The commit of a `push` write ends in this trailer, with its run's id.

_MARKED = re.compile(r"(.*)<!-- routine-runner ([0-9a-f]{16}) -->\s*", re.DOTALL)
_ID_ENDING = b"rout"


def marked(markdown: str) -> str:
    """Add a hidden comment. It holds the text's hash, so a quoted or edited copy does not match."""
    return f"{markdown}\n\n<!-- routine-runner {_hash_of(markdown)} -->"


def is_marked(markdown: str) -> bool:
    match = _MARKED.fullmatch(markdown)
    return match is not None and match[2] == _hash_of(match[1])


def not_rejected_mark(tip: str) -> str:
    """Return the mark of a pull request that the runner closed at this commit, and that nobody rejected."""
    return f"<!-- routine-runner empty at {tip} -->"


def marked_id(seed: str) -> str:
    """Return a UUID for a service that lets its client choose one. The same seed gives the same id."""
    digest = hashlib.sha256(seed.encode()).digest()
    return str(uuid.UUID(bytes=digest[:12] + _ID_ENDING, version=4))


def is_marked_id(identifier: str) -> bool:
    return identifier.endswith(_ID_ENDING.hex())


def _hash_of(markdown: str) -> str:
    """Return a hash of the text without its white space, because hosts trim that and change line endings."""
    return hashlib.sha256("".join(markdown.split()).encode(errors="replace")).hexdigest()[:16]
