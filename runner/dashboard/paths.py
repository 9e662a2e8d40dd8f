"""Gives the path of each page, relative to the dashboard's root."""

import hashlib
import re

INDEX = "index.html"

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,79}(?:/[A-Za-z0-9][\w-]{0,79})?(?:\.[\w.-]{1,64})?", re.ASCII)


def run_page(run_id: str) -> str:
    return f"runs/{_stem(run_id)}.html"


def routine_page(name: str) -> str:
    return f"routines/{_stem(name)}.html"


def _stem(name: str) -> str:
    """Return a safe, unique file name. Other tools may write any name or id, so odd ones are hashed."""
    if _PLAIN_NAME.fullmatch(name):
        # A dot stands for the slash, so the dots in the name of a matrix's member need another sign.
        return name.replace(".", "~").replace("/", ".")
    return f"by.hash.{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:20]}"
