import json
import re

import pytest

from runner.errors import RunnerError
from runner.git.tree import WorkTree
from runner.routine.config import load_config
from runner.routine.fleet import load_fleet
from runner.routine.scaffold import scaffold, templates
from runner.routine.validate import validate


def create(repo, name, *args, **options):
    tree = WorkTree(repo.path)
    new = scaffold(tree, load_config(tree), name, *args, **options)
    repo.write(new.path, new.text)
    return load_fleet(tree, load_config(tree)).get(new.name)


def test_every_template_is_disabled_and_has_no_warning_under_any_name(repo):
    assert len(templates()) == 16
    repo.configure(ledger={"dir": "ops/log"})
    for number, template in enumerate(templates()):
        routine = create(repo, f"named-{number}", template)
        assert not routine.enabled and not re.search("%[A-Z]+%|ledger/", routine.body + (routine.gate or ""))
    assert validate(WorkTree(repo.path)) == []


@pytest.mark.parametrize(
    ("files", "installs"),
    [
        (("pyproject.toml",), "--editable ."),
        (("package-lock.json", "package.json"), "npm ci"),
        (("Cargo.toml",), "cargo fetch"),
        (("requirements.txt",), "-r requirements.txt"),
    ],
)
def test_fix_tests_suits_the_project(repo, files, installs):
    for name in files:
        repo.write(name, "")
    setup = create(repo, "fix", "fix-tests").setup
    assert installs in setup.run and setup.cache == files
    assert validate(WorkTree(repo.path)) == []


def test_new_scaffolds_six_sections_and_says_what_to_do_next(repo):
    done = repo.routine("new", "team/notes", expect=0)

    assert (repo.path / "routines/team/notes.md").read_text().count("\n## ") == 6
    assert re.search("routine run team/notes.*inspect.*enable", done.stdout, re.DOTALL)
    assert not (repo.path / ".github").exists()


def test_new_writes_only_the_workflows_that_it_needs_once_the_repository_is_set_up(repo):
    repo.configure(install=".")
    made = json.loads(repo.routine("new", "plan", "--template", "daily-plan", "--json", expect=0).stdout)
    paths = [f".github/workflows/{name}.yml" for name in ("routine-plan", "routines-eval")]
    assert made["changes"] == [{"path": path, "action": "create"} for path in paths]


def test_the_fleets_time_zone_is_not_overridden(repo):
    repo.configure(defaults={"timezone": "Asia/Tokyo"})
    assert create(repo, "plan", "daily-plan", enabled=True).timer.timezone == "Asia/Tokyo"


@pytest.mark.parametrize(
    "name", ["../out", "/abs", "a/b/c", "two words", "", "a\n", "README", "Taken", "declared", "file"]
)
def test_a_name_that_is_unusable_or_taken_is_refused(repo, name):
    repo.add_routine("taken")
    repo.add_routine("file", name="declared")
    with pytest.raises(RunnerError):
        create(repo, name)


def test_an_unknown_template_lists_the_known_ones(repo):
    with pytest.raises(RunnerError, match="morning-digest"):
        create(repo, "job", "morning")


@pytest.mark.parametrize("template", ["morning-digest", "hourly-catch-up"])
def test_a_gate_shows_new_commits_and_ignores_what_runs_commit(repo, template):
    gate, start = create(repo, "job", template).gate, repo.git("rev-parse", "HEAD")

    def shown(last_good):
        return repo.run("sh", "-c", gate, env={"ROUTINE_LAST_GOOD_COMMIT": last_good}, expect=0).stdout

    repo.push("Add a routine")
    assert "Add a routine" in shown(start) and "Start" not in shown(start)
    assert "Start" in shown("") and "Start" in shown("f" * 40)  # A first run, and rewritten history.
    last_good = repo.git("rev-parse", "HEAD")
    repo.write("ledger/runs/job/2027-01.jsonl", "{}\n")
    repo.write("reports/job/a.md", "A report")
    repo.push("Save a run")
    assert shown(last_good) == ""


@pytest.mark.parametrize("template", ["daily-plan", "weekly-retro"])
def test_a_first_run_is_shown_the_weeks_commits(repo, template):
    gate = create(repo, "job", template).gate
    assert "Start" in repo.run("sh", "-c", gate, env={"ROUTINE_LAST_GOOD_AT": ""}, expect=0).stdout
