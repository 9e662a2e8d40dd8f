from hypothesis import given
from hypothesis import strategies as st

from runner.redact import find_token
from runner.routine.leaks import report_leaks
from runner.routine.problems import FileReport

SHORTEST_TOKEN = "xoxb" + "-" + "1" * 10
around = st.text(st.sampled_from(" \t\n\xa0\u2003é語🙂\ud800=(a"), max_size=20)


@given(around, st.sampled_from((SHORTEST_TOKEN, SHORTEST_TOKEN[:-1])), around)
def test_looking_only_at_long_words_misses_no_token(before, word, after):
    text = before + word + after
    report = FileReport("routines/daily.md")

    report_leaks(text, report)

    expected = [before.count("\n") + 1] if find_token(text) else []
    assert [problem.line for problem in report.problems] == expected
