"""Lists the remote's refs, fetches commits, and changes several refs at once by compare-and-swap."""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from runner.errors import RunnerError
from runner.git import damage, maintenance
from runner.git.credentials import credentials_in, without_credentials
from runner.git.listing import Listing, list_all, list_some
from runner.git.repository import DISK_FULL, GitError, Repository
from runner.process import Finished
from runner.redact import Redactor

REMOTE_VARIABLE = "ROUTINE_GIT_REMOTE"
UNREACHABLE = "cannot reach the remote"

EVERY_REF = ("",)
RECENT_SECONDS = 10.0
_MAX_REMEMBERED = 20_000
READ_PAUSES = (0.0, 0.5, 2.0)
_RETRY_PAUSES = (0.0, 0.1, 0.3, 0.9, 2.0)
_FETCH = "-c fetch.writeCommitGraph=false fetch --progress --no-tags --no-prune --no-write-fetch-head"
_FETCH += " --no-recurse-submodules --no-auto-gc --refmap= --stdin"
_PUSH = "push --porcelain --progress --no-follow-tags --recurse-submodules=no --no-verify"
_NO_REFS = "refs/routine-runner/none/"
# These patterns match what git says of a failure. They are compiled only when there is one.
_STALE = r"\(stale info\)|cannot lock ref [^;]*(?:but expected|reference already exists)"
_BUSY = r"cannot lock ref|failed to (?:lock|update ref)|\.lock'|transaction failed"
_BROKEN_REF = r"(?:^|; )fatal: bad object (refs/[^\s;]+|HEAD)"
_ANSWERED = r"\[(?:remote )?rejected\]|error: 40[134]\b|Authentication failed|does not support"
TRANSIENT_FAULT = r"error: (?:429|50[0234])\b|Internal Server|Connection reset|Empty reply|not our ref"
# A host reports its own faults in the form of a refusal, and a connection may break in mid-push.
_TRANSIENT_PUSH_FAULT = (
    TRANSIENT_FAULT
    + r"|fatal error in commit_refs|\[remote rejected\] \(failure\)|Internal API (?:unreachable|error)"
    r"|HTTP (?:408|429|50[0234])\b|(?:Connection|Operation) timed out|Could not resolve host"
    r"|Failed to connect|Connection refused|HTTP/2 stream|closed by remote host"
)


class Unreachable(RunnerError):
    """The remote did not answer, or would not let us read."""


class Moved(Unreachable):
    """A commit left the remote after it was listed. Take a new snapshot and try again."""


class RefUpdate(NamedTuple):
    """A change of one ref, which is made only if the ref is still at `old`."""

    ref: str
    old: str | None  # None means that the ref must not exist yet.
    new: str | None  # None deletes the ref.


class Snapshot(NamedTuple):
    """The remote's refs as one listing showed them, each with the id that it points at."""

    default_branch: str  # This is a full ref name.
    refs: Mapping[str, str]
    # The listing asked for the default branch and for these. It says nothing about any other ref.
    prefixes: tuple[str, ...] = EVERY_REF

    def covers(self, prefix: str) -> bool:
        return prefix.startswith(self.prefixes)

    def under(self, prefix: str) -> dict[str, str]:
        assert self.covers(prefix), f"{prefix} was not listed"
        return {ref: target for ref, target in self.refs.items() if ref.startswith(prefix)}

    def after(self, updates: Iterable[RefUpdate]) -> "Snapshot":
        """Return what the listing would have shown with these updates made."""
        refs = dict(self.refs)
        for update in updates:
            if update.new is None:
                refs.pop(update.ref, None)
            elif update.ref == self.default_branch:
                refs["HEAD"] = refs[update.ref] = update.new
            elif self.covers(update.ref):
                refs[update.ref] = update.new
        return self._replace(refs=refs)


class Pushed(NamedTuple):
    """How a push ended."""

    outcome: str  # It is "done", "raced" (a ref was not at `old`) or "refused".
    message: str = ""
    # This is set with "raced" when a reply was lost, so the update may have been made and then overwritten.
    # There is no such doubt on a branch, where later commits descend from ours.
    in_doubt: bool = False
    had_pruning: bool = False  # This is set with "refused" if the push would have pruned some refs.


class Remote:
    """The remote of one clone. It also repairs the clone, since damaged objects can only come from here."""

    def __init__(self, repository: Repository, name: str | None = None) -> None:
        self.repository = repository
        self.followed: str | None = None  # This is a second branch whose history the clone should keep.
        self._given_name = name
        # This is the last snapshot, with the pushes that were made through this object since.
        self.latest: Snapshot | None = None
        self._listed_at = -math.inf
        self._pushed_at = -math.inf
        self._latest_started_at = -math.inf
        self._latest_lock = threading.Lock()
        self._watched: tuple[str, ...] = ()
        self._can_list_some = True
        self._local_commits: frozenset[str] = frozenset()
        self._repair_lock = threading.RLock()
        self._is_repairing = False
        self._repair_marker = repository.local_dir / "damaged/unrepaired"
        repository.repair = self._repair

    @cached_property
    def name(self) -> str:
        """The remote that was asked for, else origin, else the only remote, else the current branch's."""
        keys = (re.fullmatch(r"remote\.(.+)\.url", key) for key, _ in self.repository.settings)
        names = sorted({key[1] for key in keys if key})
        chosen = self._given_name or self.repository.env.get(REMOTE_VARIABLE)
        if not names:
            raise Unreachable("this repository has no remote; add one with `git remote add origin URL`")
        if not chosen and ("origin" in names or len(names) == 1):
            return "origin" if "origin" in names else names[0]
        branch = (self.repository.current_branch() or "").removeprefix("refs/heads/")
        chosen = chosen or self.repository.setting(f"branch.{branch}.remote")
        if chosen is None or chosen not in names:
            raise Unreachable(f"cannot tell which remote to use; set {REMOTE_VARIABLE} to one of {names}")
        return chosen

    @property
    def url(self) -> str:
        """The remote's address without credentials. It is empty if there is no remote."""
        with suppress(Unreachable):
            return without_credentials(self.repository.setting(f"remote.{self.name}.url") or "")
        return ""

    def secrets(self) -> list[str]:
        return credentials_in(self.repository.settings)

    def watch(self, prefixes: Iterable[str]) -> None:
        """Make later snapshots list the refs with these prefixes. Until this is called they list all."""
        with self._latest_lock:
            self._watched = tuple(sorted({*self._watched, *prefixes}))

    def snapshot(self, *more: str) -> Snapshot:
        """List the watched refs and those with `more` prefixes, in one round trip. Raises Unreachable."""
        started = time.monotonic()
        snapshot = self._list((*self._watched, *more) if self._watched else EVERY_REF)
        with self._latest_lock:
            # A slow listing must not replace a later one. Pushes that were built on the later one would be
            # applied to it, and it would then show a state that the remote never had.
            if started < self._latest_started_at:
                return snapshot
            self._latest_started_at = started
            self.latest = snapshot
            # A listing may lack what another thread pushed while it was under way.
            self._listed_at = started if started > self._pushed_at else -math.inf
        return snapshot

    def known(self) -> Snapshot | None:
        """Return the last snapshot with our own pushes applied, unless that is some seconds old.

        Others may have pushed since. Use this only where a compare-and-swap would find that out, or where
        what is missed is picked up by a later tick.
        """
        with self._latest_lock:
            is_recent = time.monotonic() - self._listed_at < RECENT_SECONDS
            if self.latest and is_recent and all(map(self.latest.covers, self._watched)):
                return self.latest
        return None

    def recent(self) -> Snapshot:
        """Return what is `known`, or else a new snapshot."""
        return self.known() or self.snapshot()

    def fetch(self, commits: Iterable[str], soon: Collection[str] = ()) -> None:
        """Fetch these commits with all their files.

        That takes one round trip, or none if the clone has them. `soon` are small commits that the caller
        may want next. They never cause a round trip, but come along on one.
        """
        if self._repair_marker.exists():
            self._repair()
        wanted = set(commits)
        if wanted <= self._local_commits:
            return
        if not self._has_complete(wanted):
            wanted = self._download_and_pin(wanted, self._missing({*soon} - wanted))
            maintenance.tidy(self.repository)
        self.note_here(wanted)

    def read_from_each(self, commits: Iterable[str], path: str) -> dict[str, bytes]:
        """Return the file at this path in each commit that has one. Commits that are not here are fetched."""
        repository = self.repository
        names = {commit: f"{commit}:{path}" for commit in commits}
        # Most commits are here already, but asking a partial clone would make it fetch each one separately.
        found = {} if repository.promisor else repository.read_objects(names.values())
        missing = [commit for commit, name in names.items() if name not in found]
        if missing:
            self.fetch(missing)
            found |= repository.read_objects(names[commit] for commit in missing)
        return {commit: found[name] for commit, name in names.items() if name in found}

    def fetch_default_branch(self, snapshot: Snapshot, soon: Collection[str] = ()) -> str:
        """Fetch the commit that the snapshot's default branch is at, and return its id."""
        commit = snapshot.refs.get(snapshot.default_branch)
        if commit is None:
            raise RunnerError(f"the remote has no {snapshot.default_branch} yet; push a first commit")
        self.fetch([commit], soon)
        return commit

    def note_here(self, commits: set[str]) -> None:
        """Remember that this clone has these commits with all their files, so that `fetch` need not check."""
        remembered = self._local_commits if len(self._local_commits) < _MAX_REMEMBERED else frozenset()
        self._local_commits = remembered | commits

    def deepen(self, commit: str, depth: int) -> None:
        """In a shallow clone, bring that many more commits of the history behind this one."""
        self._fetch_shallow(commit, f"--deepen={depth}")

    def fetch_old_commit(self, commit: str) -> bool:
        """Return whether the clone has a commit of the past. A shallow one fetches it, with no history."""
        if not (self.repository.git_dir / "shallow").exists():
            return self.repository.resolve(f"{commit}^{{commit}}") is not None
        if not self._has_complete({commit}):
            try:
                self._fetch_shallow(commit, "--depth=1")
            except Unreachable:
                return False
        return True

    def _fetch_shallow(self, commit: str, depth_option: str) -> None:
        for pause in _RETRY_PAUSES:
            time.sleep(pause)
            result = self.repository.transfer(
                *_FETCH.split(), depth_option, self.name, stdin=_as_lines([commit])
            )
            if not result.returncode:
                return
            if result.stopped:
                # Git fails at once if another process has this lock, so the fetch that we stopped left it.
                (self.repository.git_dir / "shallow.lock").unlink(missing_ok=True)
            if b"shallow.lock" not in result.stderr and b"shallow file has changed" not in result.stderr:
                break
        raise self._unreachable(result)

    def push(
        self, updates: Sequence[RefUpdate], *, forced: Mapping[str, str] = {}, pruned: Sequence[str] = ()
    ) -> Pushed:
        """Make all of the updates or none. Raises Unreachable if their fate cannot be learned.

        With them, each ref in `forced` is set to its commit whatever it was at, and every ref that starts
        with one of `pruned` is deleted.
        """
        lost_replies = 0
        for pause in _RETRY_PAUSES:
            time.sleep(pause)
            result = (
                self._send(updates, forced, pruned) if updates or forced else Finished(0, b"", b"", False)
            )
            if not result.returncode:
                return self._after_push(updates)
            self._listed_at = -math.inf  # What we knew of the remote may be why the push failed.
            message = self._failure_message(result)
            if re.search(_STALE, message) and not lost_replies:
                return Pushed("raced", message)
            if not re.search(_ANSWERED, message):
                lost_replies += 1
            unwatched = (update.ref for update in updates if not update.ref.startswith(self._watched))
            refs = self.snapshot(*unwatched).refs
            # A push of forced refs alone has nothing to show whether it took effect, so it is sent again.
            if lost_replies and updates and self._was_applied(updates, refs):
                return self._after_push(updates)
            if any(refs.get(update.ref) != update.old for update in updates):
                return Pushed("raced", message, in_doubt=bool(lost_replies))
            if result.stopped:
                raise self._unreachable(result)
            # The same push is safe to send again: its ids and its conditions are the same.
            is_transient = re.search(_BUSY, message) or re.search(_TRANSIENT_PUSH_FAULT, message)
            if not is_transient and (re.search(_ANSWERED, message) or lost_replies > 1):
                break
        if re.search(_TRANSIENT_PUSH_FAULT, message):
            raise self._unreachable(result)
        had_pruning = any(os.fsencode(f":{prefix}") in result.stdout for prefix in pruned)
        # A push that broke off does not say which refs it had.
        return Pushed("refused", message, had_pruning=had_pruning or bool(pruned and lost_replies))

    def push_once(self, updates: Sequence[RefUpdate]) -> str:
        """Send a push that is expected to fail, and return what was said of it, or "" if it worked."""
        result = self._send(updates, forced={}, pruned=())
        return self._failure_message(result) if result.returncode else ""

    def _list(self, prefixes: tuple[str, ...]) -> Snapshot:
        if self._can_list_some and "" not in prefixes:
            listing = self._read(lambda: list_some(self.repository, self.name, prefixes))
            if listing.default_branch:
                return Snapshot(listing.default_branch, listing.refs, prefixes)
            self._can_list_some = False
        listing = self._read(lambda: list_all(self.repository, self.name))
        return Snapshot(listing.default_branch or self._likely_default(listing.refs), listing.refs)

    def _read(self, list_refs: Callable[[], Listing]) -> Listing:
        for pause in READ_PAUSES:
            time.sleep(pause)
            listing = list_refs()
            if not listing.result.returncode:
                return listing
            if not re.search(TRANSIENT_FAULT, self._failure_message(listing.result)):
                break
        raise self._unreachable(listing.result)

    def _send(
        self, updates: Sequence[RefUpdate], forced: Mapping[str, str], pruned: Sequence[str]
    ) -> Finished:
        conditions = [f"--force-with-lease={update.ref}:{update.old or ''}" for update in updates]
        specs = [f"{update.new or ''}:{update.ref}" for update in updates]
        specs += [f"+{commit}:{ref}" for ref, commit in forced.items()]
        # Git deletes each ref that matches a pattern's right side and has no source on its left.
        specs += [f"{_NO_REFS}*:{prefix}*" for prefix in pruned]
        options = ["--atomic"] if len(specs) > 1 else []
        options += ["--prune"] if pruned else []
        no_mirror = ("-c", f"remote.{self.name}.mirror=false")
        old_by_new = {update.new: update.old for update in updates if update.new}
        is_small = self.repository.commit_sizes.is_small_push(old_by_new | dict.fromkeys(forced.values()))
        arguments = (*no_mirror, *_PUSH.split(), *options, *conditions, self.name, *specs)
        return self.repository.transfer(*arguments, is_small=is_small)

    def _after_push(self, updates: Sequence[RefUpdate]) -> Pushed:
        with self._latest_lock:
            self.latest = self.latest.after(updates) if self.latest else None
            self._pushed_at = time.monotonic()
        self.note_here({update.new for update in updates if update.new})
        for update in updates:
            if update.new and update.ref == self.followed:
                maintenance.pin(self.repository, "followed", update.new)
        maintenance.tidy(self.repository)
        return Pushed("done")

    def _was_applied(self, updates: Sequence[RefUpdate], refs: Mapping[str, str]) -> bool:
        """Return whether a push whose reply was lost took effect.

        The push was atomic and its ids are unique, so finding one of them proves all of it.
        """
        written = [(update.new, update) for update in updates if update.new]
        if not written:
            return not any(update.ref in refs for update in updates)
        # Where a ref has moved on since, our commit may be among the ancestors of its tip.
        moved_on = []
        for commit, update in written:
            tip = refs.get(update.ref)
            if tip == commit:
                return True
            if tip and tip != update.old:
                moved_on.append((commit, tip))
        with suppress(Moved):
            self.fetch(tip for _, tip in moved_on)
            for commit, tip in moved_on:
                if not self.repository.attempt("merge-base", "--is-ancestor", commit, tip).returncode:
                    return True
        return False

    def _has_complete(self, commits: set[str]) -> bool:
        """Return whether the clone has these commits with all their files.

        A fetch that was killed, or is still running, leaves a commit without its files.
        """
        if not self.repository.promisor and self._missing(commits):
            return False
        missing = "--missing=allow-any" if self.repository.promisor else "--missing=error"
        walk = ("rev-list", "--objects", "--quiet", missing, "--stdin", "--not", "--all")
        return not self.repository.attempt(*walk, stdin=_as_lines(commits)).returncode

    def _missing(self, commits: set[str]) -> set[str]:
        """Return those of the commits that the clone does not have at all."""
        unknown = commits - self._local_commits
        # Asking a partial clone would make it fetch each one separately.
        if not unknown or self.repository.promisor:
            return unknown
        return unknown - self.repository.read_objects(unknown).keys()

    def _download_and_pin(self, wanted: set[str], companions: set[str]) -> set[str]:
        """Fetch the commits, pin those that are tips of our branches, and return those that have arrived."""
        commits = wanted | companions
        latest = self.latest or Snapshot("", {})
        branches = {"default": latest.default_branch, "followed": self.followed or ""}
        tips = {label: latest.refs[ref] for label, ref in branches.items() if latest.refs.get(ref) in commits}
        result = self._download([*commits, *maintenance.pinning_refspecs(self.repository, tips)])
        if not result.returncode:
            return commits
        # The fetch also fails if all has arrived, and another process has moved or locked a pin.
        if result.stopped or not self._has_complete(wanted):
            self._fetch_by_ref(wanted, result)
        for label, tip in tips.items():
            if tip in wanted:
                maintenance.pin(self.repository, label, tip)
        return wanted

    def _download(self, names: Iterable[str]) -> Finished:
        # `--no-filter` makes a partial clone fetch the new files now, and not in a round trip for each.
        return self.repository.transfer(*_FETCH.split(), "--no-filter", self.name, stdin=_as_lines(names))

    def _fetch_by_ref(self, commits: set[str], result: Finished) -> None:
        """Get the commits another way, after a fetch by their ids has failed with `result`."""
        if result.stopped:
            raise self._unreachable(result)
        # Some servers refuse to give out a commit by its id unless a ref points at it now. So the refs are
        # fetched by name. A branch that has moved on still has the commit in its history.
        listed = self.latest.refs if self.latest else {}
        current = self._list(EVERY_REF).refs
        names = [ref for ref in current if current[ref] in commits or listed.get(ref) in commits]
        if names:
            result = self._download(names)
        if not self._has_complete(commits):
            if commits <= set(current.values()) and result.returncode:
                raise self._unreachable(result)
            if re.search(DISK_FULL, self._failure_message(result)):
                raise self._unreachable(result)
            raise Moved(f"the remote {self.name!r} changed while it was being read; try again")

    def _repair(self) -> None:
        """Move damaged objects aside and fetch them again.

        If the fetch fails, a marker file makes the next command try again.
        """
        with self._repair_lock:
            if self._is_repairing:  # The commands that repair may meet the damage too.
                return
            self._is_repairing = True
            try:
                damaged = damage.find_damaged(self.repository.objects_dir, self.repository.object_format)
                if damaged:
                    self._repair_marker.parent.mkdir(parents=True, exist_ok=True)
                    self._repair_marker.touch()
                    damage.move_aside(damaged, self._repair_marker.parent)
                    self._local_commits = frozenset()
                maintenance.unpin_broken(self.repository)
                if self._repair_marker.exists():
                    self._fetch_again()
                    self._repair_marker.unlink(missing_ok=True)
            finally:
                self._is_repairing = False

    def _fetch_again(self) -> None:
        """Fetch everything afresh, since an ordinary fetch leaves out what this clone's refs point to."""
        snapshot = self._list(EVERY_REF)
        unwanted: tuple[str, ...] = ("HEAD", "refs/pull/", "refs/merge-requests/", "refs/changes/")
        if (self.repository.git_dir / "shallow").exists():
            unwanted += ("refs/heads/", "refs/tags/")
        needed = (snapshot.default_branch, self.followed)
        refs = [ref for ref in snapshot.refs if ref in needed or not ref.startswith(unwanted)]
        tips = {snapshot.refs[ref] for ref in refs}
        result = self.repository.transfer(*_FETCH.split(), "--refetch", self.name, stdin=_as_lines(tips))
        if re.search(_BROKEN_REF, self._failure_message(result)):
            self._repair_marker.unlink(missing_ok=True)  # All has arrived that the remote can give.
            raise self._unreachable(result)
        if result.returncode:
            raise GitError(
                f"damaged objects were moved to {self._repair_marker.parent}, and could not be fetched "
                f"again: {self._failure_message(result)}. If the next try fails too, make a fresh clone"
            )

    def _likely_default(self, refs: Mapping[str, str]) -> str:
        """Guess the default branch of a remote that is empty, or whose HEAD names no branch."""
        branches = [ref for ref in refs if ref.startswith("refs/heads/")]
        branches = [ref for ref in branches if refs[ref] == refs.get("HEAD")] or branches
        current = self.repository.current_branch() or "refs/heads/main"
        usual = (ref for ref in ("refs/heads/main", "refs/heads/master", current) if ref in branches)
        return next(usual, current)

    def _failure_message(self, result: Finished) -> str:
        """Return what git said of a failure, on one line, without its hints or any credentials."""
        if result.stopped:
            return self.repository.no_answer()
        rejections = [row.rpartition(b"\t")[2] for row in result.stdout.split(b"\n") if row.startswith(b"!")]
        rows = (row.decode(errors="replace").strip() for row in [*result.stderr.splitlines(), *rejections])
        noise = ("hint:", "error: failed to push some refs")
        kept = dict.fromkeys(row for row in rows if row not in ("", "remote:") and not row.startswith(noise))
        text = Redactor(self.secrets()).text("; ".join(kept))
        return text if len(text) <= 2000 else f"{text[:1500]} … {text[-500:]}"

    def _unreachable(self, result: Finished) -> Unreachable:
        message = self._failure_message(result)
        broken = re.search(_BROKEN_REF, message)
        if broken:
            return Unreachable(
                f"{broken[1]} in this clone points at a commit that is lost, so git cannot fetch; "
                f"move it with `git update-ref {broken[1]} COMMIT`, or make a fresh clone"
            )
        if re.search(DISK_FULL, message) and "remote: " not in message:
            return Unreachable(
                f"the disk under {self.repository.git_dir} is full; free some space ({message})"
            )
        return Unreachable(f"{UNREACHABLE} {self.name!r}: {message}")


def _as_lines(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\n" for name in names))
