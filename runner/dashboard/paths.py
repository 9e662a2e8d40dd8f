"""Gives the path of each page, relative to the dashboard's root."""

import hashlib
import re
from pathlib import Path

from runner.ledger.entry import month_of_run

INDEX = "index.html"
STATIC_FILES = ("style.css", "page.js")
STATIC_FOLDER = Path(__file__).with_name("static")

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,79}(?:/[A-Za-z0-9][\w-]{0,79})?(?:\.[\w.-]{1,64})?", re.ASCII)
_RUN_OR_TRANSCRIPT_PAGE = re.compile(r"(?:runs|transcripts)/([\w-]{1,80})\.html", re.ASCII)
_LATER_HISTORY_PAGE = re.compile(r"history/.+\.([1-9]\d{0,5})\.html", re.ASCII)


def run_page(run_id: str) -> str:
    return f"runs/{_stem(run_id)}.html"


def routine_page(name: str) -> str:
    return f"routines/{_stem(name)}.html"


def history_page(name: str, number: int) -> str:
    """Return a page of a routine's history. The first is on the routine's own page."""
    return routine_page(name) if number == 1 else f"history/{_stem(name)}.{number}.html"


def transcript_page(run_id: str) -> str:
    return f"transcripts/{_stem(run_id)}.html"


def number_of_history_page(path: str) -> int:
    """Return the number that `history_page` put in the path, or 0 if it has none."""
    match = _LATER_HISTORY_PAGE.fullmatch(path)
    return int(match[1]) if match else 0


def run_id_of_page(path: str) -> str | None:
    """Return the run whose page or transcript this is, if the runner made its id."""
    match = _RUN_OR_TRANSCRIPT_PAGE.fullmatch(path)
    return match[1] if match and month_of_run(match[1]) else None


def _stem(name: str) -> str:
    """Return a safe, unique file name. Other tools may write any name or id, so odd ones are hashed."""
    if _PLAIN_NAME.fullmatch(name):
        # A dot stands for the slash, so the dots in the name of a matrix's member need another sign.
        return name.replace(".", "~").replace("/", ".")
    return f"by.hash.{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:20]}"
