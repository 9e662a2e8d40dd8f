"""A made-up fleet with a routine in every state, for tests and for the picture in the docs."""

import json
import random
from dataclasses import replace
from datetime import timedelta

from runner.clock import iso, parse_instant
from runner.ledger.entry import Entry, dump_json
from runner.ledger.layout import Layout
from runner.occurrences.model import Occurrence, Pause, RoutineState, write_state
from runner.outbox.items import OutboxItem, Post, save_item
from runner.project import Project
from runner.routine.widgets import WIDGETS_PATH
from runner.schedule.timer import parse_schedule
from tests.support.machines import push_at

NOW = parse_instant("2026-06-18T10:20:00Z")
LAYOUT = Layout("ledger", None, "ledger/digests")
MODEL = "claude-sonnet-5-6"
HEALTH = {
    "release-notes": "misconfigured",
    "data/export-audit": "stuck",
    "backup-check": "silent",
    "flaky-tests": "tripped",
    "dependency-watch": "red",
    "support/catch-up": "amber",
    "daily-plan": "green",
    "issue-triage": "running",
    "docs-check": "green",
    "home-dashboard": "green",
    "weekly-retro": "new",
    "billing-sync": "pending",
    "pricing-watch": "paused",
    "social-posts": "disabled",
}
WIDGETS = [
    {"type": "stat", "title": "Open advisories", "value": 2, "note": "One is new", "status": "amber"},
    {"type": "progress", "title": "Release checklist", "done": 7, "total": 9, "note": "Ships on Monday"},
    {
        "type": "list",
        "title": "Needs a decision",
        "items": [
            {"text": "Drop the v1 export format?", "link": "https://example.com/issues/412"},
            "Three refund requests are over a day old",
            "The trial page still shows last year's price",
        ],
    },
    {
        "type": "table",
        "title": "Slowest tests",
        "columns": ["Test", "Seconds"],
        "rows": [["checkout_flow", 41], ["search_reindex", 28]],
    },
]
# Schedule, usual cost and seconds, and bullets in which {} is a number that changes.
_ROUTINES = {
    "daily-plan": ("30 7 * * 1-5", 0.21, 95, "Planned {} tasks from 11 commits|Two reviews are over a day old|The checkout fix comes first"),  # noqa: E501
    "docs-check": ("0 */6 * * *", 0.06, 40, "Checked {} pages against the code|Mended one stale flag in the guide|Every link resolves"),  # noqa: E501
    "home-dashboard": ("50 */4 * * *", 0.02, 18, "Wrote 4 widgets from {} reports|One advisory is new|The export format needs a decision"),  # noqa: E501
    "dependency-watch": ("0 6 * * *", 0.34, 210, "Checked {} packages|Two advisories are open|No upgrade is urgent"),  # noqa: E501
    "support/catch-up": ("15 */3 * * *", 0.08, 55, "Read {} new tickets|Three refund requests are waiting|No outage was reported"),  # noqa: E501
    "flaky-tests": ("0 2 * * *", 0.41, 430, "Reran {} failed tests|Two are flaky|Listed both in the report"),
    "backup-check": ("0 4 * * *", 0.03, 25, "Restored {} tables from the snapshot|Row counts match|It is 3 hours old"),  # noqa: E501
    "data/export-audit": ("0 9 * * *", 0.18, 150, "Compared {} exports with their sources|Totals match|No column was dropped"),  # noqa: E501
    "pricing-watch": ("0 12 * * *", 0.11, 70, "Read {} pricing pages|One plan rose by a tenth|Ours is unchanged"),  # noqa: E501
    "issue-triage": (None, 0.05, 30, "Labelled issue {} as a bug|Asked for the version|Found no duplicate"),
}  # fmt: skip
_SILENT_DAYS = {"backup-check": 4, "flaky-tests": 1, "pricing-watch": 5, "data/export-audit": 0.5}
UNMET = "Expected reports/dependency-watch/*.md, but no such file was created or changed"


def project_at(clone, now=NOW):
    return replace(Project.local(clone.path, clone.env), clock=lambda: now)


def run_at(name, fire, seconds=30.0, **fields):
    """A scheduled run's entry. Its id depends only on its routine and time."""
    suffix = random.Random(f"{name}{fire}").randbytes(5).hex()
    usual = {"status": "green", "bullets": ("Read 3 feeds", "Found 2 items", "Wrote 1 report")}
    usual |= {"run_id": f"{fire:%Y%m%dT%H%M%SZ}-{suffix}", "outcome": "completed", "trigger": "schedule"}
    usual |= {"occurrence": iso(fire), "duration_s": seconds}
    return Entry(fire + timedelta(seconds=seconds), name, **usual | fields)


def write_runs(clone, entries, records=None):
    """Append to the ledger in the work tree. `records` is by run id."""
    for entry in entries:
        file = clone.path / LAYOUT.lines_path(entry)
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as lines:
            lines.write(dump_json(entry.to_json()))
        if entry.run_id in (records or {}):
            clone.write(LAYOUT.record_path(entry), dump_json({"v": 1, **records[entry.run_id]}))


def make_sample_fleet(clone):
    """Returns each routine's runs, oldest first."""
    _declare(clone)
    push_at(clone, NOW - timedelta(days=50))
    runs = {name: list(_history(name)) for name in _ROUTINES}
    _spoil(runs)
    records = {history[-1].run_id: _record(history[-1]) for history in runs.values()}
    write_runs(clone, (run for history in runs.values() for run in history), records)
    clone.write(WIDGETS_PATH, json.dumps({"widgets": WIDGETS}))
    clone.add_routine("weekly-retro", schedule="0 16 * * 5", model=MODEL)
    push_at(clone, NOW - timedelta(hours=1))
    project = project_at(clone)
    project.store.transact(lambda tx: _set_states(project, tx, runs))
    return runs


def _declare(clone):
    clone.configure(
        budget={"dailyUsd": 4, "monthlyUsd": 80},
        workspaces={"support": {"budget": {"monthlyUsd": 25}}, "data": {}},
        connectors={"tracker": {"scheme": "bearer", "secretEnv": "TRACKER_SECRET"}},
        routines=[{"name": "billing-sync", "maxAgeHours": 24, "startsAfter": "2026-07-01T00:00:00Z"}],
    )
    for name, (schedule, usd, seconds, _) in _ROUTINES.items():
        fires = {"schedule": schedule} if schedule else {"trigger": {"connector": "tracker"}}
        budget = {
            "max_cost_usd": round(usd * 2.5, 1) or 0.1,
            "max_runtime_minutes": 10 if seconds > 90 else 5,
        }
        clone.add_routine(name, model=MODEL, budget=budget, **fires)
    clone.add_routine("social-posts", schedule="0 15 * * *", enabled=False)
    clone.add_routine("release-notes", shedule="0 17 * * 4")


def _history(name):
    schedule, usd, seconds, bullets = _ROUTINES[name]
    chance, until = random.Random(name), NOW - timedelta(days=_SILENT_DAYS.get(name, 0.01))
    fires = parse_schedule(schedule or "5 */5 * * *").between(NOW - timedelta(days=40), until)
    for number, fire in enumerate(fires):
        if chance.random() < 0.03:
            continue
        scale, luck = chance.uniform(0.65, 1.35), chance.random()
        entry = run_at(
            name,
            fire,
            round(seconds * scale, 1),
            status="red" if luck < 0.02 else "amber" if luck < 0.06 else "green",
            bullets=tuple(bullets.format(8 + number % 17).split("|")),
            trigger="schedule" if schedule else "event",
            model=MODEL,
            cost_usd=round(usd * scale, 4),
            tokens={"input": int(usd * scale * 200_000), "output": int(usd * scale * 20_000)},
            tool_calls=9,
            detail=WIDGETS_PATH if name == "home-dashboard" else f"reports/{name}/{fire:%Y-%m-%d}.md",
        )
        is_idle = name == "docs-check" and luck > 0.55 and NOW - fire > timedelta(days=1)
        yield replace(entry, outcome="idle", cost_usd=0.0, duration_s=0.6, tokens=None) if is_idle else entry


def _spoil(runs):
    for history in runs.values():
        history[-1] = replace(history[-1], status="green")
    effort = ("Turns: 9; tool calls: 9", "No output file was saved by this run")
    failed = {"status": "red", "outcome": "failed", "failure_kind": "soft", "detail": None}
    runs["dependency-watch"][-1] = replace(runs["dependency-watch"][-1], bullets=(UNMET, *effort), **failed)
    talked = ("The classifier found the job not done: no test was rerun", *effort)
    runs["flaky-tests"][-3:] = [replace(run, bullets=talked, **failed) for run in runs["flaky-tests"][-3:]]
    last = runs["support/catch-up"][-1]
    partial = ("The billing inbox timed out, so its tickets were not read", *last.bullets[:2])
    runs["support/catch-up"][-1] = replace(last, status="amber", bullets=partial)


def _record(entry):
    is_unmet = entry.bullets[0] == UNMET
    claimed = ["Checked 14 packages", "Two advisories are open", "Wrote the report"]
    return {
        "claimed": {"status": "green", "bullets": claimed}
        if is_unmet
        else {"status": entry.status, "bullets": entry.bullets},
        "reasons": [UNMET] * is_unmet,
        "response": "I read the lock file and the feed.\n\nTwo advisories are open. Neither is urgent.",
        "classifier": {"verdict": "not_done", "reason": "It describes a report, and never wrote one."}
        if is_unmet
        else {"verdict": "done", "reason": "The report was written."},
        "timeline": [
            {"at_s": 0.4, "kind": "preflight", "note": "passed"},
            {"at_s": 4.1, "kind": "tool", "tool": "Read", "path": "uv.lock", "ok": True, "cost_usd": 0.004},
            {"at_s": 9.7, "kind": "tool", "tool": "Bash", "ok": False, "denied": True, "cost_usd": 0.011},
            {"at_s": entry.duration_s, "kind": "tool", "tool": "Finish", "cost_usd": entry.cost_usd},
        ],
    }


def _set_states(project, tx, runs):
    def claim(name, at, trigger, lasts=None):
        lease = {"holder": "a", "attempt": 1, "started_at": at, "expires_at": at + lasts} if lasts else {}
        return Occurrence(run_at(name, at).run_id, iso(at), trigger, at, ceiling_usd=0.1, **lease)

    minute, file = timedelta(minutes=1), project.fleet.routines["flaky-tests"].fingerprint
    states = {
        "data/export-audit": RoutineState(leases=[claim("audit", NOW - 80 * minute, "schedule", minute)]),
        "issue-triage": RoutineState(
            leases=[claim("triage", NOW - 2 * minute, "event", 5 * minute)],
            queue=[claim("triage", NOW - minute, "event")],
        ),
        "pricing-watch": RoutineState(paused=Pause(NOW - timedelta(days=5), "until the new plans ship")),
        "flaky-tests": RoutineState(tripped=Pause(runs["flaky-tests"][-1].ts), failures=3, failing_file=file),
    }
    for name, state in states.items():
        write_state(tx, name, state)
    plan, post = runs["daily-plan"][-1], Post("slack", error="Slack answered 503")
    save_item(tx, OutboxItem(plan.run_id, plan.routine, iso(plan.ts), "green", [], [post], is_run=True))
