"""What a run costs in a large repository and on an old fleet, beside the released version.

    python -m scripts.bench.checkout [large] [old] [--scale 0.1] [--repository PATH]

`large` has 60,000 files, or is the repository at PATH. `old` has a year of 20 hourly routines. Each run is a
tick an hour after the last, and someone has pushed a change in between. TMPDIR must be on a disk.
At full scale this takes several minutes, most of them the released version's.
"""

import argparse
import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby
from pathlib import Path

from runner import clock
from runner.baseline.cache import cache_folder
from runner.ledger import digest
from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from scripts.bench.released import released_routine
from tests.support.clocks import clock_at
from tests.support.git_http import GitHttp
from tests.support.repos import BULLETS, GREEN_COMMAND, Clone, Origin, routine_text
from tests.support.sample_fleet import run_at

FILES = 60_000
ROUTINES = 20
HOURS = 365 * 24
HTTP_DELAY_SECONDS = 0.3
START = clock.now().replace(minute=0, second=0, microsecond=0)
REPORT = (
    f'mkdir -p reports/job-0; echo "$ROUTINE_RUN_ID" > "reports/job-0/$ROUTINE_RUN_ID.md"; {GREEN_COMMAND}'
)

Files = Iterable[tuple[str, str]]


def commit(origin: Origin, files: Files, at: datetime) -> None:
    """Add a commit to the remote's main branch, with no work tree."""
    with origin.start("git", "fast-import", "--quiet", "--depth=0") as git:
        git.stdin.write(f"commit refs/heads/main\ncommitter T <t@example.com> {int(at.timestamp())} +0000\n")
        git.stdin.write("data 0\nfrom refs/heads/main^0\n")
        for path, text in files:
            git.stdin.write(f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n")
        _, errors = git.communicate()
    assert git.returncode == 0, errors


def source_files(count: int) -> Files:
    for number in range(count):
        text = "".join(
            f"def step_{number}_{line}(value):\n    return value + {line}\n" for line in range(100)
        )
        yield f"src/package-{number // 1000}/part-{number // 20 % 50}/file_{number}.py", text


def history(hours: int, keep_days: int) -> Files:
    """Each run has left a line, a section of the digest, a record and a report."""
    fires = [START - timedelta(hours=back) for back in range(hours, 0, -1)]
    for month, within in groupby(fires, key=lambda fire: f"{fire:%Y-%m}"):
        ids = {fire: f"{fire:%Y%m%dT%H%M%SZ}-00000000NN" for fire in within}
        entries = [run_at("NAME", fire, bullets=tuple(BULLETS), run_id=ids[fire]) for fire in ids]
        lines = [json.dumps(entry.to_json(), separators=(",", ":")) + "\n" for entry in entries]
        sections = b"".join(digest.section(entry, False) for entry in entries).decode()
        for number in range(ROUTINES):
            name = f"job-{number}"
            yield f"ledger/digests/{digest.page_name(month, number + 1)}", sections.replace("NAME", name)
            own_lines = [line.replace("NAME", name).replace("NN", f"{number:02}") for line in lines]
            yield f"ledger/runs/{name}/{month}.jsonl", "".join(own_lines)
            for (fire, run_id), line in zip(ids.items(), own_lines, strict=True):
                stem = run_id.replace("NN", f"{number:02}")
                if START - fire < timedelta(days=keep_days):
                    yield f"ledger/records/{name}/{month}/{stem}.json", line
                yield f"reports/{name}/{stem}.md", f"# {name}\n\nThe report of run {stem}.\n"


def routines(count: int, **fields: str) -> Files:
    """Only the first routine is enabled, so that a tick is one run."""
    for number in range(count):
        text = routine_text(
            schedule="0 * * * *",
            budget={"max_cost_usd": 1, "max_runtime_minutes": 30},
            enabled=number == 0,
            outputs=[f"reports/job-{number}/**"],
            **fields,
        )
        yield f"routines/job-{number}.md", text


class Machine:
    """A clone with a remote and a home folder of its own, on which `program` ticks once an hour."""

    def __init__(self, origin: Origin, clone: Clone, program: str) -> None:
        self.origin = origin
        self.clone = clone
        self.program = program
        self.now = START

    def tick(self, *, is_fresh: bool = False) -> Cost:
        self.now += timedelta(hours=1)
        commit(self.origin, [("README.md", f"It is {self.now}.\n")], self.now - timedelta(minutes=30))
        if is_fresh:
            shutil.rmtree(cache_folder(self.clone.env), ignore_errors=True)
        env = self.clone.env | clock_at((self.now + timedelta(seconds=5)).isoformat())
        witness = Path(env["HOME"], "ran")
        witness.unlink(missing_ok=True)
        cost = measure([self.program, "tick"], self.clone.path, env)
        assert witness.exists(), "the tick ran nothing"
        return cost


def witness_of(origin: Origin) -> str:
    return f"touch {origin.env['HOME']}/ran"


def copy_of(stack: ExitStack, template: Origin, files: Callable[[Origin], Files]) -> Origin:
    """Return a remote with the template's history and these files, and spare the time to build another."""
    origin = stack.enter_context(scratch_origin())
    shutil.copytree(template.path / "objects", origin.path / "objects", dirs_exist_ok=True)
    origin.git("update-ref", "refs/heads/main", template.git("rev-parse", "main"))
    commit(origin, files(origin), START)
    return origin


def large(scale: float, repository: Path | None, rounds: int) -> None:
    with ExitStack() as stack:
        template = stack.enter_context(scratch_origin())
        if repository:
            template.git("fetch", "--quiet", repository.resolve(), "+HEAD:refs/heads/main")
        else:
            commit(template, source_files(int(FILES * scale)), START)
        print(f"An idle gated run in a repository of {len(template.files()):,} files", flush=True)
        machines = {}
        empty = stack.enter_context(scratch_origin())
        for name, files, program in (
            ("ours", template, "routine"),
            ("released", template, released_routine()),
            ("empty", empty, "routine"),
        ):
            origin = copy_of(stack, files, lambda it: routines(1, gate=witness_of(it), command="false"))
            machines[name] = Machine(origin, origin.clone("--no-checkout"), program)
        first = partial(machines["ours"].tick, is_fresh=True)
        costs = medians({"first": first} | {name: machine.tick for name, machine in machines.items()}, rounds)
    for name, what, at_most in (
        ("ours", "on a machine that has run before", 0.1),
        ("first", "on a fresh machine", 1),
        ("empty", "the same run with no files, which no checkout can beat", None),
    ):
        report(what, costs[name].cpu_seconds, costs["released"].cpu_seconds, "s of CPU", at_most=at_most)
        report(what, costs[name].seconds, costs["released"].seconds, "s")


def old(scale: float, rounds: int, keep_days: int, with_released: bool) -> None:
    def reporting(origin: Origin, settings: dict[str, object]) -> Files:
        yield "routines.config.json", json.dumps(settings)
        yield from routines(ROUTINES, command=f"{witness_of(origin)}; {REPORT}")

    def open_machines(program: str, settings: dict[str, object]) -> dict[str, Callable[[], Cost]]:
        ticks: dict[str, Callable[[], Cost]] = {}
        for age, template in templates.items():
            origin = copy_of(stack, template, partial(reporting, settings=settings))
            servers.append(stack.enter_context(GitHttp(origin)))
            ticks[age] = Machine(origin, servers[-1].clone("--no-checkout"), program).tick
        return ticks

    def compare(what: str, costs: dict[str, Cost], at_most: float | None = None) -> None:
        report(what, costs["old"].seconds, costs["new"].seconds, "s", at_most=at_most)
        report(what, costs["old"].cpu_seconds, costs["new"].cpu_seconds, "s of CPU")

    with ExitStack() as stack:
        templates = {age: stack.enter_context(scratch_origin()) for age in ("old", "new")}
        commit(templates["old"], history(int(HOURS * scale), keep_days), START - timedelta(hours=1))
        print(f"A run on a fleet that has left {len(templates['old'].files()):,} files, against a new one")
        servers: list[GitHttp] = []
        if with_released:
            # It keeps nothing between runs, and is slow, so it runs once.
            ticks = open_machines(released_routine(), {})
            compare("released", {age: tick() for age, tick in ticks.items()})
        ticks = open_machines("routine", {"ledger": {"keepDays": keep_days}})
        compare("on a fresh machine", {age: tick() for age, tick in ticks.items()})
        for delay in (0, HTTP_DELAY_SECONDS):
            for server in servers:
                server.delay = delay
            compare(f"later, with {delay * 1000:g} ms on each request", medians(ticks, rounds), at_most=1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["large", "old"])
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--repository", type=Path)
    parser.add_argument("--keep-days", type=int, default=400, help="Older records have left the tip.")
    parser.add_argument("--without-released", action="store_true", help="Leave its run out of `old`.")
    options = parser.parse_args()
    if "large" in options.parts:
        large(options.scale, options.repository, options.rounds)
    if "old" in options.parts:
        old(options.scale, options.rounds, options.keep_days, not options.without_released)


if __name__ == "__main__":
    main()
