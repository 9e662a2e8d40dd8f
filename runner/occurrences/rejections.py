"""Keeps a flood of rejected fires from becoming a flood of posts and commits.

Each rejected fire still gets its own line. The first line is landed and posted at once. The repeats stay
parked on the remote, which is safe, and later land together.
"""

from dataclasses import dataclass, field, replace

from runner.clock import iso
from runner.git.remote import Snapshot
from runner.ledger.entry import Entry
from runner.ledger.ledger import Ledger
from runner.ledger.pending import age_of
from runner.ledger.submission import Submission
from runner.state.records import StateRecord, to_document
from runner.state.store import Transaction

QUIET_SECONDS = 5
MAX_WAIT_SECONDS = 60
_PREFIX = "rejected/"
# Granting a lease deletes the document under _PREFIX. A trust spec is checked only after the lease is
# granted, so rejected specs are noted in a separate document.
_SPEC_PREFIX = "rejected-spec/"


@dataclass
class PostedRejections(StateRecord):
    """The kinds of rejection that were posted for one routine on one UTC day."""

    day: str = ""
    remedies: list[str] = field(default_factory=list)


def note_if_news(tx: Transaction, entry: Entry, remedy: str) -> bool:
    """Note a rejection. Return whether it is the first with that remedy today, or since the last run."""
    return _note_if_first(tx, _key(tx, entry.routine), entry, remedy)


def note_if_repeated_spec(tx: Transaction, entry: Entry) -> bool:
    """Note a run's result, and return whether it is one more rejected trust spec.

    It is if another was rejected today, and the routine has not run since. The sender of a spec chooses the
    words of its reason, so all reasons count as one.
    """
    key = _SPEC_PREFIX + tx.names.first(entry.routine)
    if entry.outcome != "rejected":
        tx.delete(key)
        return False
    return not _note_if_first(tx, key, entry, "trust spec")


def _note_if_first(tx: Transaction, key: str, entry: Entry, remedy: str) -> bool:
    day = iso(entry.ts)[:10]
    stored = tx.read(key, PostedRejections) or PostedRejections()
    posted = stored.remedies if stored.day == day else []
    if remedy in posted:
        return False
    tx.put(key, to_document(replace(stored, day=day, remedies=[*posted, remedy])))
    return True


def forget(tx: Transaction, name: str) -> None:
    """Note that the routine runs again, so that its next rejection is posted."""
    tx.delete(_key(tx, name))


def lines_to_land_now(tx: Transaction) -> list[Submission]:
    """Return the transaction's lines, or none if they are all repeated rejections, which can stay parked."""
    has_news = any(key.startswith(_PREFIX) for key in tx.changed)
    if not has_news and all(_may_stay_parked(submission.entry) for submission in tx.submissions):
        return []
    return tx.submissions


def is_flooding(ledger: Ledger, snapshot: Snapshot) -> bool:
    """Return whether only rejections are parked, and more of them are likely to follow."""
    if not any(age_of(ref) <= QUIET_SECONDS for ref in ledger.parked_refs(snapshot)):
        return False
    if not all(map(_may_stay_parked, ledger.parked_entries(snapshot))):
        return False
    # Reading the entries has left out any batch that is damaged, and so would be the oldest for ever.
    return all(age_of(ref) <= MAX_WAIT_SECONDS for ref in ledger.parked_refs(snapshot))


def has_parked_repeats(ledger: Ledger, snapshot: Snapshot) -> bool:
    return any(map(_may_stay_parked, ledger.parked_entries(snapshot)))


def _may_stay_parked(entry: Entry) -> bool:
    """Return whether the line may stay parked. That of a run by hand may not, since no tick may follow."""
    return entry.outcome == "rejected" and entry.trigger != "manual"


def _key(tx: Transaction, name: str) -> str:
    return _PREFIX + tx.names.first(name)
