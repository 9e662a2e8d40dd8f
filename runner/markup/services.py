"""Rewrites Markdown in each service's own markup.

Text is always parsed and written afresh, so that nothing in it can reach a service as live markup.
"""

import html
import re
from collections.abc import Sequence
from typing import ClassVar

from markdown_it.tree import SyntaxTreeNode as Node

from runner.markup import slack_rich_text
from runner.markup.file_links import FileLinks
from runner.markup.mentions import CODE_SPAN, ZERO_WIDTH, inert, without_closing, without_mentions
from runner.markup.parser import PARSER
from runner.markup.plain_text import PlainText

_BULLET_MARKUP = re.compile(
    rf"{CODE_SPAN}"
    r"|(?<![A-Za-z0-9/\\*])\*\*(?P<bold>[^\s*/][^*]*)(?<![\s/])\*\*(?![*/])"
    r"|(?<!!)\[(?P<label>[^\[\]`]+)\]\((?P<url>https?://[^\s<>()\\]+)\)"
)
_LINEAR_PROFILE = re.compile(r"(linear\.app/[^\s/]*/)(?=profiles/)", re.IGNORECASE)


class _AngleBrackets(PlainText):
    """This is the base for services that give <, > and & a meaning."""

    bullet = "•"
    indents_code = False

    def text(self, text: str) -> str:
        return html.escape(without_mentions(text), quote=False)


class SlackMarkup(_AngleBrackets):
    """Writes the markup that Slack calls mrkdwn."""

    spans: ClassVar = {"strong": "*{}*", "em": "_{}_", "s": "~{}~"}

    def code(self, text: str) -> str:
        return self.text(text) if "`" in text else f"`{html.escape(text, quote=False)}`"

    def code_block(self, text: str, language: str) -> str:
        return _chat_fence(html.escape(text, quote=False))

    def link(self, label: str, url: str) -> str:
        url = html.escape(url, quote=False)
        return f"<{url}|{self.text(label)}>" if label else f"<{url}>"


class ExactSlackMarkup(SlackMarkup):
    """Writes mrkdwn in which `slack_rich_text.message_fields` can tell plain marks from formatting."""

    def text(self, text: str) -> str:
        return slack_rich_text.protect_text(super().text(text))

    def code(self, text: str) -> str:
        return super().code(slack_rich_text.protect_code(text))

    def code_block(self, text: str, language: str) -> str:
        return super().code_block(slack_rich_text.protect_code(text), language)


class TelegramHtml(_AngleBrackets):
    """Writes the few HTML tags that Telegram accepts."""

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
    """Writes GitHub's Markdown."""

    spans: ClassVar = {"strong": "**{}**", "em": "*{}*", "s": "~~{}~~"}
    _markup = re.compile(r"[\\`*\[\]<~|]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[>+=-]|^#(?=#*(?: |$))")
    _one_word = re.compile(r"[\w&#/][\w#;]")
    _numbered = re.compile(r"^(\d+)(?=[.)](?: |$))")
    _task = re.compile(r"^( *- )\\\[([ xX])\\\] ", re.MULTILINE)
    # CommonMark sees no emphasis in "**Note:**text" or "text**(note)**", so a letter must not touch those.
    _ends_in_punctuation = re.compile(r"(?<=[^\w\s*~])(?=(?<!\\)(?:\*{1,3}|~~)\Z)")
    _starts_with_punctuation = re.compile(r"\A(?:\*{1,3}|~~)(?=[^\w\s*~])")
    _in_table = False

    def join(self, pieces: Sequence[str]) -> str:
        """Join the pieces, and keep neighbours from forming an image, an HTML entity or a keyword."""
        joined: list[str] = []
        for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
            junction = piece[-1] + following[:1]
            if junction == "![":
                piece = f"{piece[:-1]}\\!"
            if following[:1].isalnum():
                piece = self._ends_in_punctuation.sub(ZERO_WIDTH, piece)
            if joined and joined[-1][-1].isalnum():
                piece = self._starts_with_punctuation.sub(rf"\g<0>{ZERO_WIDTH}", piece)
            if junction == "``" or self._one_word.fullmatch(junction):
                piece += ZERO_WIDTH
            joined.append(piece)
        return "".join(joined)

    def defuse(self, text: str) -> str:
        """Return ordinary text changed so that it notifies nobody and commands nothing."""
        return inert(text)

    def text(self, text: str) -> str:
        defused = self.defuse(text.replace("\n", " "))
        escaped = self._markup.sub(r"\\\g<0>", defused)
        return self._numbered.sub(r"\1\\", escaped)

    def items(self, node: Node) -> str:
        return self._task.sub(r"\1[\2] ", super().items(node))

    def code(self, text: str) -> str:
        if not text.strip():
            return self.text(text)
        code = self.defuse_code(text)
        if self._in_table:  # A bare pipe would end the cell.
            code = code.replace("|", "\\|")
        ticks = "`" * (_longest_backticks(code) + 1)
        # A Markdown parser takes one space off each end of the code, if both ends have one.
        padding = " " if "`" in (code[0], code[-1]) or code[0] == code[-1] == " " else ""
        return f"{ticks}{padding}{code}{padding}{ticks}"

    def defuse_code(self, text: str) -> str:
        """Return code changed in the same way as `defuse`. Most services act on nothing inside code."""
        return text

    def code_block(self, text: str, language: str) -> str:
        fence = "`" * max(3, _longest_backticks(text) + 1)
        return f"{fence}{language}\n{self.defuse_code(text)}\n{fence}"

    def link(self, label: str, url: str) -> str:
        return f"[{self.text(label)}](<{url}>)" if label else f"<{url}>"

    def image(self, label: str, url: str) -> str:
        return f"!{self.link(label, url)}"

    def heading(self, node: Node) -> str:
        return "#" * int(node.tag[1]) + " " + self.inline(node).replace("\n", " ")

    def rule(self) -> str:
        return "***"

    def table(self, rows: list[list[Node]]) -> str:
        self._in_table = True
        cells = [[self.inline(cell) for cell in row] for row in rows]
        self._in_table = False
        cells.insert(1, ["---"] * len(cells[0]))
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)


class PullRequestMarkdown(Markdown):
    """Defuses keywords in code too, since a pull request's text can become its merge commit's message."""

    def defuse_code(self, text: str) -> str:
        return without_closing(text)


class LinearMarkdown(Markdown):
    """Also defuses the address of a profile, which Linear turns into a mention."""

    def defuse(self, text: str) -> str:
        return self.defuse_code(without_mentions(text))

    def defuse_code(self, text: str) -> str:
        return _LINEAR_PROFILE.sub(rf"\1{ZERO_WIDTH}", text)

    def link(self, label: str, url: str) -> str:
        if "linear.app/" in url.lower() and "/profiles/" in url:
            return self.text(label or url.rpartition("/profiles/")[2])
        return super().link(label, url)


class DiscordMarkdown(Markdown):
    """Writes Discord's Markdown, which has no tables, rules, task lists or headings below the third level."""

    table = PlainText.table
    rule = PlainText.rule

    def defuse(self, text: str) -> str:
        return without_mentions(text)

    def code(self, text: str) -> str:
        return self.text(text) if "``" in text else super().code(text)  # Three backticks start a block.

    def code_block(self, text: str, language: str) -> str:
        return _chat_fence(text, language)

    def items(self, node: Node) -> str:
        return PlainText.items(self, node)

    def heading(self, node: Node) -> str:
        return super().heading(node) if node.tag <= "h3" else PlainText.heading(self, node)


def to_html(markdown: str, files: FileLinks | None = None) -> str:
    """Return HTML for an email. The Markdown is rewritten first, which drops web images and unsafe links."""
    page = str(PARSER.render(_UndefusedMarkdown(files).render(markdown)))
    return page.replace("<img ", '<img style="max-width: 100%" ')


class AppriseText(PlainText):
    """Defuses angle brackets, because the text may be bound for Slack and apprise escapes nothing."""

    def text(self, text: str) -> str:
        return super().text(text).replace("<", f"<{ZERO_WIDTH}")


class EmailText(PlainText):
    """Writes plain text as it is, since nothing in an email can mention anyone."""

    def text(self, text: str) -> str:
        return text


class _UndefusedMarkdown(Markdown):
    def defuse(self, text: str) -> str:
        return text


def literal(text: str) -> str:
    """Return Markdown that shows this text as it is."""
    return _UndefusedMarkdown().text(text)


def bullet_list(bullets: Sequence[str]) -> str:
    """Return a digest as Markdown. A bullet is plain text, apart from code, bold phrases and web links."""
    return "\n".join(f"- {_bullet(bullet.strip())}" for bullet in bullets)


def _bullet(text: str) -> str:
    pieces = []
    end = 0
    for match in _BULLET_MARKUP.finditer(text):
        pieces.append(literal(text[end : match.start()]))
        if match["bold"]:
            pieces.append(f"**{_bullet(match['bold'])}**")
        elif match["url"]:
            pieces.append(f"[{literal(match['label'])}](<{match['url']}>)")
        else:
            pieces.append(match[0])
        end = match.end()
    return "".join([*pieces, literal(text[end:])])


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _chat_fence(text: str, language: str = "") -> str:
    """Return a code block for a chat, where three backticks would end the block wherever they stood."""
    text = re.sub("`{3,}", lambda run: ZERO_WIDTH.join(run[0]), text)
    return f"```{language}\n{text}\n```"
