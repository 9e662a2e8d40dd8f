"""Imports files into a project: converts each one, checks the result, and writes it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.atomic import write_files
from runner.errors import RunnerError
from runner.git.tree import WorkTree
from runner.importing.claude_agent import convert_agent
from runner.importing.draft import ImportDraft, Remark
from runner.importing.gh_aw.convert import convert_workflow
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.render import render_routine
from runner.importing.source import SourceFile, read_source, shown_path
from runner.routine.claude_files import MCP_FILE, read_mcp_servers
from runner.routine.config import Config
from runner.routine.folder import is_documentation
from runner.routine.foreign import is_agentic_workflow
from runner.routine.leaks import report_leaks
from runner.routine.problems import FileReport, UnreadableFile
from runner.routine.scaffold import free_routine_path, names_in_use
from runner.routine.schemas import defaults_of, routine_schema
from runner.routine.validate import check

_MAX_NAME_LENGTH = 64
# The config's `defaults` could give an import these powers, which its source does not have.
_GRANTS = (
    *("schedule", "at", "trigger", "network", "secrets", "mcpServers", "skills", "repositories", "sandbox"),
    *("propose", "github", "outputs", "command"),
)


@dataclass
class ImportResult:
    """What became of one file. It was refused if there is an `error`, and else skipped if `path` is None."""

    source: str
    name: str | None = None
    path: str | None = None
    files: list[str] = field(default_factory=list)  # These were written: the routine, and what it shares.
    left_behind: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    no_effect: list[Remark] = field(default_factory=list)
    skipped: str | None = None
    error: str | None = None


class Importer:
    """Imports files into the project at `root`. With `force` it replaces what an earlier import wrote."""

    def __init__(
        self, root: Path, config: Config, repository: str, variables: Mapping[str, str], *, force: bool
    ) -> None:
        self._root = root
        self._config = config
        self._repository = repository
        self._variables = variables
        self._force = force
        self._written: set[str] = set()
        self._names_in_use = names_in_use(WorkTree(root), config)

    def import_paths(self, paths: Sequence[Path]) -> list[ImportResult]:
        """Import each file, and each workflow or agent that is in one of the folders."""
        results = []
        for path in dict.fromkeys(paths):
            files = sorted(path.rglob("*.md")) if path.is_dir() else [path]
            results += [self._import_file(file, was_named=file == path) for file in files]
        self._report_invalid([result for result in results if result.path])
        return results

    def _import_file(self, file: Path, *, was_named: bool) -> ImportResult:
        result = ImportResult(shown_path(file))
        try:
            source = read_source(file)
            why_not = _why_not_importable(source)
            if why_not and was_named:
                raise UnreadableFile(result.source, 1, why_not)
            if why_not:
                result.skipped = why_not
                return result
            draft = self._convert(source)
            self._write(draft, source, result)
        except UnreadableFile as error:
            result.error = str(error)
        except RunnerError as error:
            result.error = f"{result.source}: {error}"
        return result

    def _convert(self, source: SourceFile) -> ImportDraft:
        servers = read_mcp_servers(WorkTree(self._root))
        if is_agentic_workflow(source.header):
            draft = ImportDraft(_as_name(source.path.stem))
            shared_folder = f"{self._config.routines_dir}/_shared"
            convert_workflow(
                Workflow(source, self._variables, servers, shared_folder, self._repository), draft
            )
        else:
            declared = source.header["name"]
            draft = ImportDraft(declared if declared == _as_name(declared) else _as_name(source.path.stem))
            convert_agent(source, draft, servers)
        draft.fields["enabled"] = False
        self._cancel_inherited_grants(draft)
        return draft

    def _cancel_inherited_grants(self, draft: ImportDraft) -> None:
        """Set each grant that the config's defaults have, and the draft lacks, to its built-in value."""
        built_in = defaults_of(routine_schema())
        for name in self._config.defaults.keys() & set(_GRANTS):
            draft.inherited[name] = built_in.get(name)

    def _write(self, draft: ImportDraft, source: SourceFile, result: ImportResult) -> None:
        path = self._routine_path(draft.name, source.path)
        texts = {path: render_routine(draft)}
        for shared_path, text in draft.shared_files.items():
            file = self._root / shared_path
            if file.is_file() and file.read_bytes() == text.encode():
                continue
            if file.is_symlink() or (file.exists() and (not self._force or shared_path in self._written)):
                raise RunnerError(f"{shared_path} is already there with other text; move it, or use --force")
            texts[shared_path] = text
        if draft.mcp_servers:
            texts[MCP_FILE] = self._with_servers(draft.mcp_servers)
        for text in texts.values():
            _refuse_credentials(text)
        write_files({self._root / name: text.encode() for name, text in texts.items()})
        self._written.update(texts)
        self._names_in_use[path.casefold()] = path
        result.name = draft.name
        result.path = path
        result.files = list(texts)
        result.left_behind = sorted(set(draft.left_behind))
        result.notes = sorted(set(draft.notes))
        result.no_effect = sorted(set(draft.no_effect))

    def _routine_path(self, name: str, source: Path) -> str:
        path = f"{self._config.routines_dir}/{name}.md"
        file = self._root / path
        if file.resolve() == source.resolve():
            raise RunnerError(
                "the routine would replace this file; move it out of the routines' folder first"
            )
        if path in self._written:
            raise RunnerError(f"another of these files has just become {path}; rename one of them")
        if file.is_symlink() or (file.exists() and not self._force):
            raise RunnerError(f"{path} is already there; move it, or use --force to replace it")
        return path if file.exists() else free_routine_path(self._config, name, self._names_in_use)

    def _with_servers(self, added: Mapping[str, Any]) -> str:
        """Return the text of .mcp.json with the servers added, in whichever form the file has."""
        file = self._root / MCP_FILE
        data = json.loads(file.read_bytes()) if file.exists() else {}
        wrapper = next((name for name in ("mcpServers", "servers") if name in data), None)
        if wrapper or not data:
            data.setdefault(wrapper or "mcpServers", {}).update(added)
        else:
            data.update(added)
        return f"{json.dumps(data, indent=2, ensure_ascii=False)}\n"

    def _report_invalid(self, results: Sequence[ImportResult]) -> None:
        """Add each error of a written routine to its result. It cannot run until that is mended."""
        by_path = {result.path: result for result in results if result.path}
        problems = check(WorkTree(self._root), list(by_path)).problems if by_path else []
        for problem in problems:
            if problem.severity == "error" and problem.path in by_path:
                message = f"the routine does not validate: {problem.message}"
                by_path[problem.path].left_behind.append(Remark(problem.path, problem.line, "", message))


def _why_not_importable(source: SourceFile) -> str | None:
    header = source.header
    if is_agentic_workflow(header):
        return None
    if "redirect" in header:
        return f"this only points to another workflow, {str(header['redirect'])[:200]!r}; import that one"
    if "budget" in header:
        return "this is a routine already; move it into the routines' folder"
    is_agent = isinstance(header.get("name"), str) and "description" in header
    if is_agent and source.path.name != "SKILL.md" and not is_documentation(source.path.name):
        return None
    return "this is neither a workflow, which has `on`, nor an agent, which has `name` and `description`"


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-_")[:_MAX_NAME_LENGTH]


def _refuse_credentials(text: str) -> None:
    """Raise RunnerError rather than copy a credential into a file that is about to be committed."""
    report = FileReport("")
    report_leaks(text, report)
    if report.errors:
        raise RunnerError("it holds text shaped like a credential; take that out, and import it again")
