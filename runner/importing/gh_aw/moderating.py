"""Carries over the keys under `on` for strangers' posts: roles to pass over, forks, and locking."""

from runner.importing.draft import ImportDraft
from runner.importing.source import CannotCarry, SourceKey

_ROLES = ("admin", "maintainer", "maintain", "write", "triage", "read")
_ON_A_FORK = (
    "On a fork's pull request the checkout has the default branch's files. Read the changes with the "
    "`GitHub` tool's action `diff`."
)


def carry_skipped_roles(key: SourceKey, draft: ImportDraft) -> None:
    roles = [item.choice(*_ROLES).replace("maintainer", "maintain") for item in key.items()]
    if roles:
        draft.section("trigger")["skip_roles"] = list(dict.fromkeys(roles))


def carry_locking(on: SourceKey, draft: ImportDraft) -> None:
    events = [name for name in ("issues", "issue_comment") if _fires_on(name, draft)]
    asking = []
    for key in (on.peek(name).get("lock-for-agent") for name in events):
        with draft.attempt(key):
            if key.flag():
                asking.append(key)
    if asking and len(asking) < len(events):
        draft.leave(asking[0], "locks the issue for only one of two events, and `trigger.lock` is for both")
    elif asking:
        draft.section("trigger")["lock"] = True


def carry_forks(root: SourceKey, draft: ImportDraft) -> None:
    """Let forks fire the routine if it can do its work from the diff, since it never gets a fork's files."""
    key = root.peek("on").peek("pull_request").get("forks")
    if not key or not _fires_on("pull_request", draft):
        return
    with draft.attempt(key):
        if key.is_mapping or key.texts() != ["*"]:
            raise CannotCarry(key, "admits only some forks, and `trigger.forks` admits them all")
        github = draft.fields.get("github", {})
        needs_files = root.peek("steps") or "propose" in draft.fields or "push" in github.get("write", {})
        if needs_files or "pulls" not in github.get("read", ()):
            raise CannotCarry(
                key, "needs a fork's files, which a run has only on a writer's command or label"
            )
        draft.section("trigger")["forks"] = True
        draft.glossary.append(_ON_A_FORK)
        draft.note(key, "now gives the agent a fork's diff, and never its files")


def _fires_on(event: str, draft: ImportDraft) -> bool:
    names = draft.fields.get("trigger", {}).get("github", [])
    return event in ([names] if isinstance(names, str) else names)
