import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.ledger.bullets import bullet_problems, fit_bullet
from tests.support.ledgers import submission
from tests.support.repos import BULLETS

EMPTY = ["done", "Done.", "n/a", "N.A.", "No changes!", "✅ all good", "TBD", "", " … ", "**OK**", "ＤＯＮＥ"]
EMPTY += ["do\u200bne", "Nothing to report", "1. done", "[x] Done", "✔️ done", "Готово", "to-do"]


@pytest.mark.parametrize("bullet", EMPTY)
def test_empty_words_are_refused_however_they_are_dressed(bullet):
    [problem] = bullet_problems([*BULLETS[:2], bullet])
    assert "says nothing" in problem


@pytest.mark.parametrize(
    "bullet",
    [
        "No new recordings among 14 checked",
        "检查了订阅源",
        "चौदह फ़ीड जाँचे",
        "--force was used",
        "b2",
        "x" * 220,
    ],
)
def test_facts_in_any_script_pass(bullet):
    assert bullet_problems([*BULLETS[:2], bullet]) == []


@pytest.mark.parametrize(
    ("bullets", "cause"),
    [
        (BULLETS[:2], "exactly 3"),
        ([*BULLETS[:2], "x" * 221], "221 characters"),
        ([*BULLETS[:2], "one\u2028two"], "line break"),
        ([*BULLETS[:2], BULLETS[0].upper() + "!"], "repeats bullet 1"),
    ],
)
def test_other_faults_are_named(bullets, cause):
    [problem] = bullet_problems(bullets)
    assert cause in problem


@given(st.one_of(st.text(), st.sampled_from(EMPTY), st.text(min_size=200, max_size=300)))
def test_any_text_can_be_fitted(text):
    assert bullet_problems([*BULLETS[:2], fit_bullet(text)]) == []


@pytest.mark.parametrize("bullets", [BULLETS, [letter * 220 for letter in "xyz"]])
def test_a_lowered_digest_is_still_valid_and_says_why(bullets):
    entry = submission(bullets=tuple(bullets)).entry.lowered("a post failed", "Slack said 500")
    assert entry.status == "amber" and entry.bullets[2].endswith(" (a post failed)")
    assert bullet_problems(entry.bullets) == []
