"""Writes the Markdown of a GitHub write, which keeps the harmless things that only GitHub can show."""

import re
from collections import Counter
from collections.abc import Collection

from markdown_it.tree import SyntaxTreeNode as Node

from runner.markup.services import Markdown

# An "&" before the path could start an entity, which GitHub would decode into part of a scheme.
_RELATIVE_URL = re.compile(r"(?=.)[^:&/?#]*(?:[/?#]|\Z)")
_ESCAPED_ALERT = re.compile(r"\A> \\\[(!(?:NOTE|TIP|IMPORTANT|WARNING|CAUTION))\\\](?=\n)", re.IGNORECASE)
_ESCAPED_FOOTNOTE = re.compile(r"\\\[\^([\w-]{1,100})\\\]")
# A footnote's label is held between NULs until the whole text is known. The parser lets no NUL through.
_HELD_FOOTNOTE = re.compile(r"\x00([\w-]+)\x00")


class GitHubWriteMarkdown(Markdown):
    """Keeps relative links, alerts, footnotes and the exact text of code blocks."""

    def __init__(self, images: Collection[str] = ()) -> None:
        """`images` are the addresses that may be embedded. They must be the runner's own."""
        super().__init__()
        self._images = images

    def inline(self, node: Node) -> str:
        rendered = super().inline(node)
        is_embedded = node.type == "image" and node.attrs.get("src") in self._images
        if not is_embedded:
            return rendered
        return f"!{rendered}" if rendered.startswith("[") else f"![]({node.attrs['src']})"

    def render(self, markdown: str) -> str:
        return _with_footnotes(super().render(markdown))

    def block(self, node: Node) -> str:
        """Keep the blank lines that end a code block, and an empty block. In a suggestion, both matter."""
        rendered = super().block(node)
        if node.type != "fence":
            return rendered
        lines = rendered.split("\n")
        code = node.content if node.content.endswith("\n") or not node.content else f"{node.content}\n"
        return f"{lines[0]}\n{code}{lines[-1]}"

    def other_link(self, label: str, url: str) -> str:
        # It always gets a label, since a relative URL alone in angle brackets would be an HTML tag.
        return self.link(label or url, url) if _RELATIVE_URL.match(url) else self.text(label)

    def quote(self, node: Node) -> str:
        return _ESCAPED_ALERT.sub(r"> [\1]", super().quote(node))

    def text(self, text: str) -> str:
        return _ESCAPED_FOOTNOTE.sub("\x00\\1\x00", super().text(text))


def _with_footnotes(text: str) -> str:
    """Write out the held footnotes. GitHub hides a note that is unused or repeated, so that stays text."""
    used = set()
    defined: Counter[str] = Counter()
    for match in _HELD_FOOTNOTE.finditer(text):
        if _is_definition(match):
            defined[match[1].lower()] += 1
        elif _is_use(match) and not defined:
            used.add(match[1].lower())

    def write(match: re.Match[str]) -> str:
        label = match[1].lower()
        is_kept = label in used and defined[label] == 1 and (_is_definition(match) or _is_use(match))
        return f"[^{match[1]}]" if is_kept else rf"\[^{match[1]}\]"

    return _HELD_FOOTNOTE.sub(write, text)


def _is_definition(match: re.Match[str]) -> bool:
    before, after = _neighbours(match)
    return before == "\n" and after == ":"


def _is_use(match: re.Match[str]) -> bool:
    """Return whether the mark can only refer to a note, and cannot start a link or a nested definition."""
    before, after = _neighbours(match)
    return after != "(" and not (after == ":" and before.isspace())


def _neighbours(match: re.Match[str]) -> tuple[str, str]:
    before = match.string[match.start() - 1] if match.start() else "\n"
    return before, match.string[match.end() : match.end() + 1]
