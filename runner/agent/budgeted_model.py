"""Every request to the model goes through this module, which keeps it within the budget and the deadline."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from runner.agent.budget import Meter
from runner.agent.model import Busy, Model, ModelError, Reply, Request
from runner.agent.session_types import SessionEnded, SessionStep, check_time
from runner.agent.sizes import one_line
from runner.agent.transcribing import add_reply, add_request
from runner.clock import Deadline
from runner.errors import RunnerError
from runner.redact import Redactor
from runner.transcript.writer import TranscriptWriter

_FIRST_WAIT_SECONDS = 0.5
_MAX_WAIT_SECONDS = 30
_MAX_ERROR_BYTES = 500


@dataclass(frozen=True)
class BudgetedModel:
    """A model whose requests are reserved on the meter before they are sent, and retried if they fail."""

    model: Model
    meter: Meter
    deadline: Deadline
    redactor: Redactor
    on_step: Callable[[SessionStep], None]
    transcript: TranscriptWriter
    rung: int | None = None

    def ask(
        self, request: Request, *, turn: int, attempts: int = 6, all_in: bool = False, subtask: bool = False
    ) -> Reply:
        """Return the model's reply.

        A busy provider gets twice as many `attempts`. `all_in` lets the reply use all that is left of the
        budget. `turn` and `subtask` are only for the timeline and the transcript. Raises OverBudget,
        ModelError or SessionEnded.
        """
        request = replace(request, rung=self.rung)
        add_request(self.transcript, request, subtask=subtask)
        attempt = 0
        while True:
            attempt += 1
            try:
                return self._send_once(request, all_in=all_in, turn=turn, subtask=subtask)
            except ModelError as error:
                check_time(self.deadline)
                max_attempts = 2 * attempts if isinstance(error, Busy) else attempts
                if not error.retry or attempt >= max_attempts:
                    raise
                self._wait_before_retry(error, attempt, turn)

    def count(self, request: Request) -> int | None:
        """Return the provider's free estimate of the input tokens, if it has one."""
        return self.model.count(request, self.deadline)

    def safe_line(self, message: Exception | str) -> str:
        """Return a message as a short line with no secret in it. A server's error may echo the request."""
        return one_line(self.redactor.text(str(message)), _MAX_ERROR_BYTES)

    def _send_once(self, request: Request, *, all_in: bool, turn: int, subtask: bool) -> Reply:
        check_time(self.deadline)
        try:
            reservation = self.meter.reserve(request, all_in=all_in)
        except RunnerError as error:
            raise SessionEnded("stopped", self.deadline.reason or self.safe_line(error)) from error
        try:
            reply = self.model.send(reservation.request, self.deadline)
        except BaseException as error:
            usage = error.usage if isinstance(error, ModelError) else None
            cost_usd = self.meter.charge(reservation, usage, exact=False)
            self.transcript.add("error", model=request.model, text=str(error), cost_usd=round(cost_usd, 9))
            raise
        cost_usd = self.meter.charge(reservation, reply.usage)
        add_reply(self.transcript, request, reply, turn=turn, cost_usd=cost_usd, subtask=subtask)
        return reply

    def _wait_before_retry(self, error: ModelError, attempt: int, turn: int) -> None:
        seconds = error.wait
        if seconds is None:
            backoff = min(_FIRST_WAIT_SECONDS * 2 ** (attempt - 1), _MAX_WAIT_SECONDS)
            seconds = backoff * random.uniform(0.75, 1)
        if seconds >= self.deadline.remaining():
            raise ModelError(f"No time is left to retry in {seconds:.0f} s. {error}") from error
        self.on_step(SessionStep("retry", turn, note=f"{self.safe_line(error)}; again in {seconds:.1f} s"))
        self.deadline.sleep(seconds)
