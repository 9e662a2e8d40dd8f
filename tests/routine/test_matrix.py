"""What a file with a `matrix` makes, and how its faults are reported."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import RunnerError
from runner.git.tree import WorkTree
from runner.ledger.layout import name_problem
from runner.proposal.branches import branch_name
from runner.routine.config import load_config
from runner.routine.fleet import load_fleet
from runner.routine.matrix_field import read_members
from runner.routine.problems import FileReport
from runner.routine.validate import validate
from tests.support.repos import Clone, clean_env

BUDGET = "budget: {max_cost_usd: 1, max_runtime_minutes: 2}"
MANY = f"matrix: {{customer: [{', '.join(f'c{number}' for number in range(256))}]}}"


@pytest.fixture
def folder(tmp_path):
    return Clone(tmp_path / "project", clean_env(tmp_path / "home"))


def write(folder, *lines, name="job", body="Report on {{inputs.customer}}."):
    folder.write(f"routines/{name}.md", "\n".join(["---", *lines, BUDGET, "---", body, ""]))


def fleet_of(folder):
    tree = WorkTree(folder.path)
    return load_fleet(tree, load_config(tree))


def problems_of(folder):
    return [f"{problem.line}: {problem.message}" for problem in validate(WorkTree(folder.path))]


def test_several_keys_give_every_combination_with_its_own_inputs_and_outputs(folder):
    write(folder, "matrix: {customer: [acme, Müller & Co], python: [3.10, 3.9]}", name="team/job")
    listed = json.loads(folder.routine("list", "--json", expect=0).stdout)["routines"]
    assert [(one["name"], one["matrix"], one["outputs"]) for one in listed] == [
        (f"team/job.{part}", {"customer": customer, "python": python}, [f"reports/team/job.{part}/**"])
        for part, customer, python in [
            ("acme.3-10", "acme", "3.10"),
            ("acme.3-9", "acme", "3.9"),
            ("Muller-Co.3-10", "Müller & Co", "3.10"),
            ("Muller-Co.3-9", "Müller & Co", "3.9"),
        ]
    ]
    assert {(one["workspace"], one["path"]) for one in listed} == {("team", "routines/team/job.md")}
    assert "Checked 4 routines: 0 errors, 0 warnings" in folder.routine("validate", expect=0).stdout


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["matrix:", "  customer:", "    - acme", "    - Acme"],
            "5: matrix.customer: 'Acme' and 'acme' both",
        ),
        (["matrix: {customer: [a/b, a.b]}"], "2: matrix.customer: 'a.b' and 'a/b' both give the name .a-b"),
        (["matrix: {customer: [acme, acme]}"], "2: matrix.customer: 'acme' is listed twice"),
        (["matrix: {customer: [日本]}"], "2: matrix.customer: '日本' has no letter from A to Z"),
        (["matrix: {customer: ['..']}"], "2: matrix.customer: '..' has no letter"),
        (["matrix: {customer: [Lock]}"], "2: matrix.customer: 'Lock' cannot name a routine"),
        ([f"matrix: {{customer: [{'a' * 65}]}}"], "2: matrix: the values add 65 characters"),
        ([MANY.replace("}", ", region: [eu, us]}")], "2: matrix makes 512 routines, over the limit of 256"),
        (["matrix: {customer: []}"], "2: matrix.customer must list at least 1"),
        (["matrix: {}"], "2: matrix must be a mapping of one to eight names"),
        (["matrix: [acme, globex]"], "2: matrix must be a mapping"),
        (["matrix: {customer: [{name: acme}]}"], "2: item 1 of matrix.customer must be text"),
        (
            ["matrix: {customer: [a, b], exclude: [{customer: a}, {x: y}]}"],
            "2: matrix.exclude is not supported",
        ),
        (["matrix: {customer: '${{ fromJSON(vars.ALL) }}'}"], "has a placeholder, which is never filled in"),
        (["matrix: {customer: [a, c]}", "inputs: {customer: {choices: [a, b]}}"], "'c' must be one of a, b"),
        ([MANY, "outputs: reports/all.md"], "3: outputs: job.c0 and job.c1 could overwrite each other"),
        ([MANY, "expect: reports/all.md"], "3: expect: job.c0 and job.c1 could overwrite each other"),
        ([MANY, "outputs: reports/{{inputs.customer}}*"], "3: outputs: job.c1 and job.c10 could overwrite"),
        ([MANY, "outputs: routines/<name>/"], "3: outputs: routines/job.c0/ reaches"),
        ([MANY, "outputs: reports/<name>"], None),
        ([MANY, "outputs: reports/{{inputs.customer}}"], "3: outputs: reports/c0 matches only a file"),
        ([MANY, "delivery: 'slack-{{inputs.customer}}'"], "3: the channel slack-c0 is not defined"),
        ([MANY, "escalates_to: job"], "3: escalates_to goes round in a cycle"),
        (
            ["matrix: {customer: [a, ../b]}", "outputs: out/{{inputs.customer}}/"],
            "3: outputs: 'out/../b/', of",
        ),
        (
            ["matrix: {customer: [a, routines]}", "outputs: '{{inputs.customer}}/'"],
            "3: outputs: routines/ rea",
        ),
        (
            [MANY, "inputs: {topic: {default: x}}", "outputs: out/{{inputs.topic}}.md"],
            "4: outputs: job.c0 and job.c1 could overwrite",
        ),
    ],
)
def test_a_fault_is_reported_once_on_its_line(folder, lines, expected):
    write(folder, *lines)
    problems = problems_of(folder)
    assert len(problems) == bool(expected), problems
    assert not expected or expected in problems[0]


def test_a_broken_matrix_is_listed_once_and_its_members_are_not_taken_for_deleted(folder):
    write(folder, MANY, "overlap: never")
    fleet = fleet_of(folder)
    assert (list(fleet.broken), dict(fleet.routines)) == (["job"], {})
    assert "job.c7" in fleet.broken and "jobs.c7" not in fleet.broken
    with pytest.raises(RunnerError, match=r"routines/job.md:3: overlap must be"):
        fleet.get("job.c7")
    assert folder.routine("list", expect=1).stderr.count("overlap must be") == 1


def test_another_members_values_are_no_edit_of_a_member(folder):
    write(folder, "matrix: {customer: [acme, globex]}")
    before = fleet_of(folder).routines["job.acme"]
    write(folder, "matrix:", "  customer:", "    - initech", "    - acme")
    assert fleet_of(folder).routines["job.acme"] == before
    write(folder, "matrix: {customer: [acme, globex]}", body="Report again.")
    assert fleet_of(folder).routines["job.acme"].fingerprint != before.fingerprint


def test_a_member_escalates_to_the_member_of_another_matrix_that_has_its_values(folder):
    write(folder, "matrix: {customer: [acme, globex]}", "escalates_to: fixer")
    write(folder, "matrix: {customer: [acme, globex]}", name="fixer")
    assert problems_of(folder) == []
    write(folder, "matrix: {customer: [acme]}", name="fixer")
    [problem] = problems_of(folder)
    assert problem.startswith("3: escalates_to: fixer is a matrix and not one of its members")


def test_members_count_toward_the_limit_of_a_fleet(folder, monkeypatch):
    monkeypatch.setattr("runner.routine.fleet.MAX_ROUTINES", 300)
    write(folder, MANY, name="one")
    write(folder, MANY, name="two")
    with pytest.raises(RunnerError, match=r"routines/two.md takes the routines.* past 300"):
        fleet_of(folder)


VALUES = st.lists(
    st.text(max_size=6) | st.sampled_from(["lock", "a.lock", ".git", "@{", "A", "a"]), min_size=1
)


@given(st.dictionaries(st.sampled_from(["one", "two"]), VALUES, min_size=1))
def test_any_values_give_an_error_or_distinct_names_that_git_and_the_ledger_take(matrix):
    report = FileReport("routines/job.md")
    names = [f"job.{part}" for part in read_members(matrix, {}, report)]
    assert bool(names) != bool(report.errors)
    assert len({name.casefold() for name in names}) == len(names)
    assert not any(map(name_problem, names))
    for name in names[:2]:
        subprocess.run(["git", "check-ref-format", f"refs/heads/{branch_name(name)}"], check=True)
