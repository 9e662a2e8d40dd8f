"""Finds phrases in an instruction that suit a chat, but not a job that repeats with nobody watching."""

import re
from collections.abc import Iterator

_NEGATION = re.compile(r"\b(?:not|never|no|without|avoid|cannot)\b|n['’]t\b", re.I)
_SENTENCE_BREAK = re.compile(r"[.;:,!?]\s|\n")
_LOOK_BACK = 80


class Phrase:
    """A pattern that is tried only around its cues, since finding plain text is many times faster."""

    def __init__(self, cues: tuple[str, ...], pattern: str) -> None:
        self._cues = cues
        self._pattern = pattern

    def find_all(self, text: str) -> Iterator[re.Match[str]]:
        """Its uses, apart from those that the sentence forbids ("never say ...")."""
        for cue in self._cues:
            at = text.find(cue)
            while at >= 0:
                found = re.compile(self._pattern, re.M).search(text, max(0, at - 40), at + _LOOK_BACK)
                if found and not _negated(text, found.start()):
                    yield found
                at = text.find(cue, max(at + 1, found.end() if found else 0))

    def find(self, text: str) -> re.Match[str] | None:
        return next(self.find_all(text), None)


def _negated(text: str, at: int) -> bool:
    return bool(_NEGATION.search(_SENTENCE_BREAK.split(text[max(0, at - _LOOK_BACK) : at])[-1]))


_WORKFLOW = Phrase(("Workflow",), r"\bWorkflow(?:\(|[`*]* tool\b)|\b(?i:call|use|invoke|run) `Workflow`")


def workflow_call(body: str) -> int | None:
    found = _WORKFLOW.find(body)
    return found.start() if found else None
