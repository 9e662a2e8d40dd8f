"""Finds the links in Markdown that lead to files of the repository, and says how a post shows each one."""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

_WEB_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.IGNORECASE)


class FileLink(NamedTuple):
    """What stands in a post in place of a link to a file. With only a name, just the label is shown."""

    name: str  # This is shown if the link has no label.
    url: str | None = None
    command: str | None = None  # This prints the file, and is shown if there is no URL.
    embed_url: str | None = None  # An image is shown in place from this address.


# The keys are what `link_target` returns.
FileLinks = Mapping[str, FileLink]


def link_target(url: str) -> str | None:
    """Return the path that a link's URL names, or None if it names none, as a web address does not."""
    path = unquote(re.split("[?#]", url)[0]).lstrip("/")
    if not path or _WEB_ADDRESS.match(url):
        return None
    return posixpath.normpath(path)


def link_targets(markdown: str) -> list[str]:
    """Return the paths that the links and images name, each once and in order. Code holds no links."""
    if "](" not in markdown and "]:" not in markdown:
        return []
    from runner.markup.parser import PARSER  # The Markdown parser is slow to load.

    targets = []
    for block in PARSER.parse(markdown):
        for token in block.children or ():
            targets.append(link_target(str(token.attrs.get("href") or token.attrs.get("src") or "")))
    return list(dict.fromkeys(filter(None, targets)))
