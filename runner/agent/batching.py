"""This module sends an agent's turns through the Message Batches API, at half the price.

It works inside the reservation of an ordinary request. A batch that gives no reply is free, so the same turn
can then be sent the ordinary way. If a batch's fate stays unknown, the whole reservation is charged.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from runner import clock
from runner.agent.batch_api import BatchApi, BatchResult
from runner.agent.batch_policy import BatchPolicy
from runner.agent.claude import Claude
from runner.agent.model import ModelError, ModelUnavailable, Reply, Request
from runner.clock import Deadline

_MIN_POLL_SECONDS = 0.5
_MAX_POLL_SECONDS = 15.0
_MAX_CANCEL_SECONDS = 300.0
_BRIEF_SECONDS = 5.0  # A run that must stop still takes this long to cancel its batch.
_APPEAR_SECONDS = 10.0  # A batch whose creation got no answer has this long to show up in the list.


@dataclass(frozen=True)
class Batching:
    """What an attempt gives the model that batches its turns."""

    run_id: str
    policy: BatchPolicy
    on_note: Callable[[str], None]
    # This is given the id of each new batch, and None once that batch has ended.
    on_open_batch: Callable[[str | None], None]
    # Batches may use this share of the agent's time. The rest is kept for ordinary requests.
    time_share: float = 0.5


class BatchedModel:
    """Claude, with the agent's turns in batches. Web calls and the classifier are too cheap to wait for."""

    reviews = True

    def __init__(self, claude: Claude, batching: Batching) -> None:
        self._claude = claude
        self._api = BatchApi(claude.call)
        self._batching = batching
        self._policy = batching.policy
        self._why_not: str | None = None
        # Each rung of a ladder has its own deadline, and so its own time for batches.
        self._patience: dict[Deadline, Deadline] = {}

    def count(self, request: Request, deadline: Deadline) -> int | None:
        return self._claude.count(request, deadline)

    def send(self, request: Request, deadline: Deadline) -> Reply:
        if request.purpose != "agent":
            return self._claude.send(request, deadline)
        if deadline not in self._patience:
            self._patience[deadline] = Deadline(deadline.remaining() * self._batching.time_share, deadline)
        patience = self._patience[deadline]
        choice = self._policy.choose(request, patience.remaining())
        if choice.why_not and choice.why_not != self._why_not:
            self._batching.on_note(f"going on with ordinary requests, since {choice.why_not}")
        self._why_not = choice.why_not

        reply = None
        waited_seconds = 0.0
        if not choice.why_not:
            started = time.monotonic()
            try:
                reply = self._send_in_batch(request, choice.hour_cache, patience, deadline)
            finally:
                waited_seconds = time.monotonic() - started
                self._policy.note_wait(waited_seconds)
        reply = reply or self._claude.send(request, deadline)
        if reply.usage:
            self._policy.note_turn(request, reply.usage)
        return replace(reply, batch_seconds=waited_seconds)

    def _send_in_batch(
        self, request: Request, hour_cache: bool, patience: Deadline, deadline: Deadline
    ) -> Reply | None:
        """Return the reply, or None if nothing was billed. Raises ModelError if the bill is not known."""
        custom_id = f"{self._batching.run_id}-{secrets.token_hex(6)}"
        params = self._claude.params(request, hour_cache=hour_cache)
        sent_at = clock.now()
        try:
            batch_id = self._api.create(custom_id, params, deadline)
        except ModelError as error:
            if error.usage is not None:
                self._note_failure(f"the batch was refused: {error}")
                return None
            self._batching.on_note(f"looking for a batch that may have been made: {error}")
            result = self._find(custom_id, sent_at, patience)
        else:
            self._batching.on_open_batch(batch_id)
            self._batching.on_note(f"waiting for {batch_id}")
            result = _wait_for(self._api, batch_id, patience) or self._cancel(batch_id, deadline)

        if result is None:
            self._note_failure("the batch's bill is not known, so its worst case is charged", is_final=True)
            raise ModelError("A batch gave no result in time", usage=None, retry=True, wait=0)
        self._batching.on_open_batch(None)
        self._api.delete(result.batch_id, Deadline(_BRIEF_SECONDS))
        if result.reply is None:
            self._note_failure(f"{result.batch_id} gave no reply, and is free ({result.ending})")
        elif not (result.reply.usage and result.reply.usage.batched):
            self._note_failure("the server did not bill the turn as a batch", is_final=True)
        return result.reply

    def _cancel(self, batch_id: str, deadline: Deadline) -> BatchResult | None:
        """Cancel the batch, and wait a while to learn whether that came too late."""
        self._batching.on_note(f"cancelling {batch_id}: {deadline.reason or 'time is short'}")
        patience = Deadline(min(deadline.remaining() / 4, _MAX_CANCEL_SECONDS), deadline)
        result = _wait_for(self._api, batch_id, patience, cancel=True)
        if result is None and deadline.ended:
            return _wait_for(self._api, batch_id, Deadline(_BRIEF_SECONDS), cancel=True)
        return result

    def _find(self, custom_id: str, sent_at: datetime, patience: Deadline) -> BatchResult | None:
        """Wait for the result of a batch whose id never arrived, for as long as it may exist."""
        started = time.monotonic()
        while not patience.ended:
            with suppress(ModelError):
                search = self._api.search(custom_id, sent_at, patience)
                if search.found:
                    return search.found[0]
                if search.is_complete and time.monotonic() - started >= _APPEAR_SECONDS:
                    return None
            _pause(started, patience)
        return None

    def _note_failure(self, note: str, *, is_final: bool = False) -> None:
        self._policy.note_failure(is_final=is_final)
        self._batching.on_note(note)


def clear_batches(claude: Claude, run_id: str, batch_id: str | None, since: datetime) -> None:
    """Cancel the batch that a stopped attempt had on record, and delete those of its batches that have ended.

    Their worst case was charged before they were sent, so a failure here is harmless, and is not raised.
    """
    api = BatchApi(claude.call)
    with suppress(ModelError):
        claude.ensure_client()
        if batch_id:
            _wait_for(api, batch_id, Deadline(_BRIEF_SECONDS), cancel=True)
        deadline = Deadline(_BRIEF_SECONDS)
        for result in api.search(f"{run_id}-", since, deadline).found:
            api.delete(result.batch_id, deadline)


def _wait_for(
    api: BatchApi, batch_id: str, patience: Deadline, *, cancel: bool = False
) -> BatchResult | None:
    """Return the batch's result, or None if `patience` ends first. A request that fails is made again."""
    started = time.monotonic()
    while not patience.ended:
        with suppress(ModelError):  # The API refuses to cancel a batch that has ended.
            if cancel:
                api.cancel(batch_id, patience)
                cancel = False
        try:
            result = api.result(batch_id, patience)
        except ModelUnavailable:  # The batch was deleted, or belongs to another workspace.
            return None
        except ModelError:
            result = None
        if result:
            return result
        _pause(started, patience)
    return None


def _pause(started: float, patience: Deadline) -> None:
    """Wait before the next look. The pause grows, but stays far below the cache's lifetime."""
    seconds = (time.monotonic() - started) / 4
    patience.sleep(min(max(seconds, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS))
