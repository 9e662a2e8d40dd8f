"""Making commits with no index, work tree, hook or ref."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from runner.git.repository import GitError, Repository

FALLBACK_IDENTITY = "routine-runner <routine-runner@localhost>"
SIGNING_SECONDS = 60.0

_SCRATCH_REF = b"refs/routine-runner/unused"
# Every spelling that some file system takes for ".git".
_GIT_DIRECTORY = re.compile(r"(?:\.git|git~1)[. ]*(?::.*)?", re.IGNORECASE)
_IGNORED_BY_HFS = dict.fromkeys(
    [*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF]
)
_NOT_IN_PATHS = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udc7f\udd00-\udfff]")


class Blob(NamedTuple):
    content: bytes
    executable: bool = False


class NewCommit(NamedTuple):
    parent: str | None
    message: str
    files: Mapping[str, Blob | None]  # Changes to the parent's files. None deletes.


def is_safe_path(path: str) -> bool:
    """Whether git can store the path, and checking it out stays inside the work tree."""
    return not _NOT_IN_PATHS.search(path) and not any(
        part in ("", ".", "..")
        or len(os.fsencode(part)) > 255
        or _GIT_DIRECTORY.fullmatch(part.translate(_IGNORED_BY_HFS))
        for part in path.split("/")
    )


def identity(repository: Repository, role: str = "committer") -> str | None:
    """`Name <address>` as the user has set it for "author" or "committer". Never git's guess."""

    def part(field: str) -> str:
        value = (
            repository.env.get(f"GIT_{role}_{field}".upper())
            or repository.setting(f"{role}.{field}")
            or repository.setting(f"user.{field}")
            or (repository.env.get("EMAIL") if field == "email" else None)
        )
        return re.sub(r"[<>\n]", "", value or "").strip()

    name, email = part("name"), part("email")
    return f"{name} <{email}>" if name and email else None


def write_commits(repository: Repository, commits: Sequence[NewCommit]) -> list[str]:
    """Their ids, each unlike any other, so that a push of one proves who made it.

    One process writes them all. Signing, where it is configured, takes one more for each.
    """
    if not commits:
        return []
    commits = [
        c._replace(message=f"{c.message.rstrip()}\n\nNonce: {os.urandom(12).hex()}\n") for c in commits
    ]
    committer = identity(repository) or identity(repository, "author") or FALLBACK_IDENTITY
    people = {"author": identity(repository, "author") or committer, "committer": committer}
    stream = b"".join(_import_stream(commits, people))
    # What fast-import packs is unpacked again at once, so compressing it is wasted.
    quick = ("-c", "pack.compression=0") if len(commits) == 1 and len(commits[0].files) < 20 else ()
    options = ("-c", "core.ignorecase=false", *quick, "fast-import", "--quiet", "--done", "--depth=0")
    ids = repository.text(*options, stdin=stream).split()
    if repository.is_on("commit.gpgsign"):
        return [_sign(repository, made, commit, people) for made, commit in zip(ids, commits, strict=True)]
    return ids


def _import_stream(commits: Sequence[NewCommit], people: Mapping[str, str]) -> Iterator[bytes]:
    signature = "".join(f"{role} {who} {int(time.time())} +0000\n" for role, who in people.items())
    for mark, commit in enumerate(commits, 1):
        message = commit.message.encode(errors="replace")
        yield b"commit %s\nmark :%d\n%s" % (_SCRATCH_REF, mark, os.fsencode(signature))
        yield b"data %d\n%s\n" % (len(message), message)
        if commit.parent:
            yield b"from %s\n" % commit.parent.encode()
        # Deletions go first, so that a file can take the place of a folder.
        for path, blob in sorted(commit.files.items(), key=lambda change: change[1] is not None):
            if blob is None:
                yield b"D %s\n" % _quoted(path)
            else:
                mode = b"100755" if blob.executable else b"100644"
                yield b"M %s inline %s\ndata %d\n" % (mode, _quoted(path), len(blob.content))
                yield blob.content
        # After a reset the next commit has no parent, and no ref is written at the end.
        yield b"\nreset %s\n\nget-mark :%d\n" % (_SCRATCH_REF, mark)
    yield b"done\n"


def _quoted(path: str) -> bytes:
    if not is_safe_path(path):
        raise GitError(f"{path!r} cannot be stored in Git; rename it")
    return b'"%s"' % os.fsencode(path).replace(b'"', b'\\"')


def _sign(repository: Repository, unsigned: str, commit: NewCommit, people: Mapping[str, str]) -> str:
    env: dict[str, str] = {}
    for role, who in people.items():
        name, email = who.removesuffix(">").split(" <")
        env |= {f"GIT_{role.upper()}_NAME": name, f"GIT_{role.upper()}_EMAIL": email}
    parent = ("-p", commit.parent) if commit.parent else ()
    message = commit.message.encode(errors="replace")
    done = repository.attempt(
        "commit-tree", "-S", *parent, f"{unsigned}^{{tree}}", stdin=message, env=env, seconds=SIGNING_SECONDS
    )
    if done.returncode:
        said = "the signer did not answer" if done.stopped else done.stderr.decode(errors="replace").strip()
        raise GitError(
            f"cannot sign a commit ({said}); use a key that needs no prompt, or turn commit.gpgSign off"
        )
    return done.stdout.decode().strip()
