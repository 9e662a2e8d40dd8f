"""Carries over `cache-memory` and `repo-memory` as folders of outputs, which a later run finds again."""

import re

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.folders import reports_folder
from runner.importing.source import CannotCarry, SourceKey

_WORD = re.compile(r"[\w-]+")


def carry_memory(tools: SourceKey, draft: ImportDraft) -> None:
    # The original commits nothing but its memory.
    draft.fields["outputs"] = []
    for kind in ("cache-memory", "repo-memory"):
        key = tools.get(kind)
        with draft.attempt(key):
            if key.is_on():
                for store in key.children() if isinstance(key.value, list) else [key]:
                    store.opened = True
                    _carry_store(kind, store, draft)
                draft.note(key, f"starts empty, and is now committed in {reports_folder(draft)}/")


def _carry_store(kind: str, key: SourceKey, draft: ImportDraft) -> None:
    name = key.get("id").text() or "default"
    extensions = [text.removeprefix(".") for text in key.get("allowed-extensions").texts()]
    if not all(map(_WORD.fullmatch, [name, *extensions])):
        raise CannotCarry(key, "should have only letters, digits, - and _ in its id and its extensions")
    if kind == "repo-memory":
        folder = f"{reports_folder(draft)}/{kind}/{name}"
    else:
        folder = f"{reports_folder(draft)}/{kind}" + ("" if name == "default" else f"-{name}")
    files = f"*.{{{','.join(extensions)}}}" if extensions[1:] else f"*.{extensions[0]}" if extensions else ""
    purpose = " ".join(key.get("description").text().split()).rstrip(".")
    checks = _size_checks(key, folder)
    if key.get("restore-only").flag() or key.get("scope").text() not in ("", "workflow"):
        raise CannotCarry(key, "is shared with other workflows, and a routine's folder is its own")
    for stray in key.unread():
        raise CannotCarry(stray, "has no counterpart, so that memory is left out")
    draft.extend("outputs", f"{folder}/**/{files}".removesuffix("/"))
    # Some instructions put a named cache inside the default one's folder, where the original keeps none.
    if kind == "cache-memory" and name != "default":
        draft.extend("outputs", f"{reports_folder(draft)}/{kind}/{name}/**/{files}".removesuffix("/"))
    if checks:
        draft.fields["verify"] = draft.fields.get("verify", "set -e\n") + checks
    entry = f"Your {kind.replace('-', ' ')} is the folder `{folder}/`, which later runs have too"
    entry += f" ({purpose})" if purpose else ""
    entry += f". Only `{files}` is kept" if files else ""
    draft.glossary.append(f"{entry}. Make it if it is missing.")


def _size_checks(key: SourceKey, folder: str) -> str:
    """Return the lines of `verify` that hold the folder to the sizes that the workflow gives."""
    find = f"find {folder} -type f"
    size = key.get("max-file-size").number()
    count = key.get("max-file-count").number()
    checks = ""
    if size:
        checks += f'test -z "$({find} -size +{size}c 2>/dev/null)"\n'
    if count:
        checks += f'test "$({find} 2>/dev/null | wc -l)" -le {count}\n'
    return checks
