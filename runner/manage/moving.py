"""Plans a routine's move or deletion, as edits to the checkout.

Nothing on the remote is changed. The config lists a moved routine's former names. Its state stays under the
first of them, and the ledger is read under all of them, so the move takes effect with the commit that has it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from runner.errors import Failed, RunnerError
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.git.tree import CommitTree, Tree
from runner.ledger.ledger import Ledger
from runner.manage.after_references import refuse_if_followed, renamed_references
from runner.manage.authoring import path_to_edit
from runner.manage.edits import Edits, edited
from runner.occurrences.model import RoutineState, names_with_state, read_state
from runner.renames import Renames, base_name, workspace_of
from runner.routine.case_files import EVALS_FOLDER, all_case_files
from runner.routine.config import CONFIG_FILE
from runner.routine.definitions import Definitions
from runner.routine.edit import with_fields, with_setting
from runner.routine.escalation import escalation_target
from runner.routine.frontmatter import read_document
from runner.routine.grants import missing_grants
from runner.routine.model import Routine
from runner.routine.parse import parse_routine
from runner.routine.problems import FileReport, decode
from runner.routine.scaffold import new_routine_path
from runner.state.store import Store, Transaction


class PlannedEdits(NamedTuple):
    """The edits that move or delete a routine, with notes for the user. A deletion has no `new_name`."""

    name: str
    new_name: str | None
    edits: Edits
    notes: list[str]


def plan_move(
    definitions: Definitions, name: str, to: str, *, remote: Remote, store: Store, ledger: Ledger
) -> PlannedEdits:
    """Plan a move. `to` is the new name, or a workspace in which the routine keeps its present name.

    The remote, its state and its ledger are only read, to learn whether the routine has a history to keep.
    """
    routine = _movable(definitions, name)
    stem = name.rpartition("/")[2]
    is_workspace = to.endswith("/") or (to in definitions.config.workspaces and to != stem)
    new_name = f"{to.rstrip('/')}/{stem}".lstrip("/") if is_workspace else to.removesuffix(".md")
    if new_name == name:
        raise RunnerError(f"{name} is there already")
    path = _free_path(definitions, routine, new_name)
    workspace = workspace_of(new_name)
    lacking = missing_grants(routine, definitions.config, workspace) if workspace else []
    if lacking:
        raise Failed("\n".join([f"{name} was not moved, since it would lack grants:", *lacking]))

    content = definitions.tree.read([routine.path])[routine.path]
    header = read_document(decode(routine.path, content), FileReport(routine.path)).header
    if header.get("name") == stem:  # Any other `name` has spaces, and so is only a title.
        content = with_fields(routine.path, content, {"name": None})
    edits: dict[str, bytes | None] = {path: content, **renamed_references(definitions, name, new_name)}
    if path != routine.path:
        edits[routine.path] = None
    edits |= _moved_cases(definitions.tree, name, new_name)
    if _has_history(definitions, routine, new_name, remote, store, ledger):
        edits[CONFIG_FILE] = _config_after(definitions, name, new_name)

    after = edited(definitions, edits)
    problems = after.fleet.broken.get(new_name)
    if problems:
        raise Failed("\n".join([f"{name} was not moved, since it would not be valid:", *map(str, problems)]))
    notes = [*_side_effects(routine, new_name, content), *_lost_escalations(definitions, after)]
    return PlannedEdits(name, new_name, edits, notes)


def plan_delete(
    definitions: Definitions, name: str, *, repository: Repository, force: bool = False
) -> PlannedEdits:
    """Plan a deletion. Without `force`, a file with uncommitted text is refused."""
    path = path_to_edit(definitions, name)
    refuse_if_followed(definitions, name, "deleted")
    if not (force or _is_fully_committed(repository, definitions.tree, path)):
        raise RunnerError(f"{path} has text that no commit holds; commit it first, or add --force to lose it")
    notes = list(_lost_escalations(definitions, edited(definitions, {path: None})))
    if any(listed.name == name for listed in definitions.config.listed):
        notes.append(
            f"Take {name} out of `routines` in {CONFIG_FILE} too, or drift will go on waiting for it."
        )
    if _own_cases(definitions.tree, name):
        notes.append(f"Its cases stay in {EVALS_FOLDER}/{name}/; delete them if nothing needs them.")
    return PlannedEdits(name, None, {path: None}, notes)


def _own_cases(tree: Tree, name: str) -> list[str]:
    """Return the paths of a routine's eval cases, or of all those of a matrix."""
    by_folder = all_case_files(tree).items()
    own = (files for folder, files in by_folder if base_name(folder.removeprefix(f"{EVALS_FOLDER}/")) == name)
    return [file.path for files in own for file in files]


def _moved_cases(tree: Tree, name: str, new_name: str) -> dict[str, bytes | None]:
    edits: dict[str, bytes | None] = {}
    for path, content in tree.read(_own_cases(tree, name)).items():
        new_path = path.replace(f"{EVALS_FOLDER}/{name}", f"{EVALS_FOLDER}/{new_name}", 1)
        if tree.files(new_path):
            raise RunnerError(f"{new_path} is in the way of the routine's own case; delete or rename it")
        edits |= {new_path: content, path: None}
    return edits


def _movable(definitions: Definitions, name: str) -> Routine:
    """Return the routine, even one that only lacks grants, since a move may be what mends it.

    A matrix is given as its first member, under the matrix's own name.
    """
    path = path_to_edit(definitions, name)
    parsed = parse_routine(path, definitions.tree.read([path]).get(path, b""), definitions.config)
    if parsed.routine and parsed.name == name == definitions.storage.names.current(name):
        return replace(parsed.routine, name=name)
    return definitions.fleet.get(name)


def _free_path(definitions: Definitions, routine: Routine, new_name: str) -> str:
    """Return the path for the routine's new name. Raises RunnerError if that name cannot be used."""
    names = definitions.storage.names
    if new_name.casefold() == routine.name.casefold():
        raise RunnerError(
            "names that differ only in letter case are one file on many systems; choose another"
        )
    if new_name in names.former and not definitions.fleet.knows(new_name):
        remedy = f"choose another name, or take it out of formerNames in {CONFIG_FILE}"
        raise RunnerError(f"{new_name} keeps the history of a routine that was moved and deleted; {remedy}")
    config = definitions.config
    if names.current(new_name) == routine.name:  # A routine may take one of its former names again.
        config = config._replace(storage=config.storage._replace(names=Renames()))
    return new_routine_path(edited(definitions, {routine.path: None}).tree, config, new_name)


def _has_history(
    definitions: Definitions, routine: Routine, new_name: str, remote: Remote, store: Store, ledger: Ledger
) -> bool:
    """Return whether any machine may know the routine by its present name.

    Raises RunnerError if another routine on the remote is still using the new name.
    """
    snapshot = remote.snapshot()
    default_branch = CommitTree(remote.repository, remote.fetch_default_branch(snapshot))
    pushed = Definitions(default_branch, definitions.config_path).fleet
    names = definitions.storage.names
    view = store.view(snapshot)
    is_own_name = names.current(new_name) == routine.name
    if not is_own_name and (pushed.knows(new_name) or any(one.is_busy for one in _states_of(view, new_name))):
        remedy = "push its deletion and let a tick pass, or choose another name"
        raise RunnerError(f"the remote still has another routine named {new_name}; {remedy}")
    return bool(
        routine.name in names.former
        or pushed.knows(routine.name)
        or _is_in_head(remote.repository, routine.path)
        or any(state != RoutineState() for state in _states_of(view, routine.name))
        or routine.name in map(base_name, ledger.reader(snapshot).routines())
    )


def _states_of(view: Transaction, name: str) -> list[RoutineState]:
    """Return the stored state of a routine, or of each member of a matrix."""
    return [read_state(view, other) for other in names_with_state(view) if base_name(other) == name]


def _config_after(definitions: Definitions, name: str, new_name: str) -> bytes:
    """Return the config file with `name` added to the routine's former names."""
    former = dict(definitions.storage.names.former)
    former[new_name] = list(dict.fromkeys([*former.pop(name, ()), name]))
    text = definitions.tree.read([CONFIG_FILE]).get(CONFIG_FILE, b"").decode()
    return with_setting(text, "formerNames", dict(sorted(former.items()))).encode()


def _side_effects(routine: Routine, new_name: str, content: bytes) -> Iterator[str]:
    """Yield a note for each thing that does not move with the routine."""
    if f"reports/{routine.name}/".encode() in content:
        yield f"Its file names reports/{routine.name}/, which stays, and which it may still write to."
    if "Memory" in routine.tools and not routine.matrix and workspace_of(new_name) != routine.workspace:
        yield "Its notes stay with the workspace that it leaves."


def _lost_escalations(before: Definitions, after: Definitions) -> Iterator[str]:
    """Yield a note for each routine that can no longer reach the routine that it escalates to."""
    noted_files = set()
    for name, routine in before.fleet.routines.items():
        later = after.fleet.routines.get(after.storage.names.current(name))
        if later is None or not escalation_target(routine, before.config, before.fleet.routines):
            continue
        if later.path not in noted_files and not escalation_target(later, after.config, after.fleet.routines):
            noted_files.add(later.path)
            yield f"{later.name} can no longer escalate to {later.escalates_to}; `delivery` is told instead."


def _is_in_head(repository: Repository, path: str) -> bool:
    head = repository.resolve("HEAD")
    return bool(head and CommitTree(repository, head).walk(path))


def _is_fully_committed(repository: Repository, tree: Tree, path: str) -> bool:
    """Return whether HEAD has the file just as the checkout does."""
    if not _is_in_head(repository, path):
        return False
    return repository.attempt("diff", "--quiet", "HEAD", "--", *tree.route(path).paths).returncode == 0
