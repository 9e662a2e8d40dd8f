"""The local repository, reached through plumbing that leaves the user's index, hooks and files alone."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from runner import process
from runner.clock import Deadline
from runner.errors import RunnerError

LOCAL_SECONDS = 300.0

# Set by a git hook or wrapper, these would point our commands at another repository or index.
_LOCATION_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in ("DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "COMMON_DIR", "NAMESPACE", "PREFIX")
)
_NEVER_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never"}
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")


class GitError(RunnerError):
    """A git command failed."""


class Repository:
    def __init__(self, root: Path, git_dir: Path, env: Mapping[str, str]) -> None:
        self.root = root
        self.git_dir = git_dir  # Shared by all of the repository's worktrees.
        self._env = {name: value for name, value in env.items() if name not in _LOCATION_VARIABLES}
        self._env |= {**_NEVER_PROMPT, "LC_ALL": "C", "GIT_LITERAL_PATHSPECS": "1"}

    @classmethod
    def find(cls, start: Path, env: Mapping[str, str] = os.environ) -> "Repository":
        found = cls(start, start, env).attempt(
            "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"
        )
        if found.returncode:
            said = found.stderr.decode(errors="replace").strip()
            raise GitError(f"{start} is not in a usable Git checkout; run this from one (git said: {said})")
        root, git_dir = os.fsdecode(found.stdout).splitlines()
        return cls(Path(root), Path(git_dir), env)

    @property
    def local_dir(self) -> Path:
        """Where the runner keeps what belongs to this clone alone."""
        return self.git_dir / "routine-runner"

    def attempt(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        seconds: float = LOCAL_SECONDS,
    ) -> process.Finished:
        argv = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args]
        return process.run(
            argv, cwd=self.root, env={**self._env, **(env or {})}, stdin=stdin, deadline=Deadline(seconds)
        )

    def git(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        done = self.attempt(*args, stdin=stdin, env=env)
        if done.returncode:
            raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def text(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.git(*args, stdin=stdin, env=env)).strip()

    def resolve(self, revision: str) -> str | None:
        """The object id of a revision, or None if there is no such thing."""
        done = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        return None if done.returncode else done.stdout.decode().strip()

    def read_objects(self, names: Iterable[str]) -> dict[str, bytes]:
        """The contents of objects, named by id or as `commit:path`. Missing ones are left out."""
        wanted = list(dict.fromkeys(names))
        if not wanted:
            return {}
        output = self.git("cat-file", "--batch", stdin=os.fsencode("\n".join(wanted) + "\n"))
        found, at = {}, 0
        for name in wanted:
            end = output.index(b"\n", at)
            size = output[at:end].rpartition(b" ")[2]
            at = end + 1
            if size.isdigit():
                found[name] = output[at : at + int(size)]
                at += int(size) + 1
        return found
