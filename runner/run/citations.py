"""Finds the output files that a digest names and that do not exist.

A false alarm turns a good run red, so a name counts as missing only if it cannot be read as an existing path.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from runner import globs

# This matches a relative path, up to the first extension that is not followed by more of an ASCII name.
# The look-behind passes over URLs.
_PATH = re.compile(
    r"(?<![A-Za-z0-9_/.@-])(?:\./)?"
    r"([A-Za-z0-9_.][\w./@+-]*?\.[A-Za-z][A-Za-z0-9]{0,7})"
    r"(?![A-Za-z0-9/]|[A-Za-z0-9_.@+-]*(?:/|\.[A-Za-z]))"
)
# Thai, Lao, Myanmar, Khmer, Korean, Japanese and Chinese join a word to the next with no space.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f"
# A text like "reports/x/フォルダにa.md" may be one name, or a folder, some words and a file.
# This takes milliseconds to compile, so that is left to the few runs that need it.
_AMBIGUOUS = f"[{_UNSPACED}][A-Za-z0-9_]"


def missing_files(
    bullets: Iterable[str],
    patterns: Sequence[str],
    written: Collection[str],
    list_committed: Callable[[], Collection[str]],
) -> list[str]:
    """Return the paths in the bullets that match `patterns`, and are neither `written` nor committed.

    `list_committed` asks git, so it is called only if a cited path is not in `written`.
    """
    citations = []
    for bullet in bullets:
        matches = _PATH.finditer(unicodedata.normalize("NFC", bullet))
        citations += [match for match in matches if _is_checkable(match[1], patterns)]
    citations = _naming_none_of(citations, written)
    if citations:
        citations = _naming_none_of(citations, list_committed())
    return sorted({citation[1] for citation in citations})


def _is_checkable(path: str, patterns: Sequence[str]) -> bool:
    return globs.matches(patterns, path) and ".." not in path.split("/") and not re.search(_AMBIGUOUS, path)


def _naming_none_of(citations: Sequence[re.Match[str]], paths: Iterable[str]) -> list[re.Match[str]]:
    """Return the citations that cannot be read as naming any of the paths."""
    known = [unicodedata.normalize("NFC", path) for path in paths] if citations else []
    return [citation for citation in citations if not any(_is_named_by(path, citation) for path in known)]


def _is_named_by(path: str, citation: re.Match[str]) -> bool:
    """Return whether the bullet, at the citation, can be read as naming this file or a folder of it."""
    if f"{path}/".startswith(f"{citation[1]}/") or path.startswith(f"{citation[1]} "):
        return True
    bullet = citation.string
    for start in _positions(path, bullet):
        end = start + len(path)
        # A full stop with no space after it may start the next sentence, but ".bak" names another file.
        goes_on = re.match(r"[A-Za-z0-9/]|\.[a-z]", bullet[end : end + 2])
        if start <= citation.start(1) < end and not goes_on:
            return True
    return False


def _positions(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)
