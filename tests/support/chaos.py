"""Events through a server and three workers, while workers are killed and the Git remote is down."""

import time
from collections import Counter
from typing import NamedTuple

from tests.support.git_http import GitHttp
from tests.support.repos import GREEN_COMMAND
from tests.support.stage import wait_for
from tests.support.temporal import Cluster, connectors


class Aftermath(NamedTuple):
    sent: list
    lines: list
    reports: list
    starts: Counter  # How often each event's script began.

    @property
    def faults(self):
        """Events that are not in the ledger exactly once, or are green with no file."""
        recorded = Counter(line["occurrence"] for line in self.lines)
        green = {line["occurrence"] for line in self.lines if line["status"] == "green"}
        return [
            *(
                f"{event}: {recorded[event]} lines"
                for event in {*self.sent, *recorded}
                if recorded[event] != 1
            ),
            *(f"{event}: green with no file" for event in green - set(self.reports)),
        ]


def add_listeners(repo, count, settings=None, **fields):
    """That many routines, each with a connector of its name. Returns the names."""
    names = [f"job-{number}" for number in range(count)]
    for name in names:
        repo.add_routine(name, trigger={"connector": name}, overlap="parallel", **fields)
    repo.configure(connectors=connectors(*names), **(settings or {}))
    repo.push()
    return names


def reporting_script(starts, then="true"):
    return {
        "command": f"""
            echo "$ROUTINE_OCCURRENCE" >> {starts}; {then}
            mkdir -p "reports/$ROUTINE_NAME"; echo done > "reports/$ROUTINE_NAME/$ROUTINE_OCCURRENCE.md"
            {GREEN_COMMAND}
        """,
        "sandbox": "none",
        "budget": {"max_runtime_minutes": 10},
    }


def run_chaos(temporal, origin, *, events, routines, kills, outage_seconds, lease_seconds):
    """Kills are spread over the work. A third of the events arrive during the outage."""
    starts = origin.path.parent / "starts"
    starts.touch()
    script, settings = reporting_script(starts, "sleep 0.5"), {"leaseSeconds": lease_seconds}
    names = add_listeners(origin.first_clone, routines, settings, max_parallel=3, **script)
    sent = [(names[number % routines], f"event-{number}") for number in range(events)]
    early = events * 2 // 3

    def await_starts(count):
        wait_for(lambda: len(set(starts.read_text().split())) >= count, seconds=200 + 5 * events)

    with GitHttp(origin) as remote, Cluster(temporal, origin, clone=remote.clone) as cluster:
        for _ in range(3):
            cluster.add_worker(jobs=2)
        cluster.serve()
        for event in sent[:early]:
            cluster.post(*event)
        for kill in range(kills):
            await_starts(early * (kill + 1) // (kills + 1))
            # In turn, a machine that is gone with its disk, and a process that is started again.
            clone = cluster.kill_worker(cluster.workers[0])
            cluster.add_worker(jobs=2, clone=clone if kill % 2 else None)
            if kill == kills // 2:
                remote.outages = 10**9
                for event in sent[early:]:
                    cluster.post(*event)
                time.sleep(outage_seconds)
                remote.outages = 0
        await_starts(events)
        for event in sent:
            cluster.result(*event)
        wait_for(lambda: not origin.refs("refs/routines/parked/"))
    reports = [path.rpartition("/")[2][:-3] for path in origin.files() if path.startswith("reports/")]
    return Aftermath(
        [event for _, event in sent], origin.lines(), reports, Counter(starts.read_text().split())
    )
