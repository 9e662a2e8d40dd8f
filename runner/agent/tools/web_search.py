"""The WebSearch tool searches the web through the model's provider."""

from dataclasses import replace

from runner.agent.budget import OverBudget
from runner.agent.model import ModelError, ModelUnavailable, Reply
from runner.agent.search import cheapest_model, search_request
from runner.agent.tools.define import define
from runner.agent.tools.session_context import SessionToolContext
from runner.agent.tools.tool import Tool, ToolDenied, ToolFailed
from runner.events.templates import untrusted

_MAX_PAUSES = 3


def build(context: SessionToolContext) -> Tool:
    return define(
        "WebSearch",
        "Search the web. Returns findings and their URLs.",
        lambda arguments: ask_the_web(context, f"Search for: {arguments['query']}"),
        required={"query": str},
        read_only=True,
    )


def ask_the_web(context: SessionToolContext, question: str) -> str:
    """Have the cheapest model answer `question` with a search, and return its findings as untrusted text."""
    mask = context.model.redactor.credentials
    own_model = context.routine.model
    model = cheapest_model(own_model, context.model.meter)
    try:
        try:
            replies = _replies(context, model, mask(question))
        except ModelUnavailable:  # A cloud account or a gateway may offer only the models that were set up.
            if model == own_model:
                raise
            replies = _replies(context, own_model, mask(question))
    except OverBudget:
        raise ToolDenied("What is left of the budget does not cover a web call.") from None
    except ModelError as error:
        raise ToolFailed(context.model.safe_line(error)) from error
    return untrusted("web", mask(_findings(replies)))


def _replies(context: SessionToolContext, model: str, question: str) -> list[Reply]:
    """Return the model's reply, in several parts if it paused."""
    replies: list[Reply] = []
    while not replies or replies[-1].stop_reason == "pause_turn":
        if len(replies) > _MAX_PAUSES:
            raise ToolFailed("The provider kept pausing this call.")
        earlier = [{"role": "assistant", "content": reply.content} for reply in replies]
        request = search_request(model, question, earlier)
        replies.append(context.model.ask(request, turn=context.log.turn, attempts=3))
    return replies


def _findings(replies: list[Reply]) -> str:
    """Join the parts of a paused reply, and return its text and the pages that it found."""
    whole = replace(replies[-1], content=[block for reply in replies for block in reply.content])
    if whole.web_error:
        raise ToolFailed(f"The web call failed: {whole.web_error}")
    if not whole.web_results:  # An answer from memory must not pass for a finding.
        raise ToolFailed("The call did not use the web.")
    if not whole.text or whole.stop_reason == "refusal":
        raise ToolFailed("The web call gave no answer.")
    lines = [whole.text]
    if whole.stop_reason == "max_tokens":
        lines.append("[cut off; ask something narrower for the rest]")
    lines += [f"- {page['title']}: {page['url']}" for page in whole.pages]
    return "\n".join(lines)
