"""What transcripts cost: a 40-call run with and without one, and ticks beside a year of them.

The year is one transcript an hour. The remote is local, so the times include the server's side of git.
"""

import sys
import time
from datetime import timedelta
from functools import partial

from runner import clock
from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.repository import Repository
from runner.ledger.entry import new_run_id
from scripts.bench.agent import job, prepare
from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from tests.support.messages_api import MessagesApi, finish
from tests.support.repos import GREEN_COMMAND, Clone, Origin
from tests.support.transcripts import REFS, add_reader

CALLS = 40
HOURS = 365 * 24
ROUNDS = 9
# No setting turns transcripts off, so the baseline has their code taken out.
WITHOUT = """
from runner.transcript.store import TranscriptStore
from runner.transcript.writer import TranscriptWriter
TranscriptWriter.begin = TranscriptWriter.add = TranscriptWriter.compressed = lambda *_, **__: None
TranscriptStore.expire = lambda *_: None
"""
MAIN = "from runner.cli.main import main; main()"


def agent_run(repo: Clone, program: str) -> Cost:
    with MessagesApi([*job(CALLS), finish()], thinking=False) as api:
        return measure([sys.executable, "-c", program, "run", "job"], repo.path, {**repo.env, **api.env})


def compare_runs() -> None:
    with scratch_origin() as origin:
        repo = origin.first_clone
        add_reader(repo)
        prepare(repo)
        programs = {"with": MAIN, "without": WITHOUT + MAIN}
        costs = medians({name: partial(agent_run, repo, text) for name, text in programs.items()}, ROUNDS)
        if len(origin.refs(REFS)) != ROUNDS + 1:
            raise SystemExit("only the runs with a transcript must leave one")
    report_times(f"A run of {CALLS} calls, with a transcript", costs["with"], costs["without"], at_most=1.05)


def fleet(origin: Origin, hours: int) -> Clone:
    """Return a clone with one routine, whose remote has a transcript for each of the last `hours`."""
    repo = origin.first_clone
    add_reader(repo)
    repo.add_routine("job", command=GREEN_COMMAND)
    repo.push()
    commit = NewCommit(None, "Save files", {"transcript.jsonl.gz.age": Blob(b"-")})
    commits = write_commits(Repository.find(repo.path, repo.env), [commit] * hours)
    names = (new_run_id(clock.now() - timedelta(hours=hour)) for hour in range(hours))
    creations = [f"create {REFS}{name}.1.0 {id_}\n" for name, id_ in zip(names, commits, strict=True)]
    repo.run("git", "update-ref", "--stdin", stdin="".join(creations), expect=0)
    origin.git("fetch", "--quiet", repo.path, f"{REFS}*:{REFS}*")
    origin.git("pack-refs", "--all")  # A host keeps its refs packed.
    return origin.clone()


def idle_tick(clone: Clone) -> Cost:
    (clone.path / ".git/routine-runner/lull").unlink(missing_ok=True)
    return measure(["routine", "tick"], clone.path, clone.env)


def command_run(clone: Clone) -> Cost:
    return measure(["routine", "run", "job"], clone.path, clone.env)


def compare_ticks() -> None:
    with scratch_origin() as empty, scratch_origin() as full:
        clones = {"none": fleet(empty, 0), "year": fleet(full, HOURS)}
        ticks = medians({name: partial(idle_tick, clone) for name, clone in clones.items()}, ROUNDS)
        report_times(f"An idle tick, beside {HOURS:,} transcripts", ticks["year"], ticks["none"], at_most=1.1)

        started = time.perf_counter()
        command_run(clones["year"])
        left = len(full.refs(REFS))
        print(f"The first run took {time.perf_counter() - started:.1f} s, and left {left} of them")

        runs = medians({name: partial(command_run, clone) for name, clone in clones.items()}, ROUNDS)
        report_times(f"A command's run, beside those {left}", runs["year"], runs["none"], at_most=1.1)


def report_times(what: str, ours: Cost, baseline: Cost, *, at_most: float) -> None:
    report(f"{what}, wall", ours.seconds, baseline.seconds, "s", at_most=at_most)
    report(f"{what}, CPU", ours.cpu_seconds, baseline.cpu_seconds, "s", at_most=at_most)


if __name__ == "__main__":
    compare_runs()
    compare_ticks()
