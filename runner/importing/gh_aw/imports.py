"""Follows a workflow's imports. Their keys are merged into its own, and their text goes before its own."""

import re
from pathlib import Path

from runner.importing.draft import FIRING, ImportDraft, Remark
from runner.importing.gh_aw.workflow import Passage, Workflow
from runner.importing.source import CannotCarry, SourceFile, SourceKey, read_source
from runner.routine.problems import UnreadableFile, line_at

MAX_IMPORTS = 100
_MAX_PATH_LENGTH = 250
_DIRECTIVE = re.compile(
    r"(?m)\{\{#(?P<runtime>runtime-)?import(?P<optional>\?)?:? ++(?P<name>[^}\n]{1,500})\}\}"
    r"|^@(?:include|import)(?P<old_optional>\?)? ++(?P<old_name>\S.{0,500})$"
)
# An imported file's other keys are reported, since they mean nothing there or mean something else.
_MERGED_KEYS = ("tools", "mcp-servers", "safe-outputs", "network", "steps", "runtimes", "env")
_IGNORED_KEYS = {
    "name": "names the shared file",
    "description": "describes the shared file",
    "permissions": "is only checked against the workflow's own",
}


class _CannotImport(Exception):
    """The text of this error says why a file could not be imported."""


def merge_imports(workflow: Workflow, draft: ImportDraft) -> None:
    """Merge the imported keys into `workflow.root`, and set `workflow.passages`."""
    _ImportReader(workflow, draft).read(workflow.source, shared_name=None)


class _ImportReader:
    def __init__(self, workflow: Workflow, draft: ImportDraft) -> None:
        self._workflow = workflow
        self._draft = draft
        self._seen = {workflow.source.path.resolve()}
        self._imported_steps = 0

    def read(self, source: SourceFile, shared_name: str | None) -> None:
        imports = source.root.get("imports")
        for item in (imports.get("aw") if imports.peek("aw") else imports).items():
            # A file that is missing may have held limits, such as a list of the commands that Bash may run.
            with self._draft.attempt(item, *FIRING):
                name = (item.get("path", "uses") if item.is_mapping else item).text()
                try:
                    self._import(self._locate(name, source.path.parent), is_shared=True)
                except _CannotImport as error:
                    raise CannotCarry(item, f"has {name}, which {error}") from None
        self._read_body(source, shared_name)

    def _read_body(self, source: SourceFile, shared_name: str | None) -> None:
        """Add the text in passages, with each file that a directive names in the directive's place."""
        file = source.root.file
        body = source.body
        start = 0
        for directive in _DIRECTIVE.finditer(body):
            shared_name = None
            first_line = source.body_line - 1 + line_at(body, start)
            self._workflow.passages.append(Passage(file, first_line, body[start : directive.start()]))
            start = directive.end()
            line = source.body_line - 1 + line_at(body, directive.start())
            self._follow(directive, source.path.parent, file, line)
        first_line = source.body_line - 1 + line_at(body, start)
        self._workflow.passages.append(Passage(file, first_line, body[start:], shared_name))

    def _follow(self, directive: re.Match[str], folder: Path, file: str, line: int) -> None:
        name = (directive["name"] or directive["old_name"]).strip()
        if directive["runtime"]:
            name = f".github/{name.removeprefix('.github/')}"
        try:
            path = self._locate(name, folder)
            if (directive["optional"] or directive["old_optional"]) and not path.exists():
                self._draft.notes.append(Remark(file, line, "", f"the optional file {name} is not there"))
            else:
                self._import(path, is_shared=False, has_keys=not directive["runtime"])
        except _CannotImport as error:
            self._draft.left_behind.append(Remark(file, line, "", f"it imports {name}, which {error}"))

    def _locate(self, name: str, folder: Path) -> Path:
        if "\0" in name or len(name) > _MAX_PATH_LENGTH:
            raise _CannotImport("is not a path")
        if "@" in name or "://" in name:
            raise _CannotImport("is in another repository; copy it beside the workflow, and name it by path")
        if re.search(r"#|:[0-9]", name):
            raise _CannotImport("is part of a file; move that part into a file of its own")
        repository = self._workflow.github_folder.parent
        is_from_top = name.startswith(("/", ".github/"))
        if not (folder / name).exists():
            folder = self._workflow.source.path.parent
        path = (repository / name.lstrip("/") if is_from_top else folder / name).resolve()
        # A workflow from elsewhere must not be able to copy the user's private files into a routine.
        if not path.is_relative_to(repository) or path.suffix.lower() not in (".md", ".markdown"):
            raise _CannotImport("is not a Markdown file of the workflow's repository")
        return path

    def _import(self, path: Path, *, is_shared: bool, has_keys: bool = True) -> None:
        if path in self._seen:
            return
        if len(self._seen) > MAX_IMPORTS:
            raise _CannotImport(f"is past the limit of {MAX_IMPORTS} imports")
        self._seen.add(path)
        try:
            source = read_source(path)
        except UnreadableFile as error:
            raise _CannotImport(f"cannot be read: {error.problem.message}") from None
        if not has_keys:
            self._workflow.passages.append(Passage(source.root.file, source.body_line, source.body))
            return
        self.read(source, self._shared_name(path) if is_shared else None)
        self._merge_keys(source.root)
        self._draft.leave_unread(source.root)

    def _shared_name(self, path: Path) -> str:
        folder = self._workflow.source.path.resolve().parent
        relative = path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name
        return relative.removeprefix("shared/")

    def _merge_keys(self, imported: SourceKey) -> None:
        assert isinstance(imported.value, dict)
        for name, reason in _IGNORED_KEYS.items():
            self._draft.ignore(imported.peek(name), reason)
        for name in _MERGED_KEYS:
            key = imported.value.pop(name, None)
            if key is not None:
                self._merge(self._workflow.root, key)

    def _merge(self, parent: SourceKey, key: SourceKey) -> None:
        """Put an imported key below `parent`. Lists are joined, and otherwise the workflow's value wins."""
        assert isinstance(parent.value, dict)
        own = parent.peek(key.name)
        is_one_write = key.where[0] == "safe-outputs" and len(key.where) > 1
        if key.path == "steps" and isinstance(key.value, list):
            # Imported steps run first, in the order of the imports.
            steps = own.children()
            steps[self._imported_steps : self._imported_steps] = key.value
            self._imported_steps += len(key.value)
            key.value = steps
            parent.value[key.name] = key
        elif (
            not own
            or (own.value is None and not is_one_write)
            or (own.value == "defaults" and key.is_mapping)
        ):
            if own.value == "defaults":
                key.peek("allowed").children().append(own)
            parent.value[key.name] = key
        elif isinstance(own.value, list) and isinstance(key.value, list):
            own.value += key.value
        elif own.is_mapping and key.is_mapping and not is_one_write:
            for child in key.children():
                self._merge(own, child)
        elif is_one_write or (key.path == "tools.bash" and own.value == "true"):
            self._draft.ignore(key, "is overruled by the same key in the workflow or in an earlier import")
        elif own.value != key.value and key.value is not None:
            self._draft.leave(key, "differs from the same key in the workflow or in an earlier import")
