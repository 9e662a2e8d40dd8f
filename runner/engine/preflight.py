"""Everything that can be known to stop a run, found before any money is spent."""

from runner.agent import claude, prices, sandbox, sandbox_env
from runner.engine import caps
from runner.engine.deliver import channel_problems
from runner.engine.project import Project
from runner.engine.visibility import public_problem
from runner.errors import RunnerError
from runner.git.remote import Snapshot
from runner.routine.grants import missing_grants
from runner.routine.model import Routine
from runner.state import endings


class PreflightRed(RunnerError):
    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(["PREFLIGHT RED", *(f"- {problem}" for problem in problems)]))
        self.problems = problems


def problems_running(project: Project, routine: Routine, *, needs_key: bool) -> list[str]:
    """What stops the work itself. Tools, servers and skills are checked by opening them."""
    problems = [*missing_grants(routine, project.config)]
    problems += [
        f"the secret {name} is not set; export it, or remove it from `secrets` in {routine.path}"
        for name in routine.secrets
        if not project.env.get(name)
    ]
    if routine.secrets:
        problems += [
            f"{name} is the runner's own credential, which no routine is given; make one under another name"
            for name in sandbox_env.withheld(routine.secrets, project.env, project.remote.secrets())
        ]
    if routine.sandboxed and (routine.verify or "Bash" in routine.tools) and (problem := sandbox.problem()):
        problems.append(problem)
    if not routine.command:
        if needs_key:
            problems += claude.credential_problems(project.env)
        for model in dict.fromkeys(filter(None, (routine.model, project.config.compliance))):
            if problem := prices.price_problem(model, project.config.prices):
                problems.append(problem)
    return problems


def problems_saving(project: Project, routine: Routine, snapshot: Snapshot) -> list[str]:
    """What stops the result from being saved and told."""
    exposed = public_problem(project, routine)
    return [
        *project.ledger.preflight(snapshot, routine.name),
        *channel_problems(project, routine),
        *([exposed] if exposed else []),
    ]


def problems_affording(project: Project, routine: Routine, snapshot: Snapshot) -> list[str]:
    """A dry run reserves nothing, but its spend is real, so a cap that would refuse a run refuses it too."""
    budget = routine.budget.max_cost_usd
    if short := caps.shortfall(project, project.store.view(snapshot), routine.name, budget):
        ending = endings.over_cap(short, budget)
        return [f"{ending.why}. {ending.what_next}"]
    return []
