"""This module turns an entry of .mcp.json into a server's settings, with its variables filled in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.agent.mcp.secrets import secrets_among
from runner.errors import RunnerError, how_to_set
from runner.redact import Redactor
from runner.routine.mcp_entry import PROJECT_VARIABLES, VARIABLE, entry_errors, transport
from runner.sandbox import network_settings, variables
from runner.sandbox.toolchains import Toolchains

_DEFAULT_CALL_SECONDS = 300.0

_NOT_SECRET = (*variables.BASIC, "HOME", "TMPDIR", *PROJECT_VARIABLES)


@dataclass(frozen=True)
class McpServer:
    """How to start or reach a server. The fields that may hold secrets are left out of its repr."""

    name: str
    kind: str  # This is "stdio", "http" or "sse".
    call_seconds: float
    argv: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path = field(default=Path(), repr=False)
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


def resolve(
    name: str, entry: Mapping[str, Any], env: Mapping[str, str], redactor: Redactor, project: Path
) -> McpServer:
    """Return the server that an entry describes, or raise RunnerError with all that is wrong with it.

    The secrets that the entry takes from the environment are added to the redactor. `project` is the folder
    that will hold the server's copy of the repository.
    """
    _raise_problems(name, [message for _, message in entry_errors(entry)])
    reader = _EntryReader(entry, {**env, **dict.fromkeys(PROJECT_VARIABLES, str(project))})
    kind = transport(entry)
    seconds = entry.get("timeout", _DEFAULT_CALL_SECONDS * 1000) / 1000
    if kind == "stdio":
        # The server gets the real HOME, since npx and uvx keep their downloads there.
        inherited = variables.basic(env) | {key: env[key] for key in ("HOME", "TMPDIR") if key in env}
        inherited |= Toolchains(env).variables()
        inherited |= network_settings.certificate_variables(env)
        inherited |= network_settings.proxy_variables(env)
        inherited["CLAUDE_PROJECT_DIR"] = str(project)
        cwd = project / reader.text("cwd")
        argv = (reader.text("command"), *reader.texts("args"))
        server = McpServer(name, kind, seconds, argv=argv, env=inherited | reader.mapping("env"), cwd=cwd)
    else:
        headers = {key: value.strip() for key, value in reader.mapping("headers").items()}
        server = McpServer(name, kind, seconds, url=reader.text("url").strip(), headers=headers)
        reader.problems += [
            f"the header {key} must be plain ASCII on one line; look for a pasted special character"
            for key, value in headers.items()
            if not (value.isascii() and value.isprintable())
        ]
        if not reader.problems and not server.url.lower().startswith(("http://", "https://")):
            reader.problems.append("`url` must start with https:// or http://")
    _raise_problems(name, reader.problems)
    secrets = secrets_among(
        reader.filled, url=server.url, headers=server.headers, argv=server.argv, env=server.env
    )
    for variable, secret in secrets:
        redactor.add(secret, variable, "given")
    return server


def _raise_problems(name: str, problems: list[str]) -> None:
    if problems:
        raise RunnerError(f".mcp.json: the server {name!r}: {'; '.join(dict.fromkeys(problems))}")


class _EntryReader:
    """Reads the values of a well-formed entry, and fills in their ${VARIABLES} as it goes."""

    def __init__(self, entry: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self.problems: list[str] = []
        self._entry = entry
        self._env = env
        self.filled: dict[str, str] = {}  # These variables were filled in, and may be secrets.

    def text(self, key: str) -> str:
        return self._expand(self._entry.get(key) or "")

    def texts(self, key: str) -> list[str]:
        return [self._expand(word) for word in self._entry.get(key) or ()]

    def mapping(self, key: str) -> dict[str, str]:
        return {name: self._expand(item) for name, item in (self._entry.get(key) or {}).items()}

    def _expand(self, value: str | float) -> str:
        return VARIABLE.sub(self._value, value) if isinstance(value, str) else str(value).lower()

    def _value(self, reference: re.Match[str]) -> str:
        name = reference[1]
        default = reference[2]
        value = self._env.get(name, "")
        if variables.holds_model_key(name, self._env):
            self.problems.append(
                f"{name} holds the model's key, which no server is given; use a key of its own"
            )
            return ""
        # Empty counts as unset: that is how GitHub Actions passes a secret that does not exist.
        if not value:
            if default is None:
                self.problems.append(
                    f"{name} is not set; {how_to_set(self._env)}, or write ${{{name}:-default}}"
                )
            return default or ""
        if name not in _NOT_SECRET:
            self.filled[name] = value
        return value
