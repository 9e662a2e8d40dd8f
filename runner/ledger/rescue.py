"""What a writer does when the remote says no, so that one entry or file never holds back the others."""

import re
from collections.abc import Iterator, Mapping, Sequence

from runner.git.commits import Blob
from runner.git.remote import Remote
from runner.ledger import refusal
from runner.ledger.branch import moved_aside
from runner.ledger.landing import Landing
from runner.ledger.layout import Layout
from runner.ledger.parcel import Parcel
from runner.ledger.parking import Parking

# The remote has said that the branch is the trouble, so no smaller push can do better.
_BRANCH_RULE = re.compile(r"protected branch|through a pull request|error: 40[13]\b", re.IGNORECASE)
_MOST_HOPELESS = 2


class Rescue:
    def __init__(self, remote: Remote, parking: Parking, landing: Landing) -> None:
        self._git_dir = remote.repository.git_dir
        self._refused_dir = remote.repository.local_dir / "refused"
        self._parking = parking
        self._landing = landing
        self._screened: dict[str, Parcel | None] = {}

    @property
    def _layout(self) -> Layout:
        assert self._landing.layout
        return self._landing.layout

    def land_apart(self, said: str) -> bool:
        """Land the refused parcels one by one, ours first. False if the branch would not take one of them."""
        landing, hopeless = self._landing, 0
        if _BRANCH_RULE.search(said):
            return False
        # Newest first, so that an old entry which can never land does not use up the tries.
        for parcel in sorted(landing.pending, key=lambda p: (p in landing.own, p.entry.ts), reverse=True):
            if not self._land_somehow(parcel) and (hopeless := hopeless + 1) >= _MOST_HOPELESS:
                break
        return not hopeless

    def park(self) -> str | None:
        """Park on the remote all that is not there yet. Returns what it said, if it refused."""
        landing = self._landing
        local = [parcel for bay in landing.bays if not bay.commit for parcel in bay.load.parcels]
        for parcel in (*landing.own, *local):
            if parcel.line_id not in landing.parked and parcel.line_id not in landing.receipts:
                pushed = landing.park([parcel], given_up=True)
                if pushed.outcome == "refused" and (screened := self._screen(parcel)):
                    pushed = landing.park([screened], given_up=True)
                if pushed.outcome == "refused":
                    return pushed.message
        return None

    def _land_somehow(self, parcel: Parcel) -> bool:
        if any(self._landing.land(only=form) is None for form in self._forms(parcel)):
            return True
        if not (files := refusal.cargo(parcel.submission, self._layout)):
            return False
        # The line alone. Its files stay on a ref if the remote has them, and else in this clone.
        bays = [bay for bay in self._landing.bays if bay.commit and _holds(bay.load.parcels, parcel)]
        keeping = [self._parking.keeping(bay, parcel.line_id) for bay in bays[:1]]
        place = keeping[0].ref if keeping else self._keep(parcel, files)
        bare = parcel._replace(
            submission=refusal.without(parcel.submission, self._layout, list(files), place)
        )
        return self._landing.land(only=bare, also=keeping) is None

    def _forms(self, parcel: Parcel) -> Iterator[Parcel]:
        """The parcel whole, then with less and less at its own paths."""
        yield parcel
        if parcel.line_id not in self._landing.parked and (screened := self._screen(parcel)):
            yield (parcel := screened)
        if files := parcel.submission.files:
            reason = "the ledger branch refused them at their own paths"
            yield parcel._replace(submission=moved_aside(parcel.submission, files, reason))

    def _screen(self, parcel: Parcel) -> Parcel | None:
        """The parcel without the files that the remote takes on no ref. None if no file is at fault."""
        if parcel.line_id not in self._screened:
            self._screened[parcel.line_id] = None
            files = refusal.cargo(parcel.submission, self._layout)
            if files and self._accepts({}) and (paths := refusal.refused_among(files, self._accepts)):
                place = self._keep(parcel, {path: files[path] for path in paths})
                rest = refusal.without(parcel.submission, self._layout, paths, place)
                self._screened[parcel.line_id] = parcel._replace(submission=rest)
        return self._screened[parcel.line_id]

    def _accepts(self, files: Mapping[str, Blob]) -> bool:
        return self._parking.probe(files).outcome == "done"

    def _keep(self, parcel: Parcel, files: Mapping[str, Blob]) -> str:
        folder = self._refused_dir / parcel.line_id
        refusal.keep(folder, files)
        return f".git/{folder.relative_to(self._git_dir)}/ in the writer's clone"


def _holds(parcels: Sequence[Parcel], parcel: Parcel) -> bool:
    return any(each.line_id == parcel.line_id for each in parcels)
