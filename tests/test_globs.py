import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import globs
from runner.errors import RunnerError


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("reports/x/**", ["reports/x/a", "reports/x/.b/c"], ["reports/x", "reports/xy/a"]),
        ("reports/x/", ["reports/x/a/b"], ["reports/x"]),
        ("./reports/*.md", ["reports/a.md"], ["reports/a/b.md", "reports/a.MD"]),
        ("**/a.md", ["a.md", "b/c/a.md"], ["ba.md"]),
        ("a/**/b", ["a/b", "a/x/y/b"], ["a/b/c"]),
        ("*.{md,txt}", ["a.md", "a.txt"], ["a.{md,txt}"]),
        ("[0-9]?.md", ["1a.md"], ["a1.md", "1/.md"]),
        ("[!a]", ["b"], ["a"]),
        ("[^a]", ["^", "a"], ["b"]),
        ("[[:alpha:]]", ["a]"], ["a"]),
        ("a\\*", ["a\\b"], ["a*"]),
        ("!a|b[", ["!a|b["], ["b[", "c"]),
        ("a.md", ["a.md"], ["a.md\n"]),
    ],
)
def test_what_a_glob_matches(pattern, matching, others):
    assert [path for path in [*matching, *others] if globs.matches([pattern], path)] == matching


NAMES = st.text("aA.!|\\]}~-\n é", min_size=1, max_size=2).filter(lambda name: name not in (".", ".."))
SEGMENTS = st.lists(NAMES, min_size=1, max_size=2)


@given(SEGMENTS, SEGMENTS, st.sampled_from(["", "/**"]))
def test_a_plain_pattern_matches_what_its_general_form_does(fixed, other, ending):
    pattern = "/".join(fixed) + ending
    for path in map("/".join, (fixed, other, fixed + other, fixed[:-1] + other)):
        assert globs.matches([pattern], path) == globs.matches([f"./{pattern}"], path)


def test_many_wildcards_do_not_hang():
    assert not globs.matches(["**/" * 40 + "*a" * 40 + "b"], "a/" * 60 + "a" * 200)
    with pytest.raises(RunnerError, match="alternatives"):
        globs.matches(["{a,b}" * 40], "a")


@pytest.mark.parametrize(
    ("pattern", "root"), [("a/b/*.md", "a/b"), ("./a.md", "a.md"), ("**/a", ""), ("a/", "a")]
)
def test_the_fixed_root(pattern, root):
    assert globs.fixed_root(pattern) == root
