"""Counts the GitHub Agentic Workflows in some folders that work here once imported.

A workflow counts if it imports with exit 0, passes `validate`, syncs to workflows that actionlint and zizmor
accept, and rehearses green with one of each write that it declares. Each gets a project of its own.
tests/support/imported_runs.py says what the rehearsal does with steps that need the internet.

python -m scripts.bench.imports [--var NAME=VALUE]... [--only NAME]... FOLDER...
"""

import argparse
import shutil
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from scripts.bench.measure import scratch_origin
from tests.support.imported_runs import ImportTrial, Outcome

PROGRAMS = ("actionlint", "zizmor", "gh", "jq", "bwrap")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--var", action="append", default=[], help="passed on to `routine import`")
    parser.add_argument("--only", action="append", default=[], help="try only the file of this name")
    arguments = parser.parse_args()
    missing = [name for name in PROGRAMS if not shutil.which(name)]
    if missing:
        parser.error(f"put these on PATH: {', '.join(missing)}")
    files = [file for folder in arguments.folders for file in sorted(folder.resolve().glob("*.md"))]
    files = [file for file in files if not arguments.only or file.stem in arguments.only]
    outcomes = []
    with ProcessPoolExecutor() as pool:
        for file, outcome in zip(files, pool.map(partial(_try, arguments.var), files), strict=True):
            if outcome:
                outcomes.append(outcome)
                _print_outcome(file, outcome)
    passed = [outcome for outcome in outcomes if not outcome.failed_at]
    print(f"\n{len(passed)} of {len(outcomes)} passed every step")
    for left_out, count in Counter(part for outcome in passed for part in outcome.left_out).items():
        print(f"  {count} of those were rehearsed without {left_out}")
    for step, count in Counter(outcome.failed_at for outcome in outcomes if outcome.failed_at).items():
        print(f"{count} stopped at {step}")
    return 0


def _try(variables: list[str], file: Path) -> Outcome | None:
    with scratch_origin() as origin:
        return ImportTrial(origin, file, variables).run()


def _print_outcome(file: Path, outcome: Outcome) -> None:
    if outcome.failed_at:
        print(f"FAIL {file.stem}: {outcome.failed_at}", *outcome.details, sep="\n       ", flush=True)
        return
    left_out = "".join(f"; without {part}" for part in outcome.left_out)
    print(f"ok   {file.stem}: {', '.join(outcome.made) or 'no writes'}{left_out}", flush=True)
    for detail in outcome.details:
        print(f"       {detail}")


if __name__ == "__main__":
    sys.exit(main())
