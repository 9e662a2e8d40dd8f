"""Says where the folders that a workflow has under /tmp/gh-aw are in a run."""

import re

from runner.importing.draft import ImportDraft

TEMPORARY = "/tmp/gh-aw"
# What a script leaves in /tmp never reaches the agent, so a workflow's steps use this part of the checkout.
SCRATCH = ".scratch"
_MEMORY = re.compile(rf"{TEMPORARY}/((?:cache|repo)-memory)")
_TEMPORARY = re.compile(rf"{TEMPORARY}(?![\w-])")


def reports_folder(draft: ImportDraft) -> str:
    return f"reports/{draft.name}"


def steps_fill_scratch(draft: ImportDraft) -> bool:
    return any(f"mkdir -p {SCRATCH}" in str(draft.fields.get(name)) for name in ("gate", "setup"))


def move_folders(text: str, draft: ImportDraft, *, to_scratch: bool = False) -> str:
    """Return the text with the paths of memory, and of what the steps leave, as they are in a run."""
    if draft.fields["outputs"]:
        text = _MEMORY.sub(rf"{reports_folder(draft)}/\1", text)
    return _TEMPORARY.sub(SCRATCH, text) if to_scratch or steps_fill_scratch(draft) else text
