"""status, runs, show and the dashboard for 1,000 daily routines: a million lines, beside one month."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby

from runner import clock
from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from tests.support.machines import push_at
from tests.support.repos import Clone
from tests.support.sample_fleet import run_at

ROUTINES, LONG_DAYS, MONTH_DAYS = 1000, 1000, 31
RED_ONE_IN = 53
TODAY = clock.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(minutes=15)
SHOWN = f"{TODAY - timedelta(days=3):%Y%m%dT%H%M%SZ}-{ROUTINES - 1:010}"  # The last that a search meets.


def line_of(back: int, fire: datetime) -> str:
    bullets = (f"Checked {back} feeds for new items", "Found 2 worth reading", "Nothing needs a reply")
    usage = {"model": "claude-haiku-5-5", "cost_usd": 0.02, "tokens": {"input": 9000, "output": 700}}
    run_id = f"{fire:%Y%m%dT%H%M%SZ}-NUMBER"
    entry = run_at("routine-NUMBER", fire, bullets=bullets, run_id=run_id, tool_calls=4, **usage)
    return json.dumps(entry.to_json(), separators=(",", ":")) + "\n"


def fill(
    repo: Clone,
    days: int,
    routines: int = ROUTINES,
    schedule_of: Callable[[int], str] = lambda number: "45 23 * * *",
    last_fire: datetime = TODAY,
) -> None:
    """The ledger goes through fast-import, which spares the disk 33,000 loose files."""
    for number in range(routines):
        repo.add_routine(f"routine-{number:010}", schedule=schedule_of(number))
    repo.configure(budget={"monthlyUsd": 1000})
    push_at(repo, last_fire - timedelta(days=days))
    fires = [(back, last_fire - timedelta(days=back)) for back in reversed(range(days))]
    with repo.start("git", "fast-import", "--quiet", "--depth=0") as git:
        git.stdin.write("commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 0\n")
        git.stdin.write("from refs/heads/main^0\n")
        for month, within in groupby(fires, key=lambda fire: f"{fire[1]:%Y-%m}"):
            lines = [(back, line_of(back, fire)) for back, fire in within]
            for number in range(routines):
                text = "".join(
                    line if (back + number + 1) % RED_ONE_IN else line.replace("green", "red")
                    for back, line in lines
                ).replace("NUMBER", f"{number:010}")
                path = f"ledger/runs/routine-{number:010}/{month}.jsonl"
                git.stdin.write(f"M 644 inline {path}\ndata {len(text)}\n{text}\n")
        git.communicate()
    repo.git("push", "--quiet")


def main() -> None:
    with ExitStack() as stack:
        repos = {days: stack.enter_context(scratch_origin()).first_clone for days in (LONG_DAYS, MONTH_DAYS)}
        for days, repo in repos.items():
            fill(repo, days)

        def compare(words: list[str], rounds: int, expect: int = 0, at_most: float | None = 2) -> None:
            turns: dict[str, Callable[[], Cost]] = {
                str(days): partial(measure, ["routine", *words], repo.path, repo.env, expect)
                for days, repo in repos.items()
            }
            long, month = medians(turns, rounds).values()
            what = " ".join(words).replace(SHOWN, "RUN_ID")
            report(f"{what}, wall", long.seconds, month.seconds, "s", at_most=at_most)
            report(f"{what}, CPU", long.cpu_seconds, month.cpu_seconds, "s")
            report(f"{what}, peak memory", long.peak_mib, month.peak_mib, "MiB")

        compare(["status"], 3, expect=1)
        compare(["runs"], 3)
        compare(["runs", "--failed"], 3)
        compare(["show", SHOWN], 3)
        compare(["dashboard", "--out", "site"], 1, at_most=None)
        sizes = [sum(f.stat().st_size for f in repo.path.glob("site/**/*.*")) for repo in repos.values()]
        report("dashboard, size", sizes[0] / 1e6, sizes[1] / 1e6, "MB", at_most=1.1)


if __name__ == "__main__":
    main()
