"""Renders Markdown as plain text. Every service's markup builds on this walk over the syntax tree."""

import re
from collections.abc import Sequence
from typing import ClassVar

from markdown_it.tree import SyntaxTreeNode as Node

from runner.markup.file_links import FileLink, FileLinks, link_target
from runner.markup.mentions import without_mentions
from runner.markup.parser import PARSER

_IN_URL = r"[^\s<>|`\[\]\"()\u3000-\u3002\u300a-\u3011\uff01-\uff1f]"
_BARE_URL = re.compile(rf"(https?://(?:{_IN_URL}|\({_IN_URL}*\))+(?<![.,;:!?'*_]))")
_LINKABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MAX_SPAN_DEPTH = 8
_MAX_COLUMN_WIDTH = 40
_CODE_BREAK = "\x05"  # This stands for a line break that a list or a quote must not indent.


class PlainText:
    """Has a method for each Markdown element. A subclass overrides those that its service can show."""

    # These are the templates for bold, italic and struck text.
    spans: ClassVar = {"strong": "{}", "em": "{}", "s": "{}"}
    bullet = "-"
    indents_code = True  # If this is true, a code block in a list or a quote is indented with it.

    def __init__(self, files: FileLinks | None = None) -> None:
        """`files` says how to show the links to files. Any other link to a path keeps only its label."""
        self._files = files or {}

    def render(self, markdown: str) -> str:
        tokens = PARSER.parse(markdown)
        for token in tokens:
            # Emphasis can nest without limit and building the tree recurses, so deep emphasis is dropped.
            token.children = [
                child
                for child in token.children or ()
                if child.level < _MAX_SPAN_DEPTH or child.tag not in self.spans
            ]
        return self.blocks(Node(tokens).children).replace(_CODE_BREAK, "\n")

    def blocks(self, nodes: Sequence[Node], gap: str = "\n\n") -> str:
        return gap.join(filter(None, map(self.block, nodes)))

    def block(self, node: Node) -> str:
        match node.type:
            case "heading":
                return self.heading(node)
            case "fence" | "code_block":
                language = re.match(r"[\w+#-]*", node.info.strip())
                code = self.code_block(node.content.rstrip("\n"), language[0] if language else "")
                return code if self.indents_code else code.replace("\n", _CODE_BREAK)
            case "blockquote":
                return self.quote(node)
            case "bullet_list" | "ordered_list":
                return self.items(node)
            case "table":
                return self.table([row.children for section in node.children for row in section.children])
            case "hr":
                return self.rule()
        return self.inline(node)

    def inline(self, node: Node) -> str:
        match node.type:
            case "text":
                return self._text_with_urls(node.content)
            case "softbreak" | "hardbreak":
                return "\n"
            case "code_inline":
                return self.code(node.content)
            case "link" | "image":
                return self._link_or_label(node)
        pieces = [piece for piece in map(self.inline, node.children) if piece]
        return self.spans.get(node.type, "{}").format(self.join(pieces))

    def _text_with_urls(self, content: str) -> str:
        rendered = []
        for index, piece in enumerate(_BARE_URL.split(content)):
            is_url = index % 2 == 1
            rendered.append(self.link("", piece) if is_url else self.text(piece))
        return "".join(rendered)

    def _link_or_label(self, node: Node) -> str:
        """Render a link or an image as a link.

        An image on the web is never embedded, as the service would fetch it and leak what its URL holds.
        """
        url = str(node.attrs.get("href") or node.attrs.get("src") or "")
        label = _words(node)
        file = self._files.get(link_target(url) or "")
        if file and file.embed_url and node.type == "image":
            return self.image(label or file.name, file.embed_url)
        if file:
            return self._file_link(label or file.name, file)
        if not _LINKABLE.match(url):
            return self.other_link(label, url)
        return self.link("" if label == url else label, url)

    def _file_link(self, label: str, file: FileLink) -> str:
        if file.url:
            return self.link(label, file.url)
        if file.command:
            return f"{self.text(label)} ({self.code(file.command)})"
        return self.text(label)

    def image(self, label: str, url: str) -> str:
        """Render an image that was uploaded with the post."""
        return self.text(label)

    def other_link(self, label: str, url: str) -> str:
        """Render a link whose URL is relative, or has a scheme that is not for the web or mail."""
        return self.text(label)

    def join(self, pieces: Sequence[str]) -> str:
        """Put together the rendered pieces of one paragraph or span."""
        return "".join(pieces)

    def items(self, node: Node) -> str:
        lines = []
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            mark = f"{number}. " if node.type == "ordered_list" else f"{self.bullet} "
            tight = all(child.type != "paragraph" or child.hidden for child in item.children)
            body = self.blocks(item.children, "\n" if tight else "\n\n")
            lines.append(mark + body.replace("\n", "\n" + " " * len(mark)))
        return "\n".join(lines)

    def text(self, text: str) -> str:
        return without_mentions(text)

    def code(self, text: str) -> str:
        return self.text(text)

    def code_block(self, text: str, language: str) -> str:
        return self.text(text)

    def link(self, label: str, url: str) -> str:
        return self.text(f"{label} ({url})" if label else url)

    def heading(self, node: Node) -> str:
        return self.spans["strong"].format(self.text(_words(node)))

    def quote(self, node: Node) -> str:
        return "> " + self.blocks(node.children).replace("\n", "\n> ")

    def rule(self) -> str:
        return "———"

    def table(self, rows: list[list[Node]]) -> str:
        cells = [[_words(cell) for cell in row] for row in rows]
        widths = [min(max(map(len, column)), _MAX_COLUMN_WIDTH) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        return self.code_block("\n".join(lines), "")


def _words(node: Node) -> str:
    """Return the text inside a node, on one line and without any markup."""
    if node.type in ("softbreak", "hardbreak"):
        return " "
    return "".join(map(_words, node.children)) if node.children or node.is_nested else node.content
