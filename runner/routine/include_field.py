"""Gives each routine the text of the files in its `include`, and reports why it cannot have them."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from runner.routine.checks import check_instruction
from runner.routine.included_files import IncludedFile, IncludedFiles, IncludeError
from runner.routine.parse import Parsed
from runner.routine.problems import MAX_FILE_BYTES, FileReport

MAX_INCLUDED_FILES = 100


def add_included_files(fleet: Sequence[Parsed], files: IncludedFiles) -> None:
    """Fill in what each parsed file includes. A `command` has no instruction, and so includes nothing."""
    including = [parsed for parsed in fleet if _own_paths(parsed)]
    files.load(path for parsed in including for path in _own_paths(parsed))
    for parsed in including:
        try:
            _add(parsed, files)
        except IncludeError as error:
            parsed.report.error(("include",), f"include: {error}")


def report_in_includer(report: FileReport, includer: FileReport) -> None:
    """Copy an included file's problems to the routine that has them, at its `include`."""
    for problem in report.problems:
        add = includer.error if problem.severity == "error" else includer.warn
        add(("include",), f"include: {problem.path}:{problem.line}: {problem.message}")


def _own_paths(parsed: Parsed) -> tuple[str, ...]:
    return parsed.routine.include if parsed.routine and not parsed.routine.command else ()


def _add(parsed: Parsed, files: IncludedFiles) -> None:
    assert parsed.routine
    in_order: dict[str, IncludedFile] = {}
    _gather(parsed.routine.include, (), in_order, files, parsed.included_paths)
    parsed.included = tuple(file for file in in_order.values() if file.text)
    content = "\0".join(file.text for file in parsed.included).encode()
    if len(content) > MAX_FILE_BYTES:
        raise IncludeError(f"the files are over {MAX_FILE_BYTES // 1024} KB together; include fewer")
    if not (content or parsed.routine.body):
        raise IncludeError("the files are empty, and so there is no instruction; write one")
    for file in parsed.included:
        report = FileReport(file.path)
        check_instruction(replace(parsed.routine, body=file.text), file.first_line, report)
        report_in_includer(report, parsed.report)

    texts = {file.path: file.text for file in parsed.included}
    digest = hashlib.sha256(content).hexdigest()
    routines = []
    for routine in parsed.routines:
        fingerprint = hashlib.sha256(f"{routine.fingerprint} {digest}".encode()).hexdigest()
        routines.append(replace(routine, included=texts, fingerprint=fingerprint))
    parsed.routine = routines[0]
    parsed.members = tuple(routines) if parsed.members else ()


def _gather(
    paths: Sequence[str],
    chain: tuple[str, ...],
    in_order: dict[str, IncludedFile],
    files: IncludedFiles,
    routes: set[str],
) -> None:
    """Add each file to `in_order` once, after those that it includes, and its route to `routes`.

    `chain` has the included files that led here.
    """
    files.load(paths)
    for path in paths:
        routes.update(files.route(path))
    for path in paths:
        if path in in_order:
            continue
        if path in chain:
            cycle = " -> ".join([*chain[chain.index(path) :], path])
            raise IncludeError(f"the files go round in a cycle ({cycle}); remove one of those includes")
        if len(in_order) + len(chain) >= MAX_INCLUDED_FILES:
            raise IncludeError(f"there are over {MAX_INCLUDED_FILES} files, with nested ones; include fewer")
        try:
            file = files.get(path)
        except IncludeError as error:
            raise IncludeError(f"{error} (included by {chain[-1]})" if chain else str(error)) from None
        _gather(file.include, (*chain, path), in_order, files, routes)
        in_order[path] = file
