"""Makes commits without using the index, the work tree, a hook or a ref."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from runner.git.files import LINK, CommitFiles, Node
from runner.git.pack import Pack
from runner.git.repository import GitError, Repository

FALLBACK_IDENTITY = "routine-runner <routine-runner@localhost>"
SIGNING_SECONDS = 60.0

# This matches every spelling that some file system takes for ".git".
_GIT_DIRECTORY = re.compile(r"(?:\.git|git~1)[. ]*(?::.*)?")
_IGNORED_BY_HFS = dict.fromkeys(
    [*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF]
)
_NOT_IN_PATHS = re.compile(r"[\x00-\x1f\x7f\\]")


class Blob(NamedTuple):
    """The content and kind of a file to commit."""

    content: bytes
    executable: bool = False
    is_link: bool = False


class NewCommit(NamedTuple):
    """A commit to make. `files` are its changes to the parent's files, where None deletes a file."""

    parent: str | None
    message: str
    files: Mapping[str, Blob | Node | None]  # A Node is stored already.
    parents: Sequence[str] | None = None  # These are recorded in place of `parent`, as for a merge.


class _CommitFields(NamedTuple):
    tree: str
    parents: Sequence[str]
    message: bytes


def is_safe_path(path: str) -> bool:
    """Return whether git can store the path, and a checkout of it stays inside the work tree."""
    parts = path.split("/")
    try:
        if len(os.fsencode(path)) > 1000 or len(parts) > 100 or _NOT_IN_PATHS.search(path):
            return False
    except UnicodeEncodeError:
        return False
    return not any(
        part in ("", ".", "..")
        or len(os.fsencode(part)) > 255
        or _GIT_DIRECTORY.fullmatch(part.lower().translate(_IGNORED_BY_HFS))
        for part in parts
    )


def check_path(path: str) -> None:
    """Raise GitError unless a new file may be committed at this path."""
    if not is_safe_path(path):
        raise GitError(f"{path!r} cannot be stored in Git; rename it")


def identity(repository: Repository, role: str = "committer") -> str | None:
    """Return `Name <address>` as the user has set it for "author" or "committer".

    The result is None where git would have to guess.
    """

    def part(field: str) -> str:
        value = (
            repository.env.get(f"GIT_{role}_{field}".upper())
            or repository.setting(f"{role}.{field}")
            or repository.setting(f"user.{field}")
            or (repository.env.get("EMAIL") if field == "email" else None)
        )
        return re.sub(r"[<>\n]", "", value or "").strip()

    name = part("name")
    email = part("email")
    return f"{name} <{email}>" if name and email else None


def write_commits(
    repository: Repository, commits: Sequence[NewCommit], known: CommitFiles | None = None
) -> list[str]:
    """Store the commits, and return their ids.

    Each message has a random nonce, so an id on the remote proves whose push it was. One git process stores
    them all, and signing takes one more for each. `known` saves reading a parent's files again.
    """
    if not commits:
        return []
    committer = identity(repository) or identity(repository, "author") or FALLBACK_IDENTITY
    identities = {"author": identity(repository, "author") or committer, "committer": committer}
    pack = Pack(repository)
    all_fields = []
    sizes = []
    for commit in commits:
        size_before = pack.size
        base = known if known and known.commit == commit.parent else CommitFiles(repository, commit.parent)
        tree = pack.add_tree(base, {path: _node(pack, path, blob) for path, blob in commit.files.items()})
        message = f"{commit.message.rstrip()}\n\nNonce: {os.urandom(12).hex()}\n"
        parents = commit.parents or ([commit.parent] if commit.parent else [])
        all_fields.append(_CommitFields(str(tree), parents, message.encode(errors="replace")))
        sizes.append(pack.size - size_before + len(message))
    if repository.is_on("commit.gpgsign"):
        pack.store()
        ids = [_signed(repository, fields, identities) for fields in all_fields]
    else:
        ids = [pack.add("commit", _unsigned(fields, identities)) for fields in all_fields]
        pack.store()
    for commit_id, commit, size in zip(ids, commits, sizes, strict=True):
        # A file that was stored already, or a second parent, may bring any amount with it.
        if commit.parents is None and not any(isinstance(file, Node) for file in commit.files.values()):
            repository.commit_sizes.note(commit_id, commit.parent, size)
    return ids


def _node(pack: Pack, path: str, blob: Blob | Node | None) -> Node | None:
    check_path(path)
    if not isinstance(blob, Blob):
        return blob
    if blob.is_link:
        return Node(LINK, pack.add("blob", blob.content))
    return Node("100755" if blob.executable else "100644", pack.add("blob", blob.content))


def _unsigned(fields: _CommitFields, identities: Mapping[str, str]) -> bytes:
    headers = [f"tree {fields.tree}"]
    headers += [f"parent {parent}" for parent in fields.parents]
    headers += [f"{role} {person} {int(time.time())} +0000" for role, person in identities.items()]
    return os.fsencode("\n".join(headers)) + b"\n\n" + fields.message


def _signed(repository: Repository, fields: _CommitFields, identities: Mapping[str, str]) -> str:
    env: dict[str, str] = {}
    for role, person in identities.items():
        name, email = person.removesuffix(">").split(" <")
        env |= {f"GIT_{role.upper()}_NAME": name, f"GIT_{role.upper()}_EMAIL": email}
    parents = [word for parent in fields.parents for word in ("-p", parent)]
    result = repository.attempt(
        "commit-tree", "-S", *parents, fields.tree, stdin=fields.message, env=env, seconds=SIGNING_SECONDS
    )
    if result.returncode:
        reason = (
            "the signer did not answer" if result.stopped else result.stderr.decode(errors="replace").strip()
        )
        raise GitError(
            f"cannot sign a commit ({reason}); use a key that needs no prompt, or turn commit.gpgSign off"
        )
    return result.stdout.decode().strip()
