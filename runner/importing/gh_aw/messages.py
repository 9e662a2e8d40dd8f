"""Carries over what a workflow adds to its posts, and the comments in which it says how a run is going."""

import re

from runner.importing.draft import ImportDraft
from runner.importing.source import CannotCarry, SourceKey

_SLOT = re.compile(r"\{(\w+)\}")
_SLOTS = {
    "workflow_name": "{routine}",
    "run_url": "{run_url}",
    "status": "{status}",
    "event_type": "request",
    # These add a link to a search for earlier posts, and the run's cost, both of which the ledger has.
    "history_link": "",
    "ai_credits_suffix": "",
    "effective_tokens_suffix": "",
}
# Each reply has this key in the original, and this text if the workflow gives none.
_REPLIES = {
    "started": ("run-started", "{routine} has started: {run_url}"),
    "succeeded": ("run-success", "{routine} has finished: {run_url}"),
    "failed": ("run-failure", ""),
}
_REPORTS = ("noop", "missing-tool", "missing-data", "report-incomplete")


def carry_footer(outputs: SourceKey, draft: ImportDraft) -> None:
    footer = outputs.get("messages").get("footer")
    with draft.attempt(footer):
        text = _template(footer)
        if outputs.get("footer").flag(default=True) and text:
            draft.section("github")["footer"] = text


def carry_messages(outputs: SourceKey, draft: ImportDraft) -> None:
    """Deal with the keys about mentions, references, and the agent's reports on its own run."""
    mentions = outputs.get("mentions")
    if mentions.value == "false":
        draft.ignore(mentions, "keeps mentions inert, as every routine does")
    elif mentions:
        draft.leave(mentions, "lets a post notify people, and a routine's mentions are inert")
    references = outputs.get("allowed-github-references")
    if references:
        draft.section("github")["references"] = False
        if references.value != []:
            draft.leave(references, "keeps some references live, and the routine keeps none")
    draft.ignore(
        outputs.peek("allowed-domains"), "keeps links to these hosts, and a routine keeps every link"
    )
    for name in _REPORTS:
        report = outputs.get(name)
        asks_for_issue = any(child.value == "true" for child in report.children())
        if asks_for_issue:
            draft.leave(report, "opens an issue about the run; add `delivery` or `escalates_to`")
        elif all(child.value == "false" or child.name == "max" for child in report.children()):
            draft.ignore(report, "is how the agent reports on its run, which it does with Finish")


def carry_replies(root: SourceKey, draft: ImportDraft) -> None:
    trigger = draft.fields.get("trigger", {})
    messages = root.get("safe-outputs").get("messages")
    switch = root.get("on").get("status-comment")
    with draft.attempt(switch):
        is_request = "command" in trigger or "label" in trigger
        is_on = switch.flag(default=is_request) and bool(trigger)
        for reply, (name, default) in _REPLIES.items():
            key = messages.get(name)
            if not is_on:
                draft.ignore(key, "is for a status comment, and the workflow posts none")
                continue
            with draft.attempt(key):
                text = _template(key) or default
                if text:
                    trigger.setdefault("replies", {})[reply] = text


def _template(key: SourceKey) -> str:
    def fill(slot: re.Match[str]) -> str:
        if slot[1] not in _SLOTS:
            raise CannotCarry(key, f"has {slot[0]}, which a routine cannot fill in")
        return _SLOTS[slot[1]]

    return _SLOT.sub(fill, key.text()).strip()
