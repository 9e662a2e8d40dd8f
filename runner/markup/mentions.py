"""Stops text from pinging people or commanding a service, with a character that nobody sees."""

import re

ZERO_WIDTH = "\u200b"
CODE_SPAN = r"(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)"

_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\S|$)")
_REFERENCE = r"#\d|GH-\d|[\w.-]{1,100}/[\w.-]{1,100}#\d|https?://"
# This captures the first letter of "closes", "fixes" or "resolves". The patterns below close its look-ahead.
_KEYWORD = r"(?<![a-z])(c(?=lose)|f(?=ix)|r(?=esolve))(?=(?:lose[sd]?|ix(?:e[sd])?|esolve[sd]?)[\W_]{0,100}"
# A keyword at the very end counts too, since the reference may follow in the next piece of formatted text.
_CLOSING = re.compile(rf"{_KEYWORD}(?:{_REFERENCE}|\Z))", re.IGNORECASE)
_WHOLE_CLOSING = re.compile(rf"{_KEYWORD}(?:{_REFERENCE}))", re.IGNORECASE)
_BOT_COMMAND = re.compile(r"^([ \t]*)(?=/[a-z-]+(?:\s|$))", re.IGNORECASE | re.MULTILINE)
_ITEM_REFERENCE = re.compile(
    rf"\\`|(?s:{CODE_SPAN})"
    r"|(?P<link>https?://(?:www\.)?github\.com(?=/[\w.-]+/[\w.-]+/(?:issues|pull|discussions)/\d))"
    r"|https?://\S+|(?P<sign>(?<!&)#|\b(?i:gh)-)(?=\d)"
)


def without_references(markdown: str) -> str:
    """Return Markdown in which "#1", or a link to that issue, leaves no mention in the issue's history."""

    def replaced(match: re.Match[str]) -> str:
        if match["link"]:
            return "https://redirect.github.com"  # GitHub provides this name for just that purpose.
        return f"{match[0]}{ZERO_WIDTH}" if match["sign"] else match[0]

    return _ITEM_REFERENCE.sub(replaced, markdown)


def without_mentions(text: str) -> str:
    """Return the text with each @name changed so that it notifies nobody."""
    return _MENTION.sub(f"@{ZERO_WIDTH}", text)


def without_closing(text: str) -> str:
    """Return the text changed so that "fixes #1" closes no issue. In a commit, it would act even in code."""
    return _WHOLE_CLOSING.sub(rf"\1{ZERO_WIDTH}", text)


def inert_title(title: str) -> str:
    """Return a pull request's title with no live mention or keyword. GitHub finds no mention in code."""
    defused = re.sub(
        rf"\\`|{CODE_SPAN}|{_MENTION.pattern}",
        lambda match: f"@{ZERO_WIDTH}" if match[0] == "@" else match[0],
        title,
    )
    return without_closing(defused)


def inert(text: str) -> str:
    """Return text for GitHub in which no mention, "closes #1" or bot command such as "/close" can act."""
    text = _CLOSING.sub(rf"\1{ZERO_WIDTH}", without_mentions(text))
    return _BOT_COMMAND.sub(rf"\1{ZERO_WIDTH}", text)
