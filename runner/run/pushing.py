"""Checks the files of a staged `push`, and puts them into it once the work has ended."""

import base64
from dataclasses import replace
from typing import Any

from runner import globs
from runner.git import lfs
from runner.ledger.draft import name_some
from runner.ledger.submission import FileChange
from runner.run.changes import Changes
from runner.run.environment import RunEnvironment
from runner.run.findings import Findings

# The files wait in a state document, which is written again at each step of the outbox.
MAX_PUSH_BYTES = 5 << 20
MAX_PUSH_FILES = 300


def push_problem(changes: Changes, environment: RunEnvironment) -> str | None:
    """Return why the run's changes cannot be pushed, or None if they can."""
    files = changes.proposed
    if not files:
        left_out = f" ({name_some(changes.discarded, most=3)} cannot be)" if changes.discarded else ""
        return f"`push` is staged, but no change can be pushed{left_out}"
    if len(files) > MAX_PUSH_FILES or sum(len(file.content or b"") for file in files) > MAX_PUSH_BYTES:
        return f"`push` takes at most {MAX_PUSH_FILES} files, of {MAX_PUSH_BYTES >> 20} MB in all"
    grant = environment.routine.github.write["push"]
    excepted = [file.path for file in files if globs.matches(grant.excepted, file.path)]
    if excepted:
        return f"`push` may not change {name_some(excepted, most=3)}; undo that"
    written = [file.path for file in files if file.content is not None]
    attributes = environment.source.conversion.attributes(written)
    large = [path for path in written if attributes[path].get("filter") == lfs.FILTER]
    if large:
        return f"`push` cannot send files that Git LFS stores: {name_some(large, most=3)}"
    # An earlier attempt may have made its checkpoint on an earlier head.
    stored = environment.checkout.stored
    blobs = {file.path: stored[file.path].id for file in files if file.path in stored}
    stale = [file.path for file in files if file.base != blobs.get(file.path)]
    if stale:
        return f"The pull request has changed {name_some(stale, most=3)} since this run did"
    return None


def fill_push(findings: Findings, head: str) -> None:
    """Put the run's changes into its staged `push`. They were made to the commit `head`."""
    assert findings.github
    added = {"head": head, "files": list(map(_stored_form, findings.changes.proposed))}
    findings.github.staged[:] = [
        replace(write, fields={**write.fields, **added}) if write.action == "push" else write
        for write in findings.github.staged
    ]


def _stored_form(change: FileChange) -> dict[str, Any]:
    """Text stays readable, for whoever approves it. A deleted file has neither `text` nor `base64`."""
    file = {"path": change.path, "mode": "100755" if change.executable else "100644"}
    if change.content is None:
        return file
    try:
        if change.content and b"\0" not in change.content:
            return file | {"text": change.content.decode()}
    except UnicodeDecodeError:
        pass
    return file | {"base64": base64.b64encode(change.content).decode()}
