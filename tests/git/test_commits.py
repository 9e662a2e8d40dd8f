import os
import random

import pytest

from runner.git.commits import FALLBACK_IDENTITY, Blob, NewCommit, is_safe_path, write_commits
from runner.git.files import CommitFiles
from runner.git.pack import Pack
from runner.git.repository import GitError
from runner.git.tree import CommitTree
from tests.support.ledgers import remote_of


def test_commits_hold_their_changes_and_touch_no_ref_or_index(repo):
    repository, refs = remote_of(repo).repository, repo.git("for-each-ref")
    files = {'a "b"/ü c.sh': Blob(b"run", executable=True), "README.md/inside": Blob(b""), "README.md": None}
    bare = NewCommit(None, "Same", {"x": Blob(b"x")})
    child, one, two = write_commits(
        repository, [NewCommit(repo.git("rev-parse", "HEAD"), "M", files), bare, bare]
    )

    found = [(file.path, file.mode) for file in CommitTree(repository, child).files("")]
    assert found == [("README.md/inside", "100644"), ('a "b"/ü c.sh', "100755")]
    assert one != two and repo.git("rev-list", "--count", two) == "1"
    assert repo.git("for-each-ref") == refs and repo.git("status", "--porcelain") == ""


def test_with_no_identity_a_commit_is_still_made(repo):
    repository = remote_of(repo, GIT_CONFIG_GLOBAL=os.devnull).repository
    [made] = write_commits(repository, [NewCommit(None, "M", {})])
    assert repo.git("log", "--format=%an <%ae>", made) == FALLBACK_IDENTITY


@pytest.mark.parametrize(
    "path",
    ["", "/a", "a/../b", "a//b", ".git/config", "a/.GIT./x", "git~1/x", ".g\u200cit/x", "a\nb", "a\\b"],
)
def test_paths_that_could_leave_the_work_tree_are_unsafe(path):
    assert not is_safe_path(path)
    assert is_safe_path(".github/a b/.gitignore")


def test_reading_goes_on_after_an_object_that_is_missing_or_too_large(repo):
    repository = remote_of(repo).repository
    files = CommitFiles(repository, repo.git("rev-parse", "HEAD"))
    with pytest.raises(GitError, match="over 3 bytes"):
        files.read("README.md", limit=3)
    with pytest.raises(GitError, match="cannot read"):
        repository.read_object("1" * 40)
    assert (files.read("README.md"), files.read("README.md/below")) == (b"# A project\n", None)


def test_trees_are_the_ones_that_git_would_make(repo):
    repository, chance, parent = remote_of(repo).repository, random.Random(1), repo.git("rev-parse", "HEAD")
    folders, names = ["", "a/", "a/b/", "a-/", "ü/"], ["a.b", "a0", "b.c", "z", *map(str, range(30))]
    for size in (3, 40, 170, 170):
        paths = chance.sample([folder + name for folder in folders for name in names], size)
        files = {path: Blob(chance.randbytes(chance.choice([15, 16, 2048, 70_000]))) for path in paths}
        files |= dict.fromkeys(path for path in paths if chance.random() < 0.2 or (size > 99 and "ü" in path))
        [parent] = write_commits(repository, [NewCommit(parent, "M", files)])
        for path, blob in files.items():
            repo.write(path, blob.content) if blob else (repo.path / path).unlink(missing_ok=True)
        repo.git("add", "--all")
        assert repo.git("write-tree") == repo.git("rev-parse", f"{parent}^{{tree}}")
    repo.git("fsck", "--strict")


@pytest.mark.parametrize("is_on_remote", [True, False])
def test_listing_a_commit_repairs_an_emptied_blob_and_names_a_missing_one(repo, is_on_remote):
    repository = remote_of(repo).repository
    [commit] = write_commits(repository, [NewCommit(None, "M", {"a.md": Blob(b"text")})])
    blob = repository.blob_id(b"text")
    stored = repository.objects_dir / blob[:2] / blob[2:]
    if is_on_remote:
        repo.git("push", "--quiet", "origin", f"{commit}:refs/heads/other")
        stored.unlink()
        stored.touch()
        assert [(file.path, file.size) for file in CommitTree(repository, commit).files("")] == [("a.md", 4)]
    else:
        stored.unlink()
        with pytest.raises(GitError, match=r"cannot read a\.md .*git fsck"):
            CommitTree(repository, commit).files("")


@pytest.mark.parametrize(("shared", "mode"), [(None, 0o400), ("0640", 0o440)])
def test_new_objects_have_the_permissions_that_git_gives_them(repo, shared, mode):
    if shared:
        repo.git("config", "core.sharedRepository", shared)
    repository = remote_of(repo).repository
    umask = os.umask(0o077)
    try:
        [commit] = write_commits(repository, [NewCommit(None, "M", {"a": Blob(b"text")})])
    finally:
        os.umask(umask)
    assert (repository.objects_dir / commit[:2] / commit[2:]).stat().st_mode & 0o777 == mode
    assert not list(repository.objects_dir.glob("*/tmp_*"))


def test_an_old_object_that_is_written_again_is_safe_from_pruning(repo):
    repository = remote_of(repo).repository
    new_commit = NewCommit(None, "M", {"a": Blob(b"text")})
    write_commits(repository, [new_commit])
    for path in repository.objects_dir.glob("??/*"):
        os.utime(path, (1, 1))
    pack = Pack(repository)
    blob = pack.add("blob", b"text")
    pack.store()
    repo.git("prune", "--expire=1.hour.ago")
    assert repo.git("cat-file", "blob", blob) == "text"
