"""This module runs one agent session: first the loop, and then the classifier's review of the claim."""

from dataclasses import replace

from runner.agent import prompt
from runner.agent.budgeted_model import BudgetedModel
from runner.agent.call_summary import lasting_calls
from runner.agent.calls import CallLog
from runner.agent.compliance import Classifier
from runner.agent.finishing import Finishing
from runner.agent.loop import Loop
from runner.agent.model import Busy, ContextFull, ModelUnavailable
from runner.agent.session_input import SessionInput
from runner.agent.session_types import (
    Session,
    SessionEnded,
)
from runner.agent.tools.checkpoint import CheckpointTool
from runner.agent.tools.finish import FinishTool
from runner.agent.tools.registry import build_session_tools
from runner.agent.tools.session_context import SessionToolContext
from runner.agent.tools.tool import Tool


def run_session(inputs: SessionInput) -> Session:
    """Run the agent to its end. A fault of the model or its API is reported as an ending, not raised."""
    inputs = replace(inputs, prompt_context=inputs.prompt_context.redacted(inputs.redactor))
    model = BudgetedModel(
        inputs.model,
        inputs.meter,
        inputs.deadline,
        inputs.redactor,
        inputs.on_step,
        inputs.transcript,
        inputs.rung,
    )
    log = CallLog(
        calls_left=inputs.max_tool_calls,
        stated_limit=inputs.routine.budget.max_tool_calls,
        deadline=inputs.deadline,
        redactor=inputs.redactor,
        on_step=inputs.on_step,
        transcript=inputs.transcript,
    )
    classifier = None
    if inputs.compliance is not None and inputs.model.reviews:
        classifier = Classifier(model, inputs.compliance, inputs.prompt_context, inputs.routine.done_when)
    finishing = Finishing(inputs, log, classifier)
    finish = FinishTool(
        inputs.redactor, finishing.check, inputs.routine.propose, posts=bool(inputs.routine.delivery)
    )

    ended = None
    with finishing.holding_back():
        loop = _main_loop(inputs, model, log, finish.tool, finishing)
        try:
            loop.run()
            claim = finish.claim
        except SessionEnded as error:
            claim = finishing.unanswered_claim(error)
            ended = None if claim else error
    review = finishing.review(claim) if claim else None
    return Session(
        claim=claim,
        ending=ended.ending if ended else "finished",
        detail=str(ended or ""),
        turns=log.turn,
        calls=log.calls,
        review=review,
        is_model_unavailable=_is_model_unavailable(ended),
        was_hurried=loop.was_hurried,
        lasting_calls=lasting_calls(log.details),
        thinking_tokens=loop.thinking_tokens,
        mcp=loop.on_demand.usage(call.tool for call in log.calls),
    )


def _is_model_unavailable(error: BaseException | None) -> bool:
    """Return whether the error comes of a model that is missing, overloaded or too small for the prompt."""
    if error is None:
        return False
    return isinstance(error, ModelUnavailable | Busy | ContextFull) or _is_model_unavailable(error.__cause__)


def _main_loop(
    inputs: SessionInput, model: BudgetedModel, log: CallLog, finish: Tool, finishing: Finishing
) -> Loop:
    """Return the loop of the routine's own agent, with all of its tools."""
    checkpoint = CheckpointTool(
        inputs.prompt_context.checkpoint_marker, inputs.redactor, inputs.on_checkpoint
    )
    context = SessionToolContext(
        routine=inputs.routine,
        prompt_context=inputs.prompt_context,
        model=model,
        log=log,
        granted_tools=lambda: granted,
        finishing_usd=lambda: loop.finishing_usd(),
    )
    granted: list[Tool] = inputs.adapt_tools([*inputs.tools, *build_session_tools(context)])

    def opening(earlier_calls: str) -> str:
        return prompt.opening(
            inputs.routine, inputs.prompt_context, checkpoint.marker, earlier_calls, finishing.refusal
        )

    loop: Loop = Loop(
        routine=inputs.routine,
        model=model,
        tools=[*granted, checkpoint.tool, finish],
        log=log,
        system=prompt.system(inputs.prompt_context),
        opening=opening,
    )
    return loop
