"""The remote: what its refs are, and changing several of them at once by compare-and-swap."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from runner.errors import RunnerError
from runner.git.repository import Repository

NETWORK_SECONDS = 60.0


class Unreachable(RunnerError):
    """The remote did not answer, or would not let us read."""


class Snapshot(NamedTuple):
    default_branch: str  # A full ref name.
    refs: Mapping[str, str]

    def under(self, prefix: str) -> dict[str, str]:
        return {ref: target for ref, target in self.refs.items() if ref.startswith(prefix)}


class RefUpdate(NamedTuple):
    ref: str
    old: str | None  # None: it must not exist yet.
    new: str | None  # None: delete it.


class Pushed(NamedTuple):
    outcome: str  # "done", "raced" (a ref was not at `old`) or "refused".
    message: str = ""


class Remote:
    def __init__(self, repository: Repository, name: str = "origin") -> None:
        self.repository = repository
        self.name = name

    def snapshot(self) -> Snapshot:
        """Every ref, in one round trip."""
        default, refs = "refs/heads/main", {}
        for row in self._read("ls-remote", "--symref", self.name).splitlines():
            target, _, ref = row.partition("\t")
            if not target.startswith("ref: "):
                refs[ref] = target
            elif ref == "HEAD":
                default = target.removeprefix("ref: ")
        return Snapshot(default, refs)

    def fetch(self, commits: Iterable[str]) -> None:
        """Bring these commits here: one round trip, or none if they are here already."""
        if wanted := "".join(f"{commit}\n" for commit in commits).encode():
            rows = self.repository.text("cat-file", "--batch-check", stdin=wanted).splitlines()
            if missing := "".join(f"{row.split()[0]}\n" for row in rows if row.endswith(" missing")):
                options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
                self._read("fetch", *options, "--stdin", self.name, stdin=missing.encode())

    def push(self, updates: Sequence[RefUpdate]) -> Pushed:
        """Make all of the updates or none. Raises Unreachable if their fate cannot be learned."""
        leases = [f"--force-with-lease={update.ref}:{update.old or ''}" for update in updates]
        specs = [f"{update.new or ''}:{update.ref}" for update in updates]
        done = self.repository.attempt(
            "push", "--atomic", "--porcelain", *leases, self.name, *specs, seconds=NETWORK_SECONDS
        )
        if not done.returncode:
            return Pushed("done")
        refs = self.snapshot().refs
        if all(refs.get(update.ref) == update.new for update in updates):
            return Pushed("done")
        raced = any(refs.get(update.ref) != update.old for update in updates)
        return Pushed("raced" if raced else "refused", (done.stdout + done.stderr).decode(errors="replace"))

    def _read(self, *args: str, stdin: bytes = b"") -> str:
        done = self.repository.attempt(*args, stdin=stdin, seconds=NETWORK_SECONDS)
        if done.returncode:
            raise Unreachable(
                f"cannot reach the remote {self.name!r}: {done.stderr.decode(errors='replace')}"
            )
        return done.stdout.decode(errors="replace")
