"""Asks a remote for its refs: all of them, or only those with given prefixes.

`git ls-remote` downloads every ref and filters them afterwards, which takes megabytes in a repository with
many pull requests. Only `git fetch` sends prefixes to the server. So a narrow listing is a fetch that
excludes everything that it finds, and the server's answer is read from git's trace of the protocol.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from runner.git.repository import Repository
from runner.process import Finished

_FETCH_NOTHING = (
    *("fetch", "--dry-run", "--no-tags", "--no-prune", "--no-write-fetch-head"),
    *("--no-recurse-submodules", "--no-auto-gc", "--refmap="),
)
_TRACE = {"GIT_TRACE_PACKET": "2", "GIT_TRACE_BARE": "1"}
_TRACE_START = b"packet: "
_REQUEST = b" fetch> command=ls-refs\n"
_END_OF_ANSWER = b" fetch< 0000\n"
# These patterns are compiled on first use, so that a command which lists nothing starts faster.
_LISTED_REF = rb"(?m)^packet: +fetch< ([0-9a-f]{40,64}) (\S+)(?: symref-target:(\S+))?"
# The trace spells a byte outside ASCII in octal, with a long run of ones before it where C's char is signed.
_ESCAPED_BYTE = rb"\\(37777777[67][0-7]{2}|[23][0-7]{2})"


class Listing(NamedTuple):
    """What the remote answered. If `result` is a failure, the rest is empty."""

    result: Finished
    default_branch: str | None  # This is None if the remote's HEAD names no branch that exists.
    refs: dict[str, str]


def list_all(repository: Repository, remote_name: str) -> Listing:
    result = repository.attempt("ls-remote", "--symref", remote_name, seconds=repository.network_seconds)
    default_branch = None
    refs = {}
    for row in os.fsdecode(b"" if result.returncode else result.stdout).split("\n")[:-1]:
        target, _, ref = row.partition("\t")
        if not target.startswith("ref: "):
            refs[ref] = target
        elif ref == "HEAD":
            default_branch = target.removeprefix("ref: ")
    return Listing(result, default_branch, refs)


def list_some(repository: Repository, remote_name: str, prefixes: Sequence[str]) -> Listing:
    """List the default branch and the refs with these prefixes.

    A server that lacks version 2 of Git's protocol cannot do that, and its listing has no default branch.
    """
    # A pattern needs a destination, though nothing is written there.
    refspecs = [f"{prefix}*:refs/unused/{index}/x*" for index, prefix in enumerate(("HEAD", *prefixes))]
    traced = repository.attempt(
        *_FETCH_NOTHING, remote_name, *refspecs, "^*", env=_TRACE, seconds=repository.network_seconds
    )
    if traced.returncode:
        messages = [row for row in traced.stderr.splitlines() if not row.startswith(_TRACE_START)]
        return Listing(traced._replace(stderr=b"\n".join(messages)), None, {})
    answer, is_whole, _ = traced.stderr.partition(_REQUEST)[2].partition(_END_OF_ANSWER)
    default_branch = None
    refs = {}
    for target, traced_ref, branch in re.findall(_LISTED_REF, answer if is_whole else b""):
        ref = _unescape(traced_ref)
        if ref == "HEAD" and branch:
            default_branch = _unescape(branch)
            refs["HEAD"] = refs[default_branch] = target.decode()
        elif ref.startswith(tuple(prefixes)):  # A server may send more than it was asked for.
            refs[ref] = target.decode()
    return Listing(traced, default_branch, refs)


def _unescape(name: bytes) -> str:
    if b"\\" in name:
        name = re.sub(_ESCAPED_BYTE, lambda escape: bytes([int(escape[1], 8) & 0xFF]), name)
    return os.fsdecode(name)
