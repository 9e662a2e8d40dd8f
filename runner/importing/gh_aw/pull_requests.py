"""Carries over the two writes that change code: opening a pull request, and pushing to one."""

from collections.abc import Sequence

from runner.importing.draft import ImportDraft
from runner.importing.gh_aw.write_options import Grant, carry_common_options, read_duration, set_options
from runner.importing.source import CannotCarry, SourceKey

_PROPOSE = ("propose",)
_PUSH = ("github", "write", "push")
_MAX_OPEN_PROPOSALS = 10
_POLICIES = ("request-review", "request_review", "blocked", "fallback-to-issue", "allowed")
# The original guards files of these names in any folder, as well as each hidden folder at the top.
_GUARDED_NAMES = (
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lockb"),
    *("bunfig.toml", "deno.json", "deno.jsonc", "deno.lock", "go.mod", "go.sum", "requirements.txt"),
    *("Pipfile", "Pipfile.lock", "pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "Gemfile"),
    *(
        "Gemfile.lock",
        "pom.xml",
        "build.gradle",
        "build.gradle.kts",
        "settings.gradle",
        "settings.gradle.kts",
    ),
    *("gradle.properties", "mix.exs", "mix.lock", "stack.yaml", "stack.yaml.lock", "global.json"),
    *("NuGet.Config", "Directory.Packages.props", "CODEOWNERS", "DESIGN.md", "GEMINI.md"),
)
_GUARDED_AT_TOP = ("README.md", "CONTRIBUTING.md", "SECURITY.md", "CODE_OF_CONDUCT.md", ".*/**")
_NAMES_IN_ONE_GLOB = 6
_HOW_TO_PROPOSE = (
    "To open a pull request (`create_pull_request`), leave your changes in the checkout, and give `Finish` "
    "its title in `title` and its body in `response`. Make no branch, commit or push. The checkout has "
    "your open pull requests, and new changes are added to them."
)
_HOW_TO_PUSH = (
    "To push to the pull request (`push_to_pull_request_branch`), leave your changes in the checkout, and "
    "use the `GitHub` tool's action `push`. Make no commit yourself."
)


def carry_proposal(key: SourceKey, draft: ImportDraft) -> None:
    with draft.attempt(key, _PROPOSE):
        if not key.is_on():
            return
        proposal: Grant = {}
        carry_common_options(key, proposal, draft, has_target=False)
        names = {"title-prefix": "title_prefix", "labels": "labels", "reviewers": "reviewers"}
        set_options(key, names | {"allowed-files": "paths"}, proposal)
        if key.get("draft").flag(default=True):
            proposal["draft"] = True
        limit = key.get("max").number() or 1
        if limit > 1:
            proposal["max"] = min(limit, _MAX_OPEN_PROPOSALS)
        proposal |= read_duration(key.get("expires"))
        _read_if_no_changes(key, draft)
        if key.get("fallback-as-issue").flag():
            draft.leave(key.get("fallback-as-issue"), "opens an issue if GitHub refuses; a run is then amber")
        # By default the original opens the pull request whatever it changes, for a person to review.
        policy, guarded = _guarded_files(key, "request-review", draft)
        # GitHub refuses the original's push of a workflow file, and by default that becomes an issue too.
        opens_issue = policy.startswith("request") and key.get("fallback-as-issue").flag(default=True)
        if policy == "fallback-to-issue" or opens_issue:
            proposal["fallback"] = "issue"
        excepted = [*([] if policy.startswith("request") else guarded), *key.get("excluded-files").texts()]
        if excepted:
            proposal["except"] = excepted
        draft.fields["propose"] = proposal or True
        draft.glossary.append(_HOW_TO_PROPOSE)
        draft.leave_unread(key, _PROPOSE)


def carry_push(key: SourceKey, draft: ImportDraft) -> None:
    with draft.attempt(key, _PUSH):
        if not key.is_on():
            return
        push: Grant = {}
        carry_common_options(key, push, draft, has_target=True)
        set_options(key, {"title-prefix": "required_title_prefix", "labels": "required_labels"}, push)
        draft.ignore(key.peek("max"), "counts pushes, and a run makes all its changes in one")
        _read_if_no_changes(key, draft)
        policy, guarded = _guarded_files(key, "blocked", draft)
        if push.pop("target", None):
            _add_to_own_proposals(key, push, draft)
            return
        if "trigger" not in draft.fields:
            draft.ignore(key, "goes to the pull request that fired the run, and no event fires the routine")
            return
        if policy == "fallback-to-issue":
            draft.leave(
                key.get("protected-files"), "puts a guarded file's change in an issue; a push drops it"
            )
        excepted = [*guarded, *key.get("excluded-files").texts()]
        draft.section("github", "write")["push"] = push | ({"except": excepted} if excepted else {}) or True
        draft.glossary.append(_HOW_TO_PUSH)
        draft.leave_unread(key, _PUSH)


def _add_to_own_proposals(key: SourceKey, push: Grant, draft: ImportDraft) -> None:
    """Accept a push to any pull request only if it means the workflow's own, which `propose` adds to."""
    proposal = draft.fields.get("propose")
    prefix = proposal.get("title_prefix") if isinstance(proposal, dict) else None
    if not prefix or push != {"required_title_prefix": prefix}:
        raise CannotCarry(
            key.get("target"), "is any pull request; a run pushes to its own or to the trigger's"
        )
    if "except" not in draft.fields["propose"] and key.peek("protected-files").value != "allowed":
        draft.note(key, "is now part of `propose`, so it may change each file that a new pull request may")
    draft.glossary.append("That is also how you push to one (`push_to_pull_request_branch`).")


def _read_if_no_changes(key: SourceKey, draft: ImportDraft) -> None:
    option = key.get("if-no-changes")
    if option.text() == "error":
        draft.leave(
            option, "fails a run that asks for it with no change, and such a run just proposes nothing"
        )
    else:
        draft.ignore(option, "says whether an empty change is logged")


def _guarded_files(key: SourceKey, default: str, draft: ImportDraft) -> tuple[str, list[str]]:
    """Return the policy for the files that the original guards, and the globs of those files."""
    option = key.get("protected-files")
    policy = (option.get("policy") if option.is_mapping else option).choice(*_POLICIES) or default
    exempt = option.get("exclude").texts()
    if policy == "allowed":
        draft.leave(option, "lets it change .github/ and the agents' guidance, which no run may change")
        return policy, []
    if any(name not in (*_GUARDED_NAMES, *_GUARDED_AT_TOP, "CHANGELOG.md") for name in exempt):
        draft.leave(option.get("exclude"), "has a hidden folder or a guidance file, which stays guarded")
    names = [name for name in _GUARDED_NAMES if name not in exempt]
    groups = [names[start : start + _NAMES_IN_ONE_GLOB] for start in range(0, len(names), _NAMES_IN_ONE_GLOB)]
    return policy, [*map(_in_any_folder, groups), *(name for name in _GUARDED_AT_TOP if name not in exempt)]


def _in_any_folder(names: Sequence[str]) -> str:
    return f"**/{{{','.join(names)}}}" if names[1:] else f"**/{names[0]}"
