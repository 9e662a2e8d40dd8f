import pytest

from runner.git.tree import WorkTree
from runner.routine.config import load_config
from runner.routine.fleet import load_fleet
from runner.routine.validate import validate
from tests.support.repos import Clone, clean_env

BUDGET = "budget: {max_cost_usd: 1, max_runtime_minutes: 2}"


class Folder(Clone):
    """A project's files with no Git around them."""

    @property
    def tree(self):
        return WorkTree(self.path)

    def put(self, fields="", body="Write the report.", name="job"):
        """A routine whose fields start on line 2. A budget is added after them unless they give one."""
        lines = [fields, "" if "budget" in fields else BUDGET]
        header = "\n".join(line for line in lines if line)
        self.write(f"routines/{name}.md", f"---\n{header}\n---\n{body}\n")

    def config(self):
        return load_config(self.tree)

    def fleet(self, **options):
        return load_fleet(self.tree, self.config(), **options)

    def problems(self, *paths):
        return validate(self.tree, paths)

    def only_problem(self):
        (problem,) = self.problems()
        return problem


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return Folder(tmp_path / "project", clean_env(tmp_path / "home"))
