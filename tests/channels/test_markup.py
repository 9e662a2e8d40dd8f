import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from runner.markup import services
from runner.markup.notices import CUT_SHORT
from runner.markup.split import MAX_PARTS, size, split
from tests.channels.posting import message
from tests.support.chat_services import is_telegram_html

slack, telegram = services.SlackMarkup().render, services.TelegramHtml().render
discord, github = services.DiscordMarkdown().render, services.Markdown().render
TABLE = "| Name | Open |\n| --- | --- |\n| api | 12 |"
PIECES = [
    *"*_`~<>&[]()!#|\\-\n @",
    *("**", "```", "\n\n", "> ", "- ", "1. ", "    ", "|---|", "&#64;", "&lt;", "<div>", "<!here>", "😀"),
    *(
        "octocat",
        "closes ",
        "#12",
        "https://example.com/",
        "](tg://user?id=1)",
        "](https://example.com)",
        "](x)",
    ),
]
markdown = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@pytest.mark.parametrize(
    ("render", "source", "shown"),
    [
        (slack, "# Plan\n**bold** *it* ~~no~~ `a<b`", "*Plan*\n\n*bold* _it_ ~no~ `a&lt;b`"),
        (
            slack,
            "- [PR](https://x.example/?a=1&b=2)\n  - sub",
            "• <https://x.example/?a=1&amp;b=2|PR>\n  • sub",
        ),
        (slack, TABLE, "```\nName  Open\n----  ----\napi   12\n```"),
        (slack, "3. c\n4. d\n\n> said", "3. c\n4. d\n\n> said"),
        (
            telegram,
            "## A & B\n*it* [x](https://x.example)",
            '<b>A &amp; B</b>\n\n<i>it</i> <a href="https://x.example">x</a>',
        ),
        (
            telegram,
            "> a\n> > b\n\n```py\n1 < 2\n```",
            "<blockquote>a\n\nb</blockquote>\n\n<pre>1 &lt; 2</pre>",
        ),
        (discord, "#### Deep\nsee https://x.example/a_b.", "**Deep**\n\nsee <https://x.example/a_b>."),
        (discord, TABLE, "```\nName  Open\n----  ----\napi   12\n```"),
        (github, TABLE, TABLE),
        (github, "Hi! Look\\![x](https://x.example)!", "Hi! Look\\![x](<https://x.example>)!"),
        (slack, "(see https://x.example/a_(b))", "(see <https://x.example/a_(b)>)"),
        (github, "- [x] done, in #12\n- [ ] snake_case", "- [x] done, in #12\n- [ ] snake_case"),
        (
            github,
            "```py\n@property\n```\n\nmail a@example.com",
            "```py\n@property\n```\n\nmail a@example.com",
        ),
        (github, "![chart](https://x.example/c.png)", "[chart](<https://x.example/c.png>)"),
        (github, "[report](reports/today.md)", "report"),
    ],
)
def test_markdown_is_written_in_each_services_markup(render, source, shown):
    assert render(source) == shown


@settings(max_examples=400)
@given(markdown)
def test_no_text_becomes_live_markup(text):
    assert not re.search("<(?!https://)", slack(text))
    assert is_telegram_html(telegram(text))
    assert 'href="tg' not in telegram(text)
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(github(text))
    assert not re.search("<div|<img|<!", page)
    prose = re.sub(r"(?s)<(code|a)\b.*?</\1>", " ", page)
    assert not re.search(r"(?<!\w)@\w|\bcloses\W*#\d", re.sub("<[^>]*>", "", prose))


@settings(max_examples=60)
@given(st.lists(markdown, min_size=5, max_size=20), st.sampled_from([slack, telegram, discord, github]))
def test_parts_fit_whatever_the_text(chunks, render):
    parts = split("".join(chunks), render, 300)
    assert all(part.strip() and size(part) <= 300 for part in parts)


@pytest.mark.parametrize(
    "text",
    [
        "*" * 3000 + "a" + "*" * 3000,
        "> " * 2000 + "a",
        "[" * 3000,
        "&" * 9000,
        "|a" * 900 + "\n" + "|-" * 900,
    ],
)
def test_extreme_text_still_splits(text):
    for render in (slack, telegram, discord, github):
        assert all(size(part) <= 2000 for part in split(text, render, 2000))


def test_a_code_block_is_closed_and_reopened_across_parts():
    lines = [f"value_{n} = *p" for n in range(400)]
    parts = split("```c\n" + "\n".join(lines) + "\n```\nafter", discord, 2000)
    assert len(parts) > 2
    assert all(part.startswith("```c\n") and part.count("```") == 2 for part in parts)
    assert re.findall(r"value_.*", "".join(parts)) == lines
    assert parts[-1].endswith("```\n\nafter")


def test_a_table_keeps_its_heading_across_parts():
    parts = split(TABLE + "\n| web | 3 |" * 100, github, 500)
    assert all(part.startswith("| Name | Open |\n") for part in parts)
    assert "".join(parts).count("web") == 100


@pytest.mark.parametrize("glyph", ["👩‍👩‍👧‍👦", "🇳🇿", "👍🏽", "e\u0301", "❤️"])
def test_unbroken_text_is_never_cut_inside_a_glyph(glyph):
    parts = split(glyph * 300, slack, 401)
    assert "".join(parts) == glyph * 300
    assert not any(part.replace(glyph, "") for part in parts)


def test_a_huge_response_does_not_flood_the_channel():
    parts = split("word " * 40_000, discord, 2000)
    assert (len(parts), parts[-1]) == (MAX_PARTS + 1, discord(CUT_SHORT))


def test_a_post_shows_its_bullets_if_it_has_no_response_or_is_not_green():
    assert "Checked 14" not in message().markdown()
    assert "Checked 14" in message(None).markdown()
    assert re.search(r"(?s)red.*Checked 14.*The report", message(status="red").markdown())
