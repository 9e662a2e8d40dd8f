import json


def test_english_becomes_cron_with_the_next_five_fires(repo):
    options = ("--timezone", "europe/london", "--after", "2027-03-25T12:00:00Z", "--json")
    shown = json.loads(repo.routine("schedule", "every weekday at 9am", *options, expect=0).stdout)
    assert shown["cron"] == "0 9 * * 1-5"
    assert shown["description"] == "Every weekday at 09:00 (Europe/London)"
    assert shown["next"][:2] == ["2027-03-26T09:00:00Z", "2027-03-29T08:00:00Z"]
    assert len(shown["next"]) == 5


def test_cron_is_described_with_local_times_and_warnings(repo):
    options = ("--timezone", "America/New_York", "--after", "2027-07-01T03:00Z", "--count", "1")
    done = repo.routine("schedule", "0 */5 * * *", *options, expect=0)
    assert done.stdout.splitlines()[2:] == ["  Thu 2027-07-01 00:00 EDT  2027-07-01T04:00:00Z"]
    assert "4 or 5 hours apart" in done.stderr


def test_an_unclear_phrase_is_refused(repo):
    done = repo.routine("schedule", "every other Monday", "--json", expect=1)
    assert "cannot count" in json.loads(done.stdout)["error"]
