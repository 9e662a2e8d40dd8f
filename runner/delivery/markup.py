"""Markdown, rewritten in each service's own markup.

Text is always parsed and written afresh, so that nothing in it can reach a service as live markup.
"""

import html
import re
from collections.abc import Sequence
from typing import ClassVar

from markdown_it.tree import SyntaxTreeNode as Node

from runner.delivery.mentions import ZERO_WIDTH, inert, without_mentions
from runner.delivery.plain_text import PARSER, PlainText


class _AngleBrackets(PlainText):
    """For services that give <, > and & a meaning."""

    bullet = "•"

    def text(self, text: str) -> str:
        return html.escape(without_mentions(text), quote=False)


class SlackMarkup(_AngleBrackets):
    spans: ClassVar = {"strong": "*{}*", "em": "_{}_", "s": "~{}~"}

    def code(self, text: str) -> str:
        return self.text(text) if "`" in text else f"`{html.escape(text, quote=False)}`"

    def code_block(self, text: str, language: str) -> str:
        return _chat_fence(html.escape(text, quote=False))

    def link(self, label: str, url: str) -> str:
        url = html.escape(url, quote=False)
        return f"<{url}|{self.text(label)}>" if label else f"<{url}>"


class TelegramHtml(_AngleBrackets):
    spans: ClassVar = {"strong": "<b>{}</b>", "em": "<i>{}</i>", "s": "<s>{}</s>"}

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
    _one_word = re.compile(r"[\w&#/][\w#;]")
    _numbered = re.compile(r"^(\d+)(?=[.)](?: |$))")
    _task = re.compile(r"^( *- )\\\[([ xX])\\\] ", re.MULTILINE)

    def join(self, pieces: Sequence[str]) -> str:
        """Pieces that are harmless apart must not meet as an image, an entity or a keyword."""
        joined = []
        for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
            seam = piece[-1] + following[:1]
            if seam == "![":
                piece = f"{piece[:-1]}\\!"
            joined.append(piece + ZERO_WIDTH if self._one_word.fullmatch(seam) else piece)
        return "".join(joined)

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


class AppriseText(PlainText):
    """It may be bound for Slack, and apprise escapes nothing."""

    def text(self, text: str) -> str:
        return super().text(text).replace("<", f"<{ZERO_WIDTH}")


class EmailText(PlainText):
    def text(self, text: str) -> str:
        return text


class _EmailMarkdown(Markdown):
    def defuse(self, text: str) -> str:
        return text


def literal(text: str) -> str:
    """Markdown that shows this text as it is."""
    return _EmailMarkdown().text(text)


def _chat_fence(text: str, language: str = "") -> str:
    """In a chat, three backticks end a block wherever they stand."""
    text = re.sub("`{3,}", lambda run: ZERO_WIDTH.join(run[0]), text)
    return f"```{language}\n{text}\n```"
