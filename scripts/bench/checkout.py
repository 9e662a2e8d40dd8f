"""What a run costs in a large repository and on an old fleet, beside the released version.

    python -m scripts.bench.checkout [large] [served] [by-hand] [old] [--scale 0.1] [--repository PATH]

`large` ticks in a repository of 60,000 files, or in the one at PATH. `served` runs a server there, and
`by-hand` has `routine run` in a work tree. `old` has a year of 20 hourly routines. Those that are ticked
fire each minute by the real clock, so a round takes a minute. TMPDIR must be on a disk.
"""

import argparse
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import median

from runner import clock
from runner.baseline.cache import cache_folder
from runner.ledger import digest
from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from scripts.bench.released import released_routine
from tests.support.git_http import GitHttp
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import BULLETS, GREEN_COMMAND, Clone, Origin, routine_text
from tests.support.sample_fleet import run_at
from tests.support.server import Server

FILES = 60_000
ROUTINES = 20
HOURS = 365 * 24
# These are the first routines of `fleet`, each with the seconds that are added to a request to the remote.
RUNS = {"a script": 0, "an agent": 0, "a script, 300 ms a request": 0.3, "an agent, 300 ms a request": 0.3}
START = clock.now().replace(minute=0, second=0, microsecond=0)
CONFIG: dict[str, object] = {"minIntervalMinutes": 1}
BUDGET = {"max_cost_usd": 1, "max_runtime_minutes": 30}

Files = Iterable[tuple[str, str]]


def commit(origin: Origin, files: Files, at: datetime, branch: str = "main") -> None:
    """Put a commit whose parent is main's tip on a branch of the remote, with no work tree."""
    with origin.start("git", "fast-import", "--quiet", "--depth=0") as git:
        git.stdin.write(
            f"commit refs/heads/{branch}\ncommitter T <t@example.com> {int(at.timestamp())} +0000\n"
        )
        git.stdin.write("data 0\nfrom refs/heads/main^0\n")
        for path, text in files:
            git.stdin.write(f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n")
        _, errors = git.communicate()
    assert git.returncode == 0, errors


def push_change(origin: Origin) -> None:
    commit(origin, [("README.md", f"It is {time.time()}.\n")], clock.now())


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


def routine_file(number: int, **fields: object) -> tuple[str, str]:
    settings = {"schedule": "* * * * *", "budget": BUDGET, "outputs": [f"reports/job-{number}/**"]}
    return f"routines/job-{number}.md", routine_text(**(settings | fields))


def gated_routine(origin: Origin) -> Files:
    yield "routines.config.json", json.dumps(CONFIG)
    yield routine_file(0, gate=f"touch {origin.env['HOME']}/ran", command="false")


def fleet(_origin: Origin, settings: dict[str, object]) -> Files:
    """The even routines are scripts that write one report, and the odd ones are agents."""
    yield "routines.config.json", json.dumps(CONFIG | settings)
    for number in range(ROUTINES):
        folder = f"reports/job-{number}"
        script = f'mkdir -p {folder}; date > "{folder}/$ROUTINE_RUN_ID.md"; {GREEN_COMMAND}'
        work = {"tools": ["Read", "Write", "Bash"]} if number % 2 else {"command": script}
        yield routine_file(number, **work, **({} if number < len(RUNS) else {"schedule": "0 * * * *"}))


class Machine:
    """A clone with a remote and a home folder of its own, on which `program` runs."""

    def __init__(self, origin: Origin, clone: Clone, program: str = "routine") -> None:
        self.origin = origin
        self.clone = clone
        self.program = program
        self._last_minutes: dict[str, float] = {}

    def tick(self, name: str, *, after_push: bool = True, env: dict[str, str] | None = None) -> Cost:
        """Wait until the routine is due again, and time the tick that runs it."""
        while time.time() // 60 == self._last_minutes.get(name):
            time.sleep(1)
        if after_push:
            push_change(self.origin)
        cost = measure([self.program, "tick", name], self.clone.path, self.clone.env | (env or {}))
        self._last_minutes[name] = time.time() // 60
        return cost

    def idle_run(self, *, after_push: bool = True, is_fresh: bool = False) -> Cost:
        if is_fresh:
            shutil.rmtree(cache_folder(self.clone.env), ignore_errors=True)
        witness = Path(self.clone.env["HOME"], "ran")
        witness.unlink(missing_ok=True)
        cost = self.tick("job-0", after_push=after_push)
        assert witness.exists(), "the tick ran nothing"
        return cost

    def reporting_run(self, number: int, branch: str) -> Cost:
        """Time a routine of `fleet`. Its agent reads a file, runs a command and writes a report."""
        folder = f"reports/job-{number}"
        report_file = f"{folder}/{time.time_ns()}.md"
        calls = [
            use("Read", file_path="README.md"),
            use("Bash", command="wc -l README.md > scratch.txt"),
            use("Write", file_path=report_file, content="# Report\n"),
        ]
        with MessagesApi([*calls, finish()]) as api:
            cost = self.tick(f"job-{number}", env=api.env)
        assert folder in self.origin.git("show", "--name-only", "--format=", branch), "nothing was published"
        return cost


def copy_of(stack: ExitStack, template: Origin, files: Callable[[Origin], Files]) -> Origin:
    """Return a remote with the template's history and these files, and spare the time to build another."""
    origin = stack.enter_context(scratch_origin())
    shutil.copytree(template.path / "objects", origin.path / "objects", dirs_exist_ok=True)
    for row in template.git("show-ref", "--heads").splitlines():
        tip, branch = row.split()
        origin.git("update-ref", branch, tip)
    commit(origin, files(origin), clock.now() - timedelta(minutes=1))
    return origin


def large_template(stack: ExitStack, scale: float, repository: Path | None) -> Origin:
    template = stack.enter_context(scratch_origin())
    if repository:
        template.git("fetch", "--quiet", repository.resolve(), "+HEAD:refs/heads/main")
    else:
        commit(template, source_files(int(FILES * scale)), START)
    print(f"In a repository of {len(template.files()):,} files", flush=True)
    return template


def large(scale: float, repository: Path | None, rounds: int) -> None:
    with ExitStack() as stack:
        template = large_template(stack, scale, repository)
        empty = stack.enter_context(scratch_origin())

        def machine(files: Origin, program: str = "routine") -> Machine:
            origin = copy_of(stack, files, gated_routine)
            return Machine(origin, origin.clone("--no-checkout"), program)

        runs = {
            "ours": machine(template).idle_run,
            "ours, unchanged": partial(machine(template).idle_run, after_push=False),
            "ours, with no files": machine(empty).idle_run,
            "released": machine(template, released_routine()).idle_run,
            "released, unchanged": partial(machine(template, released_routine()).idle_run, after_push=False),
            "ours, first": partial(machine(template).idle_run, is_fresh=True),
        }
        costs = medians(runs, rounds)
    for what, ours, baseline, at_most in (
        ("after someone has pushed a change", "ours", "released", 0.1),
        ("with nothing pushed since the last run", "ours, unchanged", "released, unchanged", 0.1),
        ("on a fresh machine", "ours, first", "released", None),
        ("with no files, which no checkout can beat", "ours, with no files", "released", None),
    ):
        cpu_seconds = costs[ours].cpu_seconds, costs[baseline].cpu_seconds
        report(f"an idle run, {what}", *cpu_seconds, "s of CPU", at_most=at_most)


def served(scale: float, repository: Path | None, rounds: int) -> None:
    """Two servers fire at the same instants, each after someone has pushed a change."""
    with ExitStack() as stack:
        template = large_template(stack, scale, repository)
        servers = {}
        for name, program in (("ours", shutil.which("routine")), ("released", released_routine())):
            origin = copy_of(stack, template, gated_routine)
            env = {"PATH": f"{Path(str(program)).parent}:{origin.env['PATH']}"}
            servers[name] = (origin, stack.enter_context(Server(origin.clone("--no-checkout"), env)))
        costs: dict[str, list[float]] = {name: [] for name in servers}
        for _ in range(rounds + 1):
            time.sleep((59 - time.time()) % 60)
            before = {}
            for name, (origin, server) in servers.items():
                before[name] = (len(server.logged("run")), cpu_seconds_of(server.process.pid))
                push_change(origin)
            for name, (_, server) in servers.items():
                run_count, cpu_seconds = before[name]
                while len(server.logged("run")) == run_count:
                    time.sleep(0.1)
                time.sleep(1)  # The server looks at the remote again after a run.
                assert server.logged("run")[-1]["outcome"] == "idle"
                costs[name].append(cpu_seconds_of(server.process.pid) - cpu_seconds)
    ours, released = (median(seconds[1:]) for seconds in costs.values())  # The first round only warms caches.
    report("an idle run, in a server that stays running", ours, released, "s of CPU", at_most=0.1)


def cpu_seconds_of(process: int) -> float:
    """Return the time that a process has used so far, with that of its children that have ended."""
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def by_hand(scale: float, repository: Path | None, rounds: int) -> None:
    """Each script writes one report. The released version has no `setup`."""
    script = f'mkdir -p reports/job-0; date > "reports/job-0/$ROUTINE_RUN_ID.md"; {GREEN_COMMAND}'
    with ExitStack() as stack:
        template = large_template(stack, scale, repository)

        def run(program: str, **fields: object) -> Callable[[], Cost]:
            files = [routine_file(0, command=script, schedule="0 9 * * *", **fields)]
            clone = copy_of(stack, template, lambda _origin: files).clone()
            time.sleep(1)
            clone.git(
                "status"
            )  # Git reads all files that are as new as the index, until it is written again.
            return partial(measure, [program, "run", "job-0"], clone.path, clone.env)

        runs = {
            "a script": run("routine"),
            "with verify": run("routine", verify="true"),
            "with a setup that is not cached": run("routine", setup="mkdir deps; touch deps/file"),
            "released": run(released_routine()),
            "released, with verify": run(released_routine(), verify="true"),
        }
        costs = medians(runs, rounds)
    for what, baseline in (
        ("a script", "released"),
        ("with verify", "released, with verify"),
        ("with a setup that is not cached", "released"),
    ):
        report(f"by hand, {what}", costs[what].cpu_seconds, costs[baseline].cpu_seconds, "s of CPU")


def old(scale: float, rounds: int, keep_days: int, branch: str, with_released: bool) -> None:
    def open_runs(program: str, settings: dict[str, object]) -> dict[str, Callable[[], Cost]]:
        """Return a function for each kind of run at each age. Those that are compared follow each other."""
        machines = {}
        for age, template in templates.items():
            origin = copy_of(stack, template, partial(fleet, settings=settings))
            server = stack.enter_context(GitHttp(origin))
            machines[age] = (Machine(origin, server.clone("--no-checkout"), program), server)
        return {
            f"{what}, {age}": partial(run, *machines[age], number, delay)
            for number, (what, delay) in enumerate(RUNS.items())
            for age in templates
        }

    def run(machine: Machine, server: GitHttp, number: int, delay: float) -> Cost:
        server.delay = delay
        return machine.reporting_run(number, branch)

    def compare(what: str, on_old: Cost, on_new: Cost, at_most: float | None = None) -> None:
        report(what, on_old.seconds, on_new.seconds, "s", at_most=at_most)
        report(what, on_old.cpu_seconds, on_new.cpu_seconds, "s of CPU")

    with ExitStack() as stack:
        templates = {age: stack.enter_context(scratch_origin()) for age in ("old", "new")}
        commit(templates["old"], history(int(HOURS * scale), keep_days), START - timedelta(hours=1), branch)
        print(
            f"A run on a fleet that has left {len(templates['old'].files(branch)):,} files, against a new one"
        )
        ledger: dict[str, object] = {} if branch == "main" else {"branch": branch}
        if with_released:
            # It keeps nothing between runs, and is slow, so it runs once.
            runs = open_runs(released_routine(), {"ledger": ledger})
            compare("a script, released", runs["a script, old"](), runs["a script, new"]())
        runs = open_runs("routine", {"ledger": ledger | {"keepDays": keep_days}})
        compare("a script, on a fresh machine", runs["a script, old"](), runs["a script, new"]())
        costs = medians(runs, rounds)
    for what in RUNS:
        compare(what, costs[f"{what}, old"], costs[f"{what}, new"], at_most=1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["large", "served", "by-hand", "old"])
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repository", type=Path)
    parser.add_argument("--keep-days", type=int, default=90, help="Older records have left the tip.")
    parser.add_argument("--ledger-branch", default="main", help="The results of `old` are on this branch.")
    parser.add_argument("--without-released", action="store_true", help="Leave its run out of `old`.")
    options = parser.parse_args()
    if "large" in options.parts:
        large(options.scale, options.repository, options.rounds)
    if "served" in options.parts:
        served(options.scale, options.repository, options.rounds)
    if "by-hand" in options.parts:
        by_hand(options.scale, options.repository, options.rounds)
    if "old" in options.parts:
        old(
            options.scale,
            options.rounds,
            options.keep_days,
            options.ledger_branch,
            not options.without_released,
        )


if __name__ == "__main__":
    main()
