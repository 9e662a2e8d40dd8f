"""Carries over a workflow's checks and steps, as `gate`, `setup` and `actions.steps`.

A step goes into `setup`, which is sandboxed, unless it needs what only the gate has: `gh`, or the event.
"""

import re
import shlex
from collections.abc import Sequence

from runner.importing.draft import FIRING, ImportDraft
from runner.importing.gh_aw.action_steps import carry_action_step, carry_runtimes, needs_the_machine
from runner.importing.gh_aw.folders import SCRATCH
from runner.importing.gh_aw.step_script import StepScript, convert_step, require_reads
from runner.importing.gh_aw.workflow import Workflow
from runner.importing.source import CannotCarry, SourceKey
from runner.network.presets import REGISTRIES

# The original's steps reach every host. A script with none of these needs only the package registries.
_DOWNLOAD = re.compile(r"\b(?:curl|wget|git (?:clone|fetch))\b|https?://")
_CLONE_WIKI = re.compile(
    r'gh repo clone "?(?:\$\{?GITHUB_REPOSITORY\}?|\$\{\{ *github\.repository *\}\})\.wiki"? +(?=[\w"/.])'
)
_PIP = re.compile(r"\bpip3? install\b")
_GO_ON = 'echo "Nothing holds this run back."'


def carry_steps(workflow: Workflow, checks: Sequence[str], draft: ImportDraft) -> None:
    """Set the scripts. `checks` are the ids of the steps under `on` whose success `if` asks for."""
    on = workflow.root.get("on")
    gate = [*_search_checks(on, draft), *_step_checks(on.get("steps"), checks, draft)]
    carry_runtimes(workflow, draft)
    steps = []
    for key in workflow.root.get("steps").items():
        with draft.attempt(key):
            if key.peek("uses") or needs_the_machine(key):
                carry_action_step(key, workflow, draft)
            else:
                _copy_wiki(key.peek("run"), workflow.repository, draft)
                steps.append(_whole_step(key, draft))
    # The gate runs before `setup`, so it takes every step up to the last one that needs it.
    split = max((index + 1 for index, step in enumerate(steps) if step.needs_gate), default=0)
    github_tool = workflow.root.peek("tools").peek("github")
    in_gate = []
    for step in steps[:split]:
        with draft.attempt(step.key):
            if step.uses_github and github_tool.peek("min-integrity").value not in (None, "none"):
                raise CannotCarry(
                    step.key, "sees only trusted text on GitHub there, and the gate sees it all"
                )
            _admit_to_gate(step, draft)
            in_gate.append(step)
            draft.note(
                step.key, "is now in `gate`, which runs outside the sandbox; read it before you run it"
            )
    if in_gate:
        gate.append(_script(in_gate, redirect=" >&2"))
    if gate:
        draft.fields["gate"] = "\n".join([*gate, _GO_ON, ""])
    if steps[split:]:
        _add_setup(steps[split:], draft)
    # GitHub's own machines let pip install beside the system's Python, in a file that the sandbox hides.
    if any(_PIP.search(text) for text in (workflow.text, *(step.text for step in steps))):
        draft.section("env").setdefault("PIP_BREAK_SYSTEM_PACKAGES", "1")


def _copy_wiki(run: SourceKey, repository: str, draft: ImportDraft) -> None:
    """Rewrite a clone of the repository's own wiki, which needs the token, as a copy of a fetched one."""
    if repository and isinstance(run.value, str) and _CLONE_WIKI.search(run.value):
        draft.extend("repositories", f"{repository}.wiki")
        folder = shlex.quote(f".repositories/{repository.rpartition('/')[2]}.wiki")
        run.value = _CLONE_WIKI.sub(lambda _: f"cp -r --no-preserve=mode {folder} ", run.value)


def _whole_step(key: SourceKey, draft: ImportDraft) -> StepScript:
    step = convert_step(key, draft)
    for stray in key.unread():
        raise CannotCarry(stray, "has no counterpart in a script, so the step is left out")
    return step


def _admit_to_gate(step: StepScript, draft: ImportDraft) -> None:
    if step.secrets:
        raise CannotCarry(step.key, f"needs {step.secrets[0]} in the gate, whose secrets Bash would get too")
    if step.uses_github:
        require_reads(step.key, draft, None)
        draft.section("github")["gate"] = True


def _search_checks(on: SourceKey, draft: ImportDraft) -> list[str]:
    lines = []
    for name, limit, comparison in (("skip-if-match", "max", "-lt"), ("skip-if-no-match", "min", "-ge")):
        key = on.get(name)
        with draft.attempt(key, *FIRING):
            query = (key.get("query") if key.is_mapping else key).text()
            if not query:
                continue
            require_reads(key, draft, "pulls" if re.search(r"\b(?:is|type):pr\b", query) else "issues")
            draft.section("github")["gate"] = True
            search = f'-f q="repo:$GITHUB_REPOSITORY "{shlex.quote(query)}'
            lines.append(f"found=$(gh api -X GET search/issues {search} --jq .total_count) || exit")
            lines.append(f'[ "$found" {comparison} {key.get(limit).number() or 1} ] || exit 0')
    return lines


def _step_checks(steps: SourceKey, checks: Sequence[str], draft: ImportDraft) -> list[str]:
    """Return lines that end the run as idle if one of the steps fails, as the original skips its agent."""
    lines = []
    for key in steps.items():
        with draft.attempt(key, *FIRING):
            if key.peek("uses"):
                raise CannotCarry(
                    key.get("uses"), "is an action, and the gate is a script; rewrite it as one"
                )
            step = _whole_step(key, draft)
            _admit_to_gate(step, draft)
            # In front of ||, bash would ignore the step's `set -e`.
            lines += [_in_subshell(step, " >/dev/null"), "[ $? -eq 0 ] || exit 0"]
    for name in set(checks) - {key.peek("id").value for key in steps.children()}:
        draft.leave(steps, f"has no step {name}, whose success `if` asks for", *FIRING)
    return lines


def _in_subshell(step: StepScript, redirect: str) -> str:
    name = step.key.peek("name").value
    title = f"# {' '.join(name.split())}\n" if isinstance(name, str) else ""
    return f"{title}(\n{step.text}\n){redirect}"


def _script(steps: Sequence[StepScript], redirect: str = "") -> str:
    """Join steps. Each has a subshell, so that its `exit`, `cd` and variables do not reach the next."""
    # The original has these folders before any step runs.
    folders = [f"mkdir -p {SCRATCH}/agent"] if any(SCRATCH in step.text for step in steps) else []
    return "\n".join(["set -e", *folders, *(_in_subshell(step, redirect) for step in steps)])


def _add_setup(steps: Sequence[StepScript], draft: ImportDraft) -> None:
    setup = draft.section("setup")
    script = _script(steps)
    setup["run"] = f"{script}\n{setup.get('run', '')}"
    if _DOWNLOAD.search(script):
        setup["network"] = True
    elif "network" in setup:
        setup["network"] = list(dict.fromkeys([*REGISTRIES, *setup["network"]]))
    secrets = list(dict.fromkeys(name for step in steps for name in step.secrets))
    if secrets:
        setup["secrets"] = secrets
