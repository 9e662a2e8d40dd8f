"""No import grants more than its source. Each test has a plain model of what the source allows."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.events.filters import first_failing
from runner.events.github_events import DEFAULT_ACTIONS, EVENTS, actions_wanted
from runner.events.trigger import read_trigger
from runner.github.write_table import WRITES
from runner.network.allow_list import AllowList
from tests.importing.test_every_key import KEYS, workflows
from tests.support.imports import convert

some = settings(max_examples=120)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workflows")


def lists_of(*values, min_size=1):
    return st.lists(st.sampled_from(values), min_size=min_size, max_size=3, unique=True)


def options(**choices):
    return st.fixed_dictionaries(
        {}, optional={name.replace("_", "-"): each for name, each in choices.items()}
    )


BRANCHES = lists_of("main", "v1/**", "v1/*", "!v1/old")
LABELS = lists_of("bug", "it's")
ON = st.fixed_dictionaries(
    {},
    optional={
        "issues": options(types=lists_of("opened", "edited", "labeled"), names=LABELS),
        "issue_comment": options(types=lists_of("created", "edited")),
        "pull_request": options(types=lists_of("opened", "closed"), draft=st.booleans(), branches=BRANCHES),
        "push": options(branches=BRANCHES, branches_ignore=BRANCHES, paths=lists_of("docs/**")),
    },
)


def events():
    for name in ("issues", "issue_comment", "pull_request", "push"):
        for action in EVENTS[name].split() or [None]:
            for branch in ("main", "v1/a", "v1/a/b", "v1/old", "other"):
                for label, draft in (("bug", True), ("other", False)):
                    payload = {"action": action, "label": {"name": label} if action == "labeled" else None}
                    if name == "push":
                        payload["ref"] = f"refs/heads/{branch}"
                    if name == "pull_request":
                        payload["pull_request"] = {"draft": draft, "base": {"ref": branch}}
                    yield name, branch, payload


def matches(patterns, branch):
    matched = False
    for pattern in patterns:
        glob = pattern.removeprefix("!")
        if fnmatchcase(branch, glob) and ("**" in glob or branch.count("/") == glob.count("/")):
            matched = not pattern.startswith("!")
    return matched


def source_fires(settings, name, branch, payload):
    return (
        payload["action"] in settings.get("types", DEFAULT_ACTIONS.get(name, [payload["action"]]))
        and (not payload["label"] or payload["label"]["name"] in settings.get("names", ["bug", "other"]))
        and ("draft" not in settings or payload["pull_request"]["draft"] == settings["draft"])
        and matches(settings.get("branches", ["**"]), branch)
        and not matches(settings.get("branches-ignore", []), branch)
        and "paths" not in settings  # None of these events changes the docs.
    )


@some
@given(on=ON)
def test_an_event_fires_the_routine_only_if_it_fired_the_workflow(folder, on):
    routine = convert(folder, {"on": on})
    written = routine.fields.get("trigger", {})
    names = written.get("github", [])
    trigger = read_trigger(written | {"github": [names] if isinstance(names, str) else names})
    assert not trigger.anyone
    for name, branch, payload in events():
        actions = name in trigger.github and (actions_wanted(trigger, name) or DEFAULT_ACTIONS.get(name))
        fires = name in trigger.github and not first_failing(trigger.filters, payload)
        fires = fires and (not actions or payload["action"] in actions)
        fires = fires and not (name in ("push", "pull_request") and trigger.paths)
        fired = name in on and source_fires(on[name], name, branch, payload)
        assert fired or not fires, (name, payload)
        # With nothing reported, it also misses no event.
        assert routine.left or fires == fired, (name, payload)


# Each of the original's writes can become these writes, and allows so many by default.
SOURCE_WRITES = {
    "add-comment": (["comment"], 1),
    "add-labels": (["add_labels"], 3),
    "remove-labels": (["remove_labels"], 3),
    "create-issue": (["create_issue"], 1),
    "close-issue": (["close_issue"], 1),
    "update-issue": (["update_issue", "close_issue", "reopen_issue"], 1),
    "hide-comment": (["hide_comment"], 5),
    "close-pull-request": (["close_pull_request"], 1),
    "create-pull-request-review-comment": (["review"], 10),
    "push-to-pull-request-branch": (["push"], 1),
}
WRITE_OPTIONS = options(
    max=st.sampled_from([1, 2, 40, "${{ inputs.max }}"]),
    target=st.sampled_from(["triggering", "*", 12]),
    allowed=lists_of("bug", "docs", min_size=0),
    required_title_prefix=st.just("[bot] "),
    status=st.none(),
)
LIMITS_WE_LACK = st.sampled_from(
    [{}, {}, {}, {"target-repo": "a/b"}, {"staged": True}, {"only-on-tuesday": True}]
)


@some
@given(name=st.sampled_from(sorted(SOURCE_WRITES)), given_options=WRITE_OPTIONS, lacking=LIMITS_WE_LACK)
def test_a_write_keeps_every_limit_or_is_left_out(folder, name, given_options, lacking):
    routine = convert(folder, {"on": "pull_request", "safe-outputs": {name: given_options | lacking}})
    own_names, default_max = SOURCE_WRITES[name]
    assert set(routine.writes) <= set(own_names)
    assert "propose" not in routine.fields
    if lacking or given_options.get("target") == 12:
        assert routine.left and not routine.writes
    for own_name, grant in routine.writes.items():
        grant = {} if grant is True else grant
        if own_name != "push":
            assert grant.get("max", WRITES[own_name].default_max) <= given_options.get("max", default_max)
        assert (grant.get("target") == "any") == (
            given_options.get("target") == "*" or name == "hide-comment"
        )
        assert grant.get("required_title_prefix") == given_options.get("required-title-prefix")
        if "allowed" in given_options:
            assert grant["allowed"] and set(grant["allowed"]) <= set(given_options["allowed"])
        assert own_name == own_names[0] or "status" in given_options


DOMAINS = ("example.com", "a.example.com", "*.b.example.com", "https://other.org", "github.com")
HOSTS = (
    *("example.com", "a.example.com", "x.a.example.com", "x.b.example.com", "badexample.com", "other.org"),
    *("github.com", "api.github.com", "crates.io", "pypi.org", "releases.astral.sh", "localhost"),
)
ECOSYSTEM_DOMAINS = {"rust": ["crates.io"], "python": ["pypi.org"], "github": ["github.com"]}


def reaches(entries, host, port):
    for entry in entries:
        scheme, _, name = entry.rpartition("://")
        for domain in ECOSYSTEM_DOMAINS.get(entry, [name.removeprefix("*.")]):
            if f".{host}".endswith(f".{domain}") and (not scheme or port == 443):
                return True
    return False


@some
@given(allowed=lists_of(*DOMAINS, *ECOSYSTEM_DOMAINS, "*"), blocked=lists_of(*DOMAINS, "rust", min_size=0))
def test_the_routine_reaches_no_host_that_the_workflow_could_not(folder, allowed, blocked):
    header = {
        "on": "daily",
        "network": {"allowed": allowed, "blocked": blocked},
        "tools": {"web-fetch": None},
    }
    routine = convert(folder, header)
    # With no list, WebFetch would reach every host.
    assert ("WebFetch" in routine.fields["tools"]) == ("network" in routine.fields)
    ours = AllowList.parse(routine.fields.get("network", []))
    for host in HOSTS:
        for port in (80, 443):
            could = reaches([*allowed, "github.com"], host, port) and not reaches(blocked, host, port)
            assert could or not ours.allows(host, port), (host, port)


AREAS = {
    "issues": ("issues", "issues"),
    "pulls": ("pull_requests", "pull-requests"),
    "actions": ("actions", "actions"),
    "discussions": ("discussions", "discussions"),
    "code": ("repos", "contents"),
    "releases": ("repos", "contents"),
}


@some
@given(
    toolsets=lists_of("issues", "pull_requests", "actions", "discussions", "repos", "labels"),
    scopes=lists_of("issues", "pull-requests", "actions", "discussions", "contents", min_size=0),
    more=options(
        min_integrity=st.sampled_from(["none", "approved", "merged"]), allowed=lists_of("get_issue")
    ),
)
def test_the_agent_reads_only_what_both_its_tools_and_its_token_could(folder, toolsets, scopes, more):
    tools = {"github": {"toolsets": toolsets, **more}}
    routine = convert(folder, {"on": "daily", "permissions": dict.fromkeys(scopes, "read"), "tools": tools})
    github = routine.fields.get("github", {})
    for area in github.get("read", []):
        assert AREAS[area][0] in toolsets and AREAS[area][1] in scopes
        assert "allowed" not in more and more.get("min-integrity") != "merged"
        assert github.get("from") == "members" or more.get("min-integrity") == "none"


@pytest.mark.parametrize(
    "limit",
    [
        {"on": {"stop-after": "+7d"}},
        {"on": {"manual-approval": "production"}},
        {"on": {"cooldown": "4h"}},
        {"on": {"steps": [{"uses": "actions/github-script@v9"}]}},
        {"on": {"skip-if-match": {"query": "is:open", "scope": "none"}}},
        {"if": "github.run_attempt > 1"},
        {"if": "needs.pre_activation.outputs.absent_result == 'success'"},
        {"rate-limit": {"max": 1}},
        {"environment": "production"},
        {"imports": ["absent.md"]},
    ],
    ids=str,
)
def test_nothing_fires_a_routine_whose_condition_was_left_behind(folder, limit):
    on = {"issues": None, "schedule": "daily"} | limit.get("on", {})
    routine = convert(folder, {"permissions": "read-all", **limit, "on": on})
    assert routine.left and not routine.fields.keys() & {"schedule", "trigger"}


@pytest.mark.parametrize(
    ("header", "unrestricted"),
    [
        ({}, True),
        ({"tools": {"bash": ["*"]}}, True),
        ({"tools": {"bash": None}}, False),
        ({"tools": {"bash": False}}, False),
        ({"tools": {"bash": []}}, False),
        ({"tools": {"bash": ["make test"]}}, False),
        ({"tools": {"bash": {"allowed": ["ls"]}}}, False),
        ({"tools": {"bash": ["ls"], "playwright": None}}, False),
        ({"sandbox": {"agent": False}}, False),
        ({"sandbox": {"config": {"filesystem": {"denyRead": ["docs"]}}}}, False),
    ],
    ids=str,
)
def test_bash_is_whole_only_if_it_was(folder, header, unrestricted):
    routine = convert(folder, {"on": "daily", **header})
    assert ("Bash" in routine.fields["tools"]) == unrestricted
    assert routine.fields["outputs"] == [] and "sandbox" not in routine.fields


JUNK = st.recursive(
    st.none() | st.sampled_from(["", "x", "0", "*", "${{", "${{ vars.A || (b }}", "a\nb: c", "../x", "é\0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "run", "max"]), inner),
    max_leaves=3,
)


@settings(max_examples=300)
@given(key=st.sampled_from(KEYS), value=JUNK)
def test_no_value_of_the_wrong_kind_crashes_the_import(folder, key, value):
    assert convert(folder, workflows(key, value)[1]).body.startswith("Do the work.")
