"""Opens the tools of a run's agent, each with a watch for secrets in what it writes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from runner import globs
from runner.agent.memory import Memory
from runner.agent.tools.context import ToolContext
from runner.agent.tools.folder import Folder
from runner.agent.tools.tool import Tool
from runner.agent.tools.toolbox import open_toolbox
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.run.attempt import Attempt
from runner.run.baseline import Baseline
from runner.run.checkout import Checkout
from runner.run.secret_check import SecretCheck
from runner.run.secret_watch import SecretWatch
from runner.run.source import Source
from runner.sandbox.shell import Sandbox


class AgentTools(NamedTuple):
    granted: list[Tool]
    written: set[str]  # Write and Edit have touched these paths so far.
    watch: SecretWatch


@contextmanager
def open_agent_tools(
    attempt: Attempt,
    source: Source,
    checkout: Checkout,
    baseline: Baseline,
    *,
    shell: Sandbox,
    env: Mapping[str, str],
    redactor: Redactor,
    memory: Memory,
    make_routines_tool: Callable[[], Tool],
) -> Iterator[AgentTools]:
    """Yield the tools. Raises RunnerError if a skill or an MCP server cannot be opened."""
    routine = attempt.routine
    context = ToolContext(
        routine=routine,
        folder=Folder(checkout.root),
        source=source.definitions,
        sandbox=shell,
        deadline=attempt.deadline,
        env=env,
        redactor=redactor,
        is_protected=source.protected.covers,
        memory=memory,
        make_routines_tool=make_routines_tool,
        github=attempt.findings.github,
        staged_calls=attempt.findings.calls,
    )
    with open_toolbox(context) as toolbox:
        is_kept = partial(_is_kept, routine, baseline)
        watch = SecretWatch(SecretCheck(redactor, source), checkout, baseline, is_kept)
        yield AgentTools(list(map(watch.watching, toolbox.tools)), toolbox.written, watch)


def _is_kept(routine: Routine, baseline: Baseline, path: str) -> bool:
    """Return whether a file at this path would be published or proposed."""
    is_wanted = (
        routine.keeps_edit_of(path) or routine.falls_back_for(path) or globs.matches(routine.outputs, path)
    )
    return is_wanted and not (baseline.is_left_by_gate(path) or baseline.is_left_by_setup(path))
