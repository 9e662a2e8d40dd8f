"""The commands for running routines on a server.

`routine serve` and `routine worker` are the long-lived processes. `routine fire` calls a server.
"""

import signal
import threading
from functools import partial
from importlib.util import find_spec

import click

from runner.cli.completion import routine_names
from runner.cli.inputs import input_option
from runner.cli.output import json_option, print_json, say
from runner.clock import Deadline
from runner.errors import RunnerError, needs_extra
from runner.occurrences.fire import Fire
from runner.project import Project
from runner.routine.member_choice import choose_members
from runner.server.client import fire, record
from runner.server.context import Settings, open_context
from runner.temporal import require_extra

_DEFAULT = Settings()
_MAX_SECONDS = 24 * 60 * 60


@click.command("serve", context_settings={"show_default": True})
@click.option("--host", default=_DEFAULT.host, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=_DEFAULT.port, help="0 takes a free one.")
@click.option("--jobs", type=click.IntRange(min=1), help="Runs side by side. Default: maxConcurrentRuns.")
@click.option(
    "--poll",
    type=click.FloatRange(0.1, _MAX_SECONDS),
    default=_DEFAULT.poll_seconds,
    help="Seconds between looks at the remote.",
)
@click.option(
    "--rate",
    type=click.IntRange(min=1),
    default=_DEFAULT.rate,
    help="Requests a minute for each connector, and each routine's /fire.",
)
@click.option(
    "--drain",
    type=click.FloatRange(0, _MAX_SECONDS),
    default=_DEFAULT.drain_seconds,
    help="Seconds that runs get to end after SIGTERM, before they are handed over.",
)
@click.option("--temporal", metavar="ADDRESS", help="Pass events to Temporal, and leave runs to workers.")
def serve_command(
    host: str, port: int, jobs: int | None, poll: float, rate: int, drain: float, temporal: str | None
) -> int:
    """Tick on time, and take webhooks and fires over HTTP.

    Follows the remote's default branch. Logs JSON lines on stderr.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise RunnerError(needs_extra("the server", "serve"))
    # The server and Temporal need optional extras, so they are imported only once those are found.
    from runner.server.serve import serve

    project = Project.local()
    settings = Settings(host=host, port=port, jobs=jobs, poll_seconds=poll, rate=rate, drain_seconds=drain)
    opening = open_context(project, settings, partial(say, err=True))
    if temporal is None:
        return serve(opening)
    if jobs:
        raise click.UsageError("with --temporal this server runs nothing; give --jobs to `routine worker`")
    require_extra()
    from runner.temporal.relay import relay_to

    return serve(opening, relay_to(temporal, project.repository, project.env))


@click.command("worker")
@click.option("--temporal", "address", metavar="ADDRESS", help="HOST:PORT. Default: TEMPORAL_ADDRESS.")
@click.option("--jobs", type=click.IntRange(min=1), help="Runs side by side. Default: maxConcurrentRuns.")
@click.option(
    "--drain",
    type=click.FloatRange(0, _MAX_SECONDS),
    default=60,
    help="Seconds that runs get to end after SIGTERM, before they are handed over.",
)
def worker_command(address: str | None, jobs: int | None, drain: float) -> int:
    """Run this repository's routines for a Temporal server. Start as many workers as you need.

    The namespace, TLS and API key come from Temporal's own TEMPORAL_* variables or profile. Events are
    encrypted with ROUTINE_TEMPORAL_KEY. After SIGTERM or Ctrl-C runs get --drain seconds to end. Then, or at
    a second signal, they are handed over to another worker.
    """
    require_extra()
    from runner.temporal.worker import work  # This needs the optional extra.

    draining, stop = _drain_on_signals(drain)
    work(Project.local(), address, jobs, lambda line: say(line, err=True), draining, stop)
    return 0


def _drain_on_signals(seconds: float) -> tuple[Deadline, Deadline]:
    """Return two deadlines. A signal ends the first; the second ends `seconds` later or at another signal."""
    draining = Deadline()
    stop = Deadline()

    def on_signal(number: int, _: object) -> None:
        reason = f"stopped by {signal.Signals(number).name}"
        if draining.ended:
            stop.cancel(reason)
        else:
            draining.cancel(reason)
            timer = threading.Timer(seconds, stop.cancel, [reason])
            timer.daemon = True
            timer.start()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, on_signal)
    return draining, stop


@click.command("fire")
@click.argument("name", shell_complete=routine_names)
@click.option("--text", help="Text for the run. It may hold a spec from `routine sign`.")
@input_option
@click.option("--url", help="The server's base address. Default: fireUrl, else Anthropic's.")
@click.option("--idempotency-key", "key", help="`routine serve` starts one run for each key.")
@json_option
def fire_command(
    name: str, text: str | None, inputs: dict[str, str], url: str | None, key: str | None, as_json: bool
) -> int:
    """Fire a routine over HTTP, and record that it was dispatched.

    Exit 0: it started. 1: it was refused, its fate is unknown, or the line was not saved.
    """
    project = Project.local()
    routines = choose_members(project.fleet.select(name), inputs)
    base_url = url or project.config.fire_url
    if routines[0].matrix and not base_url:
        raise RunnerError("Anthropic's endpoint knows no matrix; give the --url of a `routine serve`")
    if name not in project.fleet.matrices:
        inputs = {**inputs, **routines[0].matrix}  # The members share an id, so these values choose the one.
    fired = fire(
        routines[0],
        project.env,
        project.redactor,
        base_url=base_url,
        text=Fire.manual(name, text).text,
        inputs=inputs,
        key=key,
    )
    receipts = [record(project.ledger, routine, fired, project.clock()) for routine in routines]
    receipt = next((one for one in receipts if not one.is_saved), receipts[0])
    started = fired.fate == "started"
    problems = []
    if not receipt.is_saved:
        problems += [f"Its line is {receipt.where}; do not fire again for that.", *receipt.notes]
    if not started:
        problems.append(
            f"It is not known whether {name} started: {fired.detail}. Look before you fire again; "
            f"with `routine serve`, it is safe to repeat with --idempotency-key {fired.key}"
        )
    if as_json:
        print_json(
            {
                "ok": not problems,
                "routine": name,
                "fate": fired.fate,
                "saved": receipt.where,
                "session_id": fired.detail if started else None,
                "session_url": fired.session_url,
                "idempotency_key": fired.key,
                "problems": problems,
            }
        )
    elif started:
        say(f"Fired {name}: {fired.session_url or fired.detail}")
    for problem in problems:
        say(problem, err=True)
    return int(bool(problems))
