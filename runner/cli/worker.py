"""`routine worker`"""

import signal

import click

from runner.cli.output import say
from runner.clock import Deadline
from runner.engine.project import Project
from runner.temporal import require_extra


@click.command()
@click.option("--temporal", "address", metavar="ADDRESS", help="HOST:PORT. Default: TEMPORAL_ADDRESS.")
@click.option("--jobs", type=click.IntRange(min=1), help="Runs side by side. Default: maxConcurrentRuns.")
def command(address: str | None, jobs: int | None) -> int:
    """Run this repository's routines for a Temporal server. Start as many workers as you need.

    The namespace, TLS and API key come from Temporal's own TEMPORAL_* variables or profile. Events are
    encrypted with ROUTINE_TEMPORAL_KEY. A first SIGTERM or Ctrl-C lets runs finish; a second stops them.
    """
    require_extra()
    from runner.temporal.worker import work

    draining, stop = Deadline(), Deadline()

    def on_signal(number: int, _: object) -> None:
        (stop if draining.ended else draining).cancel(f"stopped by {signal.Signals(number).name}")

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, on_signal)
    work(Project.local(), address, jobs, lambda line: say(line, err=True), draining, stop)
    return 0
