"""The stand-in for the Messages API, with the Message Batches API beside it.

    with BatchesApi(script, hit_rate=0.3, latency=2) as api:

A batch takes its reply from the same script, at the first look after its latency has passed. `fates` says
what becomes of each batch in turn, and after those every batch succeeds:

    "errored", "expired"   It ends that way, and is free.
    "stuck"                It runs until it is cancelled, and is free.
    "too late"             It runs until it is cancelled, then succeeds and is billed.
    "never ends"           It is billed, and stays `canceling` for ever.
    "answer lost"          It succeeds, but the connection drops before its creator learns its id.
    "request lost"         The connection drops, and no batch is made.
    an HTTP status         Its creation is refused.
"""

import json
import random
import re
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from tests.support.messages_api import ERROR_TYPES, Failure, Handler, MessagesApi, Served
from tests.support.messages_rules import Refused, prompt_blocks

PATH = "/v1/messages/batches"
ROUTE = re.compile(rf"{PATH}(?:/(\w+)(/cancel|/results)?)?")
HOUR_WRITE_PREMIUM = 2 / 1.25  # A write costs twice the input's price for an hour, and 1.25 times otherwise.
CACHE_SECONDS = {"5m": 300, "1h": 3600}


@dataclass
class Batch:
    id: str
    requests: list
    fate: str
    created_at: datetime
    ready_at: float
    cancelled: bool = False
    deleted: bool = False
    results: list | None = None


class BatchesApi(MessagesApi):
    """A batched request finds the cache with the chance `hit_rate`, and an ordinary one always does.

    The batch whose number is `miss`, from 0, never finds it. `modelled_latency` is the seconds that each
    batch is taken to last, as far as the cache is concerned.
    """

    def __init__(
        self, script=(), *, hit_rate=1, seed=0, miss=None, latency=0, modelled_latency=0, fates=(), **options
    ):
        super().__init__(script, **options)
        self.batches = []
        self.looks = 0
        self._hit_rate = hit_rate
        self._random = random.Random(seed)
        self._miss = miss
        self._latency = latency
        self._modelled_latency = modelled_latency
        self._fates = iter(fates)
        self._batch_lock = threading.RLock()
        self._last_ttl = "5m"

    def handler(self):
        return BatchesHandler

    @property
    def in_batches(self):
        """For each of the agent's turns, whether it came in a batch."""
        return [served.path == PATH for served in self.served if served.body.get("tools")]

    def answer(self, served):
        if served.path != PATH:
            self._last_ttl = "5m"
        return super().answer(served)

    def add_batch(self, requests, fate):
        with self._batch_lock:
            batch_id = f"msgbatch_{len(self.batches):024d}"
            batch = Batch(batch_id, requests, fate, datetime.now(UTC), time.monotonic() + self._latency)
            self.batches.append(batch)
        if fate == "never ends":
            self._result(batch, requests[0])
        return batch

    def handle(self, method, path, body):
        """The answer's body, or None to drop the connection. Raises Refused."""
        url = urlsplit(path)
        batch_id, action = ROUTE.fullmatch(url.path).groups()
        with self._batch_lock:
            if batch_id is None:
                return self._create(body) if method == "POST" else self._list(parse_qs(url.query))
            batch = next((one for one in self.batches if one.id == batch_id and not one.deleted), None)
            if batch is None:
                raise Refused(f"No batch has the id {batch_id}", 404)
            return self._act_on(batch, method, action)

    def _act_on(self, batch, method, action):
        self.looks += 1
        shown = self._shown(batch)
        has_ended = batch.results is not None
        match method, action:
            case "GET", None:
                return shown
            case "POST", "/cancel" if not has_ended:
                batch.cancelled = True
                return shown | {"processing_status": "canceling"}
            case "GET", "/results" if has_ended:
                return "".join(json.dumps(line) + "\n" for line in batch.results)
            case "DELETE", None if has_ended:
                batch.deleted = True
                return {"id": batch.id, "type": "message_batch_deleted"}
        raise Refused(f"The batch is {shown['processing_status']}")

    def _create(self, body):
        try:
            _check_requests(body.get("requests"))
        except Refused as refusal:
            self.refusals.append(str(refusal))
            raise
        fate = next(self._fates, "succeeded")
        if isinstance(fate, int):
            raise Refused("The request failed.", fate)
        if fate == "request lost":
            return None
        batch = self.add_batch(body["requests"], fate)
        return None if fate == "answer lost" else self._shown(batch, advance=False)

    def _list(self, query):
        limit = int(query.get("limit", [20])[0])
        if not 1 <= limit <= 1000:
            raise Refused("limit: must be from 1 to 1000")
        newest_first = [self._shown(batch) for batch in reversed(self.batches) if not batch.deleted]
        if "after_id" in query:
            newest_first = [batch for batch in newest_first if batch["id"] < query["after_id"][0]]
        page = newest_first[:limit]
        ids = [batch["id"] for batch in page] or [None]
        return {"data": page, "has_more": len(newest_first) > limit, "first_id": ids[0], "last_id": ids[-1]}

    def _shown(self, batch, advance=True):
        """The batch as the API shows it, which is without its `custom_id`."""
        is_due = batch.fate not in ("stuck", "too late") and time.monotonic() >= batch.ready_at
        if advance and batch.results is None and batch.fate != "never ends" and (is_due or batch.cancelled):
            batch.results = [
                {"custom_id": request["custom_id"], "result": self._result(batch, request)}
                for request in batch.requests
            ]
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        if batch.results is None:
            counts["processing"] = len(batch.requests)
        for line in batch.results or ():
            counts[line["result"]["type"]] += 1
        unfinished = "canceling" if batch.cancelled else "in_progress"
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if batch.results else unfinished,
            "request_counts": counts,
            "created_at": batch.created_at.isoformat(),
            "expires_at": (batch.created_at + timedelta(days=1)).isoformat(),
            "results_url": f"{self.url}{PATH}/{batch.id}/results" if batch.results else None,
        }

    def _result(self, batch, request):
        if batch.cancelled and batch.fate != "too late":
            return {"type": "canceled"}
        if batch.fate == "expired":
            return {"type": "expired"}
        params = request["params"]
        served = Served(PATH, {}, len(json.dumps(params)), params)
        # As in the real API, the parameters are checked only now, and a fault is the request's result.
        answer = Failure(500, "Internal error") if batch.fate == "errored" else self.answer(served)
        if isinstance(answer, Failure):
            kind = ERROR_TYPES.get(answer.status, "invalid_request_error")
            error = {"type": kind, "message": answer.message or "The request failed."}
            return {"type": "errored", "error": {"type": "error", "error": error}}
        message, _ = answer
        self._bill_as_batch(served, message["usage"], misses=self.batches.index(batch) == self._miss)
        return {"type": "succeeded", "message": message}

    def _bill_as_batch(self, served, usage, misses):
        has_expired = self._modelled_latency > CACHE_SECONDS[self._last_ttl]
        if self._random.random() >= self._hit_rate or has_expired or misses:
            usage["cache_creation_input_tokens"] += usage["cache_read_input_tokens"]
            usage["cache_read_input_tokens"] = 0
        self._last_ttl = [*_lifetimes(served.body), "5m"][0]
        written = usage["cache_creation_input_tokens"]
        for_an_hour = written if self._last_ttl == "1h" else 0
        usage["cache_creation"] = {
            "ephemeral_5m_input_tokens": written - for_an_hour,
            "ephemeral_1h_input_tokens": for_an_hour,
        }
        usage["service_tier"] = "batch"
        billed = usage | {"cache_creation_input_tokens": written + for_an_hour * (HOUR_WRITE_PREMIUM - 1)}
        served.input_usd, served.output_usd = (
            usd / 2 for usd in self._billing.usd(served.body["model"], billed)
        )


def _lifetimes(params):
    marked = [block for block in [*prompt_blocks(params), params] if "cache_control" in block]
    return [block["cache_control"].get("ttl", "5m") for block in marked]


def _check_requests(requests):
    if not isinstance(requests, list) or not 1 <= len(requests) <= 100_000:
        raise Refused("requests: must hold from 1 to 100000 items")
    ids = [request.get("custom_id", "") for request in requests]
    if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", one) for one in ids):
        raise Refused("custom_id: must be unique and match ^[a-zA-Z0-9_-]{1,64}$")
    for params in (request["params"] for request in requests):
        if params.get("stream") or "speed" in params or params.get("max_tokens") == 0:
            raise Refused("params: stream, speed and a max_tokens of 0 are not supported in a batch")
        lifetimes = _lifetimes(params)
        if not set(lifetimes) <= set(CACHE_SECONDS) or lifetimes != sorted(lifetimes):
            raise Refused("cache_control: ttl is 5m or 1h, and 1h must come first")


class BatchesHandler(Handler):
    def do_POST(self):
        if self.path.startswith(PATH):
            self.serve_batches()
        else:
            super().do_POST()

    def do_GET(self):
        self.serve_batches()

    def do_DELETE(self):
        self.serve_batches()

    def serve_batches(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        api = self.server.api
        try:
            if not self.authorised():
                raise Refused("invalid x-api-key", 401)
            if api.workspace not in (None, self.headers.get("anthropic-workspace-id")):
                raise Refused("this key needs the anthropic-workspace-id header")
            if not ROUTE.fullmatch(urlsplit(self.path).path):
                raise Refused("Not found", 404)
            answer = api.handle(self.command, self.path, body)
        except Refused as refusal:
            self.fail(Failure(refusal.status, str(refusal)))
            return
        if answer is None:
            self.close_connection = True
        elif isinstance(answer, str):
            self.start(200, {"content-type": "application/x-jsonl", "content-length": len(answer)})
            self.wfile.write(answer.encode())
        else:
            self.send_json(200, answer)
