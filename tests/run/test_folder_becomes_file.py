"""A run replaces a folder with a file of the same name."""

import shlex
from dataclasses import replace

import pytest

from runner.git.files import CommitFiles
from runner.ledger.draft import CommitDraft
from runner.ledger.submission import FileChange
from tests.support.ledgers import ledger_of, submission
from tests.support.publishing import last_line, run_command, set_aside


def meanwhile(origin, path):
    """A script by which someone else pushes a file while the run works."""
    colleague = origin.clone()
    colleague.write(path, "Theirs\n")
    colleague.git("add", "--all")
    colleague.git("commit", "--message", "Theirs")
    git = f'env -i PATH="$PATH" HOME={colleague.env["HOME"]} git -C {shlex.quote(str(colleague.path))}'
    return f"{git} pull --quiet --rebase; {git} push --quiet"


@pytest.mark.parametrize("ledger", [{}, {"branch": "results"}])
def test_an_output_folder_becomes_a_file_and_a_folder_again(repo, origin, ledger):
    repo.configure(ledger=ledger)
    branch = ledger.get("branch", "main")
    run_command(repo, "mkdir -p reports/x/d/e; echo 1 > reports/x/d/a; echo 2 > reports/x/d/e/b")

    run_command(repo, "rm -r reports/x/d; echo new > reports/x/d")
    assert origin.read("reports/x/d", branch) == "new\n"

    run_command(repo, "rm reports/x/d; mkdir reports/x/d; echo 3 > reports/x/d/c")
    assert [path for path in origin.files(branch) if path.startswith("reports/")] == ["reports/x/d/c"]
    assert [line["status"] for line in origin.lines("x", branch)] == ["green"] * 3


def test_an_output_folder_that_someone_has_added_to_stays(repo, origin):
    run_command(repo, "mkdir -p reports/x/d; echo 1 > reports/x/d/a")

    run_command(
        repo, f"{meanwhile(origin, 'reports/x/d/e/theirs')}; rm -r reports/x/d; echo new > reports/x/d"
    )

    assert origin.read("reports/x/d/e/theirs") == "Theirs\n"
    assert origin.read(set_aside(origin)["reports/x/d"]) == "new\n"
    assert last_line(origin)["status"] == "amber"


def test_earlier_submissions_in_the_same_commit_may_fill_and_empty_the_folder(repo):
    repo.write("d/a", "1")
    repo.push()
    ledger = ledger_of(repo)
    repository = ledger.remote.repository
    tip = CommitFiles(repository, repo.git("rev-parse", "HEAD"))
    draft = CommitDraft(repository, tip, ledger.local_layout(), own_branch=False, keep_days=None)
    deletions = tuple(FileChange(path, None, repository.blob_id(b"1")) for path in ("d/a", "d/b"))

    draft.add(submission(files={"d/b": "1"}))
    draft.add(replace(submission(), files=deletions[:1]))
    draft.add(submission(files={"d": "too early"}))
    draft.add(replace(submission(), files=deletions[1:]))
    draft.add(submission(files={"d": "new"}))

    assert [entry.status for entry in draft.added.values()] == ["green", "green", "amber", "green", "green"]
    assert repo.git("show", f"{draft.write()}:d") == "new"


def test_a_proposed_folder_becomes_a_file(repo, origin):
    repo.write("d/a", "1\n")

    run_command(repo, "rm -r d; echo new > d", fields={"propose": True})

    assert (origin.read("d", "routine/x"), last_line(origin)["status"]) == ("new\n", "green")


@pytest.mark.parametrize(
    ("script", "theirs", "ours"),
    [
        ("rm -r d; echo new > d", "d/theirs", "d"),
        ("echo new > e", "e/theirs", "e"),
        ("mkdir e; echo new > e/a", "e", "e/a"),
    ],
)
def test_a_proposal_loses_neither_side_when_a_file_meets_a_folder(repo, origin, script, theirs, ours):
    repo.write("d/a", "1\n")

    run_command(repo, f"{meanwhile(origin, theirs)}; {script}", fields={"propose": True})

    assert last_line(origin)["status"] == "amber"
    assert origin.refs("refs/heads/") == ["refs/heads/main"]
    assert origin.read(set_aside(origin)[ours]) == "new\n"
