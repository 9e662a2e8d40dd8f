"""Answers `/eval` comments one at a time, on a thread of their own, so that other events need not wait."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from runner.evals.service import answer_comment
from runner.server.context import ServerContext


class EvalQueue:
    """The comments that the router has handed over."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._thread = ThreadPoolExecutor(1, "eval")

    def add(self, payload: Any) -> None:
        self._thread.submit(self._answer, payload)

    def close(self) -> None:
        """Wait for the eval under way. Once the server stops its runs, that posts what it has."""
        self._thread.shutdown()

    def _answer(self, payload: Any) -> None:
        context = self._context
        if context.closing.ended:
            context.log.problem("an /eval was not started, as the server is closing; replay its event")
            return
        with context.log.catch_errors("answering /eval"):
            outcome = answer_comment(context.project, payload, context.abort)
            context.log.write("eval", outcome=outcome.partition("\n")[0])
