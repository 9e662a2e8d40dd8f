"""This module calls the Message Batches API, for batches of one request each.

The API takes no idempotency key and no label, and lists the batches of everyone in the workspace. Only a
batch's results show its `custom_id`. So a batch whose id was lost can be recognised once it has ended, and
never before. It is not cancelled on a guess, since it may be another program's.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from runner.agent.model import ModelError, Reply
from runner.agent.stream import ReplyBuilder
from runner.clock import Deadline, parse_instant
from runner.errors import RunnerError

# This takes a method, a path, a body and a deadline, and returns the answer's body. It raises ModelError.
ApiCall = Callable[[str, str, Mapping[str, Any] | None, Deadline], bytes]

_PATH = "/v1/messages/batches"
_PAGE_SIZE = 200
_MAX_CLOCK_SKEW = timedelta(minutes=5)


class BatchResult(NamedTuple):
    """What became of a batch's one request."""

    batch_id: str
    custom_id: str
    reply: Reply | None  # This is None if it errored, was cancelled or expired. It was then not billed.
    ending: str


class BatchSearch(NamedTuple):
    found: list[BatchResult]
    is_complete: bool  # This is false while a batch that may be one of those sought has not ended.


class BatchApi:
    """Each method makes its requests once, and raises ModelError if one fails."""

    def __init__(self, call: ApiCall) -> None:
        self._call = call
        self._ruled_out: set[str] = set()

    def create(self, custom_id: str, params: Mapping[str, Any], deadline: Deadline) -> str:
        """Return the new batch's id. An error with no `usage` means that the batch may exist all the same."""
        body = {"requests": [{"custom_id": custom_id, "params": params}]}
        with _reading():
            return str(json.loads(self._call("POST", _PATH, body, deadline))["id"])

    def result(self, batch_id: str, deadline: Deadline) -> BatchResult | None:
        """Return the batch's result, or None if it has not ended."""
        with _reading():
            batch = json.loads(self._call("GET", _path_of(batch_id), None, deadline))
            return self._download(batch_id, deadline) if batch["processing_status"] == "ended" else None

    def cancel(self, batch_id: str, deadline: Deadline) -> None:
        """Ask for the batch to end. A request that has begun may still succeed, and is then billed."""
        self._call("POST", f"{_path_of(batch_id)}/cancel", None, deadline)

    def delete(self, batch_id: str, deadline: Deadline) -> None:
        """Delete an ended batch, whose reply the workspace could read for 29 days. This never raises."""
        with suppress(ModelError):
            self._call("DELETE", _path_of(batch_id), None, deadline)

    def search(self, prefix: str, since: datetime, deadline: Deadline) -> BatchSearch:
        """Look among the batches made since then for those whose `custom_id` starts with `prefix`."""
        found = []
        is_complete = True
        with _reading():
            # The list is read first, since the batch that marks the next page may soon be deleted.
            for batch in list(self._made_since(since - _MAX_CLOCK_SKEW, deadline)):
                has_one_request = sum(batch["request_counts"].values()) == 1
                if not has_one_request or batch["id"] in self._ruled_out:
                    continue
                if batch["processing_status"] != "ended":
                    is_complete = False
                    continue
                # Its owner may delete it at this very moment, and one of ours would be found the next time.
                with suppress(ModelError):
                    result = self._download(batch["id"], deadline)
                    if result.custom_id.startswith(prefix):
                        found.append(result)
                    else:
                        self._ruled_out.add(batch["id"])
        return BatchSearch(found, is_complete)

    def _made_since(self, since: datetime, deadline: Deadline) -> Iterator[Any]:
        """Yield the workspace's batches, newest first. A busy one makes more than a page of them."""
        query: dict[str, Any] = {"limit": _PAGE_SIZE}
        while True:
            page = json.loads(self._call("GET", f"{_PATH}?{urlencode(query)}", None, deadline))
            for batch in page["data"]:
                if parse_instant(batch["created_at"]) < since:
                    return
                yield batch
            if not page["has_more"]:
                return
            query["after_id"] = page["last_id"]

    def _download(self, batch_id: str, deadline: Deadline) -> BatchResult:
        # The batch's `results_url` is not followed, so that the key goes to no host but the configured one.
        with _reading():
            line = json.loads(self._call("GET", f"{_path_of(batch_id)}/results", None, deadline))
            result = line["result"]
            if result["type"] == "succeeded":
                return BatchResult(batch_id, line["custom_id"], _as_reply(result["message"]), "succeeded")
            why = f": {result['error']['error']['message']}" if result["type"] == "errored" else ""
            return BatchResult(batch_id, line["custom_id"], None, f"{result['type']}{why}")


def _path_of(batch_id: str) -> str:
    return f"{_PATH}/{quote(batch_id, safe='')}"


def _as_reply(message: Mapping[str, Any]) -> Reply:
    """Read a whole message as if it were a stream, so that both are checked in the same way."""
    builder = ReplyBuilder()
    builder.add({"type": "message_start", "message": message})
    for index, block in enumerate(message["content"]):
        builder.add({"type": "content_block_start", "index": index, "content_block": block})
    builder.add({"type": "message_delta", "delta": message})
    reply = builder.reply()
    if reply is None:
        raise ValueError("the message has no stop reason")
    return reply


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, RunnerError) as error:
        raise ModelError(f"The API's answer cannot be read: {error!r}", usage=None) from error
