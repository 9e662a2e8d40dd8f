"""Turns the bytes of a file into text. Every module that reads a file as text does so here."""

from typing import Literal


def decode_file(content: bytes, errors: Literal["strict", "replace"] = "strict") -> str:
    """Decode UTF-8, drop a byte order mark, and turn Windows line ends into plain ones.

    Bytes that are not UTF-8 raise UnicodeDecodeError, or become U+FFFD if `errors` is "replace".
    """
    return content.decode("utf-8", errors).removeprefix("\ufeff").replace("\r\n", "\n")
