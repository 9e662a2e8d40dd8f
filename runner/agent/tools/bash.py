"""The Bash tool runs one command in the sandbox."""

from collections.abc import Sequence
from functools import partial

from runner.agent.tools.context import ToolContext
from runner.agent.tools.define import Arguments, define
from runner.agent.tools.tool import Tool, ToolDenied, ToolFailed
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.network.allow_list import AllowList
from runner.routine.command_patterns import first_refused
from runner.sandbox.shell import Sandbox

_DEFAULT_TIMEOUT_MS = 120_000
_MAX_TIMEOUT_MS = 86_400_000
_PAST_LIMIT_ADVICE = "do less at once, and delete any large files that you no longer need"


def build(context: ToolContext) -> Tool:
    patterns = context.routine.bash_commands
    only = f" Only these commands, alone or joined: {'; '.join(patterns)}" if patterns else ""
    return define(
        "Bash",
        "Run a command in a new shell at the checkout's root; nothing stays running. Scratch: $TMPDIR. "
        f"timeout: ms, default {_DEFAULT_TIMEOUT_MS}.{_network_note(context.sandbox.network)}{only}",
        partial(_run_command, context.sandbox, context.deadline, patterns),
        required={"command": str},
        optional={"timeout": int},
    )


def _network_note(network: bool | AllowList) -> str:
    if isinstance(network, AllowList):
        return f" Network: only these, through $https_proxy: {', '.join(network.entries)}."
    return "" if network else " No network."


def _check_allowed(command: str, patterns: Sequence[str]) -> None:
    try:
        refused = first_refused(command, patterns)
    except RunnerError as error:
        raise ToolDenied(f"Nothing was run: as Bash is limited to some commands, {error}") from None
    if refused:
        raise ToolDenied(f"Nothing was run: `{refused[:200]}` is not among: {'; '.join(patterns)}")


def _run_command(sandbox: Sandbox, deadline: Deadline, patterns: Sequence[str], arguments: Arguments) -> str:
    if patterns:
        _check_allowed(arguments["command"], patterns)
    timeout_ms = arguments.get("timeout", 0)
    if timeout_ms <= 0:
        timeout_ms = _DEFAULT_TIMEOUT_MS
    seconds = min(timeout_ms, _MAX_TIMEOUT_MS) / 1000
    # Joining the two streams keeps errors in order among the output.
    result = sandbox.run(f"exec 2>&1; {arguments['command']}", Deadline(seconds, deadline))
    output = (result.stdout + result.stderr).decode(errors="replace").rstrip()
    if result.past_limit:
        raise ToolFailed(f"{output}\n[stopped: it {result.past_limit}; {_PAST_LIMIT_ADVICE}]".lstrip())
    if result.stopped:
        why = deadline.reason or f"its timeout of {seconds:g} s passed"
        raise ToolFailed(f"{output}\n[stopped: {why}]".lstrip())
    if result.returncode:
        raise ToolFailed(f"{output}\n[exit {result.returncode}]".lstrip())
    return output or "[no output]"
