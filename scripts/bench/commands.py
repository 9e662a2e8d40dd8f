"""Times each command and endpoint on a small input and on ten times as much, in milliseconds.

The first table is of 15 routines with a month of history, and of 150 with ten months. The released
version's commands are beside them. The second table is of the commands whose input is something else.
"""

import argparse
import json
import math
import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from itertools import zip_longest
from pathlib import Path

from runner.dashboard.history import RUNS_PER_PAGE
from runner.dashboard.paths import history_page, routine_page, run_page
from scripts.bench.measure import scratch_origin
from scripts.bench.operate import TODAY, fill
from scripts.bench.released import released_routine
from scripts.bench.stopwatch import Stopwatch, print_table
from scripts.bench.workloads import WORKLOADS
from tests.support.github_api import GitHubApi
from tests.support.ledgers import emit_command
from tests.support.messages_api import MessagesApi, say
from tests.support.repos import GREEN_COMMAND, Clone
from tests.support.server import FIREABLE, Server, connector

FLEETS = ((15, 31), (150, 310))  # Routines, and days of history.
FIRST = f"routine-{0:010}"
# The released version has these too.
COMMANDS = f"""
--help
schema
schedule 'every weekday at 9am'
sign ../spec.json --issuer someone
list
validate
channels
init
sync
plan --base HEAD
new extra-TURN
move extra-TURN moved-TURN
delete moved-TURN --force
tick --plan
tick
run job
drift
status
runs
show {FIRST}
cost
dashboard --out ../site
pause {FIRST}
resume {FIRST}
remind 'in 9 hours' 'Look again' --routine job
"""


def prepare(repo: Clone, routines: int, days: int) -> None:
    fill(repo, days, routines)
    repo.git("reset", "--quiet", "--hard")
    repo.configure(connectors={"hub": connector()}, install=".")
    trigger = {"connector": "hub", "filter": "number != -1"}
    repo.add_routine("job", command=GREEN_COMMAND, trigger=trigger, **FIREABLE)
    repo.routine("sync", expect=0)
    repo.push()
    repo.write("../spec.json", '{"scope": {"intent": "Look"}}')
    repo.env["BRIDGE_HMAC_SECRET"] = "a-dummy-signing-secret"


def old_commands(watch: Stopwatch, repo: Clone, turn: int) -> Iterator[None]:
    """Yield after each command, so that the contenders can take turns."""
    for line in COMMANDS.strip().splitlines():
        words = shlex.split(line.replace("TURN", str(turn)))
        label = line if line == "tick --plan" else words[0]
        # From `status`, exit 1 only says that a routine's last run was red.
        watch.command(f"`{label}`", repo, "routine", *words, exits=(0, 1) if label == "status" else (0,))
        yield
    watch.command("`routine-digest preflight`", repo, "routine-digest", "preflight")
    watch.command("`routine-digest emit`", repo, *emit_command())
    watch.command("`routine-drift-check`", repo, "routine-drift-check")


def new_commands(watch: Stopwatch, repo: Clone, github: GitHubApi) -> None:
    [latest] = json.loads(repo.routine("runs", "job", "-n", "1", "--json", expect=0).stdout)["runs"]
    watch.command("`rerun`", repo, "routine", "rerun", latest["run_id"])
    watch.command("`ledger`", repo, "routine", "ledger")
    with MessagesApi([say("Hello")]) as model:
        watch.command("`doctor`", Clone(repo.path, repo.env | model.env), "routine", "doctor")
    on_github = Clone(repo.path, repo.env | github.env)
    watch.command("`cost --by outcome`", on_github, "routine", "cost", "--by", "outcome")


def endpoints(watch: Stopwatch, server: Server, turn: int) -> None:
    watch.request("`GET /`", partial(server.get, "/"), 302)
    for path in ("/healthz", "/readyz", "/metrics", "/dashboard/"):
        watch.request(f"`GET {path}`", partial(server.get, path))
    watch.request("`POST /hooks/NAME`", partial(server.hook, {"number": turn}))
    watch.request("`POST /fire`", server.fire)
    server.wait_until_idle()
    watch.command("`events`", server.clone, "routine", "events")


def pages(watch: Stopwatch, server: Server, days: int) -> None:
    oldest = f"{TODAY - timedelta(days=days - 1):%Y%m%dT%H%M%SZ}"
    replies = {
        "A routine's page": (routine_page(FIRST), 200),
        "Its last page of history": (history_page(FIRST, math.ceil(days / RUNS_PER_PAGE)), 200),
        "Its oldest run's page": (run_page(f"{oldest}-{0:010}"), 200),
        "The page of no such run": (run_page(f"{oldest}-{'f' * 10}"), 404),
    }
    server.get("/dashboard/")  # The first request after a run reads the fleet again, and is timed above.
    for label, (path, status) in replies.items():
        watch.request(label, partial(server.get, f"/dashboard/{path}"), status)


def time_fleet(ours: Stopwatch, released: Stopwatch, routines: int, days: int, rounds: int) -> None:
    with ExitStack() as stack:
        repos = {watch: stack.enter_context(scratch_origin()).first_clone for watch in (ours, released)}
        for repo in repos.values():
            prepare(repo, routines, days)
        repos[released].env["PATH"] = f"{Path(released_routine()).parent}{os.pathsep}{os.environ['PATH']}"
        github = stack.enter_context(GitHubApi())
        for turn in range(rounds):
            list(zip_longest(*(old_commands(watch, repo, turn) for watch, repo in repos.items())))
            new_commands(ours, repos[ours], github)
        with Server(repos[ours]) as server:
            for turn in range(rounds):
                endpoints(ours, server, turn)
                pages(ours, server, days)


def print_fleets(cpu: bool, rounds: int) -> None:
    columns = {}
    for routines, days in FLEETS:
        ours = columns[f"{routines} routines"] = Stopwatch(cpu)
        released = columns[f"{routines}, released"] = Stopwatch(cpu)
        time_fleet(ours, released, routines, days, rounds)
    print_table("Command", columns)


def print_workloads(cpu: bool) -> None:
    watches = {1: Stopwatch(cpu), 10: Stopwatch(cpu)}
    for workload in WORKLOADS:
        for scale, watch in watches.items():
            with scratch_origin() as origin:
                workload(watch, origin, scale)
    print_table("Command and input", {"That input": watches[1], "Ten times": watches[10]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cpu", action="store_true", help="time commands by processor time, on a busy machine"
    )
    parser.add_argument("--rounds", type=int, default=3, help="rounds of the first table; the second has one")
    parser.add_argument(
        "--only", choices=("fleets", "workloads"), help="print only the first or second table"
    )
    arguments = parser.parse_args()
    if arguments.only != "workloads":
        print_fleets(arguments.cpu, arguments.rounds)
    if arguments.only != "fleets":
        print_workloads(arguments.cpu)


if __name__ == "__main__":
    main()
