"""A chain of three with a matrix of ten in the middle, under racing ticks that are killed at random.

Exits 1 if a link is lost or runs twice, if a red member holds back too much or too little, or if a member's
prompt mentions another member.

python -m scripts.bench.chain [SEED [ROUNDS [KILLS]]]
"""

import sys
import time

from scripts.bench.measure import scratch_origin
from tests.support.killed_chain import run_chain

DEFAULTS = (1, 10, 12)


def main() -> int:
    given = [int(argument) for argument in sys.argv[1:]]
    seed, rounds, kills = (*given, *DEFAULTS[len(given) :])
    started = time.monotonic()
    with scratch_origin() as origin:
        report = run_chain(origin, seed=seed, rounds=rounds, kills=kills, lease_seconds=15)
    print(f"seed {seed}: {rounds} rounds in {time.monotonic() - started:.0f} s")
    print(f"ticks killed: {report.killed}; runs taken over: {report.taken_over}; prompts: {report.prompts}")
    print(f"ledger lines: {', '.join(f'{what} {count}' for what, count in sorted(report.runs.items()))}")
    print("\n".join(report.faults) or "every link ran once, and no prompt mentions another member")
    return int(bool(report.faults))


if __name__ == "__main__":
    sys.exit(main())
