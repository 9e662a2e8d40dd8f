"""Loads all of a repository's routines. A broken file is set apart, and never stops the others."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from runner.errors import RunnerError
from runner.git.tree import Tree, TreeFile
from runner.renames import Renames, base_name, member_part
from runner.routine.after_field import has_known_upstream, resolve_after
from runner.routine.config import Config
from runner.routine.dependencies import Dependencies
from runner.routine.escalation import escalation_target
from runner.routine.folder import is_documentation, is_passed_over
from runner.routine.include_field import add_included_files
from runner.routine.included_files import IncludedFiles
from runner.routine.model import Routine
from runner.routine.parse import TOO_LARGE, Parsed, name_from_path, parse_routine
from runner.routine.problems import MAX_FILE_BYTES, FileReport, did_you_mean, nearest
from runner.routine.problems import Problem as Problem

MAX_ROUTINES = 10_000
_BATCH = 1000  # This many files are read at once, which limits the memory in use.
_MEMBERS_NAMED = 3


class BrokenFiles(Mapping[str, tuple[Problem, ...]]):
    """The errors of each broken file, by its routine's name.

    A broken matrix is listed once, under its own name. Its members cannot be known, so every name that could
    be a member's finds those errors too. Otherwise the members would be taken for deleted.
    """

    def __init__(self, errors: Mapping[str, tuple[Problem, ...]]) -> None:
        self._errors = errors

    def __getitem__(self, name: str) -> tuple[Problem, ...]:
        return self._errors.get(name) or self._errors[base_name(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._errors)

    def __len__(self) -> int:
        return len(self._errors)


class Fleet(NamedTuple):
    """The routines that can run, and the errors of those that cannot, each by name.

    A matrix is no routine itself. Its members are in `routines`, and `matrices` lists their names.
    """

    routines: Mapping[str, Routine]
    broken: Mapping[str, tuple[Problem, ...]]
    former: Renames = Renames()
    matrices: Mapping[str, tuple[str, ...]] = {}
    # These are the paths that any routine includes, even a broken one, with the links that lead to them.
    included_paths: frozenset[str] = frozenset()
    dependencies: Dependencies = Dependencies()
    # These broken files may follow routines, or have members, that `dependencies` does not show.
    unresolved_paths: tuple[str, ...] = ()

    @property
    def writes_to_github(self) -> bool:
        return any(routine.writes_to_github for routine in self.routines.values())

    def knows(self, name: str) -> bool:
        """Return whether a file has this name, as a routine or as a matrix, even if the file is broken."""
        return name in self.routines or name in self.matrices or name in self.broken

    def with_members(self, names: Iterable[str]) -> list[str]:
        """Return the present names, with each matrix followed by its members."""
        present = map(self.former.current, names)
        return list(dict.fromkeys(one for name in present for one in (name, *self.matrices.get(name, ()))))

    def select(self, name: str, *, pushed: bool = False) -> list[Routine]:
        """Return all the members of a matrix, or else the one routine that `get` finds."""
        return [self.get(one, pushed=pushed) for one in self.matrices.get(name, (name,))]

    def get(self, name: str, *, pushed: bool = False) -> Routine:
        """Return a routine, or raise RunnerError saying why there is no valid one of that name.

        `pushed` says that this is the remote's fleet and not the checkout's, which changes the advice.
        """
        if name in self.routines:
            return self.routines[name]
        if name in self.broken:
            raise RunnerError("\n".join([f"the routine {name} is not valid:", *map(str, self.broken[name])]))
        if name in self.matrices:
            members = self.matrices[name]
            more = ", ..." if members[_MEMBERS_NAMED:] else ""
            listed = ", ".join(members[:_MEMBERS_NAMED])
            raise RunnerError(f"{name} is a matrix; name one of its members: {listed}{more}")
        names = [*self.routines, *self.matrices, *self.broken]
        current_name = self.former.current(name)
        if current_name in names:
            raise RunnerError(f"{name} has been moved, and is now {current_name}; use that name")
        # The user may have given the file's path, because the shell completes that.
        meant = [known for known in names if f"/{name}".endswith(f"/{known}.md")]
        branch = " on the default branch" if pushed else ""
        members = self.matrices.get(base_name(name), ())
        if members and not meant:
            missing = f"{base_name(name)} has no member {member_part(name)}{branch}"
            # Whole names all start alike, so only the values are compared.
            value = nearest(member_part(name), map(member_part, members), cutoff=0.7)
            hint = f" (did you mean {base_name(name)}.{value}?)" if value else ""
            raise RunnerError(f"{missing}{hint}; {self.routines[members[0]].path} lists the values")
        hint = did_you_mean(max(meant, key=len, default=name), names)
        advice = "a new one counts once it is pushed" if pushed else "`routine list` shows them all"
        raise RunnerError(f"there is no routine named {name}{branch}{hint}; {advice}")


def load_fleet(
    tree: Tree, config: Config, only: Collection[str] | None = None, replaced: Mapping[str, bytes] = {}
) -> Fleet:
    """Return every routine in the tree, or just those named in `only`. `replaced` overrides files' contents.

    Every file is read either way, because any of them may use the same name as another, or be part of a
    cycle of `escalates_to` or `after` settings.
    """
    routines: dict[str, Routine] = {}
    broken = {}
    matrices = {}
    files = parse_files(tree, routine_files(tree, config), config, replaced=replaced)
    for parsed in sorted(files, key=lambda parsed: parsed.name):
        if only is not None and parsed.name not in only:
            continue
        if parsed.routine is None or parsed.report.errors:
            broken[parsed.name] = tuple(parsed.report.errors)
            continue
        routines.update((routine.name, routine) for routine in parsed.routines)
        if parsed.members:
            matrices[parsed.name] = tuple(member.name for member in parsed.members)
    # A file such as report.acme.md has a name that is not allowed, and must not stop the member of that name.
    for name in broken.keys() & routines.keys():
        errors = broken.pop(name)
        broken[errors[0].path] = errors
    included_paths = frozenset(path for parsed in files for path in parsed.included_paths)
    dependencies = Dependencies({name: names for parsed in files for name, names in parsed.upstream.items()})
    unresolved_paths = tuple(
        parsed.report.path for parsed in files if parsed.report.errors and not has_known_upstream(parsed)
    )
    names = config.storage.names
    return Fleet(
        routines, BrokenFiles(broken), names, matrices, included_paths, dependencies, unresolved_paths
    )


def is_in_submodule(tree: Tree, file: TreeFile) -> bool:
    return file.is_link and tree.route(file.path).submodule is not None


def routine_files(tree: Tree, config: Config, folder: str | None = None) -> list[TreeFile]:
    """Return the Markdown files in the routines' folder, or in `folder`. It skips hidden and shared ones.

    A submodule counts as one broken routine, because a commit does not show which routines it holds.
    """
    folder = folder or config.routines_dir
    return routines_among(tree, tree.walk(folder), folder)


def routines_among(tree: Tree, in_folder: Iterable[TreeFile], folder: str) -> list[TreeFile]:
    """Return what `routine_files` does, for a caller that has walked the folder already."""
    files = []
    for file in in_folder:
        is_routine = file.path.lower().endswith(".md") or file.path == folder or is_in_submodule(tree, file)
        if is_routine and not is_documentation(file.path) and not is_passed_over(file.path, folder):
            files.append(file)
    if len(files) > MAX_ROUTINES:
        message = f"{folder}/ holds {len(files):,} routines, over the limit of {MAX_ROUTINES:,}"
        raise RunnerError(f"{message}; split them between repositories")
    return files


def parse_files(
    tree: Tree,
    files: Sequence[TreeFile],
    config: Config,
    fleet: Sequence[Parsed] = (),
    replaced: Mapping[str, bytes] = {},
) -> list[Parsed]:
    """Parse the files, and add the errors that involve several of them. `after` may name `fleet` too."""
    results = []
    count = 0
    for start in range(0, len(files), _BATCH):
        batch = files[start : start + _BATCH]
        contents = tree.read(file.path for file in batch if file.size <= MAX_FILE_BYTES)
        for file in batch:
            results.append(_parse(tree, file, replaced.get(file.path, contents.get(file.path)), config))
            count += len(results[-1].routines)
            if count > MAX_ROUTINES:
                message = f"{file.path} takes the routines, with each matrix's members, past {MAX_ROUTINES:,}"
                raise RunnerError(f"{message}; split them between repositories")
    add_included_files(results, IncludedFiles(tree, config))
    _report_shared_names(results, config)
    _report_cycles(results, config)
    resolve_after(results, config.storage.names, fleet)
    return results


def _parse(tree: Tree, file: TreeFile, content: bytes | None, config: Config) -> Parsed:
    if content is not None:
        return parse_routine(file.path, content, config)
    report = FileReport(file.path)
    if file.size > MAX_FILE_BYTES:
        report.error(1, TOO_LARGE)
    else:
        report.error(1, tree.route(file.path).fault or "this cannot be read as a file; replace it with one")
    # A submodule is listed under its path, so that its name cannot clash with a routine's.
    return Parsed(file.path if is_in_submodule(tree, file) else name_from_path(file.path, config), report)


def _report_shared_names(files: Iterable[Parsed], config: Config) -> None:
    """Report the files that declare the same routine name.

    A file whose own file name matches is spared, so that a careless copy does not stop the original.
    """
    by_name: dict[str, list[Parsed]] = defaultdict(list)
    for parsed in files:
        by_name[parsed.name.casefold()].append(parsed)
    for sharing in by_name.values():
        if len(sharing) == 1:
            continue
        owners = [parsed for parsed in sharing if parsed.name == name_from_path(parsed.report.path, config)]
        keeper = owners[0] if len(owners) == 1 else None
        first = keeper or sharing[0]
        for parsed in sharing:
            if parsed is keeper:
                continue
            other = (sharing[1] if parsed is first else first).report.path
            message = f"the name {parsed.name} is also used by {other} (case is ignored); rename one"
            parsed.report.error(("name",), message)
            if parsed is not first:
                parsed.name = parsed.report.path  # It needs a name of its own to be listed as broken.


def _report_cycles(files: Sequence[Parsed], config: Config) -> None:
    """Report each routine whose escalations lead back to itself."""
    by_name = {name: parsed for parsed in files for name in parsed.routine_names}
    targets = {}
    for parsed in files:
        for listed_as, routine in zip(parsed.routine_names, parsed.routines, strict=False):
            targets[listed_as] = escalation_target(routine, config, by_name)
    reported = set()  # The members of a matrix can be in many cycles, which their file hears of once.
    for start in by_name:
        chain: list[str] = []
        name: str | None = start
        while name in targets:
            chain.append(name)
            name = targets.pop(name)  # Popping means that each routine is visited only once.
        if name in chain:
            cycle = chain[chain.index(name) :]
            shown = " -> ".join([*cycle[:10], "..." if cycle[10:] else name])
            for member in cycle:
                message = f"escalates_to goes round in a cycle ({shown}); end it at a channel"
                report = by_name[member].report
                if report.path not in reported:
                    reported.add(report.path)
                    report.error(("escalates_to",), message)
