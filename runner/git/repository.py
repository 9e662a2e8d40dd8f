"""Runs git in the local repository, in ways that leave the user's index, hooks and files alone."""

import hashlib
import io
import math
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from runner import process
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.git.cat_file import CAT_FILE, CatFile, OpenTarget
from runner.git.damage import reports_damage
from runner.git.transfer import CommitSizes, StallDeadline, remove_partial_files, trace_pipe, without_progress

LOCAL_SECONDS = 300.0
NETWORK_SECONDS = 60.0
TIMEOUT_VARIABLE = "ROUTINE_GIT_TIMEOUT"
DISK_FULL = "No space left on device|Disk quota exceeded|Out of diskspace"
COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

# Set by a git hook or wrapper, these would point our commands at another repository or index.
_LOCATION_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in ("DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "COMMON_DIR", "NAMESPACE", "PREFIX")
)
# Git would run SSH_ASKPASS to prompt for HTTP passwords too. The others clash with GIT_LITERAL_PATHSPECS.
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
_NEVER_FETCH = ("config", "rev-parse", "symbolic-ref")


class GitError(RunnerError):
    """A git command failed."""


class UnreadableObject(GitError):
    """An object is missing or damaged."""


class Repository:
    """One clone. Git never prompts here, runs no hook, and is stopped if it takes too long."""

    def __init__(self, root: Path, git_dir: Path, env: Mapping[str, str]) -> None:
        self.root = root
        self.git_dir = git_dir  # It is shared by all of the repository's worktrees.
        dropped = _LOCATION_VARIABLES | _UNWANTED_VARIABLES
        self.env = {name: value for name, value in env.items() if name not in dropped}
        self.env |= {**_NEVER_PROMPT, "LC_ALL": "C", "GIT_LITERAL_PATHSPECS": "1"}
        # The Remote sets this, since damaged objects can only come back from there.
        self.repair: Callable[[], None] = lambda: None
        self.commit_sizes = CommitSizes()
        self._reader: CatFile | None = None

    @classmethod
    def find(cls, start: Path, env: Mapping[str, str] = os.environ) -> "Repository":
        """Return the repository that holds the folder `start`. Raises GitError if there is none."""
        located = cls(start, start, env).attempt(
            "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"
        )
        if located.returncode:
            stderr = located.stderr.decode(errors="replace").strip()
            raise GitError(f"{start} is not in a usable Git checkout; run this from one (git said: {stderr})")
        if located.stdout.startswith(
            b"--path-format"
        ):  # An older git prints the option that it does not know.
            raise GitError("this machine's git is too old; install version 2.32 or later")
        root, git_dir = os.fsdecode(located.stdout).splitlines()
        return cls(Path(root), Path(git_dir), env)

    @property
    def local_dir(self) -> Path:
        """The folder where the runner keeps what belongs to this clone alone."""
        return self.git_dir / "routine-runner"

    @property
    def objects_dir(self) -> Path:
        """The folder where new objects are written."""
        return Path(self.env.get("GIT_OBJECT_DIRECTORY") or self.git_dir / "objects")

    @property
    def writes_elsewhere(self) -> bool:
        """Whether new objects go to a temporary folder, in which case no ref may point at them."""
        return "GIT_OBJECT_DIRECTORY" in self.env

    def writing_to(self, folder: Path) -> "Repository":
        """Return the same repository with its new objects in that folder, for when its own disk is full."""
        other = Repository(self.root, self.git_dir, self.env)
        other.env["GIT_OBJECT_DIRECTORY"] = str(folder)
        (folder / "info").mkdir()
        (folder / "info/alternates").write_bytes(bytes(self.objects_dir) + b"\n")
        return other

    @cached_property
    def settings(self) -> list[tuple[str, str]]:
        """Git's configuration as keys and values, where a later one overrides an earlier one.

        Section and key names are in lower case.
        """
        rows = (row.partition("\n") for row in os.fsdecode(self.git("config", "--list", "-z")).split("\0"))
        return [(key, value if has_value else "true") for key, has_value, value in rows if key]

    def setting(self, key: str) -> str | None:
        return next((value for name, value in reversed(self.settings) if name == key), None)

    def is_on(self, key: str) -> bool:
        return (self.setting(key) or "false").lower() not in ("false", "no", "off", "0")

    @cached_property
    def promisor(self) -> str | None:
        """The remote that holds what a partial clone left out. It is None for a full clone."""
        keys = (key for key, _ in self.settings if key.startswith("remote.") and key.endswith(".promisor"))
        named = (key.removeprefix("remote.").removesuffix(".promisor") for key in keys)
        return next(named, self.setting("extensions.partialclone"))

    @cached_property
    def network_seconds(self) -> float:
        """How long the remote may stay silent before git is stopped."""
        text = self.env.get(TIMEOUT_VARIABLE) or str(NETWORK_SECONDS)
        with suppress(ValueError):
            if 0 < float(text) < math.inf:
                return float(text)
        raise RunnerError(f"{TIMEOUT_VARIABLE} is {text!r}; set it to a number of seconds above zero")

    def read_deadline(self) -> Deadline:
        """Return the deadline for a command that reads objects, which a partial clone may have to fetch."""
        if self.promisor:
            return StallDeadline(self.network_seconds, self.objects_dir)
        return Deadline(LOCAL_SECONDS)

    def no_answer(self) -> str:
        """Return the words that tell the user that the remote stayed silent."""
        return f"no answer in {self.network_seconds:g} s ({TIMEOUT_VARIABLE} sets how long to wait)"

    def too_slow(self, command: str) -> GitError:
        """Return the error for a git command that was stopped at its deadline."""
        why = f"this partial clone needs files from the remote: {self.no_answer()}" if self.promisor else None
        return GitError(f"git {command} failed: {why or 'it took too long'}")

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
        seconds: float | None = None,
    ) -> process.Finished:
        """Run git and return its result, even if it failed. `seconds` replaces the usual deadline."""

        def run() -> process.Finished:
            if seconds is None and _command_in(args) not in _NEVER_FETCH:
                deadline = self.read_deadline()
            else:
                deadline = Deadline(LOCAL_SECONDS if seconds is None else seconds)
            full_env = {**self.env, **(env or {})}
            return process.run(_argv(args), cwd=self.root, env=full_env, stdin=stdin, deadline=deadline)

        # `git cat-file` reports a damaged object as missing and exits with 0, so its stderr is always read.
        return self._repairing(run, even_on_success=_command_in(args) == "cat-file")

    def transfer(self, *args: str, stdin: bytes = b"", is_small: bool = False) -> process.Finished:
        """Run a fetch or push for as long as data keeps moving. The arguments must include `--progress`.

        `is_small` says that a push has too little to send for its progress to be worth watching.
        """
        is_push = _command_in(args) == "push"
        # Git shows no progress while it receives a few large objects, or sends what it has buffered for
        # HTTP, but its traces do. The server's keep-alive packets are no sign of movement.
        variable = "GIT_TRACE_CURL" if is_push else "GIT_TRACE_PACKFILE"
        sign = b"=> Send data" if is_push else b""
        # The trace of a push also has all that is received, which is slow where the remote has many refs.
        env = {**self.env, "GIT_TRACE_CURL_NO_DATA": "1"} if is_small else self.env

        def run() -> process.Finished:
            deadline = StallDeadline(self.network_seconds)
            with trace_pipe(deadline, sign) as pipe:
                result = process.run(
                    _argv(args),
                    cwd=self.root,
                    env={**env, variable: f"/dev/fd/{pipe}"},
                    stdin=stdin,
                    deadline=deadline,
                    pass_fds=(pipe,),
                    on_output=deadline.moved,
                )
            return result._replace(stderr=without_progress(result.stderr))

        if is_push:
            return self._repairing(run)
        remove_partial_files(self.objects_dir, self.network_seconds)  # These are from killed runners.
        result = self._repairing(run)
        if result.returncode:
            remove_partial_files(self.objects_dir, 0)
        return result

    def _repairing(
        self, run: Callable[[], process.Finished], even_on_success: bool = False
    ) -> process.Finished:
        """If git meets a damaged object, repair the store and run the command once more."""
        result = run()
        if result.returncode and re.search(DISK_FULL.encode(), result.stderr):
            remove_partial_files(self.objects_dir, 0, "*/tmp_*")  # They would keep the disk full.
        if (result.returncode or even_on_success) and reports_damage(result.stderr):
            self.repair()
            return run()
        return result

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
        """Run git and return its output. Raises GitError if it fails."""
        return self._output_of(_command_in(args), self.attempt(*args, stdin=stdin, env=env))

    def _output_of(self, command: str, result: process.Finished) -> bytes:
        if not result.returncode:
            return result.stdout
        if result.stopped and command not in _NEVER_FETCH:
            raise self.too_slow(command)
        stderr = result.stderr.decode(errors="replace").strip()
        raise GitError(f"git {command} failed: {stderr or 'no answer'}")

    def text(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Run git and return its output as stripped text. Raises GitError if it fails."""
        return os.fsdecode(self.git(*args, stdin=stdin, env=env)).strip()

    def resolve(self, revision: str) -> str | None:
        """Return the object id of a revision, or None if there is no such revision."""
        result = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        return None if result.returncode else result.stdout.decode().strip()

    def merge_base(self, one: str, other: str) -> str | None:
        """Return the last commit that two commits share, or None if this clone has none."""
        result = self.attempt("merge-base", one, other)
        return None if result.returncode else result.stdout.decode().strip()

    def current_branch(self) -> str | None:
        """Return the full name of the branch that is checked out, or None when HEAD is detached."""
        return os.fsdecode(self.attempt("symbolic-ref", "--quiet", "HEAD").stdout).strip() or None

    def read_objects(self, names: Iterable[str]) -> dict[str, bytes]:
        """Return the contents of objects, named by id or as `commit:path`. Missing ones are left out."""
        # A line break would be read as a second name, and shift every answer after it.
        wanted = [name for name in dict.fromkeys(names) if "\n" not in name]
        contents: dict[str, io.BytesIO] = {}

        def open_target(name: str, _size: int) -> IO[bytes]:
            contents[name] = io.BytesIO()
            return contents[name]

        def read_all() -> process.Finished:
            contents.clear()  # An earlier try may have left half an object.
            return self._cat_file(wanted, open_target)

        if wanted:
            self._output_of("cat-file", self._repairing(read_all, even_on_success=True))
        return {name: content.getvalue() for name, content in contents.items()}

    def read_object(self, name: str, limit: int | None = None) -> bytes:
        """Return an object's content. Raises GitError if it is missing, or is over `limit` bytes."""
        content = io.BytesIO()
        self.copy_object(name, content, limit)
        return content.getvalue()

    def copy_object(self, name: str, target: IO[bytes], limit: int | None = None) -> None:
        """Fill an empty stream with an object that must exist. If git cannot read it, repair the clone."""
        sizes: list[int] = []

        def open_target(_name: str, size: int) -> IO[bytes]:
            if limit is not None and size > limit:
                raise GitError(f"the object {name} is over {limit:,} bytes")
            sizes.append(size)
            return target

        def try_to_copy() -> bool:
            sizes.clear()
            result = self._cat_file([name], open_target)
            if result.stopped:
                raise self.too_slow("cat-file")
            return bool(sizes) and not result.returncode

        if try_to_copy():
            return
        self.repair()
        self._reader = None  # A repair may make the whole repository afresh.
        target.seek(0)
        target.truncate()
        if not try_to_copy():
            raise UnreadableObject(f"git cannot read the object {name}; run `git fetch`, then `git fsck`")

    def _cat_file(self, names: Sequence[str], open_target: OpenTarget) -> process.Finished:
        reader = self._reader
        if reader is None or not reader.take():
            reader = CatFile(process.start(_argv(CAT_FILE), self.env, self.root))
            self._reader = reader
        return reader.copy(names, open_target, self.read_deadline)


def _command_in(args: Iterable[str]) -> str:
    return next((word for word in args if word != "-c" and "=" not in word), "")


def _argv(args: Iterable[str]) -> list[str]:
    return ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args]
