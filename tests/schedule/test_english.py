import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.schedule.timer import ScheduleError, parse_schedule

READ = {
    "every weekday at 9am": "0 9 * * 1-5",
    "Every Weekday At 9 A.M.": "0 9 * * 1-5",
    "weekdays 8:30am": "30 8 * * 1-5",
    "9am on weekdays": "0 9 * * 1-5",
    "every business day at 17:00": "0 17 * * 1-5",
    "mon-fri 09:15": "15 9 * * 1-5",
    "Monday through Friday at 6:45 pm": "45 18 * * 1-5",
    "from Monday to Thursday at 7am": "0 7 * * 1-4",
    "Fri–Mon at 10pm": "0 22 * * 0,1,5,6",
    "weekends at noon": "0 12 * * 0,6",
    "every weekend at 10am": "0 10 * * 0,6",
    "every day at 9am": "0 9 * * *",
    "everyday @ 7am": "0 7 * * *",
    "each day at 23:59": "59 23 * * *",
    "daily at midnight": "0 0 * * *",
    "daily at 12am": "0 0 * * *",
    "daily at 12pm": "0 12 * * *",
    "daily at 12:30am": "30 0 * * *",
    "every day at 12 noon": "0 12 * * *",
    "daily 9:30": "30 9 * * *",
    "daily at 05:30": "30 5 * * *",
    "daily at 9.30pm": "30 21 * * *",
    "daily at 18h30": "30 18 * * *",
    "daily at 17": "0 17 * * *",
    "every day at 9am UTC": "0 9 * * *",
    "once a day at 6pm": "0 18 * * *",
    "run every day at nine am.": "0 9 * * *",
    "every morning at 7": "0 7 * * *",
    "every morning at half past 6": "30 6 * * *",
    "every day at 8 o'clock in the evening": "0 20 * * *",
    "every afternoon at 3:15": "15 15 * * *",
    "every night at 11": "0 23 * * *",
    "nightly at 2am": "0 2 * * *",
    "weekday mornings at 8": "0 8 * * 1-5",
    "Friday evening at 6": "0 18 * * 5",
    "twice a day at 9am and 5pm": "0 9,17 * * *",
    "3 times a day at 8am, noon, and 6pm": "0 8,12,18 * * *",
    "at 9:00, 9:30, 14:00 and 14:30 daily": "0,30 9,14 * * *",
    "every Monday at 9am": "0 9 * * 1",
    "Mondays at 10:00": "0 10 * * 1",
    "every sunday at midnight": "0 0 * * 0",
    "weekly on Friday at 4pm": "0 16 * * 5",
    "once a week on Tuesday at 11am": "0 11 * * 2",
    "every Tue and Thu at 2pm": "0 14 * * 2,4",
    "tues & thurs at 2:30pm": "30 14 * * 2,4",
    "Mon, Wed, Fri at 7am": "0 7 * * 1,3,5",
    "mon/wed/fri 7am": "0 7 * * 1,3,5",
    "every Saturday and every Sunday at 8am": "0 8 * * 0,6",
    "every day except Sunday at 6am": "0 6 * * 1-6",
    "weekdays except Friday at 9am": "0 9 * * 1-4",
    "daily at 9am except on weekends": "0 9 * * 1-5",
    "hourly": "0 * * * *",
    "every hour": "0 * * * *",
    "every hour on the hour": "0 * * * *",
    "hourly at :15": "15 * * * *",
    "every hour at 20 minutes past the hour": "20 * * * *",
    "every hour at half past": "30 * * * *",
    "every hour on weekdays": "0 * * * 1-5",
    "every 2 hours": "0 */2 * * *",
    "every other hour": "0 */2 * * *",
    "every third hour": "0 */3 * * *",
    "every six hours": "0 */6 * * *",
    "every 4h at minute 5": "5 */4 * * *",
    "every 120 minutes": "0 */2 * * *",
    "every 24 hours": "0 0 * * *",
    "every minute": "* * * * *",
    "every 15 mins": "*/15 * * * *",
    "every half hour": "*/30 * * * *",
    "every hour from 9am to 5pm on weekdays": "0 9-17 * * 1-5",
    "hourly 9-17": "0 9-17 * * *",
    "hourly from 9:30am until 12:30pm": "30 9-12 * * *",
    "every hour at :30 between 9am and 5pm": "30 9-16 * * *",
    "every 3 hours between 8am and 8pm": "0 8,11,14,17,20 * * *",
    "every 30 minutes 9am-5pm, Mon-Fri": "*/30 9-16 * * 1-5",
    "every hour from 10pm to 2am": "0 0-2,22,23 * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "quarterly": "0 0 1 1,4,7,10 *",
    "annually": "0 0 1 1 *",
    "every Monday": "0 0 * * 1",
    "monthly on the 1st at 9am": "0 9 1 * *",
    "first of the month at 8am": "0 8 1 * *",
    "on the first day of every month at noon": "0 12 1 * *",
    "every 15th of the month at 10:00": "0 10 15 * *",
    "the 1st and 15th at 6am": "0 6 1,15 * *",
    "on day 10 of each month at 7pm": "0 19 10 * *",
    "last day of the month at 5pm": "0 17 L * *",
    "15th and last day of every month at 9am": "0 9 15,L * *",
    "last business day of the month at 4pm": "0 16 LW * *",
    "first weekday of the month at 9am": "0 9 1W * *",
    "first Monday of the month at 9am": "0 9 * * 1#1",
    "every second Tuesday of the month at 10am": "0 10 * * 2#2",
    "1st and 3rd Wednesday of each month at 1pm": "0 13 * * 3#1,3#3",
    "last Friday of every month at 3pm": "0 15 * * 5L",
    "first day of every quarter at 9am": "0 9 1 1,4,7,10 *",
    "last day of the quarter at 6pm": "0 18 L 3,6,9,12 *",
    "every 6 months on the 1st at 9am": "0 9 1 */6 *",
    "every year on January 1st at 9am": "0 9 1 1 *",
    "at 9am, 15 March": "0 9 15 3 *",
    "at 17, 15 March": "0 17 15 3 *",
    "Dec 25 at 8am": "0 8 25 12 *",
    "every 14 March at 15:09": "9 15 14 3 *",
    "last day of the year at 11pm": "0 23 L 12 *",
    "every Monday in June, July and August at 9am": "0 9 * 6-8 1",
    "daily from November to February at 7am": "0 7 * 1,2,11,12 *",
}

REFUSED = {
    "": "does not say when",
    "every": "does not say when",
    "whenever": "'whenever' is not understood",
    "every mnoday at 9am": "'mnoday' is not understood",
    "every day at 9": "morning or evening",
    "every day at 5:30": "morning or evening",
    "daily at 8:30 and 9:30pm": "morning or evening",
    "every morning": "when in the morning",
    "every morning at 9pm": "not in the morning",
    "every evening at 12": "not in the evening",
    "daily at 9am and weekly on Monday": "two ways",
    "daily at 9am UTC+2": "`timezone`",
    "twice a day": "that many times",
    "twice a day at 9am": "that many times",
    "twice a week": "not understood",
    "daily at 25:00": "not a time of day",
    "daily at 13pm": "not a time of day",
    "daily at 9:75am": "not a time of day",
    "daily at 9am and 5:30pm": "two routines",
    "Monday at 9am and Friday at 5pm": "two routines",
    "at 9am on weekdays and at 11am on weekends": "two routines",
    "January 1st and July 4th at 9am": "not understood",
    "every other Monday at 9am": "cannot count",
    "every second Tuesday at 9am": "of the month",
    "every 2 weeks": "cannot count weeks",
    "biweekly": "cannot count weeks",
    "every 3 days at 9am": "cannot count days",
    "every second day at 9am": "cannot count days",
    "every 7 days at 9am": "which day of the week",
    "every 7 minutes": "divides 60",
    "every 90 minutes": "divides 60",
    "every 5 hours": "divides 24",
    "every 48 hours": "divides 24",
    "every 5 months": "name the months",
    "every 0 minutes": "above zero",
    "every 30 seconds": "whole minutes",
    "every second": "whole minutes",
    "every hour at 9am": "not understood",
    "every hour at :75": "minute cannot be",
    "hourly from 9 to 5": "morning or evening",
    "hourly from 8:00 to 10pm": "two ways",
    "every 15 minutes from 9:30am to 5pm": "on the hour",
    "every hour during business hours": "which hours",
    "hourly from 10pm to 2am on weekdays": "past midnight",
    "Friday night at 1am": "past midnight",
    "weekly at 9am": "which day of the week",
    "monthly at 9am": "which day",
    "monthly on Monday": "which day",
    "yearly on the 15th": "which month",
    "in January": "which days",
    "daily on the 1st": "two ways",
    "Friday the 13th at noon": "together",
    "February 30 at 9am": "never fires",
    "the 32nd at 9am": "cannot be '32'",
    "weekends except Saturday and Sunday": "never fires",
    "tomorrow at 9am": "use `at`",
    "next Monday at 9am": "use `at`",
    "in 2 hours": "use `at`",
    "every day at 9am EST": "`timezone`",
    "every day at 9am Europe/London": "`timezone`",
    "not on Monday": "'not' is not understood",
    "weekdays at 9am except holidays": "not understood",
    "Monday or Tuesday at 9am": "not understood",
    "daily before 9am": "'before' is not understood",
    "daily from 9am to 5pm": "needs an interval",
    "daily at 17 15": "not understood",
    "daily at 9 and 11am": "two routines",
    "second to last day of the month": "not understood",
    "every day at 9am until March": "not understood",
    "every day at 9am from March": "not understood",
}


@pytest.mark.parametrize(("text", "cron"), READ.items())
def test_a_phrase_is_read(text, cron):
    assert parse_schedule(text).cron == cron


@pytest.mark.parametrize(("text", "reason"), REFUSED.items())
def test_a_phrase_that_is_not_certain_is_refused_with_the_reason(text, reason):
    with pytest.raises(ScheduleError, match=reason):
        parse_schedule(text)


@pytest.mark.parametrize("cron", sorted(set(READ.values())))
def test_a_description_can_be_typed_back_in(cron):
    timer = parse_schedule(cron, "America/New_York")
    assert parse_schedule(timer.describe(), "America/New_York").describe() == timer.describe()


def test_a_missing_time_of_day_is_pointed_out():
    assert "midnight" in parse_schedule("every Monday").warnings[0]
    assert parse_schedule("every Monday at midnight").warnings == ()


WORDS = sorted({word for text in (*READ, *REFUSED) for word in text.split()})


@given(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join) | st.text(max_size=30))
def test_any_text_is_either_refused_or_a_cron_that_reads_the_same(text):
    try:
        timer = parse_schedule(text)
    except ScheduleError:
        return
    assert parse_schedule(timer.cron).rule == timer.rule
