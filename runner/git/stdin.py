"""Writes paths and index entries in the forms that git reads from stdin with `-z`."""

import os
from collections.abc import Iterable, Mapping

from runner.git.files import Node


def nul_ended(rows: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{row}\0" for row in rows))


def index_rows(files: Mapping[str, Node]) -> bytes:
    """Return the files as `git update-index -z --index-info` takes them."""
    return nul_ended(f"{node.mode} {node.id}\t{path}" for path, node in files.items())
