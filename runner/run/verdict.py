"""Decides a run's status, as a pure function of what the work claimed and what the evidence shows.

The claim is the status and bullets that the agent or command reported. The verdict can lower that status
from green towards red, and never raises it. A run is red if it claims red or `_red_reasons` finds
anything. Otherwise it is amber if it claims amber or `_amber_reasons` finds anything.

Three things that happen after the verdict can still lower a run:

- The ledger makes it amber if someone else changed an output meanwhile (`ledger/draft.py`), or if a file
  cannot go to its own path (`ledger/branch.py` and `ledger/refusal.py`). Each calls `Entry.lowered`.
    It makes the run red if the remote refuses its Git LFS objects (`ledger/large_files.py`).
- The outbox makes it amber if one of its posts or GitHub writes fails (`outbox/delivery_status.py` and
  `outbox/write_status.py`).
- While its result is not in the ledger, the command that ran it reports it as red, and `routine runs` and
  `routine show` as amber at best (`as_unsaved` and `as_parked` in `ledger/submission.py`).

Three kinds of line have no verdict. A fire that never runs gets its status from
`occurrences/skip_reasons.py`, an outside agent's digest from `ledger/emit.py`, and the line that accepts a
trust spec from `run/trust.py`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from runner.agent.session_types import ClaimedDigest, ClassifierReview
from runner.ledger.bullets import fit_bullet
from runner.ledger.draft import name_some
from runner.ledger.entry import FailureKind, Status
from runner.withhold import Withheld, withheld_bullet


class Fault(NamedTuple):
    """Something that makes a run red."""

    reason: str
    kind: FailureKind  # A fault is soft if the work was poor, and hard if it could not be carried out.
    over_budget: bool = False
    quote: str = ""  # This is what a script printed. It follows the reason if it may be committed.


class Evidence(NamedTuple):
    """What the runner saw of a run, whatever the run says of itself."""

    by_agent: bool = True  # This is False if a `command` did the work.
    idle: bool = False  # The gate found nothing new.
    effort: str = "No model was called"  # This sentence on turns and spend becomes a bullet of a red run.
    produced: Sequence[str] = ()  # These files are to be published or proposed.
    has_unchanged: bool = False  # The run wrote an output again, just as it is already published.
    with_setup_edits: Sequence[str] = ()  # `setup` changed these files too, before the work did.
    has_writes: bool = False  # The run staged a write on GitHub, or an MCP call.
    proposal_notes: Sequence[str] = ()  # These tell of further pull requests, and of closed ones.
    review: ClassifierReview | None = None

    # These can make a run red.
    fault: Fault | None = None  # This is the first step that failed, such as preflight or `verify`.
    unmet: Sequence[str] = ()  # These `expect` globs match nothing that the run wrote.
    expected_but_discarded: Sequence[str] = ()  # These files would have matched them.
    unstaged: Sequence[str] = ()  # `expect` asks for these GitHub writes, which the run did not stage.
    cited_but_missing: Sequence[str] = ()  # The digest names these files, which do not exist.
    withheld: Sequence[Withheld] = ()  # The run added a secret to these files.
    unpublishable: Sequence[str] = ()  # These sentences name files that are past a limit or lack a filter.

    # These can make a run amber. `_amber_reasons` and the functions that it calls say what each means.
    in_submodule: Sequence[str] = ()
    undone: Sequence[str] = ()
    undeleted: Sequence[str] = ()
    left_by_gate: Sequence[str] = ()
    unsaved_edits: Sequence[str] = ()
    ignored: Sequence[str] = ()
    in_gate_folder: Sequence[str] = ()
    discarded: Sequence[str] = ()
    denied: Sequence[str] = ()
    proposal_problem: str | None = None
    overrun_usd: float = 0.0


class Verdict(NamedTuple):
    """A run's status and bullets, as they go into its ledger line."""

    status: Status
    bullets: tuple[str, ...]
    reasons: tuple[str, ...] = ()  # The record keeps every reason, while the bullets have room for two.
    failure_kind: FailureKind | None = None
    counts_to_trip: bool = False  # Enough such failures in a row pause the routine automatically.
    notes: tuple[str, ...] = ()  # These say what a reader should know of the files, and lower nothing.


_IDLE = Verdict(
    "green",
    ("The gate found nothing new", "No model was called, and nothing was spent", "No output was changed"),
)


def judge(claim: ClaimedDigest | None, evidence: Evidence) -> Verdict:
    """Return the verdict on a run. `claim` is None if the work ended without a digest."""
    if evidence.idle and not evidence.fault:
        return _IDLE
    faults = _red_reasons(claim, evidence)
    doubts = _amber_reasons(evidence)
    reasons = (*(fault.reason for fault in faults), *doubts)

    # Work that admits its failure keeps its own bullets, unless they would mislead or hide a graver fault.
    overruled = evidence.fault or evidence.cited_but_missing or evidence.withheld or evidence.unpublishable
    if claim and claim.status == "red" and not overruled:
        kind: FailureKind = "soft" if evidence.by_agent else "hard"
        return Verdict("red", tuple(claim.bullets), reasons, kind, counts_to_trip=evidence.by_agent)

    if faults or claim is None:
        # The claim has been shown wrong, so none of its bullets is repeated as fact.
        bullets = _three_bullets([*reasons[:2], evidence.effort, _fate_of_files(evidence.produced)])
        cause = faults[0]
        counts_to_trip = cause.kind == "soft" or cause.over_budget
        return Verdict("red", bullets, reasons, cause.kind, counts_to_trip=counts_to_trip)

    notes = tuple(note for note in _possible_leftovers(evidence) if note not in doubts)
    notes += tuple(evidence.proposal_notes)
    if evidence.with_setup_edits:
        notes += (f"These also hold changes that `setup` made: {_listed(evidence.with_setup_edits)}",)
    if doubts:
        return Verdict("amber", _three_bullets([*doubts[:2], *claim.bullets]), reasons, notes=notes)
    return Verdict(claim.status, tuple(claim.bullets), notes=notes)


def _red_reasons(claim: ClaimedDigest | None, evidence: Evidence) -> list[Fault]:
    """Return everything that makes the run red, with the main cause first."""
    faults = []
    if evidence.fault:
        faults.append(evidence.fault)
    if evidence.withheld:
        faults.append(Fault(withheld_bullet(evidence.withheld), "soft"))
    faults += [Fault(reason, "hard") for reason in evidence.unpublishable]
    if faults:
        # The checks below would mislead here, as by saying that a withheld file was never written.
        return faults

    if claim is None:
        return [Fault("The run ended with no digest", "soft")]
    if evidence.cited_but_missing:
        faults.append(Fault(never_written(evidence.cited_but_missing), "soft"))
    if evidence.unmet:
        faults.append(Fault(not_as_expected(evidence.unmet, evidence.expected_but_discarded), "soft"))
    if evidence.review:
        faults += [Fault(objection, "soft") for objection in evidence.review.objections]
    if evidence.unstaged:
        faults.append(Fault(never_staged(evidence.unstaged), "soft"))
    if evidence.review and evidence.review.verdict == "not_done":
        faults.append(Fault(f"The classifier found the job not done: {evidence.review.reason}", "soft"))
    return faults


def never_staged(actions: Sequence[str]) -> str:
    return f"Expected {_listed(actions)} on GitHub, but this run staged no such write"


def never_written(paths: Sequence[str]) -> str:
    return f"The digest names {_listed(paths)}, never written"


def not_as_expected(patterns: Sequence[str], discarded: Sequence[str]) -> str:
    """`discarded` names the files that would have matched the patterns."""
    if discarded:
        return f"Expected {_listed(patterns)}, but this was discarded: {_listed(discarded)}"
    return f"Expected {_listed(patterns)}, but this run wrote no such file"


def _amber_reasons(evidence: Evidence) -> list[str]:
    """Return everything that keeps the run from being green."""
    reasons = _lost_work(evidence)
    has_result = bool(evidence.produced) or evidence.has_unchanged or evidence.has_writes
    if not has_result:
        reasons += _possible_leftovers(evidence)
    if evidence.denied and not has_result:
        reasons.append(f"{_listed(evidence.denied)} was denied, and the run produced no file")
    if evidence.discarded:
        why = "outside `outputs`, protected or not plain files"
        reasons.append(f"Discarded changes that are {why}: {_listed(evidence.discarded)}")
    if evidence.review and evidence.review.verdict == "unknown":
        reasons.append(f"The classifier could not check this run: {evidence.review.reason}")
    elif evidence.review:
        for condition in evidence.review.conditions:
            if condition.met is None:
                reasons.append(f'The classifier could not check "{condition.sentence}" ({condition.reason})')
    if evidence.proposal_problem:  # Its branch or its pull request failed.
        reasons.append(evidence.proposal_problem)
    if evidence.overrun_usd:
        overrun = f"${evidence.overrun_usd:.4f}"
        reasons.append(f"Spent {overrun} past the budget, in work billed on the provider's side")
    return reasons


def _lost_work(evidence: Evidence) -> list[str]:
    """Name the files whose changes were meant to be kept and were not. They lower any run."""
    reasons = []
    if evidence.in_submodule:
        reasons.append(f"Not published, as they are inside a submodule: {_listed(evidence.in_submodule)}")
    if evidence.undone:
        why = "the run's git stash or reset undid them"
        reasons.append(f"Earlier outputs stay as published, though {why}: {_listed(evidence.undone)}")
    if evidence.undeleted:
        names = _listed(evidence.undeleted)
        reasons.append(f"Not deleted from the default branch, so later runs will see them: {names}")
    if evidence.left_by_gate:
        why = "the gate changed them; let `command` or the agent do that"
        reasons.append(f"Not published, as {why}: {_listed(evidence.left_by_gate)}")
    if evidence.unsaved_edits:
        why = "they belong to `setup` or the gate, or .gitignore covers them"
        reasons.append(f"Written but not saved, as {why}: {_listed(evidence.unsaved_edits)}")
    return reasons


def _possible_leftovers(evidence: Evidence) -> list[str]:
    """Name the files that a build may have left. They lower only a run that has nothing else to show."""
    sentences = []
    if evidence.ignored:
        sentences.append(f"Not published, as .gitignore covers them: {_listed(evidence.ignored)}")
    if evidence.in_gate_folder:
        names = _listed(evidence.in_gate_folder)
        sentences.append(
            f"Not proposed, as they belong to `setup` or are in a folder that the gate made: {names}"
        )
    return sentences


def _fate_of_files(produced: Sequence[str]) -> str:
    if produced:
        return f"Set aside, not published: {_listed(produced)}"
    return "No output file was saved by this run"


def _three_bullets(candidates: Sequence[str]) -> tuple[str, ...]:
    """Return the first three different candidates, each cut to the length of a bullet."""
    return tuple(dict.fromkeys(map(fit_bullet, candidates)))[:3]


def _listed(names: Sequence[str]) -> str:
    return name_some(names, most=3)
