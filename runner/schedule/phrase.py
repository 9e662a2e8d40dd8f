"""Holds the text of an English schedule while the parser takes it apart."""

import re
from functools import cache

from runner.schedule.errors import ScheduleError

_NUMBERS = {
    **{"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9},
    **{"ten": 10, "eleven": 11, "twelve": 12, "fifteen": 15, "twenty": 20, "thirty": 30, "sixty": 60},
}
_ORDINALS = {"first": "1st", "second": "2nd", "third": "3rd", "fourth": "4th", "fifth": "5th"}
_ROUGHLY = r"(?:\b(?:around|about|approx(?:imately)?|roughly|circa|exactly)\b|[~\uff5e\u2248])"
# These replacements are made in order, so that the parser has to know only one way to say each thing.
_SPELLINGS = (
    (r"[\u2010-\u2015]", "-"),
    (r"(?:(?<=[0-9])|(?<=[0-9][ap]m)|(?<=[0-9] [ap]m)|(?<=noon))[ -]?ish\b", ""),
    (r"(?<![a-z])([ap])\.m\b\.?", r"\1m"),
    (r"\.(?![0-9])|!|\b ?o['\u2019]?clock\b", " "),
    (r"(?<=[0-9]) ?([ap])m?\b", r"\1m"),
    (r"(?<=[0-9])(?:\.(?=[0-9]{2}(?:[ap]m))|h(?=[0-9]{2}\b))", ":"),
    (r"\b(?:12 ?)?(?:noon|midday)\b", "12pm"),
    (r"\b(?:12 ?)?midnight\b", "12am"),
    (r"\beveryday\b", "every day"),
    (r"\beach\b", "every"),
    (r"\b(?:business|working|work|week)[ -]?(days?)\b", r"week\1"),
    (r"\b(?:through|thru|until|till|til)\b", "to"),
    (r"\b(?:but not|excluding|except for)\b", "except"),
    (r"[,&+;]", " and "),
    (r"@", " at "),
    # "Around 9am" becomes "at 9am". A tilde between two times may mean a range, so it also becomes "at",
    # which keeps the two times from being read as a list.
    (rf"\b(at|every|in|from|to|between) +{_ROUGHLY} *(?=[0-9]|an? |half |quarter )", r"\1 "),
    (rf"{_ROUGHLY} *(?=[0-9]|half past|(?:a )?quarter past)", " at "),
    (rf"(?<!\S){_ROUGHLY} *(?=at |every |once |twice |hourly)", ""),
    (r"(?<=[0-9m]) +sharp\b", ""),
    # Words in brackets are a clause of their own, and do not carry on a list.
    (r"[()]", r" \g<0> "),
)
_RESPELLINGS = [(re.compile(pattern).sub, spelling) for pattern, spelling in _SPELLINGS]
_FILLER = re.compile(r"\b(?:every|at|on|the|and|run|runs|repeat|in|of)\b|[()]")
_TAKEN = "|"


class Phrase:
    """The words of a schedule. Clauses are taken out of it until nothing with a meaning is left."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"[a-z]+", _as_number, text.lower())
        for respell, spelling in _RESPELLINGS:
            text = respell(spelling, text)
        self._text = re.sub(r"\band(?: and)+\b", "and", " ".join(text.split()))

    @property
    def text(self) -> str:
        return self._text

    def find(self, pattern: str) -> re.Match[str] | None:
        """Return the first clause of whole words that matches the pattern, and leave it in place."""
        return _clause(pattern).search(self._text)

    def take(self, pattern: str) -> re.Match[str] | None:
        """Remove a clause, leaving a mark so that the words on either side do not join up."""
        match = self.find(pattern)
        if match:
            self._text = f"{self._text[: match.start()]}{_TAKEN}{self._text[match.end() :]}"
        return match

    def take_all(self, pattern: str) -> list[re.Match[str]]:
        return list(iter(lambda: self.take(pattern), None))

    def take_bracketed(self, pattern: str) -> re.Match[str] | None:
        """Remove a clause that fills a pair of brackets."""
        return self.take(rf"(?<=\( )(?:{pattern})(?= \))")

    def leftovers(self) -> list[str]:
        """Return the words that have not been taken, apart from fillers such as "the"."""
        return _FILLER.sub(" ", self._text).replace(_TAKEN, " ").split()

    def refuse(self, pattern: str, reason: str) -> None:
        """Raise `ScheduleError` with the reason, if any clause matches the pattern."""
        if self.find(pattern):
            raise ScheduleError(reason)


def list_of(item: str) -> str:
    """Return a pattern for a list of one or more items that each match `item`."""
    return rf"(?:{item})(?:(?: and (?:(?:on|at|the|every) )*| ?/ ?| )(?:{item}))*"


@cache
def _clause(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w:./-])(?:{pattern})(?![\w:./-])", re.ASCII)


def _as_number(word: re.Match[str]) -> str:
    return str(_NUMBERS.get(word[0]) or _ORDINALS.get(word[0]) or word[0])
