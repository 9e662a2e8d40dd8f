"""`routine validate` checks the cases, with file, line and remedy."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.git.tree import WorkTree
from runner.routine.cases import parse_case
from runner.routine.problems import FileReport, UnreadableFile
from runner.routine.validate import validate
from tests.support.repos import routine_text

GOOD = """\
payload: {issue: {number: 7, title: "Login fails", locked: false, code: "007", when: 10:30}}
files:
  VERSION: 1.50
expect:
  status: green
  files: {reports/triage/today.md: "TOTAL", a.md: no}
  github: {add_labels: {labels: [bug]}}
  done_when: ["Names the file at fault"]
"""


def problems(folder, files, **fields):
    fields = {"github": {"write": {"add_labels": True}}, "trigger": {"github": "issues"}, **fields}
    for path, text in {"routines/x.md": routine_text(**fields), **files}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [str(problem) for problem in validate(WorkTree(folder)) if problem.path.startswith("evals/")]


def test_only_the_parts_that_stand_for_json_get_types():
    case = parse_case(GOOD, FileReport("evals/x/a.yaml"))
    issue = {"number": 7, "title": "Login fails", "locked": False, "code": "007", "when": "10:30"}
    assert (case.payload, case.files) == ({"issue": issue}, {"VERSION": "1.50"})
    assert [each.wanted for each in case.expectations] == [["TOTAL"], ["no"], {"labels": ["bug"]}]


@pytest.mark.parametrize("saved", [GOOD, f"\ufeff{GOOD}", GOOD.replace("\n", "\r\n"), f"\n---\n{GOOD}\n\n"])
def test_a_file_is_read_as_people_save_it(tmp_path, saved):
    assert problems(tmp_path, {"evals/x/a.YML": saved}) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the case is empty"),
        ("- a\n", "1: the file must be fields"),
        ("text: a\nexpects: {}\n", "2: unknown key expects; did you mean expect?"),
        ("text: a\nstatus: red\n", "2: status has no effect here; put it inside expect"),
        ("text: a\ntext: b\n", "2: text is given twice"),
        ("expect:\n  status: gren\n", "2: expect.status must be one of green, amber, red, idle"),
        ("expect:\n  files:\n    a.md: {b: c}\n", "3: expect.files.a.md must be text, a list"),
        ("expect:\n  files:\n    /a.md: b\n", "3: '/a.md' can match no file"),
        (
            "expect:\n  github:\n    add_label: true\n",
            "3: add_label is no GitHub write (did you mean add_labels?)",
        ),
        ("expect:\n  github:\n    add_labels: [bug]\n", "3: expect.github.add_labels must be true, false, a"),
        ("expect:\n  never:\n    github:\n      comment: {text: a}\n", "4: comment has no field text; use"),
        ("expect:\n  github:\n    comment: true\n", "3: warning: comment is not granted"),
        ("expect:\n  calls: {Bsh: false}\n", "2: 'Bsh' names no tool here (did you mean Bash?)"),
        ("results:\n  - tool: GitHub\n", "2: item 1 of results needs either result or error"),
        ("results:\n  - result: a\n", "2: item 1 of results needs tool"),
        ("results:\n  - {tool: Bash, result: a}\n", "2: Bash runs for real"),
        ("files:\n  ../a: b\n", "2: files: '../a' is no path in the repository"),
        ("files:\n  a: b\n  a/b: c\n", "3: files: 'a/b' is below another"),
        ("files:\n  evals/x/b.yaml: c\n", "2: files: 'evals/x/b.yaml' is in evals/"),
        ("text: a\ncommit: main\n", "2: commit must be a commit's id"),
        ("text: a\nnow: tomorrow\n", "2: now: 'tomorrow' is not a date and time"),
        ("text: a\ninputs: {customer: acme}\n", "2: there is no input named 'customer'"),
        ("text: a\ngate: b\n", "2: warning: routines/x.md has no `gate`"),
        ("expect:\n  response: Duplicate of #12\n", "2: expect.response ends at the #"),
        ("text: a # Why\npayload: event.json\n", "2: payload must be the event itself"),
        ("payload: [a\n", "1: not valid YAML"),
        ("text: caf\xe9\n".encode("latin-1"), "1: the file is not UTF-8"),
        pytest.param("#" * 11 * 2**20, "1: the case is past the limit of 10 MB", id="large"),
    ],
)
def test_each_fault_has_its_line(tmp_path, text, message):
    [problem] = problems(tmp_path, {"evals/x/a.yaml": text})
    assert problem.startswith(f"evals/x/a.yaml:{message}")


def test_a_case_for_no_routine_is_named_and_other_tools_files_are_not(tmp_path):
    files = {
        "evals/xx/a.yaml": GOOD,
        "evals/prompts/config.yaml": "providers: [a]\n",
        "evals/x/notes.md": "A",
    }
    [problem] = problems(tmp_path, files)
    assert problem.startswith("evals/xx/a.yaml:1: warning: this case is for no routine")


@pytest.mark.parametrize("name", ["a.yaml.txt", "a", "a.JSON"])
def test_a_case_that_its_name_keeps_from_running_is_named(tmp_path, name):
    text = '{"expect": {"status": "red"}}' if name.endswith("JSON") else GOOD
    others = {"evals/x/b.yaml~": GOOD, "evals/x/README.md": GOOD, "evals/x/event.json": "{}"}
    [problem] = problems(tmp_path, {f"evals/x/{name}": text, **others})
    assert problem.startswith(f"evals/x/{name}:1: warning: this case is never run")


def test_the_commands_check_a_case_and_print_the_schema(repo):
    repo.add_routine("x")
    repo.write("evals/x/a.yaml", "expect:\n  status: gren\n")
    for argv in (
        ["validate"],
        ["validate", "evals/x/a.yaml"],
        ["validate", "evals"],
        ["validate", "routines/x.md"],
    ):
        assert "evals/x/a.yaml:2: " in repo.routine(*argv, expect=1).stdout
    assert "evals/x/a.yaml:2: " in repo.routine("eval", "x", expect=2).stderr
    assert "expect" in json.loads(repo.routine("schema", "--case").stdout)["properties"]


KEYS = [
    "expect",
    "never",
    "files",
    "github",
    "calls",
    "results",
    "tool",
    "tools",
    "result",
    "status",
    "arguments",
]
KEYS += ["done_when", "response", "labels", "patches", "now", "inputs", "input_schema", "error"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "green", "GitHub"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2), st.sampled_from(["{}", '{{"expect": {}}}'])
)
def test_any_yaml_gives_a_case_or_an_error(fields, frame):
    report = FileReport("evals/x/a.yaml")
    with contextlib.suppress(UnreadableFile):
        assert (parse_case(frame.format(json.dumps(fields)), report) is None) == bool(report.errors)
