"""Stores small JSON documents on the remote, one on each ref, and changes several at once.

A transaction reads the documents from one snapshot of the remote's refs. Its changes go out in one atomic
push, which fails if anyone else has changed one of the same documents since.
"""

import hashlib
import json
import random
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote

from runner.clock import Deadline
from runner.errors import RunnerError
from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.remote import RefUpdate, Remote, Snapshot, Unreachable
from runner.ledger.submission import Submission
from runner.renames import Renames
from runner.state.locks import lock_documents
from runner.state.optional_refs import OptionalRefs
from runner.state.records import R, from_document
from runner.state.tries import TransactionTry

T = TypeVar("T")
Document = dict[str, Any]
# This turns ledger lines into ref updates, which save them in the transaction's own push.
SaveLines = Callable[[Sequence[Submission], Snapshot], Sequence[RefUpdate]]

VERSION = 1
_FILE = "state.json"
# Most servers keep a ref as a file, whose name cannot be much longer than this.
_MAX_NAME_LENGTH = 180
_WRITES_REMEMBERED = 32
_MAX_RACES = 100
_MAX_FAILURES = 3


class Refused(RunnerError):
    """The remote answered, and would not take the change."""


class UnreadableState(RunnerError):
    """One document is damaged, or is in a newer format. It stops only what it belongs to."""

    def __init__(self, message: str, *, is_newer: bool = False) -> None:
        super().__init__(message)
        self.is_newer = is_newer


class _Stored(NamedTuple):
    key: str
    document: Document
    # These are the ids of the last transactions that wrote it. They show whether an unanswered push applied.
    writes: Sequence[str]
    # This is all of state.json, which wraps the document. It is kept so that unknown keys are written back.
    envelope: Mapping[str, Any] = {}
    error: UnreadableState | None = None


class Transaction:
    """The documents as one snapshot has them, and changes to them.

    The push compares only the documents that are put or deleted. One that is just read may have changed by
    then. A transaction that is only read from and never pushed is called a view.
    """

    def __init__(self, remote: Remote, root: str, snapshot: Snapshot, names: Renames) -> None:
        self.names = names
        self.id = secrets.token_hex(6)
        self.snapshot = snapshot
        self.submissions: list[Submission] = []
        self.optional = OptionalRefs()
        self.this_try = TransactionTry()
        # This says, by key, why `read_all` left a document out.
        self.unreadable: dict[str, str] = {}
        self._remote = remote
        self._root = root
        self._stored_by_ref: dict[str, _Stored] = {}
        self._changes: dict[str, Document | None] = {}
        self._attachments: dict[str, Mapping[str, bytes]] = {}
        self._landing: Sequence[RefUpdate] = ()
        self._landed_count = 0

    def get(self, key: str) -> Document | None:
        if key in self._changes:
            return self._changes[key]
        stored = self._stored(key)
        if stored and stored.error:
            raise stored.error
        return stored.document if stored else None

    def has(self, key: str) -> bool:
        """Return whether there is such a document, readable or not."""
        if key in self._changes:
            return self._changes[key] is not None
        return self._ref(key) in self.snapshot.refs

    def read(self, key: str, kind: type[R]) -> R | None:
        """Return the document as that dataclass. Raises UnreadableState if it does not fit."""
        document = self.get(key)
        try:
            return None if document is None else from_document(kind, document)
        except ValueError as error:
            raise self._damaged(self._ref(key), str(error)) from None

    def read_all(self, prefix: str, kind: type[R]) -> dict[str, R]:
        """Return the documents whose keys have this prefix. A damaged one is noted in `unreadable`."""
        records = {}
        for key in self.keys(prefix):
            try:
                record = self.read(key, kind)
            except UnreadableState as error:
                self.unreadable[key] = str(error)
                continue
            if record:
                records[key] = record
        return records

    def keys(self, prefix: str) -> list[str]:
        """Return the keys that have this prefix. This fetches their documents."""
        refs = self.snapshot.under(self._root + _escape_ref(prefix)[:_MAX_NAME_LENGTH])
        self._load(refs)
        keys = dict.fromkeys([*(self._stored_by_ref[ref].key for ref in refs), *self._changes])
        return [key for key in keys if key.startswith(prefix) and self._changes.get(key, {}) is not None]

    def has_any(self, prefix: str) -> bool:
        """Return whether the snapshot has a key with this prefix. This fetches nothing."""
        return bool(self.snapshot.under(self._root + _escape_ref(prefix)))

    def preload(self, keys: Iterable[str]) -> None:
        """Fetch these documents now in one round trip, instead of one by one as they are read."""
        self._load(map(self._ref, keys))

    def attachments(self, key: str, names: Iterable[str]) -> dict[str, bytes]:
        """Return the named files that are stored beside a document."""
        commit = self.snapshot.refs[self._ref(key)]
        self._remote.fetch([commit])
        found = self._remote.repository.read_objects(f"{commit}:{name}" for name in names)
        return {name.partition(":")[2]: content for name, content in found.items()}

    def put(self, key: str, document: Mapping[str, Any], attachments: Mapping[str, bytes] = {}) -> None:
        self._changes[key] = dict(document)
        self._attachments[key] = attachments

    def delete(self, key: str) -> None:
        if self._ref(key) in self.snapshot.refs:
            self._changes[key] = None
        else:
            self._changes.pop(key, None)

    def add_line(self, submission: Submission) -> None:
        """Add a ledger line that is saved if, and only if, these changes are."""
        self.submissions.append(submission)

    def land_lines(self, updates: Sequence[RefUpdate]) -> None:
        """Push these updates too, which put the lines so far on the ledger's branch.

        From here on, the transaction's snapshot shows the remote as it will be with those lines landed.
        """
        self._landing = updates
        self._landed_count = len(self.submissions)
        self.snapshot = self.snapshot.after(updates)

    @property
    def changed(self) -> list[str]:
        return list(self._changes)

    def updates(self, save_lines: SaveLines | None = None) -> list[RefUpdate]:
        """Return the ref updates to push. Each commit has no parent, so that a ref's history never grows."""
        keys = self._written_keys()
        self.preload(keys)
        commits = write_commits(self._remote.repository, [*map(self._commit, keys), *self.optional.commits()])
        new_commits = dict(zip(keys, commits, strict=False))
        self.optional.commit_ids = commits[len(keys) :]
        updates = []
        for key in self._changes:
            ref = self._ref(key)
            updates.append(RefUpdate(ref, old=self.snapshot.refs.get(ref), new=new_commits.get(key)))
        unlanded = self.submissions[self._landed_count :]
        if unlanded:
            assert save_lines, "a transaction that records ledger lines must be given save_lines"
            updates += save_lines(unlanded, self.snapshot)
        return [*updates, *self._landing]

    def contains_write_of(self, earlier: "Transaction") -> bool:
        """Return whether the earlier transaction took effect, whatever its push answered."""
        keys = earlier._written_keys()
        self.preload(keys)
        documents = map(self._stored, keys)
        return any(stored and earlier.id in stored.writes for stored in documents)

    def _written_keys(self) -> list[str]:
        return [key for key, document in self._changes.items() if document is not None]

    def _commit(self, key: str) -> NewCommit:
        before = self._stored(key)
        writes = [*(before.writes if before else ()), self.id][-_WRITES_REMEMBERED:]
        if before and before.error and before.error.is_newer:
            raise before.error
        envelope = {"v": VERSION, "key": key, "document": self._changes[key], "writes": writes}
        content = json.dumps({**before.envelope, **envelope} if before else envelope)
        files = {**self._attachments[key], _FILE: content.encode()}
        return NewCommit(None, "Update routine state", {name: Blob(data) for name, data in files.items()})

    def _ref(self, key: str) -> str:
        name = _escape_ref(key)
        if len(name) > _MAX_NAME_LENGTH:
            name = f"{name[:_MAX_NAME_LENGTH]}+{hashlib.sha256(name.encode()).hexdigest()[:32]}"
        return self._root + name

    def _stored(self, key: str) -> _Stored | None:
        ref = self._ref(key)
        self._load([ref])
        return self._stored_by_ref.get(ref)

    def _load(self, refs: Iterable[str]) -> None:
        known = self.snapshot.refs
        commits = {ref: known[ref] for ref in refs if ref in known and ref not in self._stored_by_ref}
        if not commits:
            return
        found = self._remote.read_from_each(commits.values(), _FILE)
        for ref, commit in commits.items():
            try:
                self._stored_by_ref[ref] = self._decode(ref, found.get(commit, b""))
            except UnreadableState as error:
                self._stored_by_ref[ref] = _Stored(unquote(ref.removeprefix(self._root)), {}, (), error=error)

    def _decode(self, ref: str, content: bytes) -> _Stored:
        try:
            envelope = json.loads(content)
        except (ValueError, RecursionError):
            raise self._damaged(ref, f"it has no {_FILE} that holds JSON") from None
        match envelope:
            case {"v": int(version)} if version > VERSION:
                message = f"{ref} was written by a newer routine-runner; upgrade this one"
                raise UnreadableState(message, is_newer=True)
            case {"v": int(), "key": str(key), "document": dict(document), "writes": list(writes)}:
                return _Stored(key, document, writes, envelope)
        raise self._damaged(ref, f"its {_FILE} lacks v, key, document or writes")

    def _damaged(self, ref: str, cause: str) -> UnreadableState:
        remedy = f"remove it with `git push {self._remote.name} :{ref}`"
        return UnreadableState(f"{ref} is damaged ({cause}); {remedy}")


class Store:
    """Opens transactions on the documents under one prefix of the remote's refs."""

    def __init__(self, remote: Remote, prefix: str, names: Renames | None = None) -> None:
        self._remote = remote
        self._names = names or Renames()
        self._root = f"{prefix}state/"

    def view(self, snapshot: Snapshot | None = None) -> Transaction:
        """Return the documents as the snapshot has them, or as the remote has them now."""
        return Transaction(self._remote, self._root, snapshot or self._remote.snapshot(), self._names)

    def transact(
        self,
        change: Callable[[Transaction], T],
        save_lines: SaveLines | None = None,
        outage: Deadline | None = None,
        *,
        from_known: bool = False,
    ) -> T:
        """Apply `change` once, atomically. It is called again, on newer documents, after each lost race.

        An unreachable remote is tried a few times, or until `outage` ends. With `from_known`, the first try
        saves a round trip by starting from what `Remote.known` has.
        """
        tried: list[tuple[Transaction, T]] = []
        result = self._try_until_saved(change, tried, save_lines, outage, from_known)
        for tx, _ in tried:
            tx.this_try.run_actions_if_saved()
        return result

    def _try_until_saved(
        self,
        change: Callable[[Transaction], T],
        tried: list[tuple[Transaction, T]],
        save_lines: SaveLines | None,
        outage: Deadline | None,
        from_known: bool,
    ) -> T:
        """Do the work of `transact`, and add each try that was pushed to `tried`."""
        races = 0
        failures = 0
        while races < _MAX_RACES:
            started = time.monotonic()
            try:
                early = self._run_on_known(change) if from_known and not (races or failures) else None
                tx, result = early or self._run_change(change, tried)
                with lock_documents(self._remote, tx.changed if tx else ()) as waited:
                    if waited:
                        started = time.monotonic()
                        tx, result = self._run_change(change, tried)
                    if tx is None:
                        return result
                    tried.append((tx, result))
                    if self._push(tx, save_lines):
                        tx.this_try.is_saved = True
                        return result
                races += 1
                failures = 0
            except (Unreachable, Refused) as error:
                failures += 1
                if failures >= _MAX_FAILURES:
                    is_outage = isinstance(error, Unreachable)
                    if not (is_outage and outage and outage.sleep(min(failures / 2, 10.0))):
                        raise
            # The wait grows with what a try costs and with the races lost, so that many writers spread out.
            try_seconds = time.monotonic() - started
            time.sleep(random.uniform(0, min(5.0, try_seconds * (races + 1))))
        raise RunnerError(f"other writers changed {self._root} first, {races} times in a row; try again")

    def _run_on_known(self, change: Callable[[Transaction], T]) -> tuple[Transaction, T] | None:
        """Run `change` on what is known of the remote. Return None unless that gives something to push.

        Only the push proves that the documents were current. So no other answer counts, not even an error.
        """
        snapshot = self._remote.known()
        if snapshot is None:
            return None
        tx = self.view(snapshot)
        try:
            result = change(tx)
        except RunnerError:
            return None
        return (tx, result) if tx.changed else None

    def _run_change(
        self, change: Callable[[Transaction], T], tried: Sequence[tuple[Transaction, T]]
    ) -> tuple[Transaction | None, T]:
        """Run `change` on the newest documents, and return its transaction and its result.

        If an earlier try turns out to have taken effect, return None and that try's result instead.
        """
        tx = self.view()
        for earlier, result in tried:
            if tx.contains_write_of(earlier):
                earlier.this_try.is_saved = True
                return None, result
        result = change(tx)
        if sum(earlier.this_try.was_unanswered for earlier, _ in tried) >= _MAX_FAILURES - 1:
            tx.optional.drop_if_large()
        return tx, result

    def _push(self, tx: Transaction, save_lines: SaveLines | None) -> bool:
        """Push the transaction. Return False if another writer changed one of its documents first."""
        updates = tx.updates(save_lines)
        if not updates:
            return True
        try:
            pushed = tx.optional.push_with(self._remote, updates)
        except Unreachable:
            tx.this_try.was_unanswered = True
            raise
        if pushed.outcome == "refused":
            raise Refused(
                f"the remote refuses pushes to {self._root}, where leases and queues are kept; allow them, "
                f"or set statePrefix to refs that it accepts. It said: {pushed.message.strip()}"
            )
        return pushed.outcome == "done"


@lru_cache(maxsize=16384)
def _escape_ref(key: str) -> str:
    """Escape all slashes but the first, since git cannot have both the refs `team` and `team/daily`."""
    parts = (quote(part, safe="", errors="surrogatepass") for part in key.split("/", 1))
    return "/".join(parts).replace(".", "%2E").replace("~", "%7E")
