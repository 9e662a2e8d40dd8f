"""Collects every error and warning in a repository's routines and config, for `routine validate`."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from runner import globs
from runner.git.links import is_within
from runner.git.tree import Tree, TreeFile
from runner.routine.case_files import EVALS_FOLDER, all_case_files, unread_files
from runner.routine.claude_files import read_mcp_servers, read_skills, server_problems
from runner.routine.config import CONFIG_FILE, Config, Workspace, check_config
from runner.routine.fleet import parse_files, routine_files, routines_among
from runner.routine.folder import is_documentation, is_passed_over, is_shared
from runner.routine.grants import servers_used
from runner.routine.guidance import Guidance
from runner.routine.lint import Defined, lint_config, lint_routine, looks_like_folder
from runner.routine.model import Routine
from runner.routine.model_field import efforts_not_taken
from runner.routine.parse import Parsed
from runner.routine.problems import MAX_FILE_BYTES, Problem, UnreadableFile
from runner.routine.protected import is_protected
from runner.routine.setup_checks import unmatched_cache_files

_MISTAKEN_SUFFIXES = ("", ".yaml", ".yml", ".json", ".toml", ".txt", ".markdown", ".mdx")
_ROUTINE_KEY = re.compile(rb'(?m)(?:^(?:\xef\xbb\xbf)?|")(?:schedule|cron|trigger|budget)"? *[:=]')


# Such a function is given a model's id. It returns why a run could not use that model, or None.
ModelCheck = Callable[[str, Config], str | None]
# Such a function returns why a run could not use one of the routine's tools.
ToolCheck = Callable[[Routine, Config], list[str]]


class Checked(NamedTuple):
    """The problems that were found, and how many routines and configs were checked."""

    problems: list[Problem]
    routines: int
    configs: int
    sound: list[Routine]  # These are the checked routines that have no error.


def validate(tree: Tree, paths: Sequence[str] = ()) -> list[Problem]:
    return check(tree, paths).problems


def check(
    tree: Tree,
    paths: Sequence[str] = (),
    model_problem: ModelCheck | None = None,
    tool_problems: ToolCheck | None = None,
) -> Checked:
    """Check the whole repository, or only the files and folders in `paths`, which start at the tree's root.

    A JSON file among `paths` is checked as a config. The config's errors stop every routine, so they are
    reported whichever files are asked for.
    """
    config, config_report = check_config(tree)
    in_folder = tree.walk(config.routines_dir)
    fleet = parse_files(tree, routines_among(tree, in_folder, config.routines_dir), config)
    names = {name for parsed in fleet for name in parsed.routine_names}
    routine_paths = {parsed.report.path for parsed in fleet}
    outside_evals = [path for path in paths if not is_within(path, EVALS_FOLDER)]
    whole = not paths or "." in paths
    chosen = fleet if whole else _within(fleet, paths)
    included_paths = {path for parsed in fleet for path in parsed.included_paths}
    chosen = [
        *chosen,
        *_parse_outside_fleet(tree, config, outside_evals, fleet, routine_paths | included_paths),
    ]

    problems = []
    configs = {path: check_config(tree, path) for path in paths if _is_config(path) and path != CONFIG_FILE}
    if config.present and (whole or CONFIG_FILE in paths):
        configs[CONFIG_FILE] = config, config_report
    else:
        problems += config_report.errors
    for settings, report in configs.values():
        lint_config(settings, report, names | {parsed.name for parsed in fleet})
        if model_problem and settings.compliance:
            message = model_problem(settings.compliance, settings)
            if message:
                report.error(("compliance",), message)
        problems += report.problems

    routines = [routine for parsed in chosen for routine in parsed.routines]
    defined = Defined(
        routines=names,
        servers=_defined_servers(tree, routines, problems),
        skills=_defined_skills(tree, routines, problems),
        files=_outputs_that_are_files(tree, routines),
    )
    if whole or config.routines_dir in paths:
        others = [
            file
            for file in in_folder
            if file.path not in routine_paths and not is_passed_over(file.path, config.routines_dir)
        ]
        problems += [*_misnamed_routines(tree, others), *_unfollowed_links(tree, others)]
    if whole and not all(routine.command for routine in routines):
        guidance = Guidance(tree)
        problems += guidance.problems
        for parsed in chosen:
            _warn_of_guidance_in_outputs(parsed, guidance.paths)
    included_outside = sorted(path for path in included_paths if not is_protected(path, config))
    for parsed in chosen:
        lint_routine(parsed, config, defined)
        _warn_of_included_files_in_outputs(parsed, included_outside)
        _warn_of_budget_over_cap(parsed, config)
        if config.storage.ledger_branch:
            _warn_of_outputs_on_ledger_branch(parsed, config.storage.ledger_branch)
        if parsed.routine and parsed.routine.setup:
            for where, warning in unmatched_cache_files(parsed.routine.setup, tree):
                parsed.report.warn(where, warning)
        _check_agent(parsed, config, model_problem, tool_problems)
        problems += parsed.report.problems
    sound = [routine for parsed in chosen if not parsed.report.errors for routine in parsed.routines]
    problems += _case_problems(tree, fleet, sound, ["."] if whole else paths)
    count = sum(len(parsed.routine_names) for parsed in chosen)
    return Checked(sorted(set(problems)), count, len(configs), sound)


def _case_problems(
    tree: Tree, fleet: Sequence[Parsed], chosen: Sequence[Routine], paths: Sequence[str]
) -> list[Problem]:
    """Check the eval cases of the chosen routines, and any others that are at or below `paths`."""
    by_folder = all_case_files(tree)
    known = [name for parsed in fleet for name in parsed.routine_names]
    unread = unread_files(tree, known)
    if not (by_folder or unread):
        return []
    # A repository with no cases is checked faster without their reader.
    from runner.routine.case_checks import case_problems, misnamed_cases, stray_cases

    names = {routine.name for routine in chosen}
    problems = list(case_problems(tree, by_folder, chosen))
    others = [routine for parsed in fleet for routine in parsed.routines if routine.name not in names]
    unused = [*stray_cases(tree, by_folder, known), *misnamed_cases(tree, unread)]
    for problem in (*case_problems(tree, by_folder, others), *unused):
        if any(path == "." or is_within(problem.path, path) for path in paths):
            problems.append(problem)
    return problems


def _check_agent(
    parsed: Parsed, config: Config, model_problem: ModelCheck | None, tool_problems: ToolCheck | None
) -> None:
    routine = parsed.routine
    if routine is None or routine.command:
        return
    for model in dict.fromkeys(rung.model for rung in routine.rungs):
        message = model_problem(model, config) if model_problem else None
        if message:
            parsed.report.error(("model",), message)
    for message in efforts_not_taken(routine.rungs):
        parsed.report.warn(("effort",) if ("effort",) in parsed.report.lines else ("model",), message)
    for message in tool_problems(routine, config) if tool_problems else ():
        parsed.report.error(("tools",), message)


def _warn_of_guidance_in_outputs(parsed: Parsed, guidance: Container[str]) -> None:
    for path in (path for routine in parsed.routines for path in routine.outputs):
        if path in guidance:
            message = f"{path} is part of the guidance, which no run may change; stop importing it"
            parsed.report.warn(("outputs",), message)


def _warn_of_included_files_in_outputs(parsed: Parsed, included_paths: Iterable[str]) -> None:
    for path in included_paths:
        if any(
            globs.matches(routine.outputs, path) for routine in parsed.routines if not parsed.report.errors
        ):
            message = f"outputs: a routine includes {path}, so no run may change it"
            parsed.report.warn(("outputs",), f"{message}; narrow `outputs`, or move that file")


def _warn_of_budget_over_cap(parsed: Parsed, config: Config) -> None:
    """Warn of a budget that could never be reserved. A cap of 0 is meant to stop every run."""
    for routine in parsed.routines if not parsed.report.errors else ():
        workspace = config.workspaces.get(routine.name.rpartition("/")[0], Workspace())
        caps = (config.daily_usd, config.monthly_usd, workspace.daily_usd, workspace.monthly_usd)
        lowest = min((cap for cap in caps if cap is not None), default=0)
        if 0 < lowest < routine.budget.max_cost_usd:
            message = f"max_cost_usd is more than the cap of ${lowest:g}, so every run will be refused"
            remedy = f"lower it, or raise the cap in {CONFIG_FILE}"
            parsed.report.warn(("budget", "max_cost_usd"), f"{message}; {remedy}")


def _warn_of_outputs_on_ledger_branch(parsed: Parsed, branch: str) -> None:
    """Warn of outputs outside `reports/`, which their author probably wants on the default branch."""
    routine = parsed.routine
    if routine is None or parsed.report.errors:
        return
    for pattern in routine.outputs:
        if any(parts[:1] != ("reports",) for parts in globs.alternatives(pattern)):
            key = "expect" if pattern in routine.expect else "outputs"
            message = f"{key}: {pattern} would land on the branch {branch}, and not on the default branch"
            parsed.report.warn((key,), f"{message}; move it to reports/, or leave it out and use `propose`")


def _is_config(path: str) -> bool:
    return path.lower().endswith(".json")


def _within(fleet: Iterable[Parsed], paths: Sequence[str]) -> list[Parsed]:
    """Return the routines that are among the paths, or that include a file among them."""
    files = set(paths)
    folders = tuple(f"{path}/" for path in paths)
    return [
        parsed
        for parsed in fleet
        if any(
            path in files or path.startswith(folders) for path in (parsed.report.path, *parsed.included_paths)
        )
    ]


def _parse_outside_fleet(
    tree: Tree, config: Config, paths: Sequence[str], fleet: Sequence[Parsed], known: set[str]
) -> list[Parsed]:
    """Parse the named files that are not in the fleet, such as drafts. Each is checked by itself."""
    files: dict[str, TreeFile] = {}
    for path in paths:
        if not (path == "." or path in known or _is_config(path) or is_documentation(path)):
            files |= {file.path: file for file in routine_files(tree, config, path) if file.path not in known}
    drafts = [file for file in files.values() if not is_shared(file.path, config.routines_dir)]
    return [parsed for file in drafts for parsed in parse_files(tree, [file], config, fleet)]


def _misnamed_routines(tree: Tree, files: Iterable[TreeFile]) -> list[Problem]:
    """Warn of files that look like routines but are not Markdown. Scripts and data get no warning."""
    suspects = [
        file.path
        for file in files
        if PurePosixPath(file.path).suffix.lower() in _MISTAKEN_SUFFIXES and file.size <= MAX_FILE_BYTES
    ]
    message = "this looks like a routine, but only .md files run; make it one, with its fields as frontmatter"
    contents = tree.read(suspects).items()
    return [Problem(path, 1, message, "warning") for path, text in contents if _ROUTINE_KEY.search(text)]


def _unfollowed_links(tree: Tree, files: Iterable[TreeFile]) -> list[Problem]:
    """Warn of links that may be meant as workspaces. A link named like a routine is a broken routine."""
    links = (file.path for file in files if file.is_link)
    return [Problem(path, 1, str(tree.route(path).fault), "warning") for path in links]


def _outputs_that_are_files(tree: Tree, routines: Iterable[Routine]) -> set[str]:
    """Return the outputs that look like folders, but are existing files."""
    names = {pattern for routine in routines for pattern in routine.outputs if looks_like_folder(pattern)}
    if not names:
        return set()
    return names.intersection(file.path for file in tree.files(*names))


def _defined_servers(tree: Tree, routines: Iterable[Routine], problems: list[Problem]) -> set[str]:
    """Return the servers in use that are defined, and add what is wrong with them to `problems`.

    If the file cannot be read, all count as defined, so that the one error is not repeated for each routine.
    """
    used = {server for routine in routines for server in servers_used(routine)}
    if not used:
        return set()
    try:
        problems += server_problems(tree, used)
        return used.intersection(read_mcp_servers(tree))
    except UnreadableFile as error:
        problems.append(error.problem)
        return used


def _defined_skills(tree: Tree, routines: Iterable[Routine], problems: list[Problem]) -> set[str]:
    """Return the skills in use that have a file, and add what is wrong with them to `problems`."""
    defined: set[str] = set()
    for name in {skill for routine in routines for skill in routine.skills}:
        try:
            for skill in read_skills(tree, [name]).values():
                defined.add(name)
                problems += skill.warnings
        except UnreadableFile as error:
            problems.append(error.problem)
            defined.add(name)
    return defined
