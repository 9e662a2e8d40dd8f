"""Times commands and requests under labels, and prints their medians as a Markdown table."""

import resource
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from tests.support.repos import Clone


class Stopwatch:
    """With `cpu`, a command counts by its processor time. A request always counts by the wall clock."""

    def __init__(self, cpu: bool) -> None:
        self._command_clock = _cpu_of_children if cpu else time.perf_counter
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def command(self, label: str, repo: Clone, *argv: str, exits: tuple[int, ...] = (0,)) -> str:
        """Run a program in the clone, and return what it printed."""
        start = self._command_clock()
        done = repo.run(*argv)
        self.seconds[label].append(self._command_clock() - start)
        if done.returncode not in exits:
            raise SystemExit(f"{argv} exited {done.returncode}:\n{done.stdout}{done.stderr}")
        return str(done.stdout)

    def request(self, label: str, send: Callable[[], Any], status: int | None = None) -> None:
        """The reply must have that status, or else be a success."""
        start = time.perf_counter()
        reply = send()
        self.seconds[label].append(time.perf_counter() - start)
        if not (reply.status_code == status if status else reply.is_success):
            raise SystemExit(f"{label} answered {reply.status_code}:\n{reply.text}")


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def print_table(title: str, columns: Mapping[str, Stopwatch]) -> None:
    """Print milliseconds, with a row for each label of the first column."""
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for label in next(iter(columns.values())).seconds:
        taken = (watch.seconds.get(label) for watch in columns.values())
        cells = (f"{1000 * statistics.median(seconds):,.0f}" if seconds else "" for seconds in taken)
        print(f"| {label} | {' | '.join(cells)} |", flush=True)
