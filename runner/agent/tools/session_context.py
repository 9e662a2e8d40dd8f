"""This module holds what `build` is given for a tool that works inside the session."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runner.agent.budgeted_model import BudgetedModel
from runner.agent.calls import CallLog
from runner.agent.prompt import PromptContext
from runner.agent.tools.tool import Tool
from runner.routine.model import Routine


@dataclass(frozen=True, kw_only=True)
class SessionToolContext:
    """The parts of a session that a tool needs in order to send requests to the model itself."""

    routine: Routine
    prompt_context: PromptContext
    model: BudgetedModel
    log: CallLog
    # This returns all the granted tools. It works only once they are built, so not inside `build`.
    granted_tools: Callable[[], Sequence[Tool]]
    # This returns what the routine's own agent needs of the budget in order to call Finish.
    finishing_usd: Callable[[], float]
