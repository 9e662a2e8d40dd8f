"""Says where in the repository each of the ledger's files is."""

import os
import posixpath
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from runner.errors import RunnerError
from runner.git.commits import is_safe_path
from runner.git.files import Files
from runner.ledger.bullets import one_line
from runner.ledger.entry import Entry, month_of, month_of_run
from runner.renames import member_part, workspace_of

LEDGER_VARIABLE = "ROUTINE_DIGEST_LEDGER"
DIGESTS_VARIABLE = "ROUTINE_DIGEST_DIR"
SINGLE_FILE = "data/routine-digests.jsonl"
SINGLE_FILE_DIGESTS = "docs/ops/routine-digests"
_MAX_NAME_LENGTH = 200
MONTH_FILE = re.compile(r"\d{4}-\d\d\.jsonl")

# This matches characters that are unsafe in a path, and a dot that would hide a folder or make it look like
# one of the ledger's own files.
_NEEDS_ESCAPE = re.compile(r"[^\w./-]|(?<![^/])\.|\.(?=(?:jsonl?|files)?(?:/|$))")


class Layout(NamedTuple):
    """The ledger's paths, all from the repository's root."""

    directory: str
    single_file: str | None  # When this is set, every line is in this one file.
    digests: str

    @classmethod
    def of(cls, files: Files, directory: str, env: Mapping[str, str]) -> "Layout":
        """Return the layout that the environment asks for, or else the one that the files already have."""
        single = path_setting(env, LEDGER_VARIABLE) or (SINGLE_FILE if files.has(SINGLE_FILE) else None)
        usual = SINGLE_FILE_DIGESTS if single else f"{directory}/digests"
        return cls(directory, single, path_setting(env, DIGESTS_VARIABLE) or usual)

    @property
    def runs(self) -> str:
        return f"{self.directory}/runs"

    @property
    def records(self) -> str:
        return f"{self.directory}/records"

    @property
    def memory(self) -> str:
        return f"{self.directory}/memory"

    @property
    def pauses(self) -> str:
        return f"{self.directory}/pauses.json"

    def lines_path(self, entry: Entry) -> str:
        folder = folder_name(entry.ran_as or entry.routine)
        return self.single_file or f"{self.runs}/{folder}/{month_of(entry.ts)}.jsonl"

    def records_of(self, entry: Entry) -> str:
        return f"{self.records}/{folder_name(entry.ran_as or entry.routine)}"

    def record_path(self, entry: Entry) -> str:
        month = month_of_run(entry.run_id) or month_of(entry.ts)
        stem = folder_name(entry.run_id or "").replace("/", "%2F")
        return f"{self.records_of(entry)}/{month}/{stem}.json"

    def beside_record(self, entry: Entry, path: str) -> str:
        """Return where a file that is set aside goes, in a folder next to the run's record."""
        # Git and its hosts obey .gitattributes, .gitmodules and the like in any folder.
        inert = re.sub(r"(?i)(?<![^/])\.git", "_git", path)
        return f"{self.record_path(entry).removesuffix('.json')}.files/{inert}"

    def owns(self, path: str) -> bool:
        """Return whether only the ledger itself may write at this path."""
        path = path.casefold()
        folders = (self.runs, self.records, f"{self.directory}/digests")
        return (
            path in (SINGLE_FILE, self.pauses.casefold(), (self.single_file or "").casefold())
            or any(f"{path}/".startswith(f"{folder.casefold()}/") for folder in folders)
            or bool(re.fullmatch(rf"{re.escape(self.digests.casefold())}/\d{{4}}-\d\d(\.\d+)?\.md", path))
        )


@lru_cache(maxsize=16384)
def folder_name(routine: str) -> str:
    """Return a routine's name as a path that is safe on any system. URL-decoding gives the name back."""
    return _NEEDS_ESCAPE.sub(lambda match: "".join(f"%{byte:02X}" for byte in os.fsencode(match[0])), routine)


def notes_folder(memory_dir: str, routine: str) -> str:
    """Return the folder of a routine's notes. A workspace shares one, but a matrix's member has its own."""
    owner = routine if member_part(routine) else workspace_of(routine)
    return f"{memory_dir}/{owner}" if owner else memory_dir


def name_problem(routine: str) -> str | None:
    """Return why the ledger cannot store this routine name, or None if it can."""
    if len(routine) > _MAX_NAME_LENGTH or one_line(routine) != routine:
        return (
            f"a routine's name must be one line of at most {_MAX_NAME_LENGTH} characters, with single spaces"
        )
    if {"", ".", ".."} & set(routine.split("/")) or not is_safe_path(folder_name(routine)):
        return f"{routine!r} cannot name a routine; use a name like daily-plan or team/daily-plan"
    return None


def path_setting(env: Mapping[str, str], variable: str) -> str | None:
    """Return the repository path in an environment variable, or None. Raises RunnerError for a bad path."""
    value = env.get(variable)
    if not value:
        return None
    path = posixpath.normpath(value)
    if not is_safe_path(path):
        raise RunnerError(f"{variable} is {value!r}; set it to a path inside the repository, from its root")
    return path
