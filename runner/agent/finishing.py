"""This module decides whether a claim ends the session, or the agent is sent back to mend its work."""

from collections.abc import Sequence
from contextlib import ExitStack

from runner.agent.calls import CallLog
from runner.agent.compliance import Classifier
from runner.agent.session_input import SessionInput
from runner.agent.session_types import (
    CheckFailure,
    ClaimedDigest,
    ClassifierReview,
    SessionEnded,
    SessionStep,
)
from runner.agent.tools.tool import ToolFailed
from runner.ledger.rounds import CheckRound, RoundKind

MAX_RETURNS: dict[RoundKind, int] = {"checks": 3, "done_when": 1}  # The agent is sent back this often.


class Finishing:
    """Takes each green or amber claim through the runner's checks, and then past the classifier."""

    def __init__(self, inputs: SessionInput, log: CallLog, classifier: Classifier | None) -> None:
        self._inputs = inputs
        self._rounds = inputs.rounds
        self._log = log
        self._classifier = classifier
        self._first_review_share = ExitStack()
        self._claim: ClaimedDigest | None = None
        self._has_passed_checks = False
        self._review: ClassifierReview | None = None  # This is the review of `_claim`, if it has had one.
        self._refusal_turn: int | None = None
        self._calls_at_refusal: int | None = None
        self.refusal = ""  # This is what the agent was told when it was last sent back.

    def holding_back(self) -> ExitStack:
        """Keep the cost of the classifier's reviews from the agent, until the result is closed."""
        held = ExitStack()
        if self._classifier:
            meter = self._inputs.meter
            share_usd = self._classifier.share_usd()
            held.enter_context(meter.holding_back(share_usd))
            if self._may_object():
                self._first_review_share.enter_context(meter.holding_back(share_usd))
                held.push(self._first_review_share)
        return held

    def check(self, claim: ClaimedDigest) -> None:
        """Return if the claim ends the session. Raises ToolFailed to send the agent back."""
        if self._refusal_turn == self._log.turn:  # A second Finish in one reply uses up no round.
            raise ToolFailed("Not finished; see the other Finish call of this reply.")
        self._claim = claim
        self._review = None
        failures = self._inputs.on_finish(claim)
        self._has_passed_checks = not failures
        self._end_round("checks", failures)
        if self._has_passed_checks and self._classifier and self._may_object():
            self._first_review_share.close()
            self._review = self._ask(self._classifier, claim)
            self._end_round("done_when", _objections(self._review))

    def unanswered_claim(self, ended: SessionEnded) -> ClaimedDigest | None:
        """Return the claim that was sent back, if the session ended before the agent used another tool.

        The failed check is then what makes the run red, rather than the limit or the talk that followed it.
        """
        # An interrupted run may be resumed, so it must keep the interruption as its fault.
        if self._calls_at_refusal != len(self._log.calls) or ended.ending == "stopped":
            return None
        if self._refusal_turn == self._log.turn:  # The agent was never told.
            self._rounds[-1] = self._rounds[-1]._replace(sent_back=False)
        note = f"The agent did not mend its work. {ended}"
        self._inputs.on_step(SessionStep("notice", self._log.turn, note=note))
        return self._claim

    def review(self, claim: ClaimedDigest) -> ClassifierReview | None:
        """Return the classifier's review of the claim that ended the session."""
        if claim.status == "red":
            return None
        if self._classifier is None:
            if self._inputs.routine.done_when:
                note = "`done_when` was not checked, as the rehearsal has no `review` reply"
                self._inputs.on_step(SessionStep("notice", self._log.turn, note=note))
            return None
        if self._review:
            return self._review
        review = self._ask(self._classifier, claim)
        if review.conditions:
            review = self._with_standing_objections(review)
            self._rounds.append(CheckRound("done_when", review.objections, sent_back=False))
        return review

    def _ask(self, classifier: Classifier, claim: ClaimedDigest) -> ClassifierReview:
        # Work that has failed a check is red already, so its files are not worth the cost of reading.
        judges_files = self._has_passed_checks and self._inputs.routine.done_when
        files = self._inputs.describe_files() if judges_files else None
        review = classifier.review(claim, self._log.details, self._log.turn, files)
        is_done = review.verdict == "done" and not review.objections
        note = "done_when is not met" if review.objections else review.verdict
        self._inputs.on_step(SessionStep("review", self._log.turn, ok=is_done, note=note))
        return review

    def _with_standing_objections(self, review: ClassifierReview) -> ClassifierReview:
        """Count a sentence as unmet if it was so before, and the classifier now cannot tell."""
        earlier = [failure for round_ in self._rounds for failure in round_.failures]
        conditions = []
        for condition in review.conditions:
            was_unmet = any(failure.startswith(condition.unmet_heading) for failure in earlier)
            if condition.met is None and was_unmet:
                reason = f"it was unmet before, and could not be checked again: {condition.reason}"
                conditions.append(condition._replace(met=False, reason=reason))
            else:
                conditions.append(condition)
        return review._replace(conditions=tuple(conditions))

    def _may_object(self) -> bool:
        return bool(self._inputs.routine.done_when) and self._returns_left("done_when") > 0

    def _returns_left(self, kind: RoundKind) -> int:
        return MAX_RETURNS[kind] - sum(round_.sent_back for round_ in self._rounds if round_.kind == kind)

    def _end_round(self, kind: RoundKind, failures: Sequence[CheckFailure]) -> None:
        """Record a round. Raises ToolFailed if it has failures that the agent may still mend."""
        returns_left = self._returns_left(kind)
        sent_back = bool(failures) and returns_left > 0 and all(failure.advice for failure in failures)
        self._rounds.append(CheckRound(kind, tuple(failure.reason for failure in failures), sent_back))
        if not sent_back:
            return
        tries = "one more try" if returns_left == 1 else f"{returns_left} more tries"
        # The advice comes last, because the end of a long result is sure to survive clipping.
        heading = (
            f"Not finished. Mend what follows, then call Finish again; you have {tries}."
            " If you cannot mend it, finish red and say why."
        )
        self.refusal = "\n\n".join([heading, *(failure.advice for failure in failures)])
        self._refusal_turn = self._log.turn
        self._calls_at_refusal = len(self._log.calls)
        raise ToolFailed(self.refusal)


def _objections(review: ClassifierReview) -> list[CheckFailure]:
    return [CheckFailure(objection, advice=objection) for objection in review.objections]
