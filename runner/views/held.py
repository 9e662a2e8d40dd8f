"""Describes exactly what a run that awaits approval would send."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from runner.ledger.writes import readable_fields
from runner.outbox.approvals import HeldRun


class Unsent(NamedTuple):
    """One write, call or post, with all that it holds."""

    kind: str  # This is "github", "call" or "post".
    target: str
    content: Mapping[str, Any]

    @property
    def title(self) -> str:
        verb = {"github": "Would write on GitHub:", "call": "Would call", "post": "Would post to"}[self.kind]
        return f"{verb} {self.target}"

    @property
    def text(self) -> str:
        """The content, whole. Further lines of a value are indented, so that none can pose as a field."""
        fields = (field for name, value in self.content.items() for field in _fields(name, value))
        return "\n".join(field.replace("\n", "\n  | ") for field in fields)


def _fields(name: str, value: Any) -> Iterator[str]:
    """Yield a field for each value inside this one, so that a file or a review comment reads as text."""
    if value and isinstance(value, Mapping):
        for key, item in value.items():
            yield from _fields(f"{name}.{key}", item)
    elif value and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _fields(f"{name}[{index}]", item)
    else:
        yield f"{name}: {value if isinstance(value, str) else json.dumps(value)}"


def unsent_of(held: HeldRun) -> list[Unsent]:
    """Return what an approval would send, in the order in which it would be sent."""
    unsent = [Unsent("github", write.target, readable_fields(write.fields)) for write in held.writes]
    unsent += [Unsent("call", call.target, call.arguments) for call in held.calls]
    if held.item:
        # The handler loads the channels, which no other view needs.
        from runner.outbox.post_handler import message_for

        for index, post in enumerate(held.item.posts):
            message = message_for(held.item, index)
            content = {
                **post.options,
                "title": message.title(),
                "message": message.markdown(with_title=False),
            }
            if held.item.attachments and not post.brief:
                content["attachments"] = [
                    {"path": file.path, "bytes": file.size, "blob": file.blob}
                    for file in held.item.attachments
                ]
            unsent.append(Unsent("post", post.channel, content))
    return unsent
