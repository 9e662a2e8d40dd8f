"""Reads GitHub's `${{ }}` expressions, and writes each as the placeholders that have the same value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from runner.importing.source import EXPRESSION, SourceKey

TEXT_LITERAL = r"'(?:[^']|'')*+'"
MAX_BRACKETS = 50

_TOKEN = re.compile(rf"{TEXT_LITERAL}|\|\||&&|[()]")
_EVENT_VALUE = re.compile(r"github\.event\.(?!inputs\.)([\w-]+(?:\.[\w-]+|\[[0-9]+\])*)")
_INPUT = re.compile(r"(?:github\.event\.)?inputs\.([\w-]+)")
_CONTEXT_PATHS = {
    "github.actor": "sender.login",
    "github.triggering_actor": "sender.login",
    "github.repository": "repository.full_name",
    "github.repository_owner": "repository.owner.login",
}
_FIXED = {
    "github.repository": "{{repository}}",
    "github.server_url": "https://github.com",
    "github.workspace": ".",
    "github.run_id": "{{run_id}}",
    "github.run_number": "{{run_id}}",
}
_EVENT_TEXT = re.compile(r"(?:steps\.sanitized|needs\.activation)\.outputs\.(text|title|body)")
# An event has at most one of these, and a run that is given inputs has none.
_EXCLUSIVE = ("issue", "pull_request", "discussion", "inputs")
_ITEM_OF_EVENT = {"issues": "issue", "pull_request": "pull_request", "discussion": "discussion"}


def text_of(text_literal: str) -> str:
    return text_literal[1:-1].replace("''", "'")


def input_name(expression: str) -> str | None:
    match = _INPUT.fullmatch(expression)
    return match[1] if match else None


def event_path(expression: str) -> str | None:
    """Return the path in an event's payload that has the expression's value, if there is one."""
    match = _EVENT_VALUE.fullmatch(expression)
    return re.sub(r"\[([0-9]+)\]", r".\1", match[1]) if match else _CONTEXT_PATHS.get(expression)


def split_on(operator: str, expression: str) -> list[str]:
    """Split at each operator that is outside brackets and quotes. Brackets around a part are dropped."""
    expression = expression.strip()
    if expression.count("(") > MAX_BRACKETS:
        return [expression]
    parts = []
    start = 0
    depth = 0
    first_closing = None
    for token in _TOKEN.finditer(expression):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == ")" and depth == 0 and first_closing is None:
            first_closing = token.end()
        if token[0] == operator and depth == 0:
            parts.append(expression[start : token.start()])
            start = token.end()
    if parts:
        return [each for part in (*parts, expression[start:]) for each in split_on(operator, part)]
    if expression.startswith("(") and first_closing == len(expression):
        return split_on(operator, expression[1:-1])
    return [expression]


def with_variables(expression: str, variables: Mapping[str, str]) -> str:
    """Return the expression with the variables that the user gave worked out, as far as `||` allows."""
    kept = []
    for part in split_on("||", expression):
        value = variables.get(part.removeprefix("vars.").upper()) if part.startswith("vars.") else None
        if value is None:
            kept.append(part)
        elif value:
            kept.append("'" + value.replace("'", "''") + "'")
            break
    return " || ".join(kept) or "''"


def fill_known_values(root: SourceKey, variables: Mapping[str, str], title: str) -> None:
    """Put the user's variables and the workflow's name into every value of the frontmatter."""

    def fill(match: re.Match[str]) -> str:
        if match[1].strip() == "github.workflow":
            return title
        if "vars." not in match[1]:
            return match[0]
        expression = with_variables(match[1], variables)
        return text_of(expression) if re.fullmatch(TEXT_LITERAL, expression) else f"${{{{ {expression} }}}}"

    for key in root.walk():
        if isinstance(key.value, str):
            key.value = EXPRESSION.sub(fill, key.value)


@dataclass(frozen=True)
class Placeholders:
    """Writes the expressions of a workflow with this title for a routine that has these fields."""

    title: str
    fields: Mapping[str, Any]
    env: SourceKey
    variables: Mapping[str, str]

    def write(self, expression: str) -> str | None:
        """Return the text that has the expression's value in a run, or None if there is none."""
        parts = [self._write_one(part) for part in split_on("||", with_variables(expression, self.variables))]
        if None in parts:
            return None
        texts = [part for part in parts if part]
        roots = [text.removeprefix("{{").partition(".")[0].replace("command", "issue") for text in texts]
        if len(set(roots)) == len(roots) and set(roots) <= set(_EXCLUSIVE) and self._inputs_are_empty(texts):
            return "".join(texts)
        return texts[0] + "".join(f" (or, if that is empty, {text})" for text in texts[1:])

    def _inputs_are_empty(self, texts: list[str]) -> bool:
        inputs = self.fields.get("inputs", {})
        with_default = [name for name, settings in inputs.items() if (settings or {}).get("default")]
        return not any(f"{{{{inputs.{name}}}}}" in texts for name in with_default)

    def _write_one(self, expression: str) -> str | None:
        if re.fullmatch(TEXT_LITERAL, expression):
            return text_of(expression)
        if expression in _FIXED:
            return _FIXED[expression]
        if expression == "github.workflow":
            return self.title
        if expression.startswith("env."):
            return self._env_value(expression.removeprefix("env."))
        name = input_name(expression)
        if name:
            return f"{{{{inputs.{name}}}}}" if name in self.fields.get("inputs", {}) else ""
        text = _EVENT_TEXT.fullmatch(expression)
        if text:
            return self._event_text(text[1])
        return self._event_value(expression)

    def _event_value(self, expression: str) -> str | None:
        path = event_path(expression)
        if path is None:
            return None
        if "trigger" in self.fields:
            return f"{{{{{path}}}}}"
        if path.startswith("repository."):
            return None
        # With no event, nobody in particular starts the run, and the event's other values are empty.
        return "github-actions" if path == "sender.login" else ""

    def _env_value(self, name: str) -> str | None:
        value = self.env.peek(name).value
        if not isinstance(value, str) or "env." in value:
            return None
        expression = EXPRESSION.fullmatch(value)
        if expression:
            return self.write(expression[1])
        return None if "${{" in value else value

    def _event_text(self, part: str) -> str | None:
        """Return the `title` or `body` of what fired the run, or both for `text`."""
        trigger = self.fields.get("trigger")
        if not trigger:
            return ""
        if "command" in trigger and part != "title":
            return "{{command.args}}"
        names = trigger.get("github") or list(_ITEM_OF_EVENT)
        events = [names] if isinstance(names, str) else names
        if part != "title" and any(event.endswith(("_comment", "_review")) for event in events):
            body = "{{review.body}}" if events == ["pull_request_review"] else "{{comment.body}}"
            return body if not set(events) & _ITEM_OF_EVENT.keys() else None
        items = [item for item in _ITEM_OF_EVENT.values() if any(event.startswith(item) for event in events)]
        fields = ("title", "body") if part == "text" else (part,)
        return " ".join("".join(f"{{{{{item}.{field}}}}}" for item in items) for field in fields).strip()
