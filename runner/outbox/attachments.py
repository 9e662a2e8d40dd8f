"""Finds the outputs that a run's response links to, and reads them from Git when a post is sent.

The outbox stores only each file's path and blob id. The bytes come from the commit that landed the run, so
every machine sends the same ones, however late and whatever has been written to that path since.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from runner import globs
from runner.channels.linked_file import LinkedFile
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.git import lfs
from runner.git.conversion import Conversion
from runner.git.files import CommitFiles
from runner.git.history import revisions
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.ledger.submission import MAX_OUTPUT_FILE_BYTES, Submission
from runner.markup.file_links import link_targets
from runner.network.failure import ServiceError
from runner.outbox.items import Attachment, OutboxItem
from runner.redact import Redactor
from runner.withhold import check_file

MAX_ATTACHMENTS = 100  # A link to any further file keeps only its label.


def find_attachments(
    response: str,
    submission: Submission,
    outputs: Sequence[str],
    repository: Repository,
    ledger_tip: Callable[[], str | None],
) -> list[Attachment]:
    """Return the outputs that the response links to. Those that the run left alone are at `ledger_tip`."""
    targets = link_targets(response)
    if not targets or submission.entry.status == "red":
        return []
    record = submission.record or {}
    written = {change.path: change.content for change in submission.files}
    # The branch may have an older file at one of these paths, and that is not the one that the run meant.
    unpublished = {*record.get("discarded", ()), *record.get("unpublished", ())}
    own_outputs = [path for path in (*written, *record.get("unchanged", ())) if globs.matches(outputs, path)]
    targets_by_path: dict[str, list[str]] = {}
    for target in targets:
        path = target if globs.matches(outputs, target) else _only_match(target, own_outputs)
        if path and path not in unpublished:
            targets_by_path.setdefault(path, []).append(target)
    attachments = []
    published = CommitFiles(repository, None if targets_by_path.keys() <= written.keys() else ledger_tip())
    for path in list(targets_by_path)[:MAX_ATTACHMENTS]:
        # This follows no symlink, whether it is the file itself or a folder above it.
        content = written[path] if path in written else published.read(path)
        if content is not None:
            size = lfs.content_size(content)
            attachments.append(Attachment(path, repository.blob_id(content), size, targets_by_path[path]))
    return attachments


def _only_match(ending: str, paths: Sequence[str]) -> str | None:
    """Return the one path that ends so. A report often links to a file beside it by its name alone."""
    matches = [path for path in paths if path.endswith(f"/{ending}")]
    return matches[0] if len(matches) == 1 else None


def landing_commit(remote: Remote, tip: str, record_path: str) -> str | None:
    """Return the commit that added a run's record, and with it the run's files.

    A shallow clone is deepened until it has that commit.
    """
    with closing(revisions(remote, tip, [record_path])) as history:
        return next((revision.commit for revision in history if not revision.before.get(record_path)), None)


def landed_attachments(
    attachments: Sequence[Attachment], repository: Repository, commit: str
) -> list[Attachment]:
    """Return the attachments that the commit holds. One that met a conflict was not published."""
    files = CommitFiles(repository, commit)
    nodes = {attachment.path: files.node(attachment.path) for attachment in attachments}
    attributes = Conversion(repository, files.read).attributes(nodes)
    landed = []
    for attachment in attachments:
        node = nodes[attachment.path]
        if node and node.is_file and node.id == attachment.blob:
            # Any other filter may encrypt the file, and its plain text is then meant to stay out of sight.
            is_filtered = attributes[attachment.path].get("filter") not in (None, lfs.FILTER)
            landed.append(
                replace(attachment, link_only=is_filtered or attachment.size > MAX_OUTPUT_FILE_BYTES)
            )
    return landed


class AttachmentReader:
    """Gives the channels an item's files. No file is read until a channel uploads it."""

    def __init__(self, remote: Remote, redactor: Redactor) -> None:
        self._remote = remote
        self._redactor = redactor

    def linked_files(self, item: OutboxItem) -> list[LinkedFile]:
        if item.commit is None:
            return []
        return [
            LinkedFile(
                path=attachment.path,
                size=attachment.size,
                targets=attachment.targets,
                commit=item.commit,
                url=attachment.url,
                read=None if attachment.link_only else partial(self._read, attachment),
            )
            for attachment in item.attachments
        ]

    def _read(self, attachment: Attachment, deadline: Deadline) -> bytes:
        """Return the file's bytes. After a permanent ServiceError, the file is linked instead."""
        try:
            content = self._remote.repository.read_objects([attachment.blob]).get(attachment.blob)
            if content and lfs.is_pointer(content):
                content = lfs.read(self._remote, content, deadline)
        except (RunnerError, OSError) as error:
            raise ServiceError(f"cannot read {attachment.path}: {error}", "temporary") from None
        if content is None:
            raise ServiceError(f"{attachment.path} is no longer in the branch's history", "permanent")
        # A run may publish a secret that was committed already, but that must not leave the repository.
        if check_file(self._redactor, attachment.path, content, lambda: None):
            raise ServiceError(f"{attachment.path} holds a secret", "permanent")
        return content
