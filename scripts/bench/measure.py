"""Timing and reporting that the benchmarks share."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.repos import Origin


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(argv: Sequence[str], cwd: Path, env: Mapping[str, str], expect: int = 0) -> Cost:
    """Run a command once. GNU time reads the peak, as a forked child would inherit ours."""
    with tempfile.NamedTemporaryFile("r") as usage:
        timed = ["/usr/bin/time", "--format", "%U %S %M", "--output", usage.name, *argv]
        start = time.perf_counter()
        done = subprocess.run(timed, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        seconds = time.perf_counter() - start
        if done.returncode != expect:
            raise SystemExit(f"{argv} exited {done.returncode}:\n{os.fsdecode(done.stdout + done.stderr)}")
        user, system, peak_kib = usage.read().split()[-3:]
    return Cost(seconds, float(user) + float(system), int(peak_kib) / 1024)


def medians(contenders: Mapping[str, Callable[[], Cost]], rounds: int = 7) -> dict[str, Cost]:
    """Take turns, so that a busy moment falls on all alike. The first round only warms caches."""
    turns = [{name: run() for name, run in contenders.items()} for _ in range(rounds + 1)][1:]
    return {
        name: Cost(*map(statistics.median, zip(*(turn[name] for turn in turns), strict=True)))
        for name in contenders
    }


def report(
    what: str, ours: float, baseline: float, unit: str, *, at_most: float | None = None, at_least: float = 0
) -> None:
    ratio = ours / baseline
    met = ratio >= at_least and (at_most is None or ratio <= at_most)
    target = f"at most {at_most:g}" if at_most else f"at least {at_least:g}" if at_least else ""
    verdict = f" ({target}: {'met' if met else 'MISSED'})" if target else ""
    print(f"{what}: {ours:.4g} {unit} against {baseline:.4g} {unit}, ratio {ratio:.3g}{verdict}", flush=True)


@contextmanager
def scratch_origin() -> Iterator[Origin]:
    with tempfile.TemporaryDirectory() as folder:
        yield Origin(Path(folder))
