"""A run's own git may undo the results that its commit lacks, and that must not delete them."""

import pytest

from tests.support.publishing import add_filter, last_line, run_command, stored

EARLIER = "echo 1 > reports/x/old.md; echo first >> reports/x/log"


@pytest.fixture
def earlier(repo):
    repo.configure(ledger={"branch": "results"})
    repo.write("code.txt", "code\n")
    repo.write("reports/x/log", "on main\n")
    run_command(repo, EARLIER)


def published(origin):
    paths = (path for path in origin.files("results") if path.startswith("reports/x/"))
    return {path.removeprefix("reports/x/"): origin.read(path, "results") for path in paths}


@pytest.mark.parametrize(
    "undo", ["git stash -q", "git reset -q --hard", "git checkout -qf HEAD; git clean -qfd"]
)
def test_earlier_outputs_stay_when_git_undoes_them(earlier, repo, origin, undo):
    done = run_command(repo, f"echo try >> code.txt; {undo}; echo 2 > reports/x/new.md")
    assert published(origin) == {"old.md": "1\n", "log": "on main\nfirst\n", "new.md": "2\n"}
    assert "AMBER" in done.stdout and "Earlier outputs stay as published" in done.stdout
    assert "Discarded" not in done.stdout


def test_an_output_that_was_written_after_git_undid_it_is_set_aside(earlier, repo, origin):
    done = run_command(repo, "git reset -q --hard; echo second >> reports/x/log")
    assert published(origin) == {"old.md": "1\n", "log": "on main\nfirst\n"}
    assert "AMBER" in done.stdout and "reports/x/log" in done.stdout


@pytest.mark.parametrize("before", ["true", "git stash -q; git stash pop -q", "git reset -q"])
def test_an_output_can_still_be_deleted_or_given_the_commits_text(earlier, repo, origin, before):
    script = "rm reports/x/old.md; echo on main > reports/x/log; git add --all"
    done = run_command(repo, f"{before}; {script}")
    assert published(origin) == {"log": "on main\n"}
    assert "GREEN" in done.stdout


def test_an_encrypted_output_that_git_put_back_is_left_as_it_is(repo, origin):
    add_filter(repo)
    repo.write(".gitattributes", "reports/** filter=crypt\n")
    repo.write("reports/x/old.md", "plain\n")
    repo.push()
    cipher = stored(origin, "reports/x/old.md")
    run_command(repo, "git reset -q --hard; echo 2 > reports/x/new.md")
    assert last_line(origin)["status"] == "green"
    assert stored(origin, "reports/x/old.md") == cipher
