"""Reads an eval case: one situation for a routine, and what a good run does in it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from runner.clock import parse_instant
from runner.errors import RunnerError
from runner.git.commits import is_safe_path
from runner.git.links import is_within
from runner.git.tree import Tree, TreeFile
from runner.routine.case_files import EVALS_FOLDER
from runner.routine.frontmatter import Unquoted, read_yaml
from runner.routine.problems import FileReport, UnreadableFile, Where, decode, read_file
from runner.routine.schema_check import check_fields
from runner.routine.schemas import case_schema

MAX_CASE_BYTES = 10 * 2**20

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,3})?")
_JSON_FILE_NAME = re.compile(r"\S{1,200}\.json")
_BOOLEANS = {"true": True, "false": False}


class RecordedResult(NamedTuple):
    """The answer to the calls of one tool that have these arguments."""

    tool: str
    arguments: Mapping[str, Any]
    text: str
    is_error: bool


class Expectation(NamedTuple):
    """One thing that a run must do, or with `never` must not do."""

    kind: Literal["files", "github", "calls", "response"]
    subject: str  # This is a glob, the name of a write or the name of a tool. A response has none.
    wanted: Any  # These are the texts that a file or a response holds, or the fields of a write or a call.
    never: bool
    where: Where


@dataclass(frozen=True, kw_only=True)
class Case:
    """A valid case. case.schema.json describes each field."""

    name: str
    path: str
    payload: Any = None
    text: str | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    now: datetime | None = None
    commit: str | None = None
    files: Mapping[str, str | None] = field(default_factory=dict)
    gate: str | None = None
    after: Sequence[Mapping[str, Any]] = ()
    results: Sequence[RecordedResult] = ()
    tools: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    labels: Sequence[str] | None = None
    patches: Mapping[str, str] | None = None
    statuses: Sequence[str] = ("green",)
    expectations: Sequence[Expectation] = ()
    done_when: Sequence[str] = ()


def read_case(tree: Tree, file: TreeFile) -> tuple[Case | None, FileReport]:
    """Return the case in a file, or None if it has errors, and a report of its problems."""
    report = FileReport(file.path)
    if file.size > MAX_CASE_BYTES:
        report.error(1, f"the case is past the limit of {MAX_CASE_BYTES >> 20} MB; shorten its results")
        return None, report
    try:
        text = decode(file.path, read_file(tree, file.path) or b"")
        return parse_case(text, report), report
    except UnreadableFile as error:
        report.problems.append(error.problem)
        return None, report


def parse_case(text: str, report: FileReport) -> Case | None:
    """Return the case, or None if `report` got an error. Raises UnreadableFile if it is not YAML."""
    written = read_yaml(text, report, marks_unquoted=True)
    if not written:
        report.error(1, "the case is empty; give it at least `expect: {status: green}`")
    fields = check_fields(_with_types(written), case_schema(), report).valid
    payload = fields.get("payload")
    if isinstance(payload, str) and _JSON_FILE_NAME.fullmatch(payload):
        report.error(("payload",), f"payload must be the event itself; paste what {payload} holds")
    expect = fields.get("expect") or {}
    github = fields.get("github") or {}
    case = Case(
        name=report.path.rpartition("/")[2].rpartition(".")[0],
        path=report.path,
        payload=payload,
        text=fields.get("text"),
        inputs=fields.get("inputs") or {},
        now=_read_now(fields.get("now"), report),
        commit=fields.get("commit"),
        files=_read_files(fields.get("files") or {}, report),
        gate=fields.get("gate"),
        after=fields.get("after") or (),
        results=tuple(_read_results(fields.get("results") or (), report)),
        tools=fields.get("tools") or {},
        labels=github.get("labels"),
        patches=github.get("patches"),
        statuses=tuple(expect.get("status", ["green"])),
        expectations=(
            *_read_expectations(expect, ("expect",), never=False),
            *_read_expectations(expect.get("never", {}), ("expect", "never"), never=True),
        ),
        done_when=tuple(" ".join(sentence.split()) for sentence in expect.get("done_when", ())),
    )
    return None if report.errors else case


def _with_types(value: Any, where: Where = ()) -> Any:
    """Give unquoted numbers and booleans their types, in the parts of a case that stand for JSON."""
    if isinstance(value, dict):
        return {str(key): _with_types(item, (*where, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_types(item, (*where, index)) for index, item in enumerate(value)]
    if not isinstance(value, Unquoted):
        return value
    match where:
        case ("payload", *_) | ("results", _, "arguments" | "result", *_) | ("tools", _, "input_schema", *_):
            return json.loads(value) if _JSON_NUMBER.fullmatch(value) else _boolean_or_text(value)
        case ("expect", "files" | "github" | "calls", _) | (
            "expect",
            "never",
            "files" | "github" | "calls",
            _,
        ):
            return _boolean_or_text(value)
    return str(value)


def is_typed_if_unquoted(text: str) -> bool:
    return bool(_JSON_NUMBER.fullmatch(text)) or text.lower() in _BOOLEANS


def _boolean_or_text(text: str) -> bool | str:
    return _BOOLEANS.get(text.lower(), str(text))


def _read_now(text: str | None, report: FileReport) -> datetime | None:
    try:
        return parse_instant(text) if text else None
    except RunnerError as error:
        report.error(("now",), f"now: {error}")
        return None


def _read_files(files: Mapping[str, str | None], report: FileReport) -> dict[str, str | None]:
    for path in files:
        folders = (path[:position] for position, character in enumerate(path) if character == "/")
        if not is_safe_path(path):
            message = "is no path in the repository; write it from the top folder, as in src/app.py"
        elif is_within(path, EVALS_FOLDER):
            message = f"is in {EVALS_FOLDER}/, which a run does not get; remove it"
        elif any(files.get(folder) is not None for folder in folders):
            message = "is below another of the files; remove one of them"
        else:
            continue
        report.error(("files", path), f"files: {path!r} {message}")
    return dict(files)


def _read_results(results: Sequence[Mapping[str, Any]], report: FileReport) -> Iterator[RecordedResult]:
    for index, entry in enumerate(results):
        if ("result" in entry) == ("error" in entry):
            report.error(("results", index), f"item {index + 1} of results needs either result or error")
        answer = entry.get("error", entry.get("result"))
        text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
        yield RecordedResult(entry["tool"], entry.get("arguments", {}), text, is_error="error" in entry)


def _read_expectations(expect: Mapping[str, Any], where: Where, *, never: bool) -> Iterator[Expectation]:
    """Under `expect`, a value of false says the same as true does under `never`."""
    kinds: tuple[tuple[Literal["files", "github", "calls"], Callable[[Any], list[Any]]], ...] = (
        ("files", lambda value: _texts_for_files(value, never)),
        ("github", _fields_for_uses),
        ("calls", _fields_for_uses),
    )
    for kind, read in kinds:
        for subject, value in expect.get(kind, {}).items():
            for wanted in read(value):
                yield Expectation(kind, subject, wanted, never != (value is False), (*where, kind, subject))
    for text in expect.get("response", ()):
        yield Expectation("response", "", [text], never, (*where, "response"))


def _texts_for_files(value: bool | str | list[str], never: bool) -> list[list[str]]:
    """One file must hold all the texts that are expected, and no file may hold any that is ruled out."""
    if isinstance(value, bool) or not value:
        return [[]]
    texts = [value] if isinstance(value, str) else value
    return [[text] for text in texts] if never else [texts]


def _fields_for_uses(value: Any) -> list[Mapping[str, Any]]:
    if isinstance(value, bool) or not value:
        return [{}]
    return value if isinstance(value, list) else [value]
