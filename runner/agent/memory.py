"""This module stores the tagged notes that routines leave for later runs."""

import json
import posixpath
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from runner.agent.tools.tool import ToolFailed
from runner.clock import iso
from runner.git.tree import Tree, TreeFile
from runner.ledger.layout import notes_folder
from runner.ledger.submission import FileChange
from runner.renames import member_part
from runner.routine.model import Routine
from runner.text import decode_file

MAX_NOTE_LENGTH = 8000
MAX_NOTE_FILE_BYTES = 1 << 16
MAX_TAGS = 10

_VERSION = 1
_MAX_TAG_LENGTH = 64
_NOTES_PER_READ = 500
_HEADER = re.compile(r"\s*---\n(\{.*\})\n---\n")


class Note(NamedTuple):
    id: str  # An id starts with the note's time, so ids sort by age.
    routine: str
    tags: tuple[str, ...]
    text: str


class Memory:
    """The notes of a routine's workspace: those saved in `tree`, and those that this run has written.

    Each note is a new file under `directory`, so runs that write at the same time never conflict.
    A member of a matrix has notes of its own instead, and keeps those that it wrote under `former_names`.
    """

    def __init__(
        self,
        tree: Tree | None,
        directory: str,
        routine: Routine,
        now: datetime,
        former_names: Iterable[str] = (),
    ) -> None:
        self._tree = tree
        self._folder = notes_folder(directory, routine.name)
        self._folders = {self._folder}
        if member_part(routine.name):
            self._folders.update(notes_folder(directory, name) for name in former_names)
        self._author = routine.name
        self._now = now.astimezone(UTC)
        self._new_files: dict[str, bytes] = {}

    def write(self, text: str, tags: Iterable[str] = ()) -> str:
        """Add a note, and return its id. It is saved when the run commits `changes`."""
        note_id = f"{self._now:%Y%m%dT%H%M%SZ}-{len(self._new_files):03}{secrets.token_hex(3)}"
        header = {"v": _VERSION, "ts": iso(self._now), "routine": self._author, "tags": _normalise_tags(tags)}
        content = f"---\n{json.dumps(header, ensure_ascii=False)}\n---\n{text.strip()[:MAX_NOTE_LENGTH]}\n"
        self._new_files[f"{self._folder}/{note_id}.md"] = content.encode(errors="replace")
        return note_id

    def changes(self) -> tuple[FileChange, ...]:
        """Return the files of the notes that this run has written."""
        return tuple(FileChange(path, content, None) for path, content in self._new_files.items())

    def search(self, query: str = "", tags: Iterable[str] = ()) -> Iterator[Note]:
        """Yield the notes that have every word of the query and every tag, newest first."""
        words = query.casefold().split()
        wanted_tags = set(_normalise_tags(tags))
        for note in self._load([*reversed(self._new_files), *self._saved_paths]):
            searched = " ".join([note.text, note.routine, *note.tags]).casefold()
            if wanted_tags.issubset(note.tags) and all(word in searched for word in words):
                yield note

    def read(self, note_id: str) -> Note | None:
        paths = [f"{folder}/{note_id}.md" for folder in self._folders]
        known = [path for path in paths if path in self._new_files or path in self._saved_paths]
        return next(self._load(known), None)

    @cached_property
    def _saved_paths(self) -> list[str]:
        """The paths of the saved notes, newest first."""
        files = self._tree.files(*self._folders) if self._tree else []
        paths = [file.path for file in files if self._is_own_note(file)]
        return sorted(paths, key=posixpath.basename, reverse=True)

    def _is_own_note(self, file: TreeFile) -> bool:
        # The folders below this one belong to other workspaces, or to members of a matrix.
        if file.path.rpartition("/")[0] not in self._folders:
            return False
        return file.path.endswith(".md") and not file.is_link and file.size <= MAX_NOTE_FILE_BYTES

    def _load(self, paths: Sequence[str]) -> Iterator[Note]:
        """Read the notes in batches, so that a search which finds enough early does not read them all."""
        for start in range(0, len(paths), _NOTES_PER_READ):
            batch = paths[start : start + _NOTES_PER_READ]
            saved_paths = [path for path in batch if path not in self._new_files]
            saved = self._tree.read(saved_paths) if self._tree else {}
            contents = saved | self._new_files
            yield from (_parse(path, contents[path]) for path in batch if path in contents)


def _normalise_tags(tags: Iterable[str]) -> list[str]:
    """Return the distinct tags in lower case, with no leading # and with hyphens for spaces."""
    normalised = ["-".join(tag.casefold().lstrip("# ").split())[:_MAX_TAG_LENGTH] for tag in tags]
    return list(dict.fromkeys(filter(None, normalised)))[:MAX_TAGS]


def _parse(path: str, content: bytes) -> Note:
    """Parse a note's file. One that someone wrote by hand, without our header, is a note with no tags."""
    note_id = path.rpartition("/")[2].removesuffix(".md")
    text = decode_file(content, errors="replace")
    without_header = Note(id=note_id, routine="", tags=(), text=text.strip())
    match = _HEADER.match(text)
    if not match:
        return without_header
    try:
        header = json.loads(match[1])
        if header.get("v", _VERSION) > _VERSION:
            raise ToolFailed(f"{path} was written by a newer routine-runner; upgrade this one")
        tags = tuple(_normalise_tags(header.get("tags", ())))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return without_header
    return Note(
        id=note_id, routine=str(header.get("routine", "")), tags=tags, text=text[match.end() :].strip()
    )
