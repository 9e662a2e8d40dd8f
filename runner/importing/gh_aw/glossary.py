"""Tells the agent what the tools and folders that its instruction names are called in a run."""

import re

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.folders import SCRATCH, steps_fill_scratch
from runner.importing.gh_aw.workflow import Workflow

# Each of these names in an instruction stands for an action of the GitHub tool. A remark may follow.
WRITE_TOOLS = {
    "add_comment": ("comment", ""),
    "add_labels": ("add_labels", ""),
    "remove_labels": ("remove_labels", ""),
    "assign_to_user": ("assign", ""),
    "create_issue": ("create_issue", ""),
    "update_issue": ("update_issue", ""),
    "close_issue": ("close_issue", "To say why, use `comment` too if you have it."),
    "set_issue_type": ("set_issue_type", ""),
    "link_sub_issue": ("link_sub_issue", ""),
    "hide_comment": ("hide_comment", ""),
    "create_discussion": ("create_discussion", ""),
    "close_discussion": ("close_discussion", ""),
    "create_pull_request_review_comment": ("review", "All comments go in one call, with the review's body."),
    "submit_pull_request_review": ("review", ""),
    "reply_to_pull_request_review_comment": ("reply_to_review", ""),
    "resolve_pull_request_review_thread": ("resolve_thread", "Name the thread by one of its comments."),
    "update_pull_request": ("update_pull_request", ""),
    "close_pull_request": ("close_pull_request", ""),
    "dispatch_workflow": ("dispatch_workflow", ""),
    "create_code_scanning_alert": ("report_alerts", "All alerts go in one call."),
    "upload_asset": ("upload_file", "The file must be in the checkout."),
}
# Each of these patterns finds tools of GitHub's MCP server that one read of the GitHub tool replaces.
READ_TOOLS = {
    "get": r"get_(?:issue|pull_request|discussion|comments|files)\w*|(?:issue|pull_request)_read",
    "diff": r"get_diff",
    "search": r"(?:search|list)_(?:issues|pull_requests|discussions)",
    "logs": r"get_job_logs",
    "artifact": r"gh run download|download_workflow_run_artifact",
    "api": r"(?:get|list)_(?:commits?|labels?|workflow\w*|file_contents|branches|tags|releases|\w+_alerts?)",
}
_OTHER_NAMES = {
    r"\bnoop\b|\bno-op\b": "`noop` means: call `Finish` as green, and say why nothing was needed.",
    r"\bmissing[_-](?:tool|data)\b|\breport_incomplete\b": (
        "`missing_tool`, `missing_data` and `report_incomplete` mean: call `Finish` with the status amber or "
        "red, and say what was missing."
    ),
    r"\bgh (?:api|issue|pr|run|search|repo|release|workflow|label)\b": (
        "`gh` is not logged in. Use the `GitHub` tool for what a `gh` command would do."
    ),
    r"\b[Ss]ub-?agent\b.*\.github/agents/": (
        "To delegate to an agent in `.github/agents/`, read its file and do that work yourself."
    ),
    r"\bsearch_code\b": "For `search_code`, use `Grep` on the checkout.",
}


def explain_names(workflow: Workflow, draft: ImportDraft) -> None:
    """Put an entry in the glossary for each name that the instruction uses and that differs here."""
    text = workflow.text
    github = draft.fields.get("github", {})
    writes = github.get("write", {})
    entries = []
    for name, (action, remark) in WRITE_TOOLS.items():
        if action in writes and re.search(name.replace("_", "[_ -]"), text, re.IGNORECASE):
            entries.append(f"`{name}` is the `GitHub` tool's action `{action}`. {remark}".strip())
    if "create_issue" in writes and "temporary_id" in text:
        entries.append("A new issue's `temporary_id` is its `key`, which a later call takes for its number.")
    if "reopen_issue" in writes:
        entries.append("To change an issue's status, use the actions `close_issue` and `reopen_issue`.")
    for action, pattern in READ_TOOLS.items():
        names = sorted(set(re.findall(rf"\b(?:{pattern})\b", text)))
        if names and github.get("read"):
            entries.append(f"For `{'`, `'.join(names)}`, use the `GitHub` tool's action `{action}`.")
    entries += [entry for pattern, entry in _OTHER_NAMES.items() if re.search(pattern, text)]
    if "web-fetch" in text and "WebFetch" in draft.fields["tools"]:
        entries.append("`web-fetch` is the `WebFetch` tool.")
    if steps_fill_scratch(draft):
        entries.append(f"`{SCRATCH}/` has what was prepared for you. Add files there only with Bash.")
    if "/tmp/" in "".join([draft.instruction, *draft.shared_files.values()]):
        entries.append(
            "Only Bash reaches `/tmp`, which starts empty and is not kept. Make its folders first."
        )
    draft.glossary[:0] = entries
