"""A protected file is never published, whatever the checkout of a run by hand lacks."""

import json

import pytest

from tests.support.repos import GREEN_COMMAND, routine_text

WRITER = {
    "command": f"mkdir -p notes; echo run | tee notes/free.md notes/style.md; {GREEN_COMMAND}",
    "outputs": ["notes/**"],
}
CONNECTOR = {"scheme": "github", "secretEnv": "SHOP_SECRET", "translator": "notes/style.md"}


def assert_only_the_free_file_is_published(repo, origin):
    done = repo.routine("run", "writer", expect=0)
    assert done.stdout.startswith("AMBER") and "notes/style.md" in done.stdout
    assert origin.read("notes/free.md") == "run\n"
    assert origin.read("notes/style.md") == "person\n"


@pytest.fixture
def writer(repo):
    repo.add_routine("writer", **WRITER)
    repo.write("notes/style.md", "person\n")
    repo.push()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("AGENTS.md", "@notes/style.md\n"),
        ("src/CLAUDE.md", "@../notes/style.md\n"),
        ("src/.claude/rules/python.md", "@../../../notes/style.md\n"),
        ("routines/other.md", routine_text(include=["notes/style.md"])),
        ("routines.config.json", json.dumps({"connectors": {"shop": CONNECTOR}})),
    ],
    ids=["guidance", "nested guidance", "nested rule", "include", "translator"],
)
def test_a_run_by_hand_obeys_a_commit_that_its_checkout_lacks(repo, origin, writer, path, text):
    colleague = origin.clone()
    colleague.write(path, text)
    colleague.push()
    assert_only_the_free_file_is_published(repo, origin)


def test_an_uncommitted_deletion_lifts_no_protection(repo, origin, writer):
    repo.write("AGENTS.md", "@notes/style.md\n")
    repo.push()
    repo.git("rm", "AGENTS.md")
    assert_only_the_free_file_is_published(repo, origin)


def test_an_import_that_is_not_pushed_yet_protects_its_file(repo, origin, writer):
    repo.write("AGENTS.md", "@notes/style.md\n")
    assert_only_the_free_file_is_published(repo, origin)


@pytest.mark.parametrize("is_in_checkout", [True, False])
@pytest.mark.parametrize(
    ("files", "importer"),
    [
        ({"AGENTS.md": "@notes/style.md\n"}, "AGENTS.md"),
        ({"src/CLAUDE.md": "@../notes/Style.md\n"}, "src/CLAUDE.md"),
        ({"CLAUDE.md": "@docs/index.md\n", "docs/index.md": "@../notes/style.md\n"}, "docs/index.md"),
    ],
    ids=["guidance", "nested guidance", "import of an import"],
)
def test_the_run_names_the_file_that_imports_an_output(repo, origin, writer, files, importer, is_in_checkout):
    author = repo if is_in_checkout else origin.clone()
    for path, text in files.items():
        author.write(path, text)
    author.push()
    assert_only_the_free_file_is_published(repo, origin)
    assert origin.lines("writer")[-1]["bullets"][0].endswith(f": notes/style.md (imported by {importer})")


def test_an_expected_file_that_is_imported_is_not_called_unwritten(repo, origin):
    repo.add_routine("writer", **WRITER, expect=["notes/style.md"])
    repo.write("AGENTS.md", "@notes/style.md\n")
    repo.push()
    repo.routine("run", "writer", expect=1)
    assert origin.lines("writer")[-1]["bullets"][0] == (
        "Expected notes/style.md, but this was discarded: notes/style.md (imported by AGENTS.md)"
    )
