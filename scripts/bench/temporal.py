"""Temporal workers: `python -m scripts.bench.temporal [workers] [ceiling] [chaos]`. Needs `temporal`.

workers   three against one, with a model that takes ten seconds to answer
ceiling   runs a minute through one Git remote, with runs that take no time of their own
chaos     500 events while workers are killed and the remote is down; this takes several minutes
"""

import itertools
import os
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from scripts.bench.measure import report, scratch_origin
from tests.support.chaos import add_listeners, reporting_script, run_chaos
from tests.support.messages_api import MessagesApi, finish
from tests.support.temporal import Cluster, DevServer

MODEL_SECONDS = 10
SLOW_PUSH_SECONDS = 0.3


def runs_a_minute(cluster: Cluster, names: list[str], events: int, label: str) -> float:
    """From the first event's arrival to the end of the last one's workflow."""
    sent = [(names[number % len(names)], f"{label}-{number}") for number in range(events)]
    started = time.perf_counter()
    for event in sent:
        cluster.post(*event)
    for event in sent:
        cluster.result(*event)
    seconds = time.perf_counter() - started
    green = [line["occurrence"] for line in cluster.origin.lines() if line["status"] == "green"]
    if sorted(key for key in green if key.startswith(label)) != sorted(key for _, key in sent):
        raise SystemExit(f"the ledger does not have one green line for each of {events} events")
    return events / seconds * 60


def staff(cluster: Cluster, workers: int, jobs: int) -> None:
    for worker in [cluster.add_worker(jobs) for _ in range(workers)]:
        worker.await_output("Working on")
    cluster.serve()


def slow_reply(_: Any) -> Any:
    time.sleep(MODEL_SECONDS)
    return finish()


def compare_workers(temporal: DevServer) -> None:
    jobs, rounds, rates = 2, 3, {}
    for workers in (1, 3):
        with scratch_origin() as origin, MessagesApi(itertools.repeat(slow_reply)) as api:
            names = add_listeners(origin.first_clone, 1, {"compliance": False}, max_parallel=3 * jobs)
            with Cluster(temporal, origin, api.env) as cluster:
                staff(cluster, workers, jobs)
                runs_a_minute(cluster, names, workers * jobs, "warm")
                rates[workers] = runs_a_minute(cluster, names, workers * jobs * rounds, "timed")
    report("three workers against one", rates[3], rates[1], "runs a minute", at_least=2.5)


def find_ceiling(temporal: DevServer) -> None:
    for delay, routines in itertools.product((0, SLOW_PUSH_SECONDS), (1, 12)):
        with scratch_origin() as origin:
            script = reporting_script(origin.path.parent / "starts")
            names = add_listeners(origin.first_clone, routines, max_parallel=12, **script)
            with Cluster(temporal, origin) as cluster:
                staff(cluster, workers=3, jobs=4)
                origin.hook("pre-receive", f"cat > /dev/null; echo >> pushes; sleep {delay}")
                events, (idle, total) = 48, processor_time()
                rate = runs_a_minute(cluster, names, events, "timed")
                idle_after, total_after = processor_time()
            pushes = len((origin.path / "pushes").read_text()) / events
        busy = 1 - (idle_after - idle) / (total_after - total)
        print(
            f"ceiling, routines: {routines}, {delay:g} s added to a push: {rate:.0f} runs a minute, "
            f"{pushes:.1f} pushes a run, {os.cpu_count()} cores {busy:.0%} busy",
            flush=True,
        )


def processor_time() -> tuple[int, int]:
    """The whole machine's, idle and in all. With none idle, the limit found is the machine's."""
    ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return ticks[3] + ticks[4], sum(ticks)


def ride_out_chaos(temporal: DevServer) -> None:
    started = time.perf_counter()
    with scratch_origin() as origin:
        after = run_chaos(
            temporal, origin, events=500, routines=4, kills=6, outage_seconds=45, lease_seconds=30
        )
    endings = Counter(f"{line['status']} {line['outcome']}" for line in after.lines)
    print(
        f"chaos: {len(after.sent)} events, {len(after.lines)} lines {dict(endings)}, "
        f"{sum(line.get('attempt', 1) > 1 for line in after.lines)} resumed, "
        f"{after.starts.total()} scripts started, {time.perf_counter() - started:.0f} s"
    )
    if after.faults:
        raise SystemExit("\n".join(["exactly once: MISSED", *after.faults]))
    print("exactly once: met")


PARTS = {"workers": compare_workers, "ceiling": find_ceiling, "chaos": ride_out_chaos}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= PARTS.keys():
        raise SystemExit(__doc__)
    for part in sys.argv[1:] or PARTS:
        with DevServer() as server:
            PARTS[part](server)
