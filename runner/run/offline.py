"""Defines what an eval's run is given in place of the world outside its checkout."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from runner.agent.tools.tool import Tool
from runner.redact import Redactor
from runner.run.source import Source
from runner.run.upstream import UpstreamRun

if TYPE_CHECKING:
    from runner.github.writes.stager import WriteStager


@dataclass(frozen=True)
class Offline:
    """A run that has this asks neither the remote nor GitHub, and all its scripts are sandboxed."""

    source: Source
    upstream: Sequence[UpstreamRun]  # A routine with `after` is shown these runs.
    gate_output: str | None  # With this, the gate is not run.
    open_stager: Callable[[Redactor], "WriteStager"]
    # This takes the granted tools, and the list of the calls that await approval. It returns the agent's.
    adapt_tools: Callable[[Sequence[Tool], list[Mapping[str, Any]]], list[Tool]]
    # The run's files are described for whoever judges them, which must be done while the checkout exists.
    describes_files: bool
