"""This is the one list of the writes that a routine can be granted under `github.write`.

The schema, the plan, the workflows and the run all read it. It holds only facts, so that `routine validate`
does not have to import the writes themselves.

To add a write, add a row to WRITES, and put a `WriteAction` of that name in its module's `ACTIONS`.
"""

from typing import Any, Literal, NamedTuple

from runner.github.periods import PERIOD_SCHEMA

MAX_WRITES = 1000  # A run may stage this many in all.

# A write goes to an existing item of this kind. GitHub's API counts a pull request as an issue too.
ItemKind = Literal["issue or pull request", "issue", "pull request", "discussion"]


class WriteFacts(NamedTuple):
    """What the rest of the runner must know about a write without loading it."""

    name: str
    # This module of runner.github.writes checks and makes the write.
    module: str
    # A workflow needs these permissions to write.
    scopes: tuple[str, ...]
    # This is None if the write goes to no existing item. It then has no `target`.
    item: ItemKind | None
    # Its grant takes these keys, besides `max` and `target`.
    options: tuple[str, ...] = ()
    default_max: int = 1
    counts: str = "times"  # This is what `max` counts.
    # If this is true, the write looks at GitHub before a repeat, and so happens exactly once.
    can_be_looked_for: bool = True
    # If there are any of these, `allowed` chooses among them, and not among names on GitHub.
    choices: tuple[str, ...] = ()


_EITHER = ("issues", "pull-requests")
_PULLS = ("pull-requests",)
_TEXTS = ("title", "body")
_LABEL_OPTIONS = ("allowed", "blocked")

WRITES = {
    facts.name: facts
    for facts in (
        WriteFacts(
            "comment", "comments", _EITHER, "issue or pull request", ("replace", "hide_older", "discussions")
        ),
        WriteFacts(
            "hide_comment",
            "hiding",
            _EITHER,
            "issue or pull request",
            ("allowed",),
            choices=("spam", "abuse", "off_topic", "outdated", "duplicate", "resolved"),
        ),
        WriteFacts("add_labels", "labels", _EITHER, "issue or pull request", _LABEL_OPTIONS, 3, "labels"),
        WriteFacts("remove_labels", "labels", _EITHER, "issue or pull request", _LABEL_OPTIONS, 3, "labels"),
        WriteFacts("assign", "assignees", _EITHER, "issue or pull request", ("allowed",), 1, "people"),
        WriteFacts(
            "create_issue",
            "issues",
            ("issues",),
            None,
            ("title_prefix", "labels", "assignees", "group", "close_older", "close_after"),
        ),
        WriteFacts("update_issue", "edits", ("issues",), "issue", ("allowed",), choices=_TEXTS),
        WriteFacts(
            "close_issue",
            "edits",
            ("issues",),
            "issue",
            ("allowed",),
            choices=("completed", "not_planned", "duplicate"),
        ),
        WriteFacts("reopen_issue", "edits", ("issues",), "issue"),
        WriteFacts("set_issue_type", "issue_types", ("issues",), "issue", ("allowed",)),
        WriteFacts("link_sub_issue", "sub_issues", ("issues",), None),
        WriteFacts(
            "review",
            "reviews",
            _PULLS,
            "pull request",
            ("allowed",),
            10,
            "review comments",
            choices=("request_changes",),
        ),
        WriteFacts("reply_to_review", "reviews", _PULLS, "pull request"),
        # GitHub lets a token resolve a thread only if it may push too.
        WriteFacts("resolve_thread", "threads", (*_PULLS, "contents"), "pull request"),
        WriteFacts("push", "pushes", ("contents",), "pull request", ("except",)),
        WriteFacts("update_pull_request", "edits", _PULLS, "pull request", ("allowed",), choices=_TEXTS),
        WriteFacts("close_pull_request", "edits", _PULLS, "pull request"),
        WriteFacts(
            "create_discussion",
            "discussions",
            ("discussions",),
            None,
            ("title_prefix", "category", "close_older", "close_after"),
        ),
        WriteFacts("close_discussion", "discussions", ("discussions",), "discussion"),
        WriteFacts(
            "dispatch_workflow", "workflows", ("actions",), None, ("allowed",), can_be_looked_for=False
        ),
        WriteFacts("upload_file", "uploads", ("contents",), None, ("allowed",), 10, "files"),
        WriteFacts("report_alerts", "alerts", ("security-events",), None, ("tool",), 100, "alerts"),
    )
}
# The runner stages this write itself, for `close_after`, so no routine can be granted it.
EXPIRE = WriteFacts("expire", "expiry", (), None)
# The same goes for this one, which is for `trigger.lock`.
UNLOCK = WriteFacts("unlock", "locks", (), None)
ALL_WRITES = {**WRITES, EXPIRE.name: EXPIRE, UNLOCK.name: UNLOCK}

_ITEM_OPTIONS = ("target", "required_title_prefix", "required_labels")
_NAMES = {
    "type": ["array", "string"],
    "items": {"type": "string", "minLength": 1, "maxLength": 200},
    "maxItems": 1000,
    "x-commas": True,
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "target": {
        "description": "Which items it may go to: only the one that fired the run, or any.",
        "type": "string",
        "enum": ["trigger", "any"],
    },
    "allowed": {"description": "The only names that it may use. * stands for any text.", **_NAMES},
    "blocked": {"description": "Names that it may not use, whatever `allowed` says.", **_NAMES},
    "required_title_prefix": {
        "description": "It may go only to items whose title starts with this.",
        "type": "string",
        "maxLength": 100,
    },
    "required_labels": {"description": "It may go only to items that have all these labels.", **_NAMES},
    "hide_older": {"description": "Collapse the routine's earlier comments on the item.", "type": "boolean"},
    "discussions": {"description": "It may comment on discussions too.", "type": "boolean"},
    "assignees": {
        "description": "Who each new issue is assigned to. copilot is GitHub's agent.",
        **_NAMES,
        "maxItems": 10,
    },
    "group": {
        "description": "Make each new issue a sub-issue of one that the routine keeps.",
        "type": "boolean",
    },
    "except": {
        **_NAMES,
        "description": "Globs of the files that it may not change.",
        "items": {"type": "string", "minLength": 1},
    },
    "close_after": PERIOD_SCHEMA,
    "tool": {
        "description": "The name under which GitHub lists the alerts.",
        "type": "string",
        "minLength": 1,
        "maxLength": 100,
    },
    "labels": {"description": "Labels that each new issue gets.", **_NAMES},
    "replace": {"description": "Edit the routine's earlier comment, if there is one.", "type": "boolean"},
    "title_prefix": {"description": "Text put before each title.", "type": "string", "maxLength": 100},
    "close_older": {"description": "Close those that the routine's earlier runs opened.", "type": "boolean"},
    "category": {"description": "The discussion's category.", "type": "string", "minLength": 1},
}


def write_schemas() -> dict[str, Any]:
    """Return the JSON Schema of each key of `github.write`."""
    return {name: _grant_schema(facts) for name, facts in WRITES.items()}


def _grant_schema(facts: WriteFacts) -> dict[str, Any]:
    limit = {
        "description": f"The most that one run may do, in {facts.counts}.",
        "type": "integer",
        "minimum": 1,
        "maximum": MAX_WRITES,
        "default": facts.default_max,
    }
    keys = (*_ITEM_OPTIONS, *facts.options) if facts.item else facts.options
    options = {key: _OPTIONS[key] for key in keys}
    if facts.choices:
        items = {"type": "string", "enum": list(facts.choices)}
        options["allowed"] = {**_NAMES, "description": "The only ones that it may use.", "items": items}
    return {
        "description": "true, or the limits of this write.",
        "type": ["object", "boolean"],
        "properties": {"max": limit, **options},
        "additionalProperties": False,
    }
