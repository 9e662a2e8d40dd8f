"""Task: a sub-agent with a context of its own, and its caller's grants, budget and deadline."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from runner.agent import prompt
from runner.agent.calls import CallLog
from runner.agent.job import Ended, Job
from runner.agent.loop import Loop
from runner.agent.tools.tool import Tool, ToolFailed


def task_tool(job: Job, log: CallLog, tools: Sequence[Tool], finishing_usd: Callable[[], float]) -> Tool:
    def call(arguments: Mapping[str, Any]) -> str:
        system = prompt.system(job.briefing, sub_agent=True)
        opening = partial(prompt.task_opening, job.routine, job.briefing, str(arguments["prompt"]))
        try:
            with job.meter.holding_back(finishing_usd()):
                answer = Loop(job, log, tools, system, opening).run()
        except Ended as ended:
            if ended.ending != "turns":  # Its turns are its own; every other limit is the run's.
                raise
            raise ToolFailed(f"The sub-agent did not answer. {ended}.") from ended
        if not answer:
            raise ToolFailed("The sub-agent gave an empty answer.")
        return answer

    return Tool(
        "Task",
        "Hand a self-contained job to a sub-agent with your tools and budget. It sees only `prompt`, and you"
        " only its answer, which keeps long reading out of your context.",
        {"type": "object", "properties": {"prompt": {"type": "string"}}, "required": ["prompt"]},
        call,
    )
