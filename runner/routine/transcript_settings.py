"""Reads the config's `transcripts`: who may read them, and how long they are kept."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from runner.routine.problems import FileReport

_PRIVATE_MARKS = ("AGE-SECRET-KEY-", "PRIVATE KEY")
_OTHER_SSH_KINDS = ("ecdsa-", "sk-", "ssh-dss")


class TranscriptSettings(NamedTuple):
    readers: tuple[str, ...]  # These are age or SSH public keys.
    keep_days: int


def read_transcript_settings(settings: Mapping[str, Any], report: FileReport) -> TranscriptSettings:
    """Return the settings with the valid readers, and report the others. No message quotes a reader."""
    readers = []
    for index, entry in enumerate(settings["readers"] or ()):
        reader = entry.strip()
        problem = _problem(reader)
        if problem:
            report.error(("transcripts", "readers", index), f"transcripts.readers: {problem}")
        else:
            readers.append(reader)
    return TranscriptSettings(tuple(dict.fromkeys(readers)), int(settings["keepDays"]))


def _problem(reader: str) -> str | None:
    # `routine-digest emit` and a config with no readers start faster without the age library.
    from runner.transcript.keys import recipient

    if any(mark in reader.upper() for mark in _PRIVATE_MARKS):
        return "this is a private key; remove it, make a new key, and list that one's public half"
    if "\n" in reader:
        return "this has several lines; give each key an entry of its own"
    if reader.startswith(_OTHER_SSH_KINDS):
        return "age cannot encrypt to this kind of SSH key; make one with `ssh-keygen -t ed25519`"
    if reader.endswith(".pub") and " " not in reader:
        return "this is a file's name; paste the line that the file holds"
    try:
        recipient(reader)
    except ValueError:
        return "this is not a whole public key; use one that starts age1, ssh-ed25519 or ssh-rsa"
    return None
