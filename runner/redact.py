"""Keeps secrets out of everything that is committed, printed or posted."""

import binascii
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

MASK = "[REDACTED]"

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS|PAT|CREDENTIALS?|WEBHOOK|DSN)(?:_|$)", re.I
)
_NOT_THE_SECRET = re.compile(r"_(?:FILE|PATH|DIR|NAME|ID|KEY_\d+)$", re.I)
# Masking a shorter value would shred ordinary text. A variable declared as a secret gets less doubt.
_SHORTEST_GUESSED, _SHORTEST_DECLARED = 8, 4

_TOKEN_SHAPES = re.compile(
    r"\b(?:sk-ant-[\w-]{16,}|sk-(?:proj-[\w-]{32,}|[A-Za-z0-9]{32,})|gh[pousr]_[A-Za-z0-9]{20,}"
    r"|github_pat_\w{22,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|lin_(?:api|oauth)_\w{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|[rs]k_(?:live|test)_[A-Za-z0-9]{16,}"
    r"|whsec_[A-Za-z0-9+/=]{20,}|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,}"
    r"|(?:bot)?\d{8,10}:AA[\w-]{33}|(?<!-)eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})"
    r"|https://hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{20,}"
    r"|https://discord(?:app)?\.com/api/webhooks/\d+/[\w-]{20,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[A-Za-z0-9+/=\s\\]{40,}"
    r"(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/@]{1,512}(?=@)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def find_token(text: str) -> re.Match[str] | None:
    """The first thing in the text that is shaped like a well-known credential."""
    return _TOKEN_SHAPES.search(text)


class Redactor:
    """Masks known values, plain or encoded, and anything shaped like a well-known credential."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._spellings: list[str] = []
        for secret in secrets:
            self.add(secret)

    @classmethod
    def for_environment(cls, env: Mapping[str, str], declared: Iterable[str] = ()) -> "Redactor":
        """Masks the declared variables' values, and those of variables that are named like secrets."""
        guessed = (
            value
            for name, value in env.items()
            if len(value) >= _SHORTEST_GUESSED
            and _SECRET_NAME.search(name)
            and not _NOT_THE_SECRET.search(name)
        )
        return cls([*guessed, *(env.get(name, "") for name in declared)])

    def add(self, secret: str) -> None:
        secret = secret.strip()
        if len(secret) >= _SHORTEST_DECLARED:
            # Longest first, so that a secret which holds another is masked whole.
            self._spellings = sorted({*self._spellings, *_spellings(secret)}, key=len, reverse=True)

    def text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return _URL_PASSWORD.sub(rf"\1{MASK}", _TOKEN_SHAPES.sub(MASK, text))

    def shown(self, text: str) -> str:
        """Masked, and with control characters spelled out, for a terminal or a page."""
        return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], self.text(text).replace("\r\n", "\n"))

    def data(self, data: bytes) -> bytes:
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def json(self, value: Any) -> Any:
        """A copy of a JSON value with every string redacted."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.json(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        return value


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="surrogateescape")
    found = {secret, quote(raw, safe=""), json.dumps(secret)[1:-1]}
    if len(raw) >= _SHORTEST_GUESSED:
        found.add(raw.hex())
        # Inside longer base64 a value has three spellings, by its offset; its edges depend on neighbours.
        for offset, skip in enumerate((0, 2, 3)):
            encoded = binascii.b2a_base64(bytes(offset) + raw, newline=False).decode()
            found.add(encoded[skip : (offset + len(raw)) * 4 // 3])
    return found
