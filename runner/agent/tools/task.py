"""The Task tool runs a sub-agent with a context of its own and its caller's grants, budget and deadline."""

from functools import partial

from runner.agent import prompt
from runner.agent.loop import Loop
from runner.agent.session_types import SessionEnded
from runner.agent.tools.define import Arguments, define
from runner.agent.tools.session_context import SessionToolContext
from runner.agent.tools.tool import Tool, ToolDenied, ToolFailed

_NAME = "Task"


def build(context: SessionToolContext) -> Tool:
    return define(
        _NAME,
        "Hand a self-contained job to a sub-agent with your tools and budget. It sees only `prompt`, and you"
        " only its answer, which keeps long reading out of your context.",
        partial(_run_sub_agent, context),
        required={"prompt": str},
    )


def _run_sub_agent(context: SessionToolContext, arguments: Arguments) -> str:
    loop = Loop(
        routine=context.routine,
        model=context.model,
        tools=[tool for tool in context.granted_tools() if tool.name != _NAME],
        log=context.log,
        system=prompt.system(context.prompt_context, sub_agent=True),
        opening=partial(prompt.task_opening, context.routine, context.prompt_context, arguments["prompt"]),
        is_sub_agent=True,
    )
    try:
        # The sub-agent may not spend the money that its caller needs to call Finish.
        with context.model.meter.holding_back(context.finishing_usd()):
            answer = loop.run()
    except SessionEnded as ended:
        if ended.ending == "cost" and not loop.turns:
            raise ToolDenied("What is left of the budget does not cover a sub-agent.") from ended
        if ended.ending != "turns":  # A sub-agent has its own turns, but every other limit is the run's.
            raise
        raise ToolFailed(f"The sub-agent did not answer. {ended}.") from ended
    if not answer:
        raise ToolFailed("The sub-agent gave an empty answer.")
    return answer
