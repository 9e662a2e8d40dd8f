import pytest

from runner.routine.quiet import matches


@pytest.mark.parametrize(
    ("regex", "text", "quiet"),
    [
        ("^Nothing new", "Nothing new today", True),
        ("^nothing new", "Nothing new today", False),
        (r"(?<count>\d+) 件", "0 件 \ud800", True),
        (r"^\d$", "٣", False),
        ("(unclosed", "(unclosed", False),
        ("", "anything", False),
        (r"^(\w+\s?)+$", "a" * 60 + "!", False),
    ],
    ids=["match", "case", "named group", "ascii digits", "bad", "empty", "endless"],
)
def test_only_a_sound_javascript_regex_that_matches_in_time_quiets(regex, text, quiet):
    assert matches(regex, text) is quiet
