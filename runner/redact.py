"""Knows the secrets, and masks them in text that is printed, posted or shown to the model.

Files are never masked. `runner.withhold` keeps back a file that holds a secret.
"""

import binascii
import copy
import html
import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, quote_plus, unquote

MASK = "[REDACTED]"

_SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:KEY|PASS|PAT|PIN|CREDENTIALS?|WEBHOOK|DSN)"
    r"|(?:API|ACCESS|SECRET|PRIVATE)KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_PWD)(?:_|$)",
    re.I,
)
_NOT_THE_SECRET = re.compile(r"_(?:FILE|PATH|DIR|NAME|ID|KEY_\d+)$", re.I)
# Masking a shorter value would shred ordinary text. A declared secret may be shorter than a guessed one.
_MIN_GUESSED_LENGTH = 8
_MIN_DECLARED_LENGTH = 4
# A value such as "postgres" can be in a file by chance.
_ORDINARY_WORD = re.compile(r"[^\W\d_]{1,15}")

# Lines of a key may be parted by real line breaks, or by escaped ones as in JSON.
_KEY_GAP = r"(?:\s|\\+[rn])*+"
_TOKEN_SHAPES = re.compile(
    r"\b(?:sk-ant-[\w-]{16,}|sk-(?:proj-[\w-]{32,}|[A-Za-z0-9]{32,})"
    r"|(?<!-)ghs_[A-Za-z0-9]+_[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}|gh[pousr]_[A-Za-z0-9]{20,}"
    r"|github_pat_\w{22,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|lin_(?:api|oauth)_\w{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|[rs]k_(?:live|test)_[A-Za-z0-9]{16,}"
    r"|whsec_[A-Za-z0-9+/=]{20,}|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,}"
    r"|(?:bot)?\d{8,10}:AA[\w-]{33}|(?<!-)eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})"
    r"|AGE-SECRET-KEY-(?:PQ-)?1[0-9A-Z]{58}"
    r"|https://hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{20,}"
    r"|https://discord(?:app)?\.com/api/webhooks/\d+/[\w-]{20,}"
    rf"|-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY-----(?:{_KEY_GAP}[A-Za-z0-9+/=]{{32,}}+)++"
    rf"(?:{_KEY_GAP}[A-Za-z0-9+/=]*+{_KEY_GAP}-----END [A-Z ]{{0,20}}PRIVATE KEY-----)?",
    re.ASCII,
)
_URL_PASSWORD = re.compile(
    r"""
    (://[^\s/:@"<>`|,]{0,256}:)
    (?!\d{1,5}[,;:'&?#()\]])             # A port, and then the next column or a query.
    (?!(?:\$[A-Za-z_]\w*|\$\(.{1,80}?\)|[$#]?\{.{1,80}?\}|%\w+%|%(?:\(\w+\))?s|\[\w+\]|\*+|\.{3}|…)@)
    [^\s/@"<>`|]{1,512}(?=@)             # The line above passes over placeholders.
    """,
    re.VERBOSE,
)
# A proxy's address may lack its scheme, and its password may hold an @.
_PROXY_LOGIN = re.compile(r"(?:\w+://)?+([^:/]*):(.+)@")
_IDENTIFIER_KEYS = ("name", "routine", "path", "detail", "branch", "link", "url", "ledger", "digest")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

# A given secret was handed to a run. A declared one is certainly a secret, as when a routine lists it.
# A guessed one only has a variable that is named like a secret.
Origin = Literal["given", "declared", "guessed"]


def find_token(text: str) -> re.Match[str] | None:
    """Return the first thing in the text that is shaped like a well-known credential."""
    return _TOKEN_SHAPES.search(text)


def is_named_like_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET.search(name)


def has_url_password(text: str) -> bool:
    return bool(_URL_PASSWORD.search(text))


def _proxy_secrets(address: str) -> set[str]:
    """Return the password in a proxy's address, alone and with its user, escaped and plain.

    A password that is an ordinary word counts as known only beside its user.
    """
    login = _PROXY_LOGIN.match(address.strip())
    if login is None:
        return set()
    secrets = {login[2], f"{login[1]}:{login[2]}"}
    return secrets | set(map(unquote, secrets))


class Sighting(NamedTuple):
    """A secret that was found in a text, in the spelling that the text uses."""

    spelling: str
    name: str | None  # This is None for a token that is known only by its shape.


class _Spelling(NamedTuple):
    text: str
    name: str
    origin: Origin
    is_ordinary_word: bool


class _Spellings:
    """The spellings of all secrets, which runs in several threads share.

    The list is replaced whole, so a reader needs no lock.
    """

    def __init__(self) -> None:
        # The longest come first, so that a secret which holds another is masked whole.
        self.longest_first: list[_Spelling] = []
        self._lock = threading.Lock()

    def add(self, spellings: Iterable[_Spelling]) -> None:
        with self._lock:
            merged = dict.fromkeys([*self.longest_first, *spellings])
            self.longest_first = sorted(merged, key=lambda spelling: len(spelling.text), reverse=True)


class Redactor:
    """Masks secrets, plain or encoded. `known`, `credentials` and `text` each mask more than the last."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._spellings = _Spellings()
        self._given: set[str] = set()
        self._reaches_environment = False
        for secret in secrets:
            self.add(secret)

    @classmethod
    def for_environment(cls, env: Mapping[str, str], declared: Iterable[str] = ()) -> "Redactor":
        """Return a redactor for the declared variables, those named like secrets, and proxies' passwords."""
        redactor = cls()
        for name in declared:
            redactor.add(env.get(name, ""), name)
        for name, value in env.items():
            if len(value) >= _MIN_GUESSED_LENGTH and is_named_like_secret(name):
                redactor.add(value, name, "guessed")
            if name.lower().endswith("_proxy"):
                for secret in _proxy_secrets(value):
                    redactor.add(secret, name)
        return redactor

    def for_run(self, given: Iterable[str], *, reaches_environment: bool) -> "Redactor":
        """Return a view of the same secrets for one run.

        `given` names the variables that the run is handed. `reaches_environment` says that it can read the
        whole environment, which makes guessed secrets count as known.
        """
        view = copy.copy(self)
        view._given = set(given)
        view._reaches_environment = reaches_environment
        return view

    def add(self, secret: str, name: str = "a credential", origin: Origin = "declared") -> None:
        """Mask this value from now on. `name` is what a message calls it."""
        secret = secret.strip()
        if origin == "given":
            self._given.add(name)  # To the other runs that share these secrets, it is only declared.
        if len(secret) >= _MIN_DECLARED_LENGTH:
            is_word = bool(_ORDINARY_WORD.fullmatch(secret))
            self._spellings.add(_Spelling(text, name, origin, is_word) for text in spellings_of(secret))

    def known(self, text: str) -> str:
        """Mask only the values of known secrets. Use it on committed text, which the agent may write back."""
        return _masked(text, self._known())

    def credentials(self, text: str) -> str:
        """Mask exactly what would cause a file to be withheld. Use it on data that the agent works on."""
        return _TOKEN_SHAPES.sub(MASK, self.known(text))

    def text(self, text: str) -> str:
        """Mask whatever may be a secret. Use it on prose, where a wrong guess does little harm."""
        return _mask_shapes(_masked(text, self._spellings.longest_first))

    def identifier(self, text: str) -> str:
        """Mask a name or path that programs look up.

        A password that is an ordinary word, such as "postgres", does not change it.
        """
        spellings = self._spellings.longest_first
        to_mask = [
            spelling for spelling in spellings if not spelling.is_ordinary_word or self._is_known(spelling)
        ]
        return _mask_shapes(_masked(text, to_mask))

    def shown(self, text: str) -> str:
        """Mask the text and spell out its control characters, for a terminal or a page."""
        return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], self.text(text).replace("\r\n", "\n"))

    def json(self, value: Any) -> Any:
        """Return a masked copy of a JSON value.

        Keys, names and paths are identifiers, and the rest is prose.
        """
        if isinstance(value, Mapping):
            return {map_strings(self.identifier, key): self._field(key, item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _field(self, key: Any, value: Any) -> Any:
        is_identifier = key in _IDENTIFIER_KEYS and isinstance(value, str)
        return self.identifier(value) if is_identifier else self.json(value)

    def sightings(self, text: str) -> Counter[Sighting]:
        """Count the secrets that `credentials` would mask."""
        counts: Counter[Sighting] = Counter()
        for spelling in self._known():
            if spelling.text in text:
                counts[Sighting(spelling.text, spelling.name)] += text.count(spelling.text)
                text = text.replace(spelling.text, " ")
        counts.update(Sighting(token[0], None) for token in _TOKEN_SHAPES.finditer(text))
        return counts

    def _known(self) -> list[_Spelling]:
        return [spelling for spelling in self._spellings.longest_first if self._is_known(spelling)]

    def _is_known(self, spelling: _Spelling) -> bool:
        if spelling.name in self._given:
            return True
        if spelling.is_ordinary_word:
            return False
        return spelling.origin != "guessed" or self._reaches_environment


def map_strings(mask: Callable[[str], str], value: Any) -> Any:
    """Return a copy of a JSON value with every string masked, keys included."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, Mapping):
        return {map_strings(mask, key): map_strings(mask, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(mask, item) for item in value]
    return value


def _mask_shapes(text: str) -> str:
    return _URL_PASSWORD.sub(rf"\1{MASK}", _TOKEN_SHAPES.sub(MASK, text))


def _masked(text: str, spellings: Iterable[_Spelling]) -> str:
    for spelling in spellings:
        text = text.replace(spelling.text, MASK)
    return text


def spellings_of(secret: str) -> set[str]:
    """Return the secret as it is, and as URLs, JSON, HTML, hex and base64 write it."""
    raw = secret.encode(errors="surrogateescape")
    spellings = {secret, secret.replace("\n", "\r\n"), quote(raw), quote(raw, safe=""), quote_plus(raw)}
    spellings |= {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
    spellings |= {html.escape(secret), html.escape(secret, quote=False)}
    if len(raw) >= _MIN_GUESSED_LENGTH:
        spellings.add(raw.hex())
        # Inside a longer base64 text, a value has one of three spellings, depending on where it starts.
        # The characters at each end also depend on the neighbouring bytes, so they are cut off.
        for offset, skip in enumerate((0, 2, 3)):
            encoded = binascii.b2a_base64(bytes(offset) + raw, newline=False).decode()
            spellings.add(encoded[skip : (offset + len(raw)) * 4 // 3])
    return spellings
