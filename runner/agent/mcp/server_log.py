"""Adds what a failed server wrote to stderr to a message, and takes it out of one that is to be saved."""

from collections.abc import Sequence

_SEPARATOR = "; it last said: "


def with_server_log(message: str, lines: Sequence[str]) -> str:
    return f"{message}{_SEPARATOR}{' '.join(lines)}" if lines else message


def without_server_log(message: str) -> str:
    """A server may log private data, so its lines never go where the repository's readers see them."""
    return message.partition(_SEPARATOR)[0]
