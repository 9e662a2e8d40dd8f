"""Saves transcripts in this clone and on the remote, finds them by run id, and expires them.

Each attempt has a transcript of its own, since a runner cannot read what an earlier one encrypted. Its name
starts with the run's id, and so with a time.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from runner.atomic import write_private_file
from runner.clock import Clock
from runner.errors import RunnerError
from runner.git.remote import Remote, Unreachable
from runner.state.optional_refs import OptionalRefs
from runner.state.store import Transaction
from runner.transcript.reading import DamagedTranscript, Event, Transcript, parse

_PLAIN = ".jsonl.gz"
_ENCRYPTED = ".jsonl.gz.age"
_TRANSCRIPT_FILE = f"transcript{_ENCRYPTED}"
_READERS_FILE = "readers.txt"
_NAME = re.compile(r"(?P<run_id>\d{8}T\d{6}Z-[0-9a-f]+)\.(?P<attempt>\d+)\.(?P<milliseconds>\d+)")


class NoTranscript(RunnerError):
    """Neither the remote nor this clone has a transcript of the run."""


class SealedTranscript(NamedTuple):
    """One attempt's transcript, compressed, and encrypted if it has readers."""

    name: str
    content: bytes
    readers: Sequence[str]


def attempt_name(run_id: str, attempt: int, now: datetime) -> str:
    """Return the name of an attempt's transcript. A handed-over run keeps its number, so it has the time."""
    return f"{run_id}.{attempt}.{int(now.timestamp() * 1000)}"


class TranscriptStore:
    """The transcripts of one repository. `readers` and `keep_days` must be the default branch's."""

    def __init__(
        self,
        remote: Remote,
        *,
        state_prefix: str,
        readers: Sequence[str],
        keep_days: int,
        env: Mapping[str, str],
        clock: Clock,
    ) -> None:
        self._remote = remote
        self._prefix = f"{state_prefix}transcripts/"
        self._folder = remote.repository.local_dir / "transcripts"
        self._readers = readers
        self._keep_days = keep_days
        self._env = env
        self._clock = clock

    def keep(self, name: str, compressed: bytes) -> SealedTranscript:
        """Encrypt a transcript if it has readers, and write it in this clone if the disk will take it."""
        content = compressed
        if self._readers:
            # Only a fleet with readers needs encryption. Checking their keys has loaded it, before any run.
            from runner.transcript.keys import encrypt

            content = encrypt(compressed, self._readers)
        sealed = SealedTranscript(name, content, self._readers)
        with suppress(OSError):
            write_private_file(self._path(sealed), content)
        return sealed

    def keep_in_clone(self, run_id: str, compressed: bytes) -> bool:
        """Write a transcript that no push may take, and return whether the disk took it.

        It is not encrypted, since whoever made the run may not be one of the readers.
        """
        sealed = SealedTranscript(attempt_name(run_id, 1, self._clock()), compressed, readers=())
        try:
            write_private_file(self._path(sealed), compressed)
        except OSError:
            return False
        return True

    def unsent(self, run_id: str) -> list[SealedTranscript]:
        """Return the run's encrypted transcripts that are still only in this clone."""
        found = []
        for path in self._folder.glob(f"{run_id}.*{_ENCRYPTED}"):
            with suppress(OSError):
                found.append(
                    SealedTranscript(path.name.removesuffix(_ENCRYPTED), path.read_bytes(), self._readers)
                )
        return found

    def add_to_push(self, tx: Transaction, transcripts: Sequence[SealedTranscript]) -> None:
        """Send the encrypted ones with the transaction, which goes without them if they are refused."""
        tx.optional.files_by_ref |= self._files_by_ref(transcripts)

    def push_alone(self, transcripts: Sequence[SealedTranscript]) -> None:
        """Try to send the encrypted ones of an attempt that has no result to push."""
        with suppress(RunnerError, OSError):
            OptionalRefs(self._files_by_ref(transcripts)).push_alone(self._remote)

    def after_push(self, transcripts: Sequence[SealedTranscript], failure: str | None) -> list[str]:
        """Delete this clone's copy of those that the remote now has, or return a message if it has none."""
        if failure:
            return [f"The transcript stays in this clone, as its push to {self._prefix} failed: {failure}"]
        for sealed in transcripts:
            if sealed.readers:
                with suppress(OSError):
                    self._path(sealed).unlink()
        return []

    def expire(self, tx: Transaction) -> None:
        """Delete old transcripts from this clone, and have the transaction's push delete the remote's."""
        starts = starts_before(self._oldest_kept())
        tx.optional.prefixes_to_delete += [self._prefix + start for start in starts]
        self.expire_in_clone()

    def expire_in_clone(self) -> None:
        oldest_kept = self._oldest_kept()
        with suppress(OSError):
            for name in os.listdir(self._folder):  # noqa: PTH208
                if _NAME.match(name) and name < oldest_kept:
                    (self._folder / name).unlink(missing_ok=True)

    def load(self, run_id: str, *, local: bool = False) -> Transcript:
        """Return a run's transcript, from the remote and this clone, or with `local` from this clone alone.

        Raises NoTranscript, KeyNeeded or DamagedTranscript.
        """
        attempts: dict[str, Path | str] = {}
        in_clone = {path.name.partition(_PLAIN)[0]: path for path in self._folder.glob(f"*{_PLAIN}*")}
        in_clone = {name: path for name, path in in_clone.items() if _is_of_run(name, run_id)}
        try:
            attempts |= {} if local else self._on_remote(run_id)
        except Unreachable:
            if not in_clone:
                raise
        # A copy is written here before each push, so it is never older than the remote's.
        attempts |= in_clone
        if not attempts:
            raise NoTranscript(self._why_missing(run_id))
        events: list[Event] = []
        for name in sorted(attempts, key=lambda name: [int(part) for part in name.split(".")[1:]]):
            place = attempts[name]
            events += self._read_file(place) if isinstance(place, Path) else self._read_commit(name, place)
        return Transcript(events)

    def _oldest_kept(self) -> str:
        return f"{(self._clock() - timedelta(days=self._keep_days)).astimezone(UTC):%Y%m%dT%H}"

    def _files_by_ref(self, transcripts: Sequence[SealedTranscript]) -> dict[str, Mapping[str, bytes]]:
        files: dict[str, Mapping[str, bytes]] = {}
        for sealed in transcripts:
            if sealed.readers:
                readers = "".join(f"{reader}\n" for reader in sealed.readers).encode()
                files[self._prefix + sealed.name] = {_TRANSCRIPT_FILE: sealed.content, _READERS_FILE: readers}
        return files

    def _on_remote(self, run_id: str) -> dict[str, str]:
        """Fetch the run's transcripts, and return their commits by name."""
        start = f"{self._prefix}{run_id}."
        refs = self._remote.snapshot(start).under(start)
        commits = {ref.removeprefix(self._prefix): commit for ref, commit in refs.items()}
        commits = {name: commit for name, commit in commits.items() if _is_of_run(name, run_id)}
        self._remote.fetch(commits.values())
        return commits

    def _read_commit(self, name: str, commit: str) -> list[Event]:
        ref = self._prefix + name
        transcript_object = f"{commit}:{_TRANSCRIPT_FILE}"
        readers_object = f"{commit}:{_READERS_FILE}"
        found = self._remote.repository.read_objects([transcript_object, readers_object])
        if transcript_object not in found:
            raise DamagedTranscript(ref, f"it has no {_TRANSCRIPT_FILE}")
        readers = found.get(readers_object, b"").decode(errors="replace").splitlines()
        return parse(self._decrypt(found[transcript_object], readers, ref), ref)

    def _read_file(self, path: Path) -> list[Event]:
        content = path.read_bytes()
        if path.name.endswith(_ENCRYPTED):
            content = self._decrypt(content, self._readers, str(path))
        return parse(content, str(path))

    def _decrypt(self, content: bytes, readers: Sequence[str], where: str) -> bytes:
        from runner.transcript.keys import decrypt  # See `keep`.

        return decrypt(content, readers, self._env, where)

    def _path(self, sealed: SealedTranscript) -> Path:
        return self._folder / (sealed.name + (_ENCRYPTED if sealed.readers else _PLAIN))

    def _why_missing(self, run_id: str) -> str:
        message = (
            f"there is no transcript of run {run_id}. One is kept for {self._keep_days} days "
            "(transcripts.keepDays), and a fire that never started has none"
        )
        if self._readers:
            return message
        return (
            f"{message}. With no transcripts.readers it stays in the clone where the run was made; "
            "`routine init` adds a reader"
        )


def starts_before(limit: str) -> list[str]:
    """Return the ways in which a name of the same shape can start, if it is to sort before `limit`.

    For "2026" those are 0, 1, 200, 201 and 2020 to 2025. They let git delete old refs by pattern, with no
    need to list them first.
    """
    starts = []
    for position, character in enumerate(limit):
        if character.isdigit():
            starts += [f"{limit[:position]}{digit}" for digit in range(int(character))]
    return starts


def _is_of_run(name: str, run_id: str) -> bool:
    parts = _NAME.fullmatch(name)
    return parts is not None and parts["run_id"] == run_id
