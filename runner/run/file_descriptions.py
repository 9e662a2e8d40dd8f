"""Describes a run's files for the classifier, which judges `done_when` by them."""

from runner.agent.tools.folder import Folder
from runner.git.repository import GitError, Repository
from runner.redact import Redactor
from runner.run.changes import Changes
from runner.run.environment import RunEnvironment
from runner.temporary import temporary_folder

_MAX_FILES_SHOWN = 50


def describe_files(environment: RunEnvironment, changes: Changes) -> list[str]:
    """Return a redacted text for each file: an output's content, or the edit that is proposed.

    Deletions come first, and files past the limit are named, so that many files cannot hide either.
    """
    deleted = [change.path for change in changes.produced if change.content is None]
    proposed = [change.path for change in changes.proposed if change.content is not None]
    paths = [*changes.written_outputs, *proposed]
    shown = paths[:_MAX_FILES_SHOWN]
    tree = environment.source.tree
    # These stay as Git stores them, since the model must not see the plain text of an encrypted file.
    committed = tree.read([path for path in shown if path in proposed])

    descriptions = [f"## Deleted\n{', '.join(deleted)}"] if deleted else []
    if paths[_MAX_FILES_SHOWN:]:
        descriptions.append(f"## Written, and clipped whole\n{', '.join(paths[_MAX_FILES_SHOWN:])}")
    for path in shown:
        content = changes.plain[path] if path in changes.plain else _read(environment, path)
        if b"\0" in content:
            descriptions.append(f"## {path} (binary, {len(content):,} bytes)")
        elif path in committed:
            hunks = diff_hunks(tree.repository, environment.redactor, committed[path], content)
            descriptions.append(f"## {path} (diff)\n{hunks}")
        else:
            descriptions.append(f"## {path}\n{content.decode(errors='replace')}")
    return [environment.redactor.credentials(description) for description in descriptions]


def _read(environment: RunEnvironment, path: str) -> bytes:
    with Folder(environment.checkout.root).open(path) as file:
        return file.read()


def diff_hunks(repository: Repository, redactor: Redactor, before: bytes, after: bytes) -> str:
    """Return the hunks of a unified diff. Git stays quick on long files, where difflib does not."""
    with temporary_folder("diff") as folder:
        for name, content in (("before", before), ("after", after)):
            # A diff can show a part of a secret that spans lines, which the redactor would then miss.
            (folder / name).write_bytes(redactor.credentials(content.decode(errors="replace")).encode())
        options = ("--no-index", "--no-ext-diff", "--no-textconv", "--no-color", "--text")
        result = repository.attempt("diff", *options, str(folder / "before"), str(folder / "after"))
    if result.returncode not in (0, 1):
        raise GitError(f"git diff failed: {result.stderr.decode(errors='replace').strip()}")
    _, marker, hunks = result.stdout.decode(errors="replace").partition("\n@@")
    return f"{marker}{hunks}".strip("\n")
