"""Markdown, rewritten in each service's own markup.

Text is always parsed and written afresh, so that nothing in it can reach a service as live markup.
"""

import html
import re
from collections.abc import Sequence
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from runner.delivery.mentions import ZERO_WIDTH, inert, without_mentions

PARSER = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])

_IN_URL = r"[^\s<>|`\[\]\"()]"
_BARE_URL = re.compile(rf"(https?://(?:{_IN_URL}|\({_IN_URL}*\))+(?<![.,;:!?'*_]))")
_LINKABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_DEEPEST_SPAN = 8


class PlainText:
    """Walks the tree. A dialect overrides what it can show better."""

    spans: ClassVar = {"strong": "{}", "em": "{}", "s": "{}"}
    bullet = "-"

    def render(self, markdown: str) -> str:
        tokens = PARSER.parse(markdown)
        for token in tokens:
            # Emphasis nests without limit, and building the tree recurses.
            kept = [t for t in token.children or () if t.level < _DEEPEST_SPAN or t.tag not in self.spans]
            token.children = kept
        return self.blocks(Node(tokens).children)

    def blocks(self, nodes: Sequence[Node], gap: str = "\n\n") -> str:
        return gap.join(filter(None, map(self.block, nodes)))

    def block(self, node: Node) -> str:
        match node.type:
            case "heading":
                return self.heading(node)
            case "fence" | "code_block":
                language = re.match(r"[\w+#-]*", node.info.strip())
                return self.code_block(node.content.rstrip("\n"), language[0] if language else "")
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
                pieces = _BARE_URL.split(node.content)
                return "".join(self.link("", p) if i % 2 else self.text(p) for i, p in enumerate(pieces))
            case "softbreak" | "hardbreak":
                return "\n"
            case "code_inline":
                return self.code(node.content)
            case "link" | "image":  # An image would be fetched unasked, with whatever its URL carries.
                url, label = str(node.attrs.get("href") or node.attrs.get("src") or ""), _words(node)
                return (
                    self.link("" if label == url else label, url)
                    if _LINKABLE.match(url)
                    else self.text(label)
                )
        pieces = [piece for piece in map(self.inline, node.children) if piece]
        return self.spans.get(node.type, "{}").format(self.join(pieces))

    def join(self, pieces: Sequence[str]) -> str:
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
        widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        return self.code_block("\n".join(lines), "")


class SlackMarkup(PlainText):
    spans: ClassVar = {"strong": "*{}*", "em": "_{}_", "s": "~{}~"}
    bullet = "•"

    def text(self, text: str) -> str:
        return html.escape(without_mentions(text), quote=False)

    def code(self, text: str) -> str:
        return self.text(text) if "`" in text else f"`{html.escape(text, quote=False)}`"

    def code_block(self, text: str, language: str) -> str:
        return _chat_fence(html.escape(text, quote=False))

    def link(self, label: str, url: str) -> str:
        url = html.escape(url, quote=False)
        return f"<{url}|{self.text(label)}>" if label else f"<{url}>"


class TelegramHtml(PlainText):
    spans: ClassVar = {"strong": "<b>{}</b>", "em": "<i>{}</i>", "s": "<s>{}</s>"}
    bullet = "•"

    def text(self, text: str) -> str:
        return html.escape(without_mentions(text), quote=False)

    def code(self, text: str) -> str:
        return f"<code>{html.escape(text, quote=False)}</code>"

    def code_block(self, text: str, language: str) -> str:
        return f"<pre>{html.escape(text, quote=False)}</pre>"

    def link(self, label: str, url: str) -> str:
        return f'<a href="{html.escape(url)}">{self.text(label or url)}</a>'

    def quote(self, node: Node) -> str:
        inner = re.sub("</?blockquote>", "", self.blocks(node.children))  # Quotes cannot nest.
        return f"<blockquote>{inner}</blockquote>"


class Markdown(PlainText):
    """GitHub's Markdown."""

    spans: ClassVar = {"strong": "**{}**", "em": "*{}*", "s": "~~{}~~"}
    _markup = re.compile(r"[\\`*\[\]<~|]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[>+=-]|^#(?=#*(?: |$))")
    _numbered = re.compile(r"^(\d+)(?=[.)](?: |$))")
    _task = re.compile(r"^( *- )\\\[([ xX])\\\] ", re.MULTILINE)

    def join(self, pieces: Sequence[str]) -> str:
        # "!" before a link would make it an image.
        pairs = zip(pieces, [*pieces[1:], ""], strict=False)
        return "".join(f"{a[:-1]}\\!" if a.endswith("!") and b.startswith("[") else a for a, b in pairs)

    def defuse(self, text: str) -> str:
        return inert(text)

    def text(self, text: str) -> str:
        return self._numbered.sub(r"\1\\", self._markup.sub(r"\\\g<0>", self.defuse(text.replace("\n", " "))))

    def items(self, node: Node) -> str:
        return self._task.sub(r"\1[\2] ", super().items(node))

    def code(self, text: str) -> str:
        if "`" in text or "|" in text or not text.strip():  # Either could end the span early in a table.
            return self.text(text)
        return f"`{self.defuse_code(text)}`"

    def defuse_code(self, text: str) -> str:
        return text

    def code_block(self, text: str, language: str) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{fence}{language}\n{self.defuse_code(text)}\n{fence}"

    def link(self, label: str, url: str) -> str:
        return f"[{self.text(label)}](<{url}>)" if label else f"<{url}>"

    def heading(self, node: Node) -> str:
        return "#" * int(node.tag[1]) + " " + self.inline(node).replace("\n", " ")

    def rule(self) -> str:
        return "***"

    def table(self, rows: list[list[Node]]) -> str:
        cells = [[self.inline(cell) for cell in row] for row in rows]
        cells.insert(1, ["---"] * len(cells[0]))
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)


class LinearMarkdown(Markdown):
    """Linear turns the address of a profile into a mention."""

    def defuse(self, text: str) -> str:
        return self.defuse_code(without_mentions(text))

    def defuse_code(self, text: str) -> str:
        return without_mentions(text).replace("/profiles/", f"/{ZERO_WIDTH}profiles/")

    def link(self, label: str, url: str) -> str:
        if "linear.app/" in url.lower() and "/profiles/" in url:
            return self.text(label or url.rpartition("/profiles/")[2])
        return super().link(label, url)


class DiscordMarkdown(Markdown):
    table = PlainText.table
    rule = PlainText.rule

    def defuse(self, text: str) -> str:
        return without_mentions(text)

    def code_block(self, text: str, language: str) -> str:
        return _chat_fence(text, language)

    def items(self, node: Node) -> str:
        return PlainText.items(self, node)

    def heading(self, node: Node) -> str:
        return super().heading(node) if node.tag <= "h3" else PlainText.heading(self, node)


def to_html(markdown: str) -> str:
    """For email. The pass through our own Markdown leaves no image and no odd kind of link."""
    return str(PARSER.render(_EmailMarkdown().render(markdown)))


class EmailText(PlainText):
    def text(self, text: str) -> str:
        return text


class _EmailMarkdown(Markdown):
    def defuse(self, text: str) -> str:
        return text


def literal(text: str) -> str:
    """Markdown that shows this text as it is."""
    return _EmailMarkdown().text(text)


def _words(node: Node) -> str:
    if node.type in ("softbreak", "hardbreak"):
        return " "
    return "".join(map(_words, node.children)) if node.children or node.is_nested else node.content


def _chat_fence(text: str, language: str = "") -> str:
    """In a chat, three backticks end a block wherever they stand."""
    text = re.sub("`{3,}", lambda run: ZERO_WIDTH.join(run[0]), text)
    return f"```{language}\n{text}\n```"
