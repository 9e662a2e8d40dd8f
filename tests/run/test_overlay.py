"""A run's tree is its commit with the ledger branch's outputs, as git's own index would combine them."""

import random

import pytest

from runner import globs
from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.repository import Repository
from runner.git.tree import CommitTree
from runner.run.git_dir import PrivateGitDir
from runner.run.overlay import tree_for_run
from runner.run.source import Source

# Some of these are a file in one commit and a folder in another.
PATHS = ("out/a", "out/a/b.md", "out/a/c", "out/d.md", "out/d.md/e", "other", "other/f.md", "ledger/runs/g")
OUTPUTS = (["out/**"], ["out/*", "other"], ["**/*.md"], ["out/", "out/a/**", "**/*.md"], ["out/a/**"])


@pytest.mark.parametrize("has_ledger_branch", [False, True])
@pytest.mark.parametrize("outputs", OUTPUTS)
def test_outputs_come_from_the_ledger_branch_and_all_else_from_the_commit(
    repo, tmp_path, outputs, has_ledger_branch
):
    choose = random.Random(1)
    repository = Repository.find(repo.path, repo.env)
    git_dir = PrivateGitDir(repo.path, tmp_path / "private")
    git_dir.create(repository, repository.resolve("HEAD"))

    def files_of(tree):
        return {file.path: file.blob for file in CommitTree(repository, tree).files("")}

    def commit(*parents):
        paths = choose.sample(PATHS, choose.randint(1, 5))
        files = {path: Blob(choose.choice([b"1", b"2"])) for path in paths}
        return write_commits(repository, [NewCommit(None, "A change", files, parents)])[0]

    for _ in range(30):
        fork = commit()
        default = CommitTree(repository, commit(fork))
        published = CommitTree(repository, commit(fork))
        source = Source(
            remote=None,
            commit=default.commit,
            branch="refs/heads/main",
            tree=default,
            published=published,
            ledger_folders=("ledger/runs",),
            left_out=(),
            protected=None,
            has_ledger_branch=has_ledger_branch,
        )
        at_fork = files_of(fork)
        ours = files_of(default.commit)
        theirs = files_of(published.commit)
        git_dir.git("read-tree", default.commit)
        for path in globs.matching([*outputs, "ledger/runs/**"], PATHS):
            if path in theirs:
                git_dir.git(
                    "update-index", "--add", "--replace", "--cacheinfo", f"100644,{theirs[path]},{path}"
                )
            elif path in at_fork and not (has_ledger_branch and ours.get(path) != at_fork[path]):
                git_dir.git("update-index", "--force-remove", path)
        expected = git_dir.git("write-tree").decode().strip()
        assert repository.resolve(f"{tree_for_run(git_dir, source, outputs)}^{{tree}}") == expected
