"""Says which versions an eval runs, on which cases, how often, and what that may cost."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.errors import RunnerError
from runner.evals.judge import judge_usd
from runner.evals.trial import Version
from runner.git.remote import Remote
from runner.git.tree import CommitTree, Tree
from runner.ledger.ledger import Ledger
from runner.routine.case_checks import load_cases
from runner.routine.case_files import all_case_files, case_files, case_folders
from runner.routine.cases import Case
from runner.routine.config import Config
from runner.routine.definitions import Definitions
from runner.routine.model import Routine
from runner.run.source import find_source

REPEATS_IN_A_COMPARISON = 3
MAX_RUNS = 2000


@dataclass(frozen=True)
class EvalPlan:
    """One routine's eval. `against` is the user's name for the base."""

    candidate: Version
    base: Version | None
    against: str | None
    cases: Sequence[Case]
    repeat: int | None  # This is None unless the user chose.
    config: Config
    is_trusted: bool = True  # This is false if the version or the cases come from a pull request.

    def __post_init__(self) -> None:
        if self.runs > MAX_RUNS:
            raise RunnerError(f"that is {self.runs:,} runs, past the limit of {MAX_RUNS:,}; lower --repeat")

    @property
    def name(self) -> str:
        return self.candidate.routine.name

    @property
    def versions(self) -> list[Version]:
        return [self.candidate, self.base] if self.base else [self.candidate]

    @property
    def repeats(self) -> int:
        return self.repeat or (REPEATS_IN_A_COMPARISON if self.base else 1)

    @property
    def runs(self) -> int:
        return len(self.cases) * len(self.versions) * self.repeats

    @property
    def worst_case_usd(self) -> float:
        budgets = sum(version.routine.budget.max_cost_usd for version in self.versions) * len(self.cases)
        judging = sum(judge_usd(case, self.config) for case in self.cases) * len(self.versions)
        return (budgets + judging) * self.repeats


def cases_of(tree: Tree, routine: Routine) -> list[Case]:
    """Return the routine's cases. Raises RunnerError if it has none, or if one is not valid."""
    files = case_files(all_case_files(tree), routine.name)
    cases, problems = load_cases(tree, files, routine)
    errors = [str(problem) for problem in sorted(problems) if problem.severity == "error"]
    if errors:
        raise RunnerError("\n".join([f"the cases of {routine.name} are not valid:", *errors]))
    if not cases:
        raise RunnerError(
            f"{routine.name} has no cases; write one as {case_folders(routine.name)[-1]}/NAME.yaml,"
            f" or make one from a run with `routine eval {routine.name} --save RUN_ID`"
        )
    return cases


def version_at(revision: str, names: Sequence[str], remote: Remote, ledger: Ledger) -> Version:
    """Return the routine as a revision has it, to be the base. `names` are all of its own, oldest first."""
    commit = remote.repository.resolve(f"{revision}^{{commit}}")
    if commit is None:
        raise RunnerError(f"--against: {revision} is no commit in this clone; fetch it, or name another")
    definitions = Definitions(CommitTree(remote.repository, commit))
    try:
        fleet = definitions.fleet
        known = (name for name in reversed(names) if name in fleet.routines)
        routine = fleet.get(next(known, names[-1]))
    except RunnerError as error:
        raise RunnerError(
            f"--against: at {revision}, {str(error).partition('; `routine list`')[0]}"
        ) from None
    return Version(routine, find_source(routine, definitions, remote, ledger, None), is_base=True)
