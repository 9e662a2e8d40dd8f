"""Prepares the agent's text for GitHub, so that it notifies nobody, closes nothing and hides nothing."""

from collections.abc import Collection

from runner.github.writes.action import WriteRefused
from runner.markup.github_writes import GitHubWriteMarkdown
from runner.markup.mentions import inert_title, without_closing

MAX_BODY_LENGTH = 65_000  # GitHub takes 65,536 characters, and the markers need some of them.
MAX_TITLE_LENGTH = 256


def body_text(markdown: str, name: str = "body", images: Collection[str] = ()) -> str:
    """Return the Markdown with its mentions and closing keywords inert outside code.

    Only an image whose address is in `images` stays an image.
    """
    _check_length(markdown, name, MAX_BODY_LENGTH)
    return _check_length(GitHubWriteMarkdown(images).render(markdown), name, MAX_BODY_LENGTH)


def pull_request_text(markdown: str) -> str:
    """A pull request's text can become its merge commit's message, where a keyword acts even in code."""
    return _check_length(without_closing(body_text(markdown)), "body", MAX_BODY_LENGTH)


def title_text(title: str, prefix: str = "") -> str:
    """Return the title on one line, with the grant's prefix once."""
    words = " ".join(title.removeprefix(prefix).split())
    _check_length(words, "title", MAX_TITLE_LENGTH)
    return _check_length(prefix + inert_title(words), "title", MAX_TITLE_LENGTH)


def _check_length(text: str, name: str, limit: int) -> str:
    if not text.strip():
        raise WriteRefused(f"`{name}` is empty.")
    if len(text) > limit:
        raise WriteRefused(f"`{name}` comes to {len(text):,} characters; keep it under {limit:,}.")
    return text
