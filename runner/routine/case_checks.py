"""Checks eval cases against the routines that they are for."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from runner.git.commits import is_safe_path
from runner.git.tree import Tree, TreeFile
from runner.github.write_table import WRITES
from runner.github.writes.action import action_named
from runner.routine.case_files import EVALS_FOLDER, case_files, case_folders
from runner.routine.cases import MAX_CASE_BYTES, Case, Expectation, read_case
from runner.routine.grants import servers_used
from runner.routine.input_filling import input_problems
from runner.routine.model import Routine
from runner.routine.problems import FileReport, Problem, Where, did_you_mean
from runner.routine.tool_table import MCP_PREFIX, TOOLS

_RECORDED_TOOLS = ("GitHub", *(tool.name for tool in TOOLS if not tool.stays_in_checkout))
_OTHER_TOOLS = ("Skill", *(tool.name for tool in TOOLS if tool.stays_in_checkout))
_EXPECT_KEY = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?expect *:|"expect" *:')
_MISTAKEN_NAME = re.compile(r"[^.]+(?:.*\.(?:txt|json))?", re.IGNORECASE)


def load_cases(tree: Tree, files: Iterable[TreeFile], routine: Routine) -> tuple[list[Case], list[Problem]]:
    """Return the routine's valid cases among these files, and the problems of them all."""
    cases: dict[str, Case] = {}
    problems = []
    for file in files:
        case, report = read_case(tree, file)
        if case and case.name in cases:
            report.error(1, f"{cases[case.name].path} has the same name; rename one of them")
        if case:
            _check_against(routine, case, report)
            _warn_of_mismatches(routine, case, report)
        if case and not report.errors:
            cases[case.name] = case
        problems += report.problems
    return list(cases.values()), problems


def case_problems(
    tree: Tree, by_folder: dict[str, list[TreeFile]], routines: Iterable[Routine]
) -> Iterator[Problem]:
    for routine in routines:
        yield from load_cases(tree, case_files(by_folder, routine.name), routine)[1]


def stray_cases(
    tree: Tree, by_folder: Mapping[str, Sequence[TreeFile]], names: Collection[str]
) -> list[Problem]:
    """Warn of cases that belong to no routine. Files that other tools keep in the folder get no warning."""
    owned = {folder for name in names for folder in case_folders(name)}
    strays = (file for folder, files in by_folder.items() if folder not in owned for file in files)
    problems = []
    for path in _paths_like_cases(tree, strays):
        hint = did_you_mean(path.rpartition("/")[0].removeprefix(f"{EVALS_FOLDER}/"), names)
        message = f"this case is for no routine{hint}; put it in {EVALS_FOLDER}/NAME/, or delete it"
        problems.append(Problem(path, 1, message, "warning"))
    return problems


def misnamed_cases(tree: Tree, unread: Iterable[TreeFile]) -> list[Problem]:
    """Warn of files such as a.yaml.txt. Notes, and editors' backups and hidden files, get no warning."""
    files = (file for file in unread if _MISTAKEN_NAME.fullmatch(file.path.rpartition("/")[2]))
    message = "this case is never run; end its name with .yaml"
    return [Problem(path, 1, message, "warning") for path in _paths_like_cases(tree, files)]


def _paths_like_cases(tree: Tree, files: Iterable[TreeFile]) -> list[str]:
    contents = tree.read(file.path for file in files if file.size <= MAX_CASE_BYTES)
    return [path for path, content in contents.items() if _EXPECT_KEY.search(content)]


def _check_against(routine: Routine, case: Case, report: FileReport) -> None:
    for message in input_problems(routine, case.inputs):
        report.error(("inputs",), message.replace("as with --input ", "under `inputs`, as "))
    for index, result in enumerate(case.results):
        where = ("results", index, "tool")
        if result.tool in _OTHER_TOOLS:
            report.error(
                where, f"{result.tool} runs for real in an eval; remove this result, and use `files`"
            )
        else:
            _check_tool_name(result.tool, _RECORDED_TOOLS, where, report)
    for name in case.tools:
        _check_tool_name(name, (), ("tools", name), report)
    for expectation in case.expectations:
        name = expectation.subject
        if expectation.kind == "calls":
            _check_tool_name(name, (*_RECORDED_TOOLS, *_OTHER_TOOLS), expectation.where, report)
        elif expectation.kind == "github":
            _check_write(routine, expectation, report)
        elif expectation.kind == "files" and not is_safe_path(name):
            remedy = "write a glob from the repository's top folder, as in reports/*.md"
            report.error(expectation.where, f"{name!r} can match no file; {remedy}")


def _warn_of_mismatches(routine: Routine, case: Case, report: FileReport) -> None:
    """Warn of what the case gives and the routine does not use, and of servers that it says nothing of."""
    if case.gate is not None and not routine.gate:
        report.warn(("gate",), f"{routine.path} has no `gate`, so this is not used; remove it")
    if case.after and not routine.after:
        report.warn(("after",), f"{routine.path} has no `after`, so this is not used; remove it")
    named = [*case.tools, *(result.tool for result in case.results)]
    for server in servers_used(routine):
        if not any(name.startswith(f"{MCP_PREFIX}{server}__") for name in (*named, *routine.tools)):
            report.warn(1, f"the agent gets no tool of the MCP server {server}; describe them under `tools`")


def _check_write(routine: Routine, expectation: Expectation, report: FileReport) -> None:
    """A misspelt write or field would make `never` pass whatever the run did."""
    name = expectation.subject
    if name not in WRITES:
        report.error(expectation.where, f"{name} is no GitHub write{did_you_mean(name, WRITES)}; name one")
        return
    if not expectation.never and name not in routine.github.write:
        message = f"{name} is not granted, so the case cannot pass; add it to github.write in {routine.path}"
        report.warn(expectation.where, message)
    if expectation.wanted:
        action = action_named(name)
        known = [*action.required, *action.optional, "number", "repo"]
        for key in expectation.wanted.keys() - set(known):
            report.error(expectation.where, f"{name} has no field {key}; use {', '.join(known)}")


def _check_tool_name(name: str, known: Sequence[str], where: Where, report: FileReport) -> None:
    if name not in known and not re.fullmatch(rf"{MCP_PREFIX}[\w.-]+__[\w.-]+", name, re.ASCII):
        choices = " or ".join(filter(None, [", ".join(known), f"{MCP_PREFIX}SERVER__TOOL"]))
        report.error(where, f"{name!r} names no tool here{did_you_mean(name, known)}; use {choices}")
