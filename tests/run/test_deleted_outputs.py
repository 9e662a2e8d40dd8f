"""A run that deletes an output is green only if the deletion reaches the repository."""

import pytest

from tests.support.publishing import last_line, last_record, run_command

LATE = "reports/x/late.md"


@pytest.fixture
def added_after_the_fork(repo):
    """The ledger branch has `early.md` and `own.md`. Only the default branch has `late.md`."""
    repo.configure(ledger={"branch": "results"})
    repo.write("reports/x/early.md", "early\n")
    run_command(repo, "echo own > reports/x/own.md")
    repo.write(LATE, "late\n")


def published(origin, branch="results"):
    paths = (path for path in origin.files(branch) if path.startswith("reports/x/"))
    return {path.removeprefix("reports/x/") for path in paths}


@pytest.mark.parametrize(
    ("script", "left"),
    [
        (f"rm {LATE}", {"early.md", "own.md"}),
        (f"git rm -q {LATE}", {"early.md", "own.md"}),
        (f"mv {LATE} reports/x/moved.md", {"early.md", "own.md", "moved.md"}),
        ("rm reports/x/*; echo new > reports/x/new.md", {"new.md"}),
    ],
    ids=["rm", "git rm", "rename", "empty the folder"],
)
def test_deleting_what_only_the_default_branch_has_is_amber(added_after_the_fork, repo, origin, script, left):
    done = run_command(repo, script)
    line = last_line(origin, "results")
    assert done.stdout.startswith("AMBER") and line["status"] == "amber"
    assert line["bullets"][0].startswith("Not deleted") and line["bullets"][0].endswith(f": {LATE}")
    assert last_record(origin, "results")["unpublished"] == [LATE]
    assert published(origin) == left
    assert origin.read(LATE) == "late\n"


def test_a_dry_run_names_the_file_too(added_after_the_fork, repo):
    done = run_command(repo, f"rm {LATE}", "--dry-run")
    assert "AMBER" in done.stdout and "Not deleted" in done.stdout


def test_the_run_is_green_once_a_person_has_deleted_the_file(added_after_the_fork, repo, origin):
    run_command(repo, f"rm -f {LATE}")
    repo.git("rm", LATE)
    run_command(repo, f"rm -f {LATE}")
    assert [line["status"] for line in origin.lines("x", "results")] == ["green", "amber", "green"]


def test_deleting_what_the_ledger_branch_has_is_green_and_lasts(added_after_the_fork, repo, origin):
    run_command(repo, "rm reports/x/early.md reports/x/own.md")
    assert (last_line(origin, "results")["status"], published(origin)) == ("green", set())
    run_command(repo, "seen=$(ls reports/x); echo $seen > reports/x/seen")
    assert origin.read("reports/x/seen", "results") == "late.md\n"


def test_the_first_run_can_delete_a_file_of_the_default_branch(repo, origin):
    repo.configure(ledger={"branch": "results"})
    repo.write(LATE, "late\n")
    run_command(repo, f"rm {LATE}")
    assert (last_line(origin, "results")["status"], published(origin)) == ("green", set())


@pytest.mark.parametrize("name", ["scratch", "early.md"])
def test_deleting_a_file_that_the_gate_made_is_green(added_after_the_fork, repo, origin, name):
    run_command(repo, "rm reports/x/early.md")
    run_command(repo, f"rm reports/x/{name}", fields={"gate": f"echo new | tee reports/x/{name}"})
    assert last_line(origin, "results")["status"] == "green"


@pytest.mark.parametrize("branch", ["main", "results"])
def test_deleting_a_file_that_was_never_committed_is_green(repo, origin, branch):
    repo.configure(ledger={"branch": branch})
    run_command(repo, "rm -f reports/x/draft")
    repo.write("reports/x/draft", "draft\n")
    repo.git("add", "reports/x/draft")
    repo.routine("run", "x", expect=0)
    assert [line["status"] for line in origin.lines("x", branch)] == ["green", "green"]


@pytest.mark.parametrize("name", ["own.md", "early.md"])
def test_deleting_a_file_that_later_runs_will_see_again_is_amber(added_after_the_fork, repo, origin, name):
    repo.write(f"reports/x/{name}", "by a person\n")
    run_command(repo, f"rm reports/x/{name}")
    line = last_line(origin, "results")
    assert line["status"] == "amber" and line["bullets"][0].endswith(f": reports/x/{name}")
    assert name not in published(origin)
    run_command(repo, f"cat reports/x/{name} > reports/x/seen")
    assert origin.read("reports/x/seen", "results") == "by a person\n"


def test_a_person_can_add_a_file_where_a_run_deleted_one(added_after_the_fork, repo, origin):
    run_command(repo, "rm reports/x/early.md")
    repo.git("rm", "reports/x/early.md")
    repo.push()
    repo.write("reports/x/early.md", "new\n")
    run_command(repo, "cat reports/x/early.md > reports/x/seen")
    assert origin.read("reports/x/seen", "results") == "new\n"


def test_a_deletion_is_green_and_lasts_in_shallow_clones(added_after_the_fork, repo, origin):
    run_command(
        repo, "if test -e go; then ls reports/x > seen; mv seen reports/x; rm -f reports/x/early.md; fi"
    )
    repo.write("go", "")
    repo.push()
    for _ in range(2):
        origin.clone("--depth=1").routine("run", "x", expect=0)
        assert last_line(origin, "results")["status"] == "green"
    assert origin.read("reports/x/seen", "results").split() == ["late.md", "own.md", "seen"]


def test_a_deletion_that_meets_an_edit_points_to_no_saved_copy(repo, origin):
    repo.write("reports/x/old.md", "old\n")
    repo.push()
    person = origin.clone()
    edit = "git pull -q; echo edited > reports/x/old.md; git commit -qam Edit; git push -q"
    run_command(repo, f"rm reports/x/old.md; (cd {person.path}; export HOME={person.env['HOME']}; {edit})")
    line = last_line(origin)
    assert (line["status"], origin.read("reports/x/old.md")) == ("amber", "edited\n")
    assert line["notes"] == ["Not deleted, as someone else changed it or it is reserved: reports/x/old.md"]
