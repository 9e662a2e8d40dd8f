"""A commit and a checkout follow links alike, and as the operating system does."""

from hypothesis import given, settings
from hypothesis import strategies as st

from runner.git.repository import Repository
from runner.git.tree import CommitTree, WorkTree
from tests.support.repos import Clone, clean_env

FILES = ["a/one", "a/b/two", "c/three"]
LINKS = ["x", "a/y", "a/b/z", "c/w"]
TEXTS = st.sampled_from(
    [
        "a",
        "a/b",
        "b",
        "..",
        "../c",
        "../..",
        "../../c",
        "../../..",
        "one",
        "../x",
        "a/y",
        "../a/b/z",
        "no",
        ".",
    ]
)


@settings(max_examples=25)
@given(st.tuples(*[TEXTS] * len(LINKS)))
def test_links_lead_where_the_system_says(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("links")
    repo = Clone(folder / "repo", clean_env(folder / "home"))
    for path in FILES:
        repo.write(path, path)
    for path, text in zip(LINKS, texts, strict=True):
        (repo.path / path).symlink_to(text)
    repo.run("sh", "-c", "git init -q && git add -A && git commit -qm Start", expect=0)
    commit = CommitTree(Repository.find(repo.path, repo.env), repo.git("rev-parse", "HEAD"))
    checkout = WorkTree(repo.path)

    listed = [(file.path, file.is_link) for file in commit.walk("")]
    assert listed == [(file.path, file.is_link) for file in checkout.walk("")]
    paths = [path for path, _ in listed]
    expected = {path: (repo.path / path).read_bytes() for path in paths if (repo.path / path).is_file()}
    assert commit.read(paths) == checkout.read(paths) == expected
    assert set(FILES) <= set(expected)
    assert all(commit.route(path).fault for path, is_link in listed if is_link)


def test_paths_are_found_by_a_word_in_any_case(repo):
    wanted = ["a/Agents.MD", "b/agents.md/agents.md", "ßßßßßßßßßßßß/AGENTS.md", "ßßßßßßßßßßßß/z/.claude/x"]
    for path in [*wanted, "a/other", "ledger/AGENTS.md", "ßßßßßßßßßßßß/a", "ßßßßßßßßßßßß/b", "é"]:
        repo.write(path, "text")
    repo.push()
    tree = CommitTree(Repository.find(repo.path, repo.env), "HEAD")
    assert tree.paths_containing(["agents.md", ".claude"], outside="ledger") == wanted
    assert tree.paths_containing(["absent"], outside="ledger") == []
