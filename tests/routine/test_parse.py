from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from runner.events.trigger import Trigger
from runner.git.tree import WorkTree
from runner.project import Project
from runner.routine.config import load_config
from runner.routine.model import Budget, Destination, Routine
from runner.routine.parse import parse_routine
from runner.routine.schemas import routine_schema
from tests.routine.conftest import BUDGET

TOKEN = "ghp" + "_" + "a1B2" * 9


def test_a_budget_and_an_instruction_are_enough(folder):
    folder.put()
    routine = folder.fleet().get("job")
    assert routine.budget == Budget(1.0, 2.0, 100, 1000, 4096, 10240)
    assert routine.tools == ("Read", "Write", "Edit", "Glob", "Grep")
    assert routine.outputs == ("reports/job/**",)
    assert (routine.model, routine.max_turns, routine.timezone) == ("claude-sonnet-5-6", 25, "UTC")
    assert (routine.overlap, routine.catch_up, routine.target) == ("queue_all", "latest", "new_chat")
    assert (routine.enabled, routine.sandboxed, routine.network, routine.propose) == (
        True,
        True,
        False,
        None,
    )
    assert (routine.timer, routine.trigger, routine.delivery) == (None, None, ())
    assert routine.body == "Write the report."


@pytest.mark.parametrize(
    ("fields", "attribute", "value"),
    [
        ("title: no", "title", "no"),
        ("title: 10:30", "title", "10:30"),
        ("name: 2024", "name", "2024"),
        ("verify: true", "verify", "true"),
        ("enabled: Off", "enabled", False),
        ("overlap: Queue-All", "overlap", "queue_all"),
        ("maxTurns: 010", "max_turns", 10),
        ("model: Opus", "model", "claude-opus-5-6"),
        ("tools: read, BASH, Read,", "tools", ("Read", "Bash")),
        ("tools: []", "tools", ()),
        ("sandbox: none", "sandboxed", False),
        ("schedule: Event-Triggered", "timer", None),
        ("quiet_response_regex: null", "quiet_response_regex", None),
        ("outputs: out/*.{md,csv}, notes/<name>.md", "outputs", ("out/*.{md,csv}", "notes/job.md")),
        ("expect: out/a.md", "outputs", ("reports/job/**", "out/a.md")),
        (
            "delivery: {channel: github-comment, issue: 7}",
            "delivery",
            (Destination("github-comment", {"issue": 7}),),
        ),
        (
            "delivery: [slack, {channel: email}, slack]",
            "delivery",
            (Destination("slack"), Destination("email")),
        ),
        ("trigger: {github: issues, filter: a == 1}", "trigger", Trigger(None, ("issues",), ("a == 1",))),
        ("trigger: {github: [push], from: anyone}", "trigger", Trigger(None, ("push",), (), anyone=True)),
        (
            "command: make\nbudget: {max_runtime_minutes: .5}",
            "budget",
            Budget(0.0, 0.5, 100, 1000, 4096, 10240),
        ),
        (
            "x: &b {max_cost_usd: 3}\nbudget: {<<: *b, max_runtime_minutes: 1}",
            "budget",
            Budget(3.0, 1.0, 100, 1000, 4096, 10240),
        ),
        ("content: mine\non: mine\nschedule_note: mine", "enabled", True),
    ],
)
def test_a_value_means_what_its_field_says(folder, fields, attribute, value):
    folder.put(fields)
    (routine,) = folder.fleet().routines.values()
    assert getattr(routine, attribute) == value


def test_at_is_read_in_the_routines_zone(folder):
    folder.put("at: 2030-07-01 09:00\ntimezone: Europe/London")
    assert folder.fleet().get("job").timer.at == datetime(2030, 7, 1, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    ("fields", "line", "words"),
    [
        ("shedule: daily", 2, "did you mean schedule?"),
        ("max_turns: 3", 2, "did you mean maxTurns?"),
        ("nmae: x", 2, "did you mean name?"),
        ("max_tool_calls: 3", 2, "put it inside budget"),
        ("cron_expression: x", 2, "`schedule`"),
        ("input_message: x", 2, "Markdown"),
        ("target_channel_ids: [1]", 2, "`delivery`"),
        ("trigger_type: x", 2, "`trigger`"),
        ("webhook_connector_id: x", 2, "`trigger.connector`"),
        ("routine_event_filter: x", 2, "`trigger.filter`"),
        ("status: active", 2, "`enabled`"),
        ("title: a\n\ntitle: b", 4, "given twice (first on line 2)"),
        ("budget:\n  max_cost_usd: 1\n  max_runtime_minutes: 1\n  tokens: 5", 5, "unknown key budget.tokens"),
        ("budget:\n  max_runtime_minutes: 1\n  max_cost_usd: 0", 4, "must be above 0"),
        ("budget: {max_cost_usd: .inf, max_runtime_minutes: 1}", 2, "plain number"),
        ("budget: {max_cost_usd: .nan, max_runtime_minutes: 1}", 2, "plain number"),
        ("budget: {max_cost_usd: 1e99, max_runtime_minutes: 1}", 2, "at most"),
        ("budget: {max_runtime_minutes: 1}", 2, "needs max_cost_usd"),
        ("budget: {max_cost_usd: 1}", 2, "needs max_runtime_minutes"),
        ("budget:", 2, "budget is missing"),
        ("budget: 5", 2, "must be a mapping"),
        ("enabled: maybe", 2, "true or false"),
        ("tools:", 2, "has no value"),
        ("title: 日本語の題\ndelivery: #general", 3, "starts a comment"),
        ("maxTurns: 2.5", 2, "whole number"),
        ("overlap: skp", 2, "did you mean skip?"),
        ("tools:\n  - Read\n  - Bsh", 4, "did you mean Bash?"),
        ("tools: Read, Workflow", 2, "opt-in"),
        (f"tools: mcp__{'_' * 200_000}!", 2, "200,008 characters"),
        (f"expect: {'a,' * 1001}", 2, "at most 1000"),
        ('gate: "a\\0b"', 2, "must be some text"),
        ("disabled: true", 2, "`enabled`"),
        ("title:\xa0Plan", 2, "no-break spaces"),
        ("name: a/b", 2, "letters, digits"),
        ("name: >\n  job", 2, "line break"),
        ('schedule: "0 0 30 2 *"', 2, "never"),
        ('schedule: "*/30 * * * *"', 2, "minIntervalMinutes"),
        ("schedule: */30 * * * *", 2, 'quote it: schedule: "*/30 * * * *"'),
        ("schedule: * * * * *", 2, "quote it"),
        ("schedule: @daily", 2, 'quote it: schedule: "@daily"'),
        ('schedule: "@daily"\nat: 2030-01-01 09:00', 3, "cannot both"),
        ("timezone: Mars/Olympus", 2, "Mars/Olympus"),
        ("title: a\ngate: echo Note: this", 3, "quote the value of gate"),
        ('title: "never closed', 2, "quotes"),
        ("tools: [Read,\ntitle: a", 2, "bracket"),
        ("trigger:\n\tgithub: push", 3, "tabs"),
        ("title: a\ncolor: a\x07", 3, "control character"),
        ('quiet_response_regex: "^\\d+"', 2, "single quotes"),
        ("title: {{event.title}}", 2, "quote"),
        ("title: !!python/object:os.system x", 2, "tag"),
        ("trigger: {filter: a == 1}", 2, "just one of `github`, `command` and `label`"),
        ("trigger: {github: push, actions: [x]}", 2, "unknown key trigger.actions"),
        ("trigger:\n  github: push\n  filter:\n    - a == 1\n    - a > 1", 6, "cannot read the filter"),
        ("delivery: {issue: 3}", 2, "needs channel"),
        ("trust_spec_parsing: true\ncommand: make", 2, "needs routine_id_env_key"),
        (f"description: use {TOKEN}", 2, "secret's value"),
        ("secrets: [ANTHROPIC_API_KEY]", 2, "model's key"),
        ("outputs: ['**/*.md']", 2, "protected"),
        ("expect: [.github/workflows/x.yml]", 2, "reaches .github/"),
        ("outputs: [a/../../b]", 2, "inside the repository"),
        ("outputs: [/etc/x]", 2, "inside the repository"),
        (f"outputs: ['{'{a,b}' * 9}']", 2, "alternatives"),
        (f"x: {'[' * 100_000}", 2, "nested over 32"),
        (f"x: &a {'[' * 20}{']' * 20}\ny: {'[' * 20}*a{']' * 20}", 3, "nested over 32"),
        (
            "a0: &a0 [x]\n" + "\n".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]" for n in range(12)),
            8,
            "expand",
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_error_names_its_line_and_breaks_the_routine(folder, fields, line, words):
    folder.put(fields)
    problem = folder.only_problem()
    assert (problem.severity, problem.line) == ("error", line)
    assert words in problem.message
    assert folder.fleet().broken == {"job": (problem,)}


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("Just do it.\n", 1, "frontmatter is missing"),
        ("", 1, "frontmatter is missing"),
        (f"\n---\n{BUDGET}\nDo it.\n", 2, "never closed"),
        ("---\n- a\n---\nDo it.\n", 2, "key: value"),
        ("---\n---\nDo it.\n", 1, "budget is missing"),
        (f"---\n{BUDGET}\n---\n\n", 4, "no instruction"),
        (f"\n\n---\n\n{BUDGET}\n---\n\nFirst.\nThen call the `Workflow` tool.\n", 9, "opt-in"),
        (f"---\n{BUDGET}\n---\nFirst.\n\nSend {TOKEN}.\n", 6, "secret's value"),
        (f"---\n{BUDGET}\n---\n-----BEGIN RSA PRIVATE" + " KEY-----\n" + "QUJD" * 16, 4, "secret's value"),
        (f"---\n{BUDGET}\n---\nCafé".encode("cp1252"), 4, "not UTF-8"),
        (f"---\n{BUDGET}\n---\n{'x' * 256 * 1024}", 1, "over 256 KB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_in_the_file_as_a_whole_is_named(folder, content, line, words):
    folder.write("routines/job.md", content)
    problem = folder.only_problem()
    assert (problem.severity, problem.line) == ("error", line)
    assert words in problem.message


def test_a_value_in_place_of_a_variables_name_is_never_echoed(folder):
    folder.put("routine_id_env_key: ID\nroutine_token_env_key: 9f8e7d6c5b4a\nsecrets: [DB_PASSWORD=hunter2]")
    messages = [problem.message for problem in folder.problems()]
    assert len(messages) == 2
    assert all("never its value" in one and "9f8e" not in one and "hunter2" not in one for one in messages)


def test_defaults_fill_in_what_the_file_leaves_out(folder):
    budget = {"max_cost_usd": 9, "max_runtime_minutes": 7}
    folder.configure(defaults={"budget": budget, "model": "haiku", "delivery": "slack", "schedule": "@daily"})
    folder.write("routines/bare.md", "---\n---\nDo it.")
    folder.put("budget: {max_cost_usd: 1}\ndelivery: null\nat: 2030-01-01 09:00", name="own")
    bare, own = map(folder.fleet().get, ("bare", "own"))
    assert (bare.budget, bare.model) == (Budget(9, 7, 100, 1000, 4096, 10240), "claude-haiku-5-5")
    assert (bare.delivery, bare.timer.cron) == ((Destination("slack"),), "0 0 * * *")
    assert (own.budget, own.delivery, own.timer.cron) == (Budget(1, 7, 100, 1000, 4096, 10240), (), None)


def test_the_floor_can_be_lowered(folder):
    folder.configure(minIntervalMinutes=30)
    folder.put('schedule: "*/30 * * * *"')
    assert folder.problems() == []


def test_the_fingerprint_follows_the_text_and_not_how_it_was_saved(folder):
    text = f"---\n{BUDGET}\n---\nDo it.\n"
    for name, content in {"a": text, "b": "\ufeff" + text.replace("\n", "\r\n"), "c": text + "More."}.items():
        folder.write(f"routines/{name}.md", content)
    a, b, c = (routine.fingerprint for routine in folder.fleet().routines.values())
    assert a == b != c


FIELDS = sorted(routine_schema()["properties"])
WORDS = st.sampled_from([*FIELDS, "channel", "github", "filter", "max_cost_usd", "slack", "Read", "@daily"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)
HEADERS = st.dictionaries(st.sampled_from(FIELDS), VALUES, min_size=1, max_size=5).map(yaml.safe_dump)
NOISE = st.text("ab:-[]{}&*!|>'\"#, \n\t?%@~\\é\x00\u2028", max_size=30)


@pytest.fixture(scope="module")
def default_config(tmp_path_factory):
    return load_config(WorkTree(tmp_path_factory.mktemp("empty")))


@given(HEADERS | NOISE)
def test_any_frontmatter_gives_a_bounded_routine_or_an_error(default_config, header):
    parsed = parse_routine("routines/job.md", f"---\n{BUDGET}\n{header}\n---\nGo.".encode(), default_config)
    assert all(problem.line >= 1 and problem.message for problem in parsed.report.problems)
    if not parsed.report.errors:
        assert parsed.routine.budget.max_runtime_minutes > 0
        assert parsed.routine.command or parsed.routine.budget.max_cost_usd > 0


def test_a_routine_has_exactly_the_attributes_that_its_class_declares(repo):
    repo.add_routine("job")
    assert (
        vars(Project.local(repo.path, repo.env).fleet.get("job")).keys()
        == Routine.__dataclass_fields__.keys()
    )
