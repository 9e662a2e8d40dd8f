"""A month of 50 routines on three failing machines. Exits 1 if a fire is lost or doubled, or a budget passed.

It takes several minutes, nearly all of them in git.

python -m scripts.bench.simulate [SEED]
"""

import sys
import time

from scripts.bench.measure import report, scratch_origin
from tests.support.simulation import BUDGET_USD, Scenario, World


def main() -> int:
    seed = int(sys.argv[1]) if sys.argv[1:] else 1
    # Clocks go back in London on 25 October, and in New York on 1 November.
    scenario = Scenario(seed, routines=50, start="2026-10-10T00:10:00Z", days=30, daily_usd=6.0)
    started = time.monotonic()
    with scratch_origin() as origin:
        found = World(origin, scenario).run()
    print(f"seed {seed}: {found.fires} fires in {time.monotonic() - started:.0f} s")
    for title, counts in (("what happened", found.events), ("ledger lines", found.outcomes)):
        print(f"{title}: {', '.join(f'{what} {count}' for what, count in counts.most_common())}")
    report("dearest run", round(found.dearest_run_usd, 6), BUDGET_USD, "USD", at_most=1)
    report("dearest day", round(found.dearest_day_usd, 6), scenario.daily_usd, "USD", at_most=1)
    print("\n".join(found.violations) or "every fire is in the ledger exactly once")
    return int(bool(found.violations))


if __name__ == "__main__":
    sys.exit(main())
