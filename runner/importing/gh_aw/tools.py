"""Carries over the tools for files, the shell, the web and the browser."""

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.network import ECOSYSTEMS
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.source import CannotCarry, SourceKey

# The original adds these to any list of commands.
_SAFE_COMMANDS = (
    *("echo", "printf", "ls", "pwd", "cat", "head", "tail", "grep", "wc", "sort", "uniq", "date", "yq"),
)
# It adds these too, if the workflow can change a pull request.
_GIT_COMMANDS = ("git rm", "git status")
_PLAYWRIGHT = "~/.local/bin/playwright-cli"
_INSTALL_PLAYWRIGHT = (
    f'npm install --global --prefix "$HOME/.local" @playwright/cli\n{_PLAYWRIGHT} install-browser chromium\n'
)
_USING_PLAYWRIGHT = (
    f"The browser, for `playwright-cli` and each `browser_…` tool, is `{_PLAYWRIGHT}` in Bash; see its "
    "`--help`, and open it with `--browser chromium`. Every process ends with its Bash call, so start a "
    "server and browse it in one call."
)
_HOW_TO_INSPECT = (
    "The agentic workflows are now routines, whose frontmatter has other keys. `ReadRoutines` replaces the "
    "`agentic-workflows` tool: `status` is its action `list`, `logs` is `runs`, `audit` is `run`, and "
    "`compile` is `check`. Its action `inspect` gives a routine's file and path."
)


def carry_tools(workflow: Workflow, draft: ImportDraft) -> None:
    tools = workflow.root.get("tools")
    draft.extend("tools", "Read", "Glob", "Grep")
    # The original gives the agent these two by default, but only inside its sandbox.
    is_sandboxed = _is_sandboxed(workflow.root.get("sandbox"), draft)
    with draft.attempt(tools.get("edit")):
        if tools.get("edit").is_on(default=is_sandboxed or _changes_code(draft)):
            draft.extend("tools", "Write", "Edit")
    bash = tools.get("bash")
    with draft.attempt(bash):
        if bash or is_sandboxed:
            draft.extend("tools", *_bash_tools(bash, workflow.engine, draft))
    for name, tool in (("web-fetch", "WebFetch"), ("web-search", "WebSearch")):
        key = tools.get(name)
        with draft.attempt(key):
            # With no list, WebFetch would reach every public host.
            if key.is_on() and tool == "WebFetch" and "network" not in draft.fields:
                raise CannotCarry(
                    key, "has no host that it may reach; list some in `network`, and add WebFetch"
                )
            if key.is_on():
                draft.extend("tools", tool)
    with draft.attempt(tools.get("agentic-workflows")):
        _carry_inspection(tools.get("agentic-workflows"), workflow, draft)
    with draft.attempt(tools.get("playwright")):
        _carry_playwright(tools.get("playwright"), draft)
    if not any(tool.startswith(("Bash", "WebFetch")) for tool in draft.fields["tools"]):
        draft.fields.pop("network", None)
    if draft.leave_unread(workflow.root.get("sandbox")):
        draft.fields["tools"] = [tool for tool in draft.fields["tools"] if tool in ("Read", "Glob", "Grep")]


def _changes_code(draft: ImportDraft) -> bool:
    return "propose" in draft.fields or "push" in draft.fields.get("github", {}).get("write", {})


def _is_sandboxed(key: SourceKey, draft: ImportDraft) -> bool:
    agent = key.get("agent") if key.is_mapping else key
    kind = agent.get("id", "type") if agent.is_mapping else agent
    if kind.value == "false":
        draft.leave(kind, "turns the sandbox off, and the routine keeps it; see `sandbox: none`")
        return False
    if kind.value in ("awf", "default", "srt"):
        draft.ignore(kind, "chooses that product's sandbox, and the runner has its own")
    return True


def _bash_tools(key: SourceKey, engine: str, draft: ImportDraft) -> list[str]:
    if not key or key.value == "true":
        key.settled = True
        return ["Bash"]
    if key.value in ("false", []):
        key.settled = True
        return []
    commands = key.texts()
    if "*" in commands or ":*" in commands:
        return ["Bash"]
    implied = [*_SAFE_COMMANDS, *(_GIT_COMMANDS if _changes_code(draft) else ())]
    patterns = [f"{command}:*" for command in implied]
    implied_starts = tuple(f"{command} " for command in implied)
    for command in commands:
        # Copilot takes a command as the start of a line, and Claude only does so for a program's bare name.
        takes_more = not command.endswith("*") and (engine == "copilot" or " " not in command)
        if command.removesuffix("*") not in implied and not command.startswith(implied_starts):
            patterns.append(f"{command}:*" if takes_more else command)
    return [f"Bash({pattern})" for pattern in patterns]


def _carry_inspection(key: SourceKey, workflow: Workflow, draft: ImportDraft) -> None:
    """Replace the tool that inspects the original's workflows with the one that inspects routines."""
    if not key.is_on():
        return
    permissions = workflow.root.peek("permissions")
    levels = (permissions.value, (permissions.peek("actions") or permissions.peek("all")).value)
    if not any(level in ("read-all", "write-all", "read", "write") for level in levels):
        raise CannotCarry(key, "reads no runs without `actions: read`; add that, or the tool ReadRoutines")
    draft.extend("tools", "ReadRoutines")
    draft.glossary.append(_HOW_TO_INSPECT)
    draft.note(key, "is now ReadRoutines, which sees the routines and no workflow that you have not imported")


def _carry_playwright(key: SourceKey, draft: ImportDraft) -> None:
    if not key.is_on():
        return
    draft.ignore(
        key.peek("mode"), "says how the agent reaches the browser, which is always through Bash here"
    )
    for stray in key.unread():
        raise CannotCarry(stray, "has no counterpart, so the browser is left out")
    if "Bash" not in draft.fields["tools"]:
        draft.extend("tools", f"Bash({_PLAYWRIGHT}:*)")
    draft.fields["setup"] = {
        "run": _INSTALL_PLAYWRIGHT,
        "network": ["node", *ECOSYSTEMS["playwright"]],
    }
    draft.glossary.append(_USING_PLAYWRIGHT)
    draft.note(key, "is now Playwright's command line, which `setup` installs with Chromium")
