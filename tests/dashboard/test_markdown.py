from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.dashboard.markdown import as_html
from runner.redact import Redactor

TAGS = {"p", "br", "hr", "em", "strong", "s", "code", "pre", "blockquote", "ul", "ol", "li", "a", "span"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "h3", "h4", "h5", "h6"}
PIECES = [
    *("<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<svg onload=alert(1)>", "<!--", '">'),
    *(
        "[",
        "![",
        "](",
        ")",
        "]",
        "]: ",
        "<",
        ">",
        "javascript:alert(1)",
        "JaVa&#9;Script:x",
        "data:image/png,x",
    ),
    *("https://example.com/a", "//example.com", ' "title"', "```", "`", "\n", "\n\n", "# ", "- ", "*", "a"),
    "| a |\n|:-:|\n",
]


class NoFiles:
    def link(self, address):
        return None

    image = link


def rendered(text):
    return as_html(text, NoFiles(), Redactor().shown, breaks=False)


class Checker(HTMLParser):
    def handle_starttag(self, tag, attrs):
        assert tag in TAGS and {name for name, _ in attrs} <= {"href", "rel", "class", "dir", "start"}
        assert dict(attrs).get("href", "https://").startswith("https://")


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_no_text_makes_an_element_that_runs_or_loads_anything(text):
    Checker().feed(rendered(text))


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("# Plan", '<h3 dir="auto">Plan</h3>'),
        ("| a |\n|--:|\n| 1 |", '<td class="right">1</td>'),
        ("src/*.py and lib/*.py", "src/*.py and lib/*.py"),
        ("![chart](https://example.com/c.png)", 'c.png" rel="noreferrer"><span class="absent">image: chart'),
        ("[gone](missing.md)", "<span>gone</span>"),
        ("---\ntitle: <b>\n---\nText", '<pre>title: &lt;b&gt;</pre><p dir="auto">Text</p>'),
        ("- [x] Ship\n- [ ] Rest", "<li>☑ Ship</li>\n<li>☐ Rest</li>"),
        ("| a<br>b `<br>` |\n|-|", "<th>a<br>b <code>&lt;br&gt;</code></th>"),
        ("See https://example.com/a?b&c.", 'rel="noreferrer">https://example.com/a?b&amp;c</a>.'),
        ("(https://example.com/日本_(a))", ">https://example.com/日本_(a)</a>)"),
        ("&#x202e;", r"\u202e"),
    ],
)
def test_markdown_is_rendered(text, html):
    assert html in rendered(text)


@pytest.mark.parametrize(
    "text",
    [
        f"[a]: https://example.com/{'w' * 1900}\n\n" + "[a] " * 5000,
        ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n") * 14,
    ],
    ids=["one address used often", "tables of empty cells"],
)
def test_a_little_text_cannot_make_a_huge_page(text):
    assert len(rendered(text)) < 600_000
