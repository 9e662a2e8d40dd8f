"""Sets up the templates, so that secrets are masked and whatever a run or a person wrote stays text."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from runner.clock import iso
from runner.dashboard import paths
from runner.redact import Redactor
from runner.views import formatting
from runner.views.instants import with_readable_instants

MAX_TEXT_LENGTH = 2000
MAX_LONG_TEXT_LENGTH = 50_000

_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f\x7f]{1,1990}", re.IGNORECASE)
_COLOUR = re.compile(r"#[0-9a-fA-F]{3,8}|[a-zA-Z]{3,20}")
_CODE_OR_MOMENT = re.compile(r"`(?P<code>[^`]+)`|\b\d\d? [A-Z][a-z]{2} \d{4}, \d\d:\d\d UTC")


def environment(redactor: Redactor, now: datetime) -> Environment:
    """Return the Jinja environment, with the filters and tests that the templates use."""
    # The results are cached, because most values appear on many pages.
    clean = lru_cache(maxsize=4096)(redactor.shown)
    prose = lru_cache(maxsize=4096)(_prose)
    env = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: _clean_and_cut(value, clean),
    )
    env.filters |= {
        "prose": lambda text: prose(_clean_and_cut(text, clean)) if type(text) is str else text,
        "long_text": partial(_long_text, redactor.shown),
        "local_time": _local_time,
        "relative": partial(formatting.relative, now=now),
        "percent": lambda share: Markup(f"{min(max(share, 0), 1) * 100:.4g}%"),
        "figure": lambda value: value if isinstance(value, str) else f"{value:,}".removesuffix(".0"),
        "iso": iso,
        "money": formatting.money,
        "duration": formatting.duration,
        "moment": formatting.moment,
        "counted": formatting.counted,
        "result_of": formatting.result_of,
        "facts_of": formatting.facts_of,
        "run_page": paths.run_page,
        "routine_page": paths.routine_page,
        "history_page": paths.history_page,
        "transcript_page": paths.transcript_page,
    }
    env.tests["web_address"] = is_web_address
    env.tests["colour"] = lambda text: _matches(_COLOUR, text)
    env.globals |= {
        "now": now,
        "fleet_name": "Routines",
        "local": False,
        "is_served": False,
        "read_problem": None,
    }
    return env


def is_web_address(text: object) -> bool:
    return _matches(_WEB_ADDRESS, text)


def _clean_and_cut(value: Any, clean: Callable[[str], str]) -> Any:
    """Prepare a value for a page. Text is cleaned before it is cut, so that no secret is cut in two."""
    if value is None:
        return ""
    if type(value) is not str:  # Markup is a subclass of str, and has been through here already.
        return value
    text = clean(value)
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"


def _long_text(clean: Callable[[str], str], source: str, max_length: int = MAX_LONG_TEXT_LENGTH) -> Markup:
    """Prepare a text of many lines. One that is too long loses its middle, and says so."""
    text = clean(source)
    hidden = len(text) - max_length
    if hidden > 0:
        half = max_length // 2
        text = f"{text[:half]}\n… {hidden:,} more characters …\n{text[half + hidden :]}"
    return Markup.escape(text)


def _prose(sentence: str) -> Markup:
    """Mark up a cleaned sentence: backticks make code, and its times are shown in the reader's zone."""
    text = with_readable_instants(sentence)
    parts: list[str] = []
    position = 0
    for match in _CODE_OR_MOMENT.finditer(text):
        parts += [text[position : match.start()], _marked_up(match)]
        position = match.end()
    return Markup().join([*parts, text[position:]])


def _marked_up(match: re.Match[str]) -> str:
    if match["code"]:
        return Markup("<code>{}</code>").format(match["code"])
    try:
        return _local_time(datetime.strptime(match[0], "%d %b %Y, %H:%M UTC").replace(tzinfo=UTC))
    except ValueError:
        return match[0]


def _local_time(instant: datetime) -> Markup:
    """Return an instant in UTC, which the page's script rewrites in the reader's time zone."""
    return Markup('<time class="local" datetime="{}">{}</time>').format(
        iso(instant), formatting.moment(instant)
    )


def _matches(pattern: re.Pattern[str], text: object) -> bool:
    return isinstance(text, str) and bool(pattern.fullmatch(text))
