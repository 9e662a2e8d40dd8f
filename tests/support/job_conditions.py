"""Evaluates a job's `if:` and its matrix as GitHub's reference for expressions describes it.

Text is compared without regard to letter case, and a missing property is null.
"""

import json
import re

from runner.events.paths import MISSING, look_up

_TOKEN = re.compile(r"\s*(?:'((?:[^']|'')*)'|((?:github|inputs|matrix)\.[\w.]+)|(\|\||&&|==|!=|[(),]|\w+))")


class _Text(str):
    def __eq__(self, other):
        return isinstance(other, str) and self.lower() == other.lower()

    def __ne__(self, other):
        return not self == other

    __hash__ = None


def _value(value):
    return _Text(value) if isinstance(value, str) else None if value is MISSING else value


_FUNCTIONS = {
    "startsWith": lambda text, start: (text or "").lower().startswith(start.lower()),
    "contains": lambda items, item: item in items,
    "format": lambda text, *values: text.format(*values),
    "toJSON": json.dumps,
    "fromJSON": lambda text: _value(json.loads(text)),
}


def starts_job(job, event, payload, repository):
    context = {"github": {"event_name": event, "event": payload, "repository": repository}}
    return "if" not in job or bool(evaluate(job["if"], context))


def evaluate(expression, context):
    values = []

    def translate(token):
        text, path, other = token.groups()
        if other:
            return {"||": " or ", "&&": " and "}.get(other, other)
        values.append(_value(look_up(path, context) if path else text.replace("''", "'")))
        return f"values[{len(values) - 1}]"

    assert not _TOKEN.sub("", expression), f"{expression} has syntax that this stand-in does not know"
    return eval(_TOKEN.sub(translate, expression), {"__builtins__": {}, "values": values, **_FUNCTIONS})
