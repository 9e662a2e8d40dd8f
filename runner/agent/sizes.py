"""This module bounds the number of tokens in any text, and clips text to a size."""

import json
import unicodedata
from typing import Any

# The API adds at most this many tokens to a request. Most are its own prompt on tool use, of 300 to 800.
REQUEST_OVERHEAD = 1000
USUAL_BYTES_PER_TOKEN = 3  # This serves for estimates. No bound may rest on it.
_MARKER_BYTES = 100


def token_bound(value: Any) -> int:
    """Return a number of tokens that the value, sent as JSON, cannot exceed.

    No token is shorter than a byte, but a tokeniser that normalises the text can lengthen it first.
    """
    text = json.dumps(value, ensure_ascii=False)
    if text.isascii():
        return len(text)
    normalised = unicodedata.normalize("NFKC", text)
    return max(len(text.encode(errors="replace")), len(normalised.encode(errors="replace")))


def clip(text: str, max_bytes: int, *, tail_share: float = 1 / 3) -> str:
    """Return about `max_bytes` of valid UTF-8. Both ends are kept, since errors and results come last."""
    data = text.encode(errors="replace")
    if len(data) <= max(max_bytes, _MARKER_BYTES):
        return data.decode()
    kept_bytes = max(max_bytes - _MARKER_BYTES, max_bytes // 2)
    tail_bytes = int(kept_bytes * tail_share)
    head = data[: kept_bytes - tail_bytes].decode(errors="ignore")
    tail = data[len(data) - tail_bytes :].decode(errors="ignore")
    return f"{head}\n[... {len(data) - kept_bytes:,} bytes clipped ...]\n{tail}"


def one_line(text: str, max_bytes: int) -> str:
    """Clip the text, and turn each run of white space into one space."""
    return " ".join(clip(text, max_bytes).split())
