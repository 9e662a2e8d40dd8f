"""Carries over the MCP servers that a workflow defines, as entries for .mcp.json."""

import re
from typing import Any

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.source import EXPRESSION, CannotCarry, SourceKey, unknown_value
from runner.routine.tool_table import MCP_PREFIX

_SECRET = re.compile(r"secrets\.(\w+)")


def carry_mcp_servers(workflow: Workflow, draft: ImportDraft) -> None:
    for key in workflow.root.get("mcp-servers").children():
        key.opened = True
        with draft.attempt(key):
            entry = _entry(key)
            allowed = key.get("allowed").texts()
            for stray in key.unread():
                raise CannotCarry(stray, "has no counterpart, so the server is left out")
            if key.name not in workflow.servers:
                draft.mcp_servers[key.name] = entry
            elif workflow.servers[key.name] != entry:
                raise CannotCarry(
                    key, "differs from the server of that name in .mcp.json; rename one of them"
                )
            if "*" in allowed or not key.peek("allowed"):
                draft.extend("mcpServers", key.name)
            else:
                draft.extend("tools", *(f"{MCP_PREFIX}{key.name}__{tool}" for tool in allowed))
            draft.glossary.append(f"The names of {key.name}'s tools start with `{MCP_PREFIX}{key.name}__`.")


def _entry(key: SourceKey) -> dict[str, Any]:
    key.get("type").choice("http", "stdio", "local")
    if key.peek("url"):
        headers = _with_secrets(key.get("headers"))
        return {"type": "http", "url": _text(key.get("url"))} | ({"headers": headers} if headers else {})
    if not key.peek("container"):
        reason = (
            "runs in a container there, and would run unconfined here; if you trust it, add it to .mcp.json"
        )
        raise CannotCarry(key, reason)
    env = _with_secrets(key.get("env"))
    image = ":".join(filter(None, (key.get("container").text(), key.get("version").text())))
    if not re.fullmatch(r"\w[\w./:@-]*", image):
        raise CannotCarry(key.get("container"), "should be the name of an image")
    arguments = ["run", "--rm", "-i", *(part for name in env for part in ("-e", name))]
    if key.peek("entrypoint"):
        arguments += ["--entrypoint", key.get("entrypoint").text()]
    arguments += [image, *key.get("entrypointArgs").texts()]
    return {"command": "docker", "args": arguments} | ({"env": env} if env else {})


def _with_secrets(key: SourceKey) -> dict[str, str]:
    return {child.name: _text(child) for child in key.children()}


def _text(key: SourceKey) -> str:
    """Return a value with each secret as the variable of the same name."""

    def fill(match: re.Match[str]) -> str:
        secret = _SECRET.fullmatch(match[1].strip())
        # A run's own token can push, which the original's could not.
        if not secret or secret[1].upper() == "GITHUB_TOKEN":
            raise CannotCarry(key, unknown_value(match[1].strip()))
        return f"${{{secret[1]}}}"

    if "${" in EXPRESSION.sub("", key.raw()):
        raise CannotCarry(key, "has ${…}, which would be filled from the runner's own variables")
    return EXPRESSION.sub(fill, key.raw())
