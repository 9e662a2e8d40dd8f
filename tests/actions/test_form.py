"""A routine's inputs are fields in its workflow's form."""

import pytest

from tests.actions.test_jobs import publish
from tests.support.actions import parse_workflow
from tests.support.repos import GREEN_COMMAND

INPUTS = {
    "customer": {"choices": ["acme", "Müller & Söhne", "no"], "description": "Für wen?\n${{ secrets.KEY }}"},
    "days": {"type": "number", "default": 7},
    "dry": {"type": "boolean", "default": False},
    "text": {"default": "${{ github.token }}"},
    "tier": {"choices": ["gold", "silver"], "default": ""},
    "fixed": {"choices": ["one"], "default": "one"},
}


@pytest.mark.needs("actionlint", "zizmor")
def test_each_kind_of_input_has_its_field_and_no_expression_gets_in(repo):
    repo.configure(install="./runner")
    repo.add_routine("job", inputs=INPUTS)
    repo.add_routine("wide", inputs={f"input{number}": INPUTS["customer"] for number in range(20)})
    repo.routine("sync", expect=0)
    text = (repo.path / ".github/workflows/routine-job.yml").read_text()
    fields = parse_workflow(text)[0]["on"]["workflow_dispatch"]["inputs"]
    assert {name: (field["type"], field.get("default")) for name, field in fields.items()} == {
        "customer": ("choice", None),
        "days": ("number", "7"),
        "dry": ("boolean", False),
        "input-text": ("string", None),
        "tier": ("string", None),
        "text": ("string", None),
        "tick": ("boolean", False),
    }
    assert fields["customer"]["options"] == INPUTS["customer"]["choices"]
    assert "${{" not in str(fields) and "required" not in fields["customer"]
    assert (repo.path / ".github/workflows/routine-wide.yml").read_text().count("\n") <= 80
    repo.run("actionlint", expect=0)
    repo.run("zizmor", "--offline", ".github/workflows", expect=0)


def test_a_job_gets_the_variable_that_an_optional_input_falls_back_on(repo):
    repo.configure(install="./runner")
    inputs = {"chat": {"choices": [22], "default": ""}}
    repo.add_routine("job", inputs=inputs, delivery={"channel": "telegram", "chat_id": "{{inputs.chat}}"})
    repo.routine("sync", expect=0)
    assert "secrets.TELEGRAM_CHAT_ID" in (repo.path / ".github/workflows/routine-job.yml").read_text()


def test_the_forms_values_reach_the_run_and_a_bad_one_starts_nothing(origin, repo, actions):
    keep = "mkdir -p reports/job && env | grep ^ROUTINE_INPUT | sort > reports/job/env"
    repo.add_routine("job", inputs=INPUTS, command=f"{keep} && {GREEN_COMMAND}")
    publish(repo)
    form = {"customer": "acme", "days": "", "dry": "true", "input-text": "$(exit 1)", "text": "Hello"}

    refused = actions.run("routine-job.yml", "workflow_dispatch", {"inputs": form | {"days": "1; id"}})
    assert refused.returncode and "the input days must be a number" in refused.log
    assert origin.lines() == []

    job = actions.run("routine-job.yml", "workflow_dispatch", {"inputs": form})
    assert job.returncode == 0, job.log
    values = ["CUSTOMER=acme", "DAYS=7", "DRY=true", "FIXED=one", "TEXT=$(exit 1)", "TIER="]
    assert origin.read("reports/job/env").split("\n")[:6] == [f"ROUTINE_INPUT_{value}" for value in values]
