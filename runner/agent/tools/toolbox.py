"""This module opens the tools that a routine is granted, and keeps them open while its run lasts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from runner.agent.mcp.tools import open_mcp_tools
from runner.agent.tools.context import ToolContext
from runner.agent.tools.registry import build_tools
from runner.agent.tools.skill import load_skill_tools
from runner.agent.tools.tool import Tool
from runner.errors import RunnerError


class Toolbox(NamedTuple):
    tools: list[Tool]
    written: set[str]  # Write and Edit have touched these paths so far.


@contextmanager
def open_toolbox(context: ToolContext) -> Iterator[Toolbox]:
    """Build the runner's own tools, load the skills and start the MCP servers.

    The session adds the tools that call the model. The context's redactor learns the secrets that the
    servers are given. Raises RunnerError, with a line for each server, tool or skill that is missing.
    """
    own_tools = build_tools(context)
    if context.github:
        # Other runs start faster without the writes and their Markdown parser.
        from runner.agent.tools import github

        own_tools.append(github.build(context))
    skill_tools, skill_problems = load_skill_tools(context)
    with ExitStack() as stack:
        mcp_tools, mcp_problems = open_mcp_tools(stack, context)
        problems = [*skill_problems, *mcp_problems]
        if problems:
            raise RunnerError(context.redactor.text("\n".join(problems)))
        yield Toolbox([*own_tools, *skill_tools, *mcp_tools], context.written)
