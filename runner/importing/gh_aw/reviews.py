"""Carries over the write that submits a review. The original's review may approve, and a routine's never."""

import re

from runner.importing.draft import ImportDraft, Remark
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.gh_aw.write_options import Grant, carry_common_options
from runner.importing.source import CannotCarry, SourceKey

_REVIEW = ("github", "write", "review")
_VERDICTS = ("COMMENT", "REQUEST_CHANGES", "APPROVE")
_APPROVING = re.compile(r"\bapprov(?:e|es|ing|al)\b", re.IGNORECASE)
_NOT_APPROVING = re.compile(r"(?:\bnever|not|n['\u2019]t)[ *_`]+(?:use[ *_`]+)?approve\b", re.IGNORECASE)


def carry_review_verdict(workflow: Workflow, draft: ImportDraft) -> None:
    """Add the verdicts to the `review` that the original's comments on lines, another write, have become."""
    key = workflow.root.get("safe-outputs").get("submit-pull-request-review")
    with draft.attempt(key, _REVIEW):
        if not key.is_on():
            return
        writes = draft.section("github", "write")
        if "review" not in writes:
            raise CannotCarry(key, "allows no comments on lines, and a routine's `review` has at least one")
        review: Grant = {} if writes["review"] is True else writes["review"]
        own: Grant = {}
        carry_common_options(key, own, draft, has_target=True)
        if own.pop("target", None) != review.get("target") or own or (key.get("max").number() or 1) > 1:
            raise CannotCarry(key, "has other limits than the review's comments, and a routine has one set")
        events = key.get("allowed-events")
        verdicts = [item.choice(*_VERDICTS) for item in events.items()]
        if verdicts and "COMMENT" not in verdicts:
            raise CannotCarry(events, "lacks COMMENT, and a routine's review may always just comment")
        if not verdicts or "REQUEST_CHANGES" in verdicts:
            writes["review"] = review | {"allowed": ["request_changes"]}
        if "APPROVE" in verdicts:
            draft.leave(events, "lets it approve the pull request, which a routine never does")
        if not verdicts or "APPROVE" in verdicts:
            _report_approving(key, workflow, draft)
        draft.leave_unread(key, _REVIEW)


def _report_approving(key: SourceKey, workflow: Workflow, draft: ImportDraft) -> None:
    """Report each line that speaks of approving. With none, the original's review comments by default."""
    draft.note(key, "could approve the pull request there, and a routine's review never does")
    draft.glossary.append("A review here never approves. Where you would approve, only comment.")
    for passage in workflow.passages:
        for place in passage.lines():
            if _APPROVING.search(_NOT_APPROVING.sub("", place.text)):
                message = "the instruction speaks of approving, which a routine's review never does"
                draft.left_behind.append(Remark(place.file, place.line, "", message))
