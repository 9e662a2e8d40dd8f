"""Keeps a bare copy of another repository inside the clone's git directory, so that later fetches are small.

The copy holds objects and refs only. Its address and credentials are given anew to each command.
"""

import fcntl
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.errors import RunnerError
from runner.git import lfs, maintenance
from runner.git.access import environment_for
from runner.git.address import RepositoryAddress
from runner.git.remote import READ_PAUSES, TRANSIENT_FAULT, Remote
from runner.git.repository import COMMIT_ID, Repository
from runner.process import Finished
from runner.redact import Redactor

_FETCH = (
    *("fetch", "--progress", "--force", "--prune", "--no-tags", "--no-write-fetch-head"),
    *("--no-recurse-submodules", "--no-auto-gc"),
)
_TAGS = "refs/tags/*:refs/tags/*"
_BRANCHES = "refs/heads/*:refs/branches/*"
_MAX_ERROR_LENGTH = 400


class MissingRef(RunnerError):
    """The repository answered, and has no such branch, tag or commit."""


class RepositoryMirror:
    """The copy of the repository at `address`. `own` is the address of the clone's `remote`."""

    def __init__(
        self, address: RepositoryAddress, remote: Remote, own: RepositoryAddress, token: str | None
    ) -> None:
        self.address = address
        clone = remote.repository
        folder = clone.local_dir / "repositories" / hashlib.sha256(address.url.encode()).hexdigest()[:24]
        self.repository = Repository(folder, folder, environment_for(address, remote, own, token))
        self.repository.env["GIT_DIR"] = str(folder)
        self._object_format = clone.object_format
        self._redactor = Redactor([*remote.secrets(), token or ""])

    def fetch(self, ref: str) -> str:
        """Fetch a branch, tag or commit with its history, and return the commit's id.

        Raises MissingRef, or RunnerError if the repository cannot be read.
        """
        # Each ref is held under a name of its own, so that runs which want different ones do not collide.
        held = f"refs/held/{hashlib.sha256(ref.encode()).hexdigest()[:24]}"
        is_commit = bool(COMMIT_ID.fullmatch(ref))
        repository = self.repository
        with self._locked():
            if is_commit and repository.resolve(f"{held}^{{commit}}") == ref:
                return ref
            result = self._download(f"{ref}:{held}")
            if result.returncode and is_commit and not result.stopped:
                # Some servers give out only what a ref points at now.
                result = self._download(_BRANCHES)
                if not result.returncode:
                    repository.attempt("update-ref", held, ref)
            if result.returncode and b"couldn't find remote ref" not in result.stderr:
                raise RunnerError(f"{self.address.url} cannot be fetched ({self._failure(result)})")
            commit = None if result.returncode else repository.resolve(f"{held}^{{commit}}")
        if commit is None:
            wanted = "default branch" if ref == "HEAD" else f"branch, tag or commit {ref}"
            raise MissingRef(f"{self.address.url} has no {wanted}")
        maintenance.tidy(repository)
        return commit

    def fetch_large_files(self, commit: str) -> dict[str, Path]:
        """Download the commit's Git LFS objects, and return the file that holds each, by its path.

        The repository's own .lfsconfig is not obeyed, since it could name any server.
        """
        listing = self.repository.git("lfs", "ls-files", "--long", commit)
        rows = (row.split(" ", 2) for row in os.fsdecode(listing).split("\n") if row)
        files = {path: lfs.object_file(self.repository, name) for name, _, path in rows}
        if not all(file.is_file() for file in files.values()):
            url = f"file://{self.address.url}" if self.address.is_local else self.address.url
            lfs.download(self.repository, url, commit, self._redactor)
        return files

    def _download(self, refspec: str) -> Finished:
        """Fetch the refs and all tags. A host's brief fault is waited out, as it would use the fire up."""
        for pause in READ_PAUSES:
            time.sleep(pause)
            result = self.repository.transfer(*_FETCH, "--", self.address.url, refspec, _TAGS)
            if not (result.returncode and re.search(TRANSIENT_FAULT.encode(), result.stderr)):
                break
        return result

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other runners out of the copy, and make it if there is none."""
        folder = self.repository.git_dir
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "objects/pack").is_dir():
                self._start_afresh()
            for stale in folder.glob("refs/**/*.lock"):  # A fetch that was killed left these.
                stale.unlink(missing_ok=True)
            self.repository.repair = self._start_afresh
            try:
                yield
            finally:
                self.repository.repair = lambda: None

    def _start_afresh(self) -> None:
        folder = self.repository.git_dir
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        self.repository.git("init", "--bare", "--template=", f"--object-format={self._object_format}")

    def _failure(self, result: Finished) -> str:
        if result.stopped:
            return self.repository.no_answer()
        said = self._redactor.text(" ".join(result.stderr.decode(errors="replace").split()))
        return f"git said: {said[:_MAX_ERROR_LENGTH]}"
