"""Lists the keys that never need converting: those with no effect, and those known to have no counterpart.

In a path, * stands for any one name, and list positions are left out.
"""

from fnmatch import fnmatchcase

from runner.importing.draft import ImportDraft
from runner.importing.source import SourceKey

_DESCRIBES = "only describes the workflow to people and to its own tooling"
_COMPILER = "only steers that product's compiler"
_TRANSPORT = "says how the agent reaches its tools, and not what it may do"
_STORAGE = "says where that product stores the memory, which is a folder here"
_OWN_POSTS = "words a message of that product's own, which no run posts"
_NAMES_STEP = "only names the step"

NO_EFFECT = {
    **dict.fromkeys(("source", "redirect", "labels", "metadata", "emoji", "intent", "run-name"), _DESCRIBES),
    **dict.fromkeys(("strict", "private", "resources", "inlined-imports", "check-for-updates"), _COMPILER),
    **dict.fromkeys(("features.action-mode", "features.action-tag", "on.*.strategy"), _COMPILER),
    "tracker-id": "marks the workflow's posts, as the runner does with the routine's name",
    "features.copilot-requests": "says how Copilot is paid for, and a run does not use Copilot",
    "permissions.copilot-requests": "says how Copilot is paid for, and a run does not use Copilot",
    "on.permissions": "is the token of its checks; the gate has the routine's reads, or is reported",
    "engine.version": "pins that product's agent program, which a run does not use",
    "engine.user-agent": "names that product's agent program, which a run does not use",
    "engine.error_patterns": "marks lines in the log of that product's agent program",
    "network.firewall.version": "pins that product's firewall, and the runner has its own",
    "network.firewall.log-level": "sets what that product's firewall logs",
    "cache": "only saves time; `setup.cache` does that for a routine",
    **dict.fromkeys(("tools.cli-proxy", "tools.github.mode", "tools.github.version"), _TRANSPORT),
    "tools.grep": "asks for a tool that every import has",
    "mcp-servers.*.registry": _DESCRIBES,
    **dict.fromkeys(("tools.cache-memory.key", "tools.cache-memory.retention-days"), _STORAGE),
    **dict.fromkeys(("tools.repo-memory.branch-name", "tools.repo-memory.branch-prefix"), _STORAGE),
    "tools.repo-memory.create-orphan": _STORAGE,
    "safe-outputs.upload-asset.branch": "says where that product stores files, and a run has its own place",
    "safe-outputs.runs-on": "is the machine of a second job, and a run has only one",
    "safe-outputs.create-pull-request-review-comment.side": "is only a default for each comment",
    **dict.fromkeys(
        ("safe-outputs.messages.footer-install", "safe-outputs.messages.footer-workflow-recompile*"),
        _OWN_POSTS,
    ),
    **dict.fromkeys(
        ("safe-outputs.messages.staged-*", "safe-outputs.messages.detection-failure"), _OWN_POSTS
    ),
    **dict.fromkeys(("steps.name", "steps.id", "on.steps.name", "on.steps.id"), _NAMES_STEP),
}

_NO_SUCH_WRITE = "is a write that a routine cannot make"
_OTHER_JOB = "runs code in a job of its own, and a routine has only one; use `gate`, `setup` or `verify`"
# Each of these only adds to what a workflow does, so the rest of the import is safe without it.
NO_COUNTERPART = {
    "on.pull_request_target": "would give a stranger's pull request a job with secrets; use a command",
    "on.workflow_call": "lets other workflows call it; use `after`, or dispatch the routine's workflow",
    "jobs": _OTHER_JOB,
    "safe-outputs.jobs": _OTHER_JOB,
    "post-steps": "runs after the agent; put a check in `verify`",
    "safe-outputs.create-pull-request.auto-merge": "merges the pull request, which a routine never does",
    "safe-outputs.create-pull-request.allow-empty": "opens an empty pull request, which a routine never does",
    **dict.fromkeys(
        ("safe-inputs", "mcp-scripts"), "defines tools; make them scripts for Bash, or an MCP server"
    ),
    "tools.serena": "is a language server; define it in .mcp.json, and name it in `mcpServers`",
    "tools.playwright.version": "pins the browser's tools; pin them in `setup`",
    "safe-outputs.create-discussion.labels": "labels a discussion, which a routine cannot do",
    "safe-outputs.*.commit-title-suffix": "ends each commit's title, which the agent writes here",
    "safe-outputs.*.allowed-labels": "lets the agent choose labels, and a routine's are fixed",
    "safe-outputs.*.allowed-repos": "reaches other repositories; see `github.repos`, which opens every grant",
    **dict.fromkeys(
        (
            f"safe-outputs.{name}"
            for name in (
                *("add-reviewer", "assign-milestone", "assign-to-agent", "autofix-code-scanning-alert"),
                *("create-agent-*", "create-project*", "mark-pull-request-as-ready-for-review"),
                *("merge-pull-request", "unassign-from-user"),
                *("update-discussion", "update-project", "update-release"),
            )
        ),
        _NO_SUCH_WRITE,
    ),
}


def settle_listed_keys(key: SourceKey, draft: ImportDraft) -> None:
    """Deal with every key, from this one down, that one of the tables lists."""
    for child in key.children():
        no_effect = _reason(child.path, NO_EFFECT)
        no_counterpart = _reason(child.path, NO_COUNTERPART)
        if no_effect:
            draft.ignore(child, no_effect)
        elif no_counterpart and child.value == "false":
            draft.ignore(child, "is turned off")
        elif no_counterpart:
            draft.leave(child, no_counterpart)
        else:
            settle_listed_keys(child, draft)


def _reason(path: str, table: dict[str, str]) -> str | None:
    for pattern, reason in table.items():
        if pattern.count(".") == path.count(".") and fnmatchcase(path, pattern):
            return reason
    return None
