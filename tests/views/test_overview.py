import json
from datetime import timedelta

import pytest

from runner.occurrences.service import pause
from runner.state.reminders import UNATTACHED, Reminder, save_reminder
from runner.views.fleet_view import FleetView
from runner.views.instants import with_readable_instants
from runner.views.overview import overview
from tests.support.ledgers import line
from tests.support.machines import push_at
from tests.support.sample_fleet import HEALTH, NOW, UNMET, project_at, run_at, write_runs

HOUR = timedelta(hours=1)


def overview_of(repo):
    push_at(repo, NOW - HOUR / 2)
    return overview(FleetView.open(project_at(repo)))


def test_every_state_is_told_apart_and_the_worst_come_first(archive):
    fleet = overview(archive)
    assert [(one.name, one.health) for one in fleet.routines] == list(HEALTH.items())
    assert (fleet.ok, fleet.headline) == (False, "7 of 14 routines need attention")


def test_each_concern_leads_to_its_cause(archive, sample):
    concerns = {concern.kind: concern for concern in overview(archive).concerns}
    assert list(concerns) == ["misconfigured", "stuck", "silent", "tripped", "red", "amber", "unposted"]
    assert concerns["red"][2:] == ("dependency-watch", UNMET, sample[1]["dependency-watch"][-1].run_id)
    assert concerns["stuck"].run_id == archive.states["data/export-audit"].leases[0].run_id
    assert "Slack answered 503" in concerns["unposted"].detail


def test_a_stopped_routine_shows_no_next_fire(archive):
    idle = {one.name for one in overview(archive).routines if not one.next_fire}
    stopped = {"release-notes", "flaky-tests", "pricing-watch", "social-posts"}
    assert idle == stopped | {"issue-triage", "billing-sync"}


def test_a_workspace_sees_nothing_of_the_others(sample):
    fleet = overview(
        FleetView.open(project_at(sample[0]), visible=lambda name: name.startswith("support/"))
    ).to_json()
    assert [name for name in HEALTH if name in json.dumps(fleet)] == ["support/catch-up"]
    assert [cap["workspace"] for cap in fleet["cost"]["caps"]] == ["support"]


def test_a_skipped_fire_does_not_hide_a_red_run(repo):
    repo.add_routine("x")
    red = run_at("x", NOW - 2 * HOUR, status="red", outcome="failed")
    write_runs(repo, [red, run_at("x", NOW - HOUR, status="amber", outcome="skipped")])
    fleet = overview_of(repo)
    assert [(one.kind, one.run_id) for one in fleet.concerns] == [("red", red.run_id)]


def test_routines_that_only_report_are_shown_where_nothing_is_declared(repo):
    repo.write("data/routine-digests.jsonl", line("2026-06-18T08:00:00Z", "cron-job", "red"))
    assert [(one.name, one.health) for one in overview_of(repo).routines] == [("cron-job", "red")]


def test_a_cap_that_is_nearly_spent_or_will_be_needs_attention(repo):
    repo.configure(budget={"dailyUsd": 1, "monthlyUsd": 5})
    repo.add_routine("x", schedule="0 9 * * *")
    write_runs(repo, [run_at("x", NOW.replace(hour=9, minute=0), cost_usd=0.95)])
    fleet = overview_of(repo)
    daily, monthly = (concern.detail for concern in fleet.concerns)
    assert fleet.ok and "$0.95 is spent of the fleet's daily cap of $1.00" in daily
    assert "heading for $12.35" in monthly


def test_a_daily_cap_warns_of_the_fire_whose_budget_will_not_fit(repo):
    repo.configure(budget={"dailyUsd": 3})
    repo.add_routine("x", schedule="@hourly", budget={"max_cost_usd": 0.4, "max_runtime_minutes": 2})
    write_runs(repo, [run_at("x", NOW.replace(hour=hour, minute=0), cost_usd=0.2) for hour in range(11)])
    assert overview_of(repo).concerns[-1].detail == (
        "$2.20 is spent of the fleet's daily cap of $3.00; x will probably be refused at "
        "2026-06-18T14:00:00Z, as its budget of $0.40 will not fit; "
        "raise the cap, or lower its `max_cost_usd`"
    )


@pytest.mark.parametrize(
    ("fields", "spent", "warning"),
    [
        ({"schedule": "0 9 25 * *"}, 15.6, "x will be refused at 2026-06-25T09:00:00Z"),
        ({"after": ["free"]}, 15.6, "x will be refused at its next fire"),
        ({"schedule": "0 9 25 * *"}, 15.0, None),
        ({"schedule": "0 0 1 * *"}, 15.6, None),
        ({"schedule": "0 9 25 * *", "enabled": False}, 15.6, None),
    ],
)
def test_a_monthly_cap_warns_only_if_a_fire_of_this_month_has_no_room(repo, fields, spent, warning):
    repo.configure(budget={"monthlyUsd": 20})
    repo.add_routine("free", command="true")
    repo.add_routine("x", budget={"max_cost_usd": 5, "max_runtime_minutes": 2}, **fields)
    write_runs(repo, [run_at("x", NOW - HOUR, cost_usd=1), run_at("gone", NOW - HOUR, cost_usd=spent - 1)])
    details = [concern.detail for concern in overview_of(repo).concerns if concern.kind == "budget"]
    assert [warning in detail for detail in details] == [True] if warning else not details


def test_the_routines_with_an_amber_or_red_word_are_those_that_the_headline_counts(archive):
    standings = overview(archive).standings()
    assert [standing.tone in ("red", "amber") for standing in standings.values()] == [True] * 7 + [False] * 7
    assert standings["daily-plan"] == ("unposted", "amber")


def test_instants_are_made_readable_except_where_they_name_something():
    kept = "`x --at 2026-06-18T04:00:00Z` a/2026-06-18T04:00:00Z 2026-06-18T04:00:00Z.md 2026-99-18T04:00:00Z"
    assert (
        with_readable_instants(f"At 2026-06-18T04:00:00.120Z. {kept}") == f"At 18 Jun 2026, 04:00 UTC. {kept}"
    )


def test_a_reminder_that_no_tick_has_sent_needs_attention(repo):
    for name, due in (("late", NOW - 7 * HOUR), ("in-grace", NOW - HOUR)):
        reminder = Reminder(name, UNATTACHED, "Call back", due, due - HOUR)
        project_at(repo).store.transact(lambda tx, reminder=reminder: save_reminder(tx, reminder))
    (concern,) = overview_of(repo).concerns
    assert concern.detail.startswith("1 reminder overdue, from 2026-06-18T03:20:00Z")


def test_fires_that_many_routines_missed_are_one_concern(repo):
    for name in "abc":
        repo.add_routine(name)
        missed = run_at(name, NOW - 2 * HOUR, status="amber", outcome="missed")
        write_runs(repo, [missed, run_at(name, NOW - HOUR)])
    (concern,) = overview_of(repo).concerns
    assert (concern.kind, concern.routine) == ("missed", None) and "a, b, c" in concern.detail


def test_a_pause_by_an_agent_needs_attention_until_a_person_confirms_it(repo):
    repo.add_routine("x")
    repo.push()
    pause(project_at(repo).on_remote(), "x", "by fixer: it fails", by_run="run-of-fixer")
    (concern,) = overview_of(repo).concerns
    assert (concern.kind, concern.run_id) == ("paused", "run-of-fixer") and "by fixer" in concern.detail
    pause(project_at(repo).on_remote(), "x")
    assert overview_of(repo).concerns == []
