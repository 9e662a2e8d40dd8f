"""Encrypts transcripts to their readers with age, and finds the user's keys to decrypt them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyrage

from runner.atomic import write_private_file
from runner.errors import RunnerError
from runner.text import decode_file
from runner.transcript.key_file import KEY_FILE_VARIABLE, key_file, ssh_key_files
from runner.transcript.reading import DamagedTranscript

_MAX_KEY_FILE_BYTES = 2**20
_AGE_SECRET = "AGE-SECRET-KEY-"


class KeyNeeded(RunnerError):
    """None of the user's keys is among a transcript's readers."""


def recipient(reader: str) -> Any:
    """Return the age recipient for a public key. Raises ValueError if it is not one."""
    kind = pyrage.ssh if reader.startswith("ssh-") else pyrage.x25519
    try:
        return kind.Recipient.from_str(reader)
    except pyrage.RecipientError as error:
        raise ValueError(str(error)) from None


def encrypt(content: bytes, readers: Sequence[str]) -> bytes:
    return bytes(pyrage.encrypt(content, list(map(recipient, readers))))


def decrypt(content: bytes, readers: Sequence[str], env: Mapping[str, str], where: str) -> bytes:
    """Decrypt with the user's key. `readers` and `where` are for the error if that fails."""
    identities = []
    tried = []
    for path in (key_file(env), *ssh_key_files(env)):
        try:
            identities += read_identities(path)
        except RunnerError as error:
            if path == key_file(env) or path.exists():
                tried.append(str(error))
        else:
            tried.append(f"{path} holds another key")
    try:
        if identities:
            return bytes(pyrage.decrypt(content, identities))
    except (pyrage.DecryptError, OSError) as error:
        if "No matching keys" not in str(error):
            raise DamagedTranscript(where, str(error)) from None
    lines = [
        "reading this transcript needs the private key of one of these readers:",
        *(f"  {reader}" for reader in readers),
        *tried,
        f"Set {KEY_FILE_VARIABLE} to the file that holds one",
    ]
    raise KeyNeeded("\n".join(lines))


def is_among(readers: Sequence[str], env: Mapping[str, str]) -> bool:
    """Return whether the user has the private key of one of the readers."""
    try:
        decrypt(encrypt(b"", readers), readers, env, where="")
    except KeyNeeded:
        return False
    return True


def make_key(path: Path) -> bool:
    """Write a new key as `age-keygen` does, unless something is at the path. Return whether it wrote one."""
    if os.path.lexists(path):
        return False
    identity = pyrage.x25519.Identity.generate()
    content = f"# public key: {identity.to_public()}\n{identity}\n"
    try:
        write_private_file(path, content.encode(), replace=False)
    except OSError as error:
        if os.path.lexists(path):  # Another process has just made one.
            return False
        raise RunnerError(
            f"cannot write {path}: {error.strerror}; set {KEY_FILE_VARIABLE} to another place"
        ) from None
    return True


def public_half(path: Path) -> str:
    """Return the public key for a private key's file. That of an SSH key is in the .pub file beside it."""
    identity = read_identities(path)[0]
    if isinstance(identity, pyrage.x25519.Identity):
        return str(identity.to_public())
    public_file = path.with_name(f"{path.name}.pub")
    try:
        reader = decode_file(public_file.read_bytes()).strip()
        pyrage.decrypt(encrypt(b"", [reader]), [identity])
    except (OSError, ValueError, pyrage.DecryptError):
        raise RunnerError(
            f"{public_file} does not hold the public half of {path}; write it with `ssh-keygen -y -f {path}`"
        ) from None
    return reader


def read_identities(path: Path) -> list[Any]:
    """Return the private keys in an age key file or an SSH key file. No error quotes the file."""
    try:
        with path.open("rb") as file:
            text = decode_file(file.read(_MAX_KEY_FILE_BYTES), errors="replace").strip()
    except OSError as error:
        if _AGE_SECRET in str(path) or "PRIVATE KEY-----" in str(path):
            raise RunnerError(f"{KEY_FILE_VARIABLE} holds a key itself, and not the path of a file") from None
        raise RunnerError(f"{path} cannot be read: {error.strerror}") from None
    if text.startswith("-----BEGIN"):
        try:
            return [pyrage.ssh.Identity.from_buffer(f"{text}\n".encode())]
        except pyrage.IdentityError:
            raise RunnerError(
                f"{path} cannot be used: it must be an Ed25519 or RSA key without a passphrase"
            ) from None
    identities = []
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if not line or line.startswith("#"):
            continue
        try:
            identities.append(pyrage.x25519.Identity.from_str(line))
        except pyrage.IdentityError:
            raise RunnerError(
                f"{path}:{number} is not a private key, which starts {_AGE_SECRET}; restore the file"
            ) from None
    if not identities:
        raise RunnerError(f"{path} holds no key")
    return identities
