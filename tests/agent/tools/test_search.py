import os

import pytest

from runner.agent.tools.tool import ToolFailed
from runner.clock import Deadline
from tests.support.toolbox import toolbox


@pytest.fixture(autouse=True)
def files(root):
    for path, content in {
        "top.txt": b"\xef\xbb\xbfAlpha\r\nbeta\r\n",
        "docs/a.txt": b"one\nalpha\nthree\nfour\nalpha two",
        "docs/deep/b.py": b"alpha = 1\n",
        "docs/image.png": b"\0alpha",
        ".git/config.txt": b"alpha",
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    os.mkfifo(root / "docs/fifo")


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "*.txt"}, "top.txt"),
        ({"pattern": "**/*.txt"}, "docs/a.txt top.txt"),
        ({"pattern": "./docs/**/*.{py,txt}"}, "docs/a.txt docs/deep/b.py"),
        ({"pattern": "*.txt", "path": "docs"}, "docs/a.txt"),
        ({"pattern": "docs/deep/"}, "docs/deep/b.py"),
        ({"pattern": "*/*/*.py"}, "docs/deep/b.py"),
        ({"pattern": "*/*.py", "path": "docs"}, "docs/deep/b.py"),
        ({"pattern": "top.txt"}, "top.txt"),
        ({"pattern": "nowhere/*"}, "No files match"),
    ],
)
def test_glob_lists_files_from_the_root(call, arguments, found):
    assert call("Glob", **arguments).split() == found.split()


def test_glob_takes_an_absolute_pattern_and_an_undecodable_name(call, root):
    (root / os.fsdecode(b"docs/caf\xe9.csv")).touch()
    assert call("Glob", pattern=f"{root}/docs/*.csv") == "docs/caf\ufffd.csv"


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "alpha"}, "docs/a.txt:2:alpha\ndocs/a.txt:5:alpha two\ndocs/deep/b.py:1:alpha = 1"),
        ({"pattern": "^alpha$", "-i": True}, "docs/a.txt:2:alpha\ntop.txt:1:Alpha"),
        ({"pattern": r"\Abeta\Z"}, "top.txt:2:beta"),
        ({"pattern": "alpha", "glob": "*.py"}, "docs/deep/b.py:1:alpha = 1"),
        ({"pattern": "alpha", "path": "docs", "glob": "deep/*"}, "docs/deep/b.py:1:alpha = 1"),
        ({"pattern": "alpha", "output_mode": "count"}, "docs/a.txt:2\ndocs/deep/b.py:1"),
        ({"pattern": "alpha", "output_mode": "files_with_matches"}, "docs/a.txt\ndocs/deep/b.py"),
        (
            {"pattern": "three", "path": "docs/a.txt", "-C": 1},
            "docs/a.txt-2-alpha\ndocs/a.txt:3:three\ndocs/a.txt-4-four",
        ),
    ],
)
def test_grep_finds_lines_in_text_files(call, arguments, found):
    assert call("Grep", **arguments) == found


def test_long_results_are_clipped_and_line_numbers_hold_across_blocks(call, root):
    (root / "many").write_text("".join(f"row {n}\n" for n in range(1, 100_001)))
    for n in range(400):
        (root / f"{n}.log").touch()
    assert call("Grep", pattern="row 99999") == "many:99999:row 99999"
    assert call("Grep", pattern="row").endswith("narrow the search]")
    assert call("Glob", pattern="*.log").endswith("narrow the pattern]")


def test_a_runaway_regex_is_ended(call, root):
    (root / "slow").write_text("a" * 60 + "!")
    with pytest.raises(ToolFailed, match="over one second"):
        call("Grep", pattern=r"^(\w+\s?)+$")


def test_grep_imports_nothing_from_the_checkout(call, root, monkeypatch):
    (root / "json.py").write_text("raise SystemExit('imported')")
    monkeypatch.chdir(root)
    assert call("Grep", pattern="beta") == "top.txt:2:beta"


@pytest.mark.parametrize("tool", ["Glob", "Grep"])
def test_the_deadline_ends_a_search(root, tool):
    with toolbox(root, deadline=Deadline(0)) as call, pytest.raises(ToolFailed, match="out of time"):
        call(tool, pattern="a*")
