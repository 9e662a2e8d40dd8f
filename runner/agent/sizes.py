"""Bounds on tokens that hold for any text, and clipping to a size."""

import json
import unicodedata
from typing import Any

# What the API adds around a request: above all its own prompt on tool use, of some 300 to 800 tokens.
REQUEST_OVERHEAD = 1000
_MARKER_BYTES = 100


def token_bound(value: Any) -> int:
    """No token is shorter than a byte, though a tokeniser that normalises can lengthen the text first."""
    text = json.dumps(value, ensure_ascii=False)
    if text.isascii():
        return len(text)
    return max(len(form.encode(errors="replace")) for form in (text, unicodedata.normalize("NFKC", text)))


def clip(text: str, limit: int) -> str:
    """About `limit` bytes of valid UTF-8. Both ends are kept, since errors and results come last."""
    data = text.encode(errors="replace")
    if len(data) <= max(limit, _MARKER_BYTES):
        return data.decode()
    kept = max(limit - _MARKER_BYTES, limit // 2)
    head, tail = data[: kept - kept // 3], data[len(data) - kept // 3 :]
    marker = f"\n[... {len(data) - kept:,} bytes clipped ...]\n"
    return head.decode(errors="ignore") + marker + tail.decode(errors="ignore")
