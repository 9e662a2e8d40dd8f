"""Drift over 50 routines and a million ledger lines, beside a streaming json.loads scan of those lines."""

import json
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby

from runner import clock
from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from tests.support.repos import Clone

NAMES = [f"routine-{number:02}" for number in range(50)]
HOURS = 20_000
MOST_MIB = 75
SINGLE_FILE = "data/routine-digests.jsonl"
NOW = clock.parse_instant("2026-12-31T23:30:00Z")  # The end of a month, when its files are at their longest.

SCAN = """
import glob, json, sys
newest = {}
for path in glob.glob(sys.argv[1]):
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            entry = json.loads(line)
            if entry["ts"] > newest.get(entry["routine"], ""):
                newest[entry["routine"]] = entry["ts"]
assert len(newest) == 50
"""


def hours() -> Iterator[tuple[int, datetime]]:
    return ((back, NOW - timedelta(hours=back, minutes=29)) for back in reversed(range(HOURS)))


def template(number: int, instant: datetime) -> str:
    """The shortest valid kind of line, which is the quickest for the scan."""
    bullets = [f"Checked {number} feeds for new items", "Found 2 worth reading", "Nothing needs a reply"]
    line = {"ts": clock.iso(instant, "milliseconds"), "routine": "%s", "status": "green", "bullets": bullets}
    return json.dumps(line | {"link": None, "detail": None}, separators=(",", ":")) + "\n"


def write_folders(repo: Clone) -> None:
    for month, instants in groupby(hours(), key=lambda hour: f"{hour[1]:%Y-%m}"):
        lines = "".join(template(*hour) for hour in instants)
        for name in NAMES:
            repo.write(f"ledger/runs/{name}/{month}.jsonl", lines.replace("%s", name))
    for number, name in enumerate(NAMES):
        repo.add_routine(name, schedule=f"{number} * * * *", timezone="Europe/London")


def write_single_file(repo: Clone) -> None:
    with repo.write(SINGLE_FILE, "").open("w") as ledger:
        for hour in hours():
            ledger.writelines(map(template(*hour).__mod__, NAMES))
    repo.configure(routines=[{"name": name, "maxAgeHours": 2} for name in NAMES])


def compare(title: str, write: Callable[[Clone], None], pattern: str, speed_up: float) -> None:
    with scratch_origin() as origin:
        repo = origin.first_clone
        write(repo)
        repo.push()
        repo.git("gc", "--quiet")
        run = partial(measure, cwd=repo.path, env=repo.env)
        options = ["--json", "--now", clock.iso(NOW)]
        contenders: dict[str, Callable[[], Cost]] = {
            "scan": partial(run, [sys.executable, "-c", SCAN, pattern]),
            "routine-drift-check": partial(run, ["routine-drift-check", *options]),
            "routine drift": partial(run, ["routine", "drift", *options]),
        }
        costs = medians(contenders, rounds=3)
    scan = costs.pop("scan")
    for name, cost in costs.items():
        report(f"{title}, {name}, wall", cost.seconds, scan.seconds, "s", at_most=1 / speed_up)
        report(f"{title}, {name}, CPU", cost.cpu_seconds, scan.cpu_seconds, "s")
        report(f"{title}, {name}, peak memory", cost.peak_mib, MOST_MIB, "MiB", at_most=1)


if __name__ == "__main__":
    compare("A file for each month", write_folders, "ledger/runs/*/*.jsonl", speed_up=8)
    compare("A single file", write_single_file, SINGLE_FILE, speed_up=1)
