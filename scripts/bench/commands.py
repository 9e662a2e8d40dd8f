"""Each command and endpoint on 15 routines with a month of history, and on ten times as much of both."""

import shlex
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from scripts.bench.measure import scratch_origin
from scripts.bench.operate import fill
from tests.support.ledgers import emit_command
from tests.support.repos import GREEN_COMMAND, Clone
from tests.support.server import FIREABLE, Server, connector

FLEETS = ((15, 31), (150, 310))  # Routines, and days of history.
ROUNDS = 3
FIRST = f"routine-{0:010}"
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


def run(repo: Clone, *argv: str) -> None:
    # Exit 1 only says that a routine's last run was red.
    if (done := repo.run(*argv)).returncode > (argv[1:2] == ("status",)):
        raise SystemExit(f"{argv} exited {done.returncode}:\n{done.stdout}{done.stderr}")


def call(request: Callable[[], Any]) -> None:
    request().raise_for_status()


def steps(repo: Clone) -> Iterator[tuple[str, Callable[[], None]]]:
    for turn in range(ROUNDS):
        for line in COMMANDS.strip().splitlines():
            words = shlex.split(line.replace("TURN", str(turn)))
            label = line if line == "tick --plan" else words[0]
            yield label, partial(run, repo, "routine", *words)
        yield "routine-digest preflight", partial(run, repo, "routine-digest", "preflight")
        yield "routine-digest emit", partial(run, repo, *emit_command())
        yield "routine-drift-check", partial(run, repo, "routine-drift-check")
    with Server(repo) as server:
        for turn in range(ROUNDS):
            for path in ("/healthz", "/metrics", "/dashboard/"):
                yield f"GET {path}", partial(call, partial(server.get, path))
            yield "POST /hooks/NAME", partial(call, partial(server.hook, {"number": turn}))
            yield "POST /fire", partial(call, server.fire)
            server.wait_until_idle()
            yield "events", partial(run, repo, "routine", "events")


def timings(routines: int, days: int) -> dict[str, float]:
    seconds = defaultdict(list)
    with scratch_origin() as origin:
        repo = origin.first_clone
        fill(repo, days, routines)
        repo.git("reset", "--quiet", "--hard")
        repo.configure(connectors={"hub": connector()}, install=".")
        trigger = {"connector": "hub", "filter": "number != -1"}
        repo.add_routine("job", command=GREEN_COMMAND, trigger=trigger, **FIREABLE)
        repo.push()
        repo.write("../spec.json", '{"scope": {"intent": "Look"}}')
        repo.env["BRIDGE_HMAC_SECRET"] = "a-dummy-signing-secret"
        for label, step in steps(repo):
            start = time.perf_counter()
            step()
            seconds[label].append(time.perf_counter() - start)
    return {label: statistics.median(taken) for label, taken in seconds.items()}


def main() -> None:
    small, large = (timings(*fleet) for fleet in FLEETS)
    print(f"{'wall ms':28}{'small':>8}{'large':>8}")
    for label in small:
        print(f"{label:28}{1000 * small[label]:8.0f}{1000 * large[label]:8.0f}")


if __name__ == "__main__":
    main()
