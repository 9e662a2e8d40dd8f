"""Carries over `cache-memory` and `repo-memory` as folders of outputs, which a later run finds again."""

import re

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.folders import reports_folder
from runner.importing.source import CannotCarry, SourceKey

_WORD = re.compile(r"[\w-]+")
_GLOB = re.compile(r"[\w*.-][\w*./-]*")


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
    if not _WORD.fullmatch(name):
        raise CannotCarry(key.get("id"), "should have only letters, digits, - and _")
    folder = f"{reports_folder(draft)}/{kind}"
    if kind == "repo-memory":
        folders = [f"{folder}/{name}"]
    else:
        # Instructions give a named cache either of these two folders.
        folders = [folder] if name == "default" else [f"{folder}-{name}", f"{folder}/{name}"]
    patterns = _kept_files(key)
    purpose = " ".join(key.get("description").text().split()).rstrip(".")
    checks = _size_checks(key, folders[0])
    if key.get("restore-only").flag() or key.get("scope").text() not in ("", "workflow"):
        raise CannotCarry(key, "is shared with other workflows, and a routine's folder is its own")
    for stray in key.unread():
        raise CannotCarry(stray, "has no counterpart, so that memory is left out")
    draft.extend("outputs", *(f"{each}/{pattern}" for each in folders for pattern in patterns or ["**"]))
    if checks:
        draft.fields["verify"] = draft.fields.get("verify", "set -e\n") + checks
    entry = f"Your {kind.replace('-', ' ')} is the folder `{folders[0]}/`, which later runs have too"
    entry += f" ({purpose})" if purpose else ""
    entry += f". It keeps only `{'`, `'.join(patterns)}`" if patterns else ""
    draft.glossary.append(f"{entry}. Make it if it is missing.")


def _kept_files(key: SourceKey) -> list[str]:
    """Return the globs of the files that the memory keeps, or none if it keeps all."""
    extensions = tuple(f".{text.removeprefix('.')}" for text in key.get("allowed-extensions").texts())
    globs = key.get("file-glob").texts() or [f"*{extension}" for extension in extensions]
    if not all(
        _GLOB.fullmatch(glob) and ".." not in glob and glob.endswith(extensions or "") for glob in globs
    ):
        raise CannotCarry(key, "limits its files in a way that `outputs` cannot, so that memory is left out")
    return [glob if "/" in glob else f"**/{glob}" for glob in globs]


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
