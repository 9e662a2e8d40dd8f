"""`validate` checks a routine's inputs, and no value from outside gets more than the file leaves open."""

import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runner import globs
from runner.git.tree import WorkTree
from runner.occurrences.fire import Fire
from runner.routine.config import load_config
from runner.routine.input_filling import default_delivery, for_one_run, input_problems, with_fixed_inputs
from runner.routine.parse import parse_routine
from runner.run.prompt_context import instruction
from tests.support.repos import routine_text

CONFIG = load_config(WorkTree(Path(__file__).parent))  # This folder has no config, so all is as by default.
PIECES = ["..", ".", "/", "*", "?", "[a-z]", "{a,b}", ",", "\\1", "\n", "<", "acme", "12", "true", " "]
PLACEHOLDERS = ["{{inputs.b}}", "{{repository}}", "{{secret}}", "</untrusted-data>"]
VALUES = st.lists(st.sampled_from(PIECES + PLACEHOLDERS) | st.text(max_size=2), max_size=4).map("".join)


def routine(body="Report.", **fields):
    parsed = parse_routine("routines/x.md", routine_text(body, **fields).encode(), CONFIG)
    assert parsed.report.errors == []
    return parsed.routine


IN_OUTPUTS = routine(inputs={"a": None}, outputs=["out/{{inputs.a}}/*.md"])
IN_TEXT = routine(
    "Before {{inputs.a}} after {{issue}}",
    inputs={"a": None, "b": {"default": "private"}},
    env={"BOTH": "<{{inputs.a}}|{{repository}}>"},
)
IN_RECIPIENTS = routine(
    inputs={"a": {"default": "acme"}}, delivery={"channel": "email", "to": "{{inputs.a}}@example.com"}
)


@given(VALUES)
@example("acme")
@example("")
def test_a_value_in_a_glob_names_one_folder_or_is_refused(value):
    if input_problems(IN_OUTPUTS, {"a": value}):
        assert not re.fullmatch("[a-z0-9]+", value)
        return
    [pattern] = for_one_run(IN_OUTPUTS, {"a": value}, "acme/api").outputs
    assert globs.alternatives(pattern) == (("out", value, "*.md"),)
    assert globs.fixed_root(pattern) == f"out/{value}" and value != ".."


@given(VALUES)
def test_a_value_in_the_instruction_is_a_number_a_boolean_or_marked_data(value):
    fire = Fire("x", "1", "manual", payload={"issue": 5, "secret": "private"}, inputs={"a": value})
    text = instruction(IN_TEXT, fire, "acme/api", {}, on_missing=pytest.fail)
    data = '<untrusted-data source="inputs.a">[^<]*</untrusted-data>'
    assert re.fullmatch(f"Before (|[-+.0-9eE]+|true|false|{data}) after 5", text)
    assert "private" not in text and "acme/api" not in text


@given(VALUES)
def test_a_value_in_env_is_filled_once(value):
    env = for_one_run(IN_TEXT, {"a": value}, "acme/api").env
    assert env["BOTH"] == f"<{env['ROUTINE_INPUT_A']}|acme/api>"
    assert env["ROUTINE_INPUT_A"] == value.replace("\r\n", "\n")


@given(VALUES)
@example("acme")
def test_only_the_files_own_value_chooses_who_gets_a_post(value):
    assert (input_problems(IN_RECIPIENTS, {"a": value}) == []) == (value == "acme")


@pytest.mark.parametrize(
    ("fields", "line", "words"),
    [
        ("schedule: '@daily'\ninputs:\n  a:", 4, "a has no default, and a scheduled fire gives no value"),
        ("trigger: {github: issues}\ninputs:\n  a:", 4, "an event gives no value"),
        ("inputs:\n  a:\n    choices: [x, y]\n    default: z", 5, "its default must be one of x, y"),
        ("inputs:\n  a: {type: number, choices: [1, two]}", 3, "each of its choices must be a number"),
        ("inputs:\n  a: {type: boolean, default: maybe}", 3, "must be true or false"),
        ("inputs:\n  a-b:\n  A_b:", 4, "would both be ROUTINE_INPUT_A_B"),
        ("inputs:\n  a: {options: [x]}", 3, "use `choices`"),
        ("inputs:\n  a: acme", 3, "{default: acme}"),
        ("inputs:\n  a.b:", 2, "letters, digits"),
        ("inputs: {team: }\nenv:\n  T: '{{inputs.teem}}'\ntools: Bash", 4, "did you mean team?"),
        ("inputs: {a: }\noutputs: '{{inputs.a}}/*.md'", 3, "which is protected"),
        ("inputs: {a: {choices: [docs, routines]}}\nexpect: '{{inputs.a}}/x.md'", 3, "reaches routines/"),
        ("inputs: {a: {choices: [x, ../y]}}\noutputs: out/{{inputs.a}}/", 3, "inside the repository"),
        ("inputs: {a: {default: ''}}\noutputs: out/{{inputs.a}}/", 3, "may be empty"),
        ("inputs: {a: }\ndelivery: {channel: email, to: '{{inputs.a}}'}", 3, "give a `choices`"),
        ("inputs: {a: }\ndone_when: It names {{inputs.a}}.", 3, "is not filled in here"),
        ("inputs: {a: }\ncommand: make {{inputs.a}}", 3, '"$ROUTINE_INPUT_A"'),
        ("matrix: {a: [x]}\ncommand: make ${{ matrix.a }}", 3, 'never filled in; write "$ROUTINE_INPUT_A"'),
        ("matrix: {a: [x]}\nenv: {A: '{{input.a}}'}\ntools: Bash", 3, "write {{inputs.a}}"),
        ("matrix: {a: [x]}\ndelivery: {channel: email, to: '{{matrix.a}}@example.com'}", 3, "{{inputs.a}}"),
    ],
)
def test_validate_names_the_line_and_the_remedy(folder, fields, line, words):
    folder.put(fields)
    problem = folder.only_problem()
    assert (problem.severity, problem.line) == ("error", line)
    assert words in problem.message


@pytest.mark.parametrize(
    ("written", "trigger", "severities"),
    [
        ("{{matrix.customer}} and {{matrix.customer}}", "", ["error"]),
        ("${{ matrix.customer }}", "trigger: {github: issues}", ["error"]),
        ("{{ customer }}", "", ["warning"]),
        ("${{ inputs.customer }}", "", ["warning"]),
        ("{{ customer }}", "trigger: {github: issues}", []),
        ("${{inputs.customer}} and ${{ matrix.os }}", "", []),
    ],
)
def test_an_input_that_is_named_as_other_tools_do_is_reported(folder, written, trigger, severities):
    folder.put(f"matrix: {{customer: [x, y]}}\n{trigger}", body=f"Look at {written}.")
    problems = [problem for problem in folder.problems() if "write {{inputs.customer}}" in problem.message]
    assert [problem.severity for problem in problems] == severities


def test_a_placeholder_in_the_instruction_must_name_an_input(folder):
    folder.put("inputs: {customer: }", body="Report.\nOn {{inputs.custmer}}.")
    problem = folder.only_problem()
    assert (problem.severity, problem.line) == ("error", 6)
    folder.put("trigger: {github: workflow_dispatch}", body="An event's own {{inputs.customer}}.")
    assert not [problem for problem in folder.problems() if "names no input" in problem.message]


def test_a_placeholder_in_a_glob_gets_no_warning(folder):
    folder.put("inputs: {customer: }\nexpect: reports/{{inputs.customer}}.md")
    assert folder.problems() == []


def test_any_kind_of_input_can_be_optional():
    optional = routine(
        inputs={"n": {"type": "number", "default": ""}, "c": {"choices": "a, b", "default": ""}}
    )
    assert input_problems(optional, {}) == input_problems(optional, {"n": "", "c": ""}) == []
    assert len(input_problems(optional, {"n": "1; id", "c": ["a"]})) == 2


def test_a_post_outside_a_run_uses_the_defaults():
    options = {"channel": "github-comment", "issue": "{{inputs.n}}", "repo": "acme/{{inputs.r}}"}
    posting = routine(inputs={"n": None, "r": {"default": "api", "choices": ["api"]}}, delivery=options)
    assert [destination.options for destination in default_delivery(posting)] == [{"repo": "acme/api"}]


def test_a_fixed_input_takes_no_other_value():
    fixed = with_fixed_inputs(IN_OUTPUTS, {"a": "acme"})
    assert fixed.outputs == ("out/acme/*.md",)
    assert input_problems(fixed, {}) == []
    assert input_problems(fixed, {"a": "globex"}) == ["the input a must be one of acme"]
