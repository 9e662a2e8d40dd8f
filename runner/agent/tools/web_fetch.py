"""The WebFetch tool downloads a URL that the agent was shown, and returns a part of a bounded size."""

import os
import re
from collections import deque
from typing import NamedTuple

from runner.agent.media import formats
from runner.agent.media.show import html_to_text, show_image, show_pdf
from runner.agent.replay import Replay
from runner.agent.sizes import one_line
from runner.agent.tools.define import Arguments, define
from runner.agent.tools.paging import window
from runner.agent.tools.session_context import SessionToolContext
from runner.agent.tools.tool import Tool, ToolDenied, ToolFailed, WithImages, images_of
from runner.agent.tools.web_search import ask_the_web
from runner.events.templates import untrusted
from runner.network.allow_list import AllowList, HostRefused
from runner.network.download import Download, download

_MAX_KEPT_DOWNLOADS = 4
_MAX_QUOTED_BYTES = 500
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_HTML_START = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)")
_SCHEME = re.compile(r"(?i)^https?://")


class _Fetched(NamedTuple):
    url: str
    answer: Download
    media_type: str | None  # This is set for an image or a PDF, and `text` for anything else.
    text: str


def build(context: SessionToolContext) -> Tool:
    network = context.routine.network
    hosts = f" Hosts: only {', '.join(network.entries)}." if isinstance(network, AllowList) else ""
    return define(
        "WebFetch",
        "Read a web page, an image or a PDF. The URL must have appeared in the instruction or in a tool"
        f" result. To read on, pass the `offset` or `pages` that the result gives.{hosts}",
        _Fetcher(context).fetch,
        required={"url": str},
        optional={"offset": int, "pages": str},
        read_only=True,
    )


class _Fetcher:
    """Answers one session's WebFetch calls. It keeps the last few downloads, for reading on."""

    def __init__(self, context: SessionToolContext) -> None:
        self._context = context
        self._mask = context.model.redactor.credentials
        self._deadline = context.model.deadline
        self._shown_texts = context.log.keep_shown_text()
        # Calls run side by side, so this and the list above are copied before they are read.
        self._kept: deque[_Fetched] = deque(maxlen=_MAX_KEPT_DOWNLOADS)

    def fetch(self, arguments: Arguments) -> str:
        url = arguments["url"].strip()
        if not _appears_in(url, list(self._shown_texts)):
            raise ToolDenied("Only a URL that the instruction or a tool result gave can be fetched.")
        # A recording may hold the answer itself, as a `web` reply to this question.
        question = self._mask(f"Fetch {url} and then: {arguments.get('prompt') or 'give its content'}")
        model = self._context.model.model
        if isinstance(model, Replay) and model.has_web_reply(question):
            return ask_the_web(self._context, question)
        if self._context.model.redactor.known(url) != url:
            raise ToolDenied("That URL holds a secret.")
        try:
            return self._show(self._fetched(url, arguments), arguments)
        except HostRefused as refusal:
            raise ToolDenied(f"Not fetched: {refusal}") from None
        except formats.Unreadable as error:
            raise ToolFailed(f"The download {error}") from None

    def _fetched(self, url: str, arguments: Arguments) -> _Fetched:
        if arguments.get("offset") or arguments.get("pages"):
            for kept in self._kept.copy():
                if url in (kept.url, kept.answer.url):
                    return kept
        network = self._context.routine.network
        listed = network if isinstance(network, AllowList) else None
        whole_url = url if re.match(r"[\w+.-]+://", url) else f"https://{url}"
        answer = download(whole_url, listed, os.environ, self._deadline)
        media_type = formats.media_type_of(answer.content, labelled_pdf=answer.media_type == formats.PDF)
        # The text is masked before it is cut, since half of a secret would not be recognised.
        text = "" if media_type else self._mask(self._text_of(answer))
        if not 200 <= answer.status < 300:
            quote = untrusted("web", one_line(text, _MAX_QUOTED_BYTES))
            raise ToolFailed(f"The server answered {answer.status}: {quote}")
        fetched = _Fetched(url, answer, media_type, text)
        self._kept.appendleft(fetched)
        return fetched

    def _text_of(self, answer: Download) -> str:
        content = answer.content
        if answer.media_type in _HTML_TYPES or (not answer.media_type and _HTML_START.match(content)):
            return html_to_text(content, answer.url, answer.charset, self._deadline)
        try:
            text = content.decode(answer.charset or "utf-8", "replace")
        except (LookupError, ValueError):  # The server has named a character set that does not exist.
            text = content.decode(errors="replace")
        if "\0" in text:
            raise formats.Unreadable(f"(status {answer.status}) is not text, a PDF, PNG, JPEG, GIF or WebP")
        return text.removeprefix("\ufeff")

    def _show(self, fetched: _Fetched, arguments: Arguments) -> str:
        content = fetched.answer.content
        following = ""
        shown: str
        if fetched.media_type == formats.PDF:
            shown = show_pdf(content, arguments.get("pages"), self._mask, self._deadline, draw_all=False)
        elif fetched.media_type:
            shown = show_image(content, fetched.media_type, self._deadline)
        else:
            shown, following = window(fetched.text, max(0, arguments.get("offset", 0)), "web")
        source = one_line(self._mask(fetched.answer.url), _MAX_QUOTED_BYTES)
        return WithImages(untrusted("web", f"URL: {source}\n\n{shown}") + following, images_of(shown))


def _appears_in(url: str, texts: list[str]) -> bool:
    """Return whether a text holds the URL, with or without its scheme and its last slash."""
    address = _SCHEME.sub("", url).rstrip("/")
    if not address:
        return False
    whole_address = re.compile(rf"(?<![\w-]){re.escape(address)}(?![\w-])")
    return any(whole_address.search(text) for text in texts if address in text)
