"""Writes the dashboard to a folder that may hold other files too.

A manifest in the folder lists the dashboard's own files, so that no other file is replaced or removed.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from runner.atomic import write_file
from runner.errors import RunnerError
from runner.ledger.entry import VERSION, UnreadableData, check_version, load_json

MANIFEST = ".routine-dashboard.json"

_PAGE = re.compile(r"index\.html|style\.css|page\.js|(?:runs|routines|history)/\w[\w.~-]*\.html", re.ASCII)


def write_site(site: Mapping[str, bytes], out: Path) -> int:
    """Replace what an earlier call wrote, and return the number of bytes written.

    Raises RunnerError if a file that is not the dashboard's is in the way.
    """
    earlier = _read_manifest(out)
    paths = list(site)
    for path in paths:
        if path not in earlier and (out / path).exists():
            raise RunnerError(f"{out / path} is not the dashboard's; move it, or give --out another folder")
    # The manifest is written first, so that the next call knows these files even if this one is cut short.
    _write_manifest(out, {*earlier, *paths})
    for folder in {(out / path).parent for path in paths}:
        folder.mkdir(exist_ok=True)
    size = sum((out / path).write_bytes(site[path]) for path in paths)
    for path in earlier.difference(paths):
        (out / path).unlink(missing_ok=True)
    _write_manifest(out, paths)
    return size


def _read_manifest(out: Path) -> set[str]:
    if not (out / MANIFEST).exists():
        return set()
    try:
        manifest = load_json((out / MANIFEST).read_bytes())
        check_version(manifest)
    except UnreadableData as error:
        raise RunnerError(
            f"{out / MANIFEST} cannot be used, as {error}; give --out an empty folder"
        ) from None
    files = manifest.get("files")
    if not isinstance(files, list):
        return set()
    # Anyone may edit the manifest, so only paths that the dashboard could have written are believed.
    return {path for path in map(str, files) if _PAGE.fullmatch(path)}


def _write_manifest(out: Path, paths: Iterable[str]) -> None:
    write_file(out / MANIFEST, json.dumps({"v": VERSION, "files": sorted(paths)}, indent=0).encode())
