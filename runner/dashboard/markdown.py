"""Renders a run's Markdown as HTML that runs nothing and loads nothing.

HTML in the source stays text, because the parser does not know HTML. Every link and image is made anew here.
"""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import OptionsDict
from markupsafe import Markup

from runner.dashboard.render import is_web_address
from runner.markup.parser import PARSER

# The parser fills each short row of a table with empty cells, so a little text can ask for millions.
_MAX_CELLS = 100_000
# A link's definition can be used any number of times, so the addresses on a page are limited.
_MAX_ADDRESS_CHARACTERS = 300_000
_FRONT_MATTER = re.compile(r"\A---\n(?=\w[\w-]*:)(.*?)\n---(?:\n|\Z)", re.DOTALL)
_HAS_OWN_DIRECTION = ("paragraph_open", "heading_open", "bullet_list_open", "ordered_list_open")
_PAGE_HEADING_LEVELS = 2
# Reports are written as for GitHub, which has these beyond CommonMark.
_CHECK_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_BREAK_OR_ADDRESS = re.compile(
    r"""(
        <br\ ?/?>
      | (?<![\w"'=]) https?:// (?: [^\s<>"()] | \([^\s<>"()]{0,200}\) ){1,1900} (?<![.,;:!?'])
    )""",
    re.VERBOSE,
)


class LinkedFiles(Protocol):
    """Says how the page shows the files that a text names by a relative address."""

    def link(self, address: str) -> str | None:
        """Return where a link to the file leads, or None if it can lead nowhere."""

    def image(self, address: str) -> str | None:
        """Return the image as a `data:` address, or None if it cannot be shown."""


def as_preformatted(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(text)


def as_html(text: str, files: LinkedFiles, clean: Callable[[str], str], *, breaks: bool) -> Markup:
    """Render the text. `clean` masks each piece of text, and `breaks` keeps the line ends in a paragraph."""
    lines = text.split("\n")
    if len(lines) * max(line.count("|") for line in lines) > _MAX_CELLS:
        return as_preformatted(text)
    front_matter = _FRONT_MATTER.match(text)
    tokens = PARSER.parse(text[front_matter.end() :] if front_matter else text)
    rewriter = _InlineRewriter(files, clean)
    for index, token in enumerate(tokens):
        _restyle(token)
        if token.children and index >= 2 and tokens[index - 2].type == "list_item_open":
            _show_check_box(token.children[0])
        rewriter.rewrite(token.children or ())
    options = OptionsDict(PARSER.options)  # type: ignore[arg-type]
    options.breaks = breaks
    body = Markup(RendererHTML().render(tokens, options, {}))
    return as_preformatted(front_matter[1]) + body if front_matter else body


def _restyle(token: Token) -> None:
    if token.type in ("heading_open", "heading_close"):
        token.tag = f"h{min(6, int(token.tag[1]) + _PAGE_HEADING_LEVELS)}"
    if token.type in _HAS_OWN_DIRECTION:
        token.attrs["dir"] = "auto"
    # The page's security policy forbids inline styles, which the parser uses to align a column.
    style = token.attrs.pop("style", None)
    if style:
        token.attrs["class"] = str(style).removeprefix("text-align:")


def _show_check_box(first: Token) -> None:
    box = _CHECK_BOXES.get(first.content[:4])
    if box and first.type == "text":
        first.content = box + first.content[4:]


def _link(address: str, label: str) -> Markup:
    return Markup('<a href="{}" rel="noreferrer">{}</a>').format(address, label)


def _text(text: str, *, is_in_link: bool) -> Markup:
    """Escape the text. A bare web address becomes a link, and `<br>`, which tables need, a line break."""
    parts = _BREAK_OR_ADDRESS.split(text)
    for index in range(1, len(parts), 2):
        if parts[index].startswith("<"):
            parts[index] = Markup("<br>")
        elif is_web_address(parts[index]) and not is_in_link:
            parts[index] = _link(parts[index], parts[index])
    return Markup().join(parts)


class _InlineRewriter:
    """Replaces the links and images of one text."""

    def __init__(self, files: LinkedFiles, clean: Callable[[str], str]) -> None:
        self._files = files
        self._clean = clean
        self._address_room = _MAX_ADDRESS_CHARACTERS

    def rewrite(self, tokens: Sequence[Token]) -> None:
        opening = None
        for token in tokens:
            if token.type == "text":
                # The parser has decoded character references, which can spell a control character.
                token.content = _text(self._clean(token.content), is_in_link=opening is not None)
                token.type = "html_inline"
            elif token.type == "link_open":
                opening = token
                address = self._destination(str(token.attrs["href"]))
                token.tag = "a" if address else "span"
                token.attrs = {"href": address, "rel": "noreferrer"} if address else {}
            elif token.type == "link_close" and opening:
                token.tag = opening.tag
                opening = None
            elif token.type == "image":
                token.content = self._image(token, is_in_link=opening is not None)
                token.type = "html_inline"

    def _destination(self, address: str) -> str | None:
        if self._address_room <= 0:
            return None
        destination = address if is_web_address(address) else self._files.link(address)
        self._address_room -= len(destination or address)
        return destination

    def _image(self, token: Token, *, is_in_link: bool) -> Markup:
        address = str(token.attrs["src"])
        description = self._clean(token.content)
        embedded = self._files.image(address)
        if embedded:
            return Markup('<img src="{}" alt="{}">').format(embedded, description)
        # Loading an image from another site would tell that site who reads the page, so it is a link.
        label = Markup('<span class="absent">image: {}</span>').format(description or "not shown")
        destination = None if is_in_link else self._destination(address)
        return _link(destination, label) if destination else label
