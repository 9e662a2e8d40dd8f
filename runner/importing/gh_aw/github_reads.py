"""Carries over what the agent may read on GitHub: the areas that both its toolsets and its token open."""

from runner.importing.draft import ImportDraft
from runner.importing.source import CannotCarry, SourceKey

_READ = ("github", "read")
# The original's token needs this permission for each area.
_PERMISSIONS = {
    "issues": "issues",
    "pulls": "pull-requests",
    "code": "contents",
    "releases": "contents",
    "actions": "actions",
    "discussions": "discussions",
    "security": "security-events",
    "dependabot": "vulnerability-alerts",
}
_DEFAULT_AREAS = ("issues", "pulls", "code", "releases")
_TOOLSETS = {
    "all": tuple(_PERMISSIONS),
    "default": _DEFAULT_AREAS,
    "action-friendly": _DEFAULT_AREAS,
    "repos": ("code", "releases"),
    "issues": ("issues",),
    "pull_requests": ("pulls",),
    "actions": ("actions",),
    "discussions": ("discussions",),
    "code_security": ("security",),
    "dependabot": ("dependabot",),
    "context": (),  # This tells the agent where it runs, as a run's prompt does.
}
# An area has each of these toolsets and more, so one is carried over only beside that area.
_PARTS_OF_AREAS = {"labels": "issues", "security_advisories": "security"}


def carry_github_reads(root: SourceKey, draft: ImportDraft) -> None:
    permissions = root.get("permissions")
    permitted: set[str] = set()
    with draft.attempt(permissions):
        permitted = _permitted_areas(permissions, draft)
    key = root.get("tools").get("github")
    with draft.attempt(key, _READ):
        if not key.is_on(default=True):
            return
        toolsets = key.get("toolsets", "toolset")
        offered = _offered_areas(toolsets, draft)
        names_permission = permissions.is_mapping and permissions.peek(_PERMISSIONS["dependabot"])
        if not (names_permission or "dependabot" in toolsets.texts()):
            offered.discard("dependabot")  # As with `read: true`, this area must be asked for by name.
        areas = [area for area in _PERMISSIONS if area in offered and area in permitted]
        if areas:
            draft.section("github")["read"] = areas
        if _reads_only_writers(key) and areas:
            draft.section("github")["from"] = "members"
        if not key.get("read-only").flag(default=True):
            draft.leave(
                key.get("read-only"), "lets the agent write directly; grant each write in `github.write`"
            )
        if key.peek("github-token"):
            carry_token(key.get("github-token"), draft)
        draft.leave_unread(key, _READ)


def carry_token(key: SourceKey, draft: ImportDraft) -> None:
    name = key.secret()
    if name != "GITHUB_TOKEN" and draft.section("github").setdefault("tokenEnv", name) != name:
        raise CannotCarry(key, "is a second token, and a routine has one for all that it does on GitHub")


def _permitted_areas(key: SourceKey, draft: ImportDraft) -> set[str]:
    if not key.is_mapping:
        level = key.choice("read-all", "write-all")
        if level == "write-all":
            draft.leave(key, "lets the agent write directly; grant each write in `github.write`")
        return set(_PERMISSIONS) if level in ("read-all", "write-all") else {"code", "releases"}
    levels = {}
    for scope in key.children():
        if scope.settled:
            continue
        levels[scope.name] = scope.choice("read", "write", "none")
        if levels[scope.name] == "write":
            draft.leave(scope, "lets the job write directly; grant each write in `github.write`")
        elif scope.name not in ("all", *_PERMISSIONS.values()):
            draft.ignore(scope, "opens nothing that the agent's tools read, beyond a pull request's checks")
    default = levels.get("all")
    return {area for area, scope in _PERMISSIONS.items() if levels.get(scope, default) in ("read", "write")}


def _offered_areas(key: SourceKey, draft: ImportDraft) -> set[str]:
    names = key.texts() or ["default"]
    areas = {area for name in names for area in _TOOLSETS.get(name, ())}
    missing = [name for name in names if name not in _TOOLSETS and _PARTS_OF_AREAS.get(name) not in areas]
    if missing:
        draft.leave(key, f"has {', '.join(missing)}, for which `github.read` has no area of the same size")
    return areas


def _reads_only_writers(key: SourceKey) -> bool:
    """Return whether outsiders' text is kept from the agent, as it is by default in a public repository."""
    integrity = key.get("min-integrity")
    level = integrity.text()
    if level not in ("", "none", "approved"):
        raise CannotCarry(integrity, f"is {level}, and a routine reads either writers' text or everyone's")
    # The newer key replaces `lockdown`, so it decides where a workflow has both.
    lockdown = key.get("lockdown").flag(default=True)
    return level == "approved" if level else lockdown
