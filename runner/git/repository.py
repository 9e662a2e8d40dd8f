"""The local repository, reached through plumbing that leaves the user's index, hooks and files alone."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Mapping
from functools import cached_property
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
# Git asks the SSH_ASKPASS dialog for HTTP passwords too. The others clash with literal pathspecs.
_UNWANTED_VARIABLES = frozenset(
    ("SSH_ASKPASS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS")
)
_NEVER_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never"}
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "credential.interactive=false",
    "maintenance.auto=false",
    "protocol.version=2",
)


class GitError(RunnerError):
    """A git command failed."""


class Repository:
    def __init__(self, root: Path, git_dir: Path, env: Mapping[str, str]) -> None:
        self.root = root
        self.git_dir = git_dir  # Shared by all of the repository's worktrees.
        dropped = _LOCATION_VARIABLES | _UNWANTED_VARIABLES
        self.env = {name: value for name, value in env.items() if name not in dropped}
        self.env |= {**_NEVER_PROMPT, "LC_ALL": "C", "GIT_LITERAL_PATHSPECS": "1"}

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

    @cached_property
    def settings(self) -> list[tuple[str, str]]:
        """Git's configuration, weakest first. Section and key names are in lower case."""
        rows = (row.partition("\n") for row in os.fsdecode(self.git("config", "--list", "-z")).split("\0"))
        return [(key, value if has_value else "true") for key, has_value, value in rows if key]

    def setting(self, key: str) -> str | None:
        return next((value for name, value in reversed(self.settings) if name == key), None)

    def is_on(self, key: str) -> bool:
        return (self.setting(key) or "false").lower() not in ("false", "no", "off", "0")

    @cached_property
    def object_format(self) -> str:
        return self.setting("extensions.objectformat") or "sha1"

    def blob_id(self, content: bytes) -> str:
        return self.object_id("blob", content)

    def object_id(self, kind: str, content: bytes) -> str:
        digest = hashlib.new(self.object_format, f"{kind} {len(content)}\0".encode())
        digest.update(content)
        return digest.hexdigest()

    def attempt(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        seconds: float = LOCAL_SECONDS,
    ) -> process.Finished:
        return process.run(
            _argv(args),
            cwd=self.root,
            env={**self.env, **(env or {})},
            stdin=stdin,
            deadline=Deadline(seconds),
        )

    def start(self, *args: str, pipes: int = subprocess.PIPE) -> subprocess.Popen[bytes]:
        """Start git and leave it running. The caller waits for it."""
        return subprocess.Popen(
            _argv(args),
            cwd=self.root,
            env=self.env,
            stdin=pipes,
            stdout=pipes,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def git(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        done = self.attempt(*args, stdin=stdin, env=env)
        if done.returncode:
            command = next(word for word in args if word != "-c" and "=" not in word)
            said = "it took too long" if done.stopped else done.stderr.decode(errors="replace").strip()
            raise GitError(f"git {command} failed: {said}")
        return done.stdout

    def text(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.git(*args, stdin=stdin, env=env)).strip()

    def resolve(self, revision: str) -> str | None:
        """The object id of a revision, or None if there is no such thing."""
        done = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        return None if done.returncode else done.stdout.decode().strip()

    def current_branch(self) -> str | None:
        """The full name of the branch that is checked out. None when HEAD is detached."""
        return os.fsdecode(self.attempt("symbolic-ref", "--quiet", "HEAD").stdout).strip() or None

    def read_objects(self, names: Iterable[str]) -> dict[str, bytes]:
        """The contents of objects, named by id or as `commit:path`. Missing ones are left out."""
        # A line break would be read as a second name, and shift every answer after it.
        wanted = [name for name in dict.fromkeys(names) if "\n" not in name]
        if not wanted:
            return {}
        output = self.git("cat-file", "--batch", "--buffer", stdin=os.fsencode("\n".join(wanted) + "\n"))
        found, at = {}, 0
        for name in wanted:
            end = output.index(b"\n", at)
            size = output[at:end].rpartition(b" ")[2]
            at = end + 1
            if size.isdigit():
                found[name] = output[at : at + int(size)]
                at += int(size) + 1
        return found


def _argv(args: Iterable[str]) -> list[str]:
    return ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args]
