"""This module connects to MCP servers.

It is the only module that imports the MCP SDK. The SDK is asynchronous, so its event loop gets a thread.
"""

import json
import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from runner import process
from runner.agent.mcp.config import McpServer
from runner.agent.mcp.server_log import with_server_log
from runner.agent.media.formats import Unreadable
from runner.agent.media.image import Image
from runner.agent.media.show import show_base64_image
from runner.agent.tools.tool import ToolFailed, WithImages
from runner.clock import POLL_SECONDS, Deadline

T = TypeVar("T")

_MAX_PAGES = 1000
_MAX_IMAGES = 10
_MAX_EVENT_BYTES = 50 << 20
_STDERR_TAIL_BYTES = 4000
_MAX_STOP_SECONDS = 10

# With no handler, each stray line from a server would print a traceback, unredacted.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class ErrorResult(ToolFailed):
    """The tool itself answered that the call failed. After any other failure, the call may have worked."""


class Connection:
    """A connection to one server, which starts to open at once. Its methods raise ToolFailed.

    `scratch` is a path without a suffix, beside which the connection keeps its own files.
    """

    def __init__(self, server: McpServer, portal: BlockingPortal, scratch: Path) -> None:
        self.server = server
        self._portal = portal
        self._stderr = scratch.with_suffix(".log")
        self._lifeline = scratch.with_suffix(".fifo")
        self._auth_failure: str | None = None
        self._ready: Future[tuple[Client, list[types.Tool]]] = Future()
        self._stopped: Future[None] = Future()
        self._task = portal.start_task_soon(self._serve)

    def tools(self, deadline: Deadline) -> list[types.Tool]:
        """Wait until the server has started, and return the tools that it offers."""
        _, tools = self._result(self._ready, deadline)
        return tools

    def call(self, name: str, arguments: Mapping[str, Any], deadline: Deadline) -> str:
        client, _ = self._ready.result()
        self._auth_failure = None
        pending = self._portal.start_task_soon(client.call_tool, name, dict(arguments))
        try:
            result = self._result(pending, Deadline(self.server.call_seconds, deadline))
        finally:
            pending.cancel()
        if result.is_error:
            raise ErrorResult(_result_text(result))
        return _with_images(result, deadline)

    def stop(self) -> Future[None]:
        """Start to shut the server down, and return a future that is done once it has stopped."""
        self._task.cancel()
        return self._stopped

    def _result(self, pending: Future[T], deadline: Deadline) -> T:
        while not wait([pending], POLL_SECONDS).done:
            if deadline.ended:
                raise ToolFailed(self._explain("it did not answer in time"))
        try:
            return pending.result()
        except Exception as error:
            raise ToolFailed(self._explain(self._auth_failure or _cause(error))) from error

    def _explain(self, cause: str) -> str:
        """Return the message for a failure, with the last lines that the server wrote to stderr."""
        message = f"the MCP server {self.server.name!r} failed: {cause}"
        if not self._stderr.exists():
            return message
        with self._stderr.open("rb") as log:
            log.seek(max(0, self._stderr.stat().st_size - _STDERR_TAIL_BYTES))
            last_lines = log.read().decode(errors="replace").strip().splitlines()[-3:]
        return with_server_log(message, last_lines)

    async def _serve(self) -> None:
        """Hold the connection open until `stop` cancels this task."""
        try:
            async with Client(self._transport(), cache=None, validate_tool_results=False) as client:
                self._ready.set_result((client, await _list_tools(client)))
                await anyio.sleep_forever()
        except Exception as error:
            if not self._ready.done():
                self._ready.set_exception(error)
        finally:
            self._stopped.set_result(None)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server = self.server
        async with AsyncExitStack() as stack:
            if server.kind == "stdio":
                os.mkfifo(self._lifeline)
                stack.callback(os.close, os.open(self._lifeline, os.O_RDWR))
                # The SDK leaves a server's children running, and can do nothing once the runner is killed.
                # So the server runs under a watcher that ends it when our end of the FIFO closes.
                program, *arguments = process.watched(server.argv, str(self._lifeline))
                start = StdioServerParameters(
                    command=program, args=arguments, env=dict(server.env), cwd=server.cwd
                )
                transport = stdio_client(start, stack.enter_context(self._stderr.open("w")))
            elif server.kind == "sse":
                transport = sse_client(
                    server.url, httpx_client_factory=self._http_client, max_sse_event_size=_MAX_EVENT_BYTES
                )
            else:
                transport = streamable_http_client(
                    server.url,
                    http_client=await stack.enter_async_context(self._http_client()),
                    max_sse_event_size=_MAX_EVENT_BYTES,
                    keep_open_on_network_error=True,
                )
            yield await stack.enter_async_context(transport)

    def _http_client(self, headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(self.server.headers),
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._note_auth_failure]},
        )

    async def _note_auth_failure(self, response: httpx2.Response) -> None:
        """Remember a 401 or 403, because the SDK's own errors leave out the status."""
        if response.status_code in (401, 403):
            self._auth_failure = f"it answered HTTP {response.status_code}; check the token in its `headers`"


@contextmanager
def connect(servers: Sequence[McpServer], scratch: Path) -> Iterator[list[Connection]]:
    """Start the servers side by side, and shut them all down afterwards."""
    with start_blocking_portal() as portal:
        connections = [
            Connection(server, portal, scratch / str(index)) for index, server in enumerate(servers)
        ]
        try:
            yield connections
        finally:
            wait([connection.stop() for connection in connections], _MAX_STOP_SECONDS)


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
        if not cursor:
            return list(tools.values())
    raise ToolFailed(f"its list of tools goes on past {_MAX_PAGES} pages")


def _cause(error: BaseException) -> str:
    """Return the first line of the error, or of the first error in a group."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error).partition("\n")[0] or type(error).__name__


def _result_text(result: types.CallToolResult) -> str:
    parts = [_block_text(block) for block in result.content]
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False, separators=(",", ":")))
    return "\n".join(parts) or "[no output]"


def _with_images(result: types.CallToolResult, deadline: Deadline) -> WithImages:
    """Return the result's text and its first images. An image that cannot be sent becomes a note."""
    text = _result_text(result)
    blocks = [block for block in result.content if isinstance(block, types.ImageContent)]
    images: list[Image] = []
    for number, block in enumerate(blocks[:_MAX_IMAGES], 1):
        try:
            images += show_base64_image(block.data, deadline).images
        except Unreadable as error:
            text += f"\n[image {number} is left out: it {error}]"
    if len(blocks) > _MAX_IMAGES:
        text += f"\n[the images after the first {_MAX_IMAGES} are left out]"
    return WithImages(text, images)


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ImageContent():
            return "[image]"
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
    return f"[{block.type} left out: only text and images are passed on]"
