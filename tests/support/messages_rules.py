"""What the Messages API refuses, and what it bills. It shares no code with the runner."""

import hashlib
import json
import math
import re
from functools import cache

from jsonschema import Draft202012Validator

from tests.support.image_rules import image_problem, image_tokens, images_in, without_images

# USD per million tokens: input, output, cache read, cache write.
PRICES = {"haiku": (0.1, 0.5, 0.01, 0.125), "opus": (4, 20, 0.2, 5), "": (2, 10, 0.1, 2.5)}
# Past this many input tokens, all of a request to that model costs this many times as much.
LONG_CONTEXT = {"haiku-5-5": (100_000, 5)}
EFFORT_LEVELS = {
    r"claude-3|(haiku|sonnet)-4-5|(opus|sonnet)-4(-[01]\b|-\d{8}|$)": (),
    "opus-4-5": ("low", "medium", "high"),
    "(opus|sonnet)-4-6": ("low", "medium", "high", "max"),
    "": ("low", "medium", "high", "xhigh", "max"),
}
SEARCH_USD = 0.01
TOOL_PREAMBLE_TOKENS = 346
SHORTEST_CACHED_TOKENS = 1024
CACHE_LOOKBACK_BLOCKS = 20


class Refused(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def canonical(block):
    bare = {key: value for key, value in block.items() if key != "cache_control"}
    return json.dumps(bare, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def prompt_blocks(body):
    """The prompt in the order in which it is cached."""
    said = [block for message in body["messages"] for block in blocks(message["content"])]
    return [*body.get("tools", []), *blocks(body.get("system", [])), *said]


def fingerprints(body):
    """Of all that comes before each message, and last of the whole prompt."""
    digest = hashlib.sha256()
    for part in [prompt_blocks({**body, "messages": []}), *(blocks(m["content"]) for m in body["messages"])]:
        digest.update("".join(map(canonical, part)).encode())
        yield digest.hexdigest()


def check(body, signed):
    """`signed` maps each tool call that followed a thinking block to its reply's blocks, up to the call."""
    if not isinstance(body.get("max_tokens"), int) or not 0 <= body["max_tokens"] <= 128_000:
        raise Refused("max_tokens: must be an integer from 0 to 128000")
    if body.get("tool_choice", {}).get("type") in ("tool", "any"):
        raise Refused("tool_choice: forcing a tool is not supported for this model")
    names = [tool["name"] for tool in body.get("tools", [])]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]{1,128}", name) for name in names):
        raise Refused("tools: names must be unique and match ^[a-zA-Z0-9_-]{1,128}$")
    for tool in body.get("tools", []):
        if "input_schema" in tool:
            check_schema(json.dumps(tool["input_schema"]))
    if sum("cache_control" in block for block in [body, *prompt_blocks(body)]) > 4:
        raise Refused("a maximum of 4 blocks with cache_control may be provided")
    if not body["messages"] or body["messages"][0]["role"] != "user":
        raise Refused("messages: the first message must use the user role")
    _check_effort(body["model"], body.get("output_config", {}).get("effort"))
    _check_turns(body["messages"])
    problem = image_problem([image for block in prompt_blocks(body) for image in images_in(block)])
    if problem:
        raise Refused(problem)
    for index, (message, before) in enumerate(zip(body["messages"], fingerprints(body), strict=False)):
        _check_thinking(index, blocks(message["content"]), before, signed)


def _check_effort(model, effort):
    levels = next(levels for pattern, levels in EFFORT_LEVELS.items() if re.search(pattern, model))
    if effort and not levels:
        raise Refused("This model does not support the effort parameter.")
    if effort and effort not in levels:
        raise Refused(f"This model does not support effort level '{effort}'. Supported levels: {levels}.")


@cache
def check_schema(text):
    schema = json.loads(text)
    if schema.get("type") != "object" or schema.keys() & {"allOf", "anyOf", "oneOf"}:
        raise Refused("input_schema: must be an object, with no oneOf, allOf or anyOf at the top level")
    if not Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema):
        raise Refused("input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12")
    if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema.get("properties", {})):
        raise Refused("input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'")


def _check_turns(messages):
    waiting = []
    for index, message in enumerate(messages):
        content = blocks(message["content"])
        if message["role"] == "system":  # It may carry settings and no content.
            continue
        if not content:
            raise Refused(f"messages.{index}: content must be non-empty")
        thought = any(block["type"] == "thinking" for block in content)
        if not thought and any(block["type"] == "text" and not block["text"].strip() for block in content):
            raise Refused(f"messages.{index}: text content blocks must contain non-whitespace text")
        if content[-1]["type"] == "thinking":
            raise Refused(f"messages.{index}: the final block cannot be `thinking`")
        answers = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        leading = all(block["type"] == "tool_result" for block in content[: len(answers)])
        if sorted(answers) != sorted(waiting) or not leading:
            raise Refused(f"messages.{index}: each `tool_use` needs one `tool_result` immediately after")
        waiting = [block["id"] for block in content if block["type"] == "tool_use"]
    if waiting:
        raise Refused("messages: `tool_use` ids were found without `tool_result` blocks")
    paused = any(block["type"] == "server_tool_use" for block in blocks(messages[-1]["content"]))
    if messages[-1]["role"] == "assistant" and not paused:
        raise Refused("this model does not support assistant message prefill")


def _check_thinking(index, content, before, signed):
    for position, block in enumerate(content):
        if block["type"] == "thinking" and block.get("signature") != before:
            raise Refused(f"messages.{index}: invalid `signature`; the history before it was changed")
        written = signed.get(block["id"]) if block["type"] == "tool_use" else None
        if written and _signed_part(written) != _signed_part(content[: position + 1]):
            raise Refused(f"messages.{index}: a `thinking` block was dropped, moved or modified")


def _signed_part(content):
    """Each thinking block, with its place in the reply."""
    return [(position, block) for position, block in enumerate(content) if block["type"] == "thinking"]


class Billing:
    """Tokens follow size; a prefix that ends at a breakpoint is cached, and does not expire."""

    def __init__(self, bytes_per_token=4, prices=None, caches=True):
        self._bytes_per_token = bytes_per_token
        self._prices = prices or PRICES
        self._caches = caches
        self._cached = set()

    def tokens(self, block):
        images = images_in(block)
        if images:
            return self.tokens(without_images(block)) + sum(map(image_tokens, images))
        text = canonical({**block, "signature": ""} if "signature" in block else block)
        plain = len(text.encode("ascii", "ignore"))
        # Outside ASCII, a token for each byte: the worst that a tokeniser does.
        return math.ceil(plain / self._bytes_per_token) + len(text.encode()) - plain

    def count(self, body):
        return sum(map(self.tokens, prompt_blocks(body))) + TOOL_PREAMBLE_TOKENS * bool(body.get("tools"))

    def input_usage(self, body):
        prompt = prompt_blocks(body)
        # Each model has its own cache, and another effort starts it again.
        digest = hashlib.sha256(f"{body['model']} {body.get('output_config')}".encode())
        total = TOOL_PREAMBLE_TOKENS * bool(body.get("tools"))
        prefixes, written, read, cached = [], [], 0, 0
        for index, block in enumerate(prompt):
            digest.update(canonical(block).encode())
            total += self.tokens(block)
            prefixes.append((digest.digest(), total))
            marked = "cache_control" in block or ("cache_control" in body and index == len(prompt) - 1)
            if marked and total >= SHORTEST_CACHED_TOKENS:
                hits = [size for key, size in prefixes[-CACHE_LOOKBACK_BLOCKS:] if key in self._cached]
                read, cached = max([read, *hits]), total
                written.append(digest.digest())
        if self._caches:
            self._cached.update(written)
        return {
            "input_tokens": total - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
        }

    def usd(self, model, usage):
        """The cost of the input, and of the rest."""
        fresh, output, read, write = next(rates for name, rates in self._prices.items() if name in model)
        tokens = sum(usage[f"{kind}input_tokens"] for kind in ("", "cache_read_", "cache_creation_"))
        for name, (start, factor) in LONG_CONTEXT.items():
            if name in model and tokens > start:
                fresh, output, read, write = (rate * factor for rate in (fresh, output, read, write))
        prompt = (
            usage["input_tokens"] * fresh
            + usage["cache_read_input_tokens"] * read
            + usage["cache_creation_input_tokens"] * write
        )
        searches = usage.get("server_tool_use", {}).get("web_search_requests", 0)
        return prompt / 1e6, usage["output_tokens"] * output / 1e6 + searches * SEARCH_USD
