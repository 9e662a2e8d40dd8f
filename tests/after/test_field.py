import pytest

from runner.git.tree import WorkTree
from runner.routine.definitions import Definitions
from runner.routine.validate import validate
from tests.support.repos import Clone

TWO = {"customer": ["acme", "globex"]}


@pytest.fixture
def folder(tmp_path):
    return Clone(tmp_path, {})


def upstream(folder, name):
    fleet = Definitions(WorkTree(folder.path)).fleet
    assert not fleet.broken
    return list(fleet.dependencies.upstream_of(name))


def errors(folder, *paths):
    return [str(problem) for problem in validate(WorkTree(folder.path), paths) if problem.severity == "error"]


@pytest.mark.parametrize(
    ("first", "after", "second", "follower", "expected"),
    [
        (None, "a", TWO, "b.acme", ["a"]),
        (TWO, "a", None, "b", ["a.acme", "a.globex"]),
        (TWO, "a", TWO, "b.globex", ["a.globex"]),
        (TWO, "a.acme", TWO, "b.globex", ["a.acme"]),
        (TWO, "a, a.acme", None, "b", ["a.acme", "a.globex"]),
        (TWO, "a", {"language": ["en", "acme"]}, "b.acme", ["a.acme", "a.globex"]),
        (TWO | {"region": ["eu", "us"]}, "a", TWO, "b.acme", ["a.acme.eu", "a.acme.us"]),
        (TWO, "a", {"region": ["eu"]} | TWO, "b.eu.globex", ["a.globex"]),
    ],
)
def test_members_follow_those_that_have_their_values(folder, first, after, second, follower, expected):
    folder.add_routine("a", matrix=first)
    folder.add_routine("b", matrix=second, after=after)
    assert upstream(folder, follower) == expected


def test_a_name_may_leave_out_its_workspace_and_may_be_a_former_one(folder):
    folder.add_routine("team/new")
    folder.add_routine("team/b", after=["old", "team/new"])
    folder.configure(formerNames={"team/new": ["team/old"]})
    assert upstream(folder, "team/b") == ["team/new"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"after": "colect"}, "there is no routine named colect (did you mean collect?)"),
        ({"after": "collect.acne"}, "collect has no member acne"),
        ({"after": "b.md"}, "b is no matrix, and a name has no .md; write b"),
        ({"after": "collect.md"}, "name has no .md; write collect"),
        ({"needs": "collect"}, "use `after` to follow another routine"),
        ({"after": "team/other"}, "team/other is in another workspace"),
        ({"after": "b"}, "cycle (b -> b)"),
        ({"after": "b.acme", "matrix": TWO}, "cycle (b -> b)"),
        ({"after": "collect", "matrix": {"customer": ["x", "y"]}}, "no member for b.x to follow"),
        ({"after": "collect", "inputs": {"day": {}}}, "day has no default, and `after` gives no value"),
    ],
)
def test_a_wrong_item_is_one_error_on_its_line(folder, fields, words):
    folder.add_routine("collect", matrix=TWO)
    folder.add_routine("team/other")
    folder.add_routine("b", **fields)
    [error] = errors(folder)
    assert error.startswith("routines/b.md:4" if "inputs" in fields else "routines/b.md:2") and words in error


def test_each_file_of_a_cycle_has_an_error_and_the_others_still_load(folder):
    for name, after in {"a": ["start", "c"], "b": "a", "c": "b", "d": "c", "e": "f", "f": "e"}.items():
        folder.add_routine(name, after=after)
    folder.add_routine("start")
    assert [error[9] for error in errors(folder) if "cycle" in error] == list("abcef")
    assert sorted(Definitions(WorkTree(folder.path)).fleet.routines) == ["d", "start"]


def test_a_broken_upstream_file_and_a_draft_add_no_errors(folder):
    folder.write("routines/a.md", "---\nmatrix: [\n---\nWork.\n")
    folder.add_routine("b", after="a.acme")
    folder.write("drafts/c.md", (folder.path / "routines/b.md").read_text())
    assert errors(folder, "routines/b.md", "drafts/c.md") == []


def test_after_cannot_be_a_default(folder):
    folder.add_routine("a")
    folder.configure(defaults={"after": "a"})
    [error] = errors(folder)
    assert error.startswith("routines.config.json:1") and "after" in error


def test_another_tools_word_for_after_gets_a_hint(folder):
    folder.add_routine("b", depends_on="a")
    [warning] = validate(WorkTree(folder.path), ())
    assert "depends_on is ignored; use `after`" in warning.message
