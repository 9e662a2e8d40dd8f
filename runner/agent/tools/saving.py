"""Write and Edit share this module, which decides where they may write and saves their files."""

from runner import globs
from runner.agent.tools.context import ToolContext
from runner.agent.tools.folder import printable
from runner.agent.tools.tool import Confirmation, ToolDenied, ToolFailed
from runner.ledger.submission import MAX_OUTPUT_FILE_BYTES
from runner.routine.repositories import is_in_repositories


def locate_writable(context: ToolContext, given: str) -> str:
    """Return the located path. Raises ToolDenied if no routine may change it."""
    path = context.folder.locate(given)
    is_protected = context.is_protected(path) and not context.routine.falls_back_for(path)
    if ".git" in path.casefold().split("/") or is_protected:
        raise ToolDenied(f"{path} is protected: no routine may change it")
    if context.routine.repositories and is_in_repositories(path):
        raise ToolDenied(f"{path} is in another repository, which is read-only")
    if given.endswith("/"):
        raise ToolFailed(f"{given} names a folder; give the path of a file")
    return path


def refuse_too_large(what: str, size: int) -> None:
    if size > MAX_OUTPUT_FILE_BYTES:
        raise ToolFailed(f"{what} is over the limit of 10 MB for one file")


def save(context: ToolContext, path: str, content: bytes, *, verb: str) -> str:
    """Write the file, and return the tool's result, which warns if the change will not outlast the run."""
    refuse_too_large(path, len(content))
    context.folder.write(path, content)
    context.written.add(path)
    result = f"{verb} {printable(path)}"
    is_barred = context.is_protected(path) or not context.routine.keeps_edit_of(path)
    if (
        is_barred
        and context.routine.falls_back_for(path)
        and not globs.matches(context.routine.outputs, path)
    ):
        return f"{result} (no pull request may change it, so all your edits will go into an issue as a patch)"
    if context.routine.keeps_edit_of(path) or globs.matches(context.routine.outputs, path):
        return Confirmation(result)
    return f"{result} (outside your outputs, so it will not be saved)"
