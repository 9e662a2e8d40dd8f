import json

import pytest
from jsonschema import Draft7Validator

from tests.support.repos import Clone, clean_env, routine_text

BUDGET = "budget: {max_cost_usd: 0.50, max_runtime_minutes: 10}"
CLEAN = f"""---
schedule: "30 9 * * 1-5,0"
timezone: Europe/London
overlap: skip
enabled: false
{BUDGET}
---
Write the plan.
"""


@pytest.fixture
def here(tmp_path):
    """A folder that is no Git checkout."""
    (tmp_path / "project").mkdir()
    return Clone(tmp_path / "project", clean_env(tmp_path / "home"))


def report(clone, *args, expect):
    return json.loads(clone.routine(*args, "--json", expect=expect).stdout)


def test_a_file_in_the_style_of_other_tools_is_valid(here):
    here.write(
        "routines/triage.md",
        f"""---
description: >
  Sorts new tickets
  by urgency.
schedule: "event-triggered"  # no timer
trigger_label: agent
model: sonnet
tools: Read, Bash, Glob
delivery: linear-ticket
{BUDGET}
---
Sort the tickets.
""",
    )
    assert here.routine("validate", expect=0).stdout.endswith("Checked 1 routine: 0 errors, 1 warning.\n")
    assert (
        "routines/triage.md:6: warning: unknown key" in here.routine("validate", "--strict", expect=1).stdout
    )
    (routine,) = report(here, "list", expect=0)["routines"]
    assert routine["description"] == "Sorts new tickets by urgency."
    assert (routine["schedule"], routine["model"]) == (None, "claude-sonnet-5-6")
    assert (routine["tools"], routine["delivery"]) == (
        ["Read", "Bash", "Glob"],
        [{"channel": "linear-ticket"}],
    )


def test_files_as_people_save_them_read_like_the_clean_one(here):
    variants = [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN,
        CLEAN.replace("---\n", "---  \n"),
        CLEAN.replace("1-5", "MON-FRI"),
        CLEAN.replace(",0", ",7"),
        CLEAN.replace("Europe/London", "europe/london"),
        CLEAN.replace("skip", "Skip"),
        CLEAN.replace("false", "no"),
    ]
    for number, text in enumerate(variants):
        here.write(f"routines/v{number}.md", text)
    here.routine("validate", "--strict", expect=0)
    listed = report(here, "list", expect=0)["routines"]
    seen = [(one["schedule"], one["timezone"], one["overlap"], one["enabled"]) for one in listed]
    assert seen == [(listed[0]["schedule"], "Europe/London", "skip", False)] * len(variants)


def test_every_problem_of_every_file_is_reported_at_once(here):
    here.write("routines.config.json", '{\n"graceMinute": 5}')
    here.write("routines/a.md", f"---\nschedule: */30 * * * *\n{BUDGET}\n---\nGo.")
    here.write("routines/b.md", "---\noverlap: never\nshedule: x\n---\nGo.")
    found = report(here, "validate", expect=1)
    assert (found["ok"], found["routines"], found["errors"]) == (False, 2, 5)
    places = [f"{problem['path']}:{problem['line']}" for problem in found["problems"]]
    assert places == ["routines.config.json:2", "routines/a.md:2", *(f"routines/b.md:{n}" for n in (1, 2, 3))]
    assert 'quote it: schedule: "*/30 * * * *"' in found["problems"][1]["message"]


def test_paths_choose_what_is_reported_and_keep_their_own_config(repo, here):
    repo.configure(defaults={"budget": {"max_cost_usd": 1, "max_runtime_minutes": 1}})
    repo.write("routines/good.md", "---\n---\nGo.")
    repo.write("routines/team/bad.md", "Go.")
    repo.write("drafts/idea.md", "---\nescalates_to: good\n---\nGo.")
    repo.write("drafts/README.md", "Ideas")
    assert (
        report(repo, "validate", "--strict", "routines/good.md", "drafts", "README.md", expect=0)["routines"]
        == 2
    )
    assert (
        Clone(repo.path / "routines", repo.env)
        .routine("validate", expect=1)
        .stdout.startswith("team/bad.md:1: ")
    )
    found = report(here, "validate", repo.path / "routines", expect=1)
    assert [problem["path"] for problem in found["problems"]] == [str(repo.path / "routines/team/bad.md")]


def test_files_that_belong_to_no_project_can_be_checked(here, tmp_path):
    (tmp_path / "loose.md").write_text(routine_text(overlap="never"))
    (tmp_path / "settings.json").write_text('{"public": 3}')
    found = report(here, "validate", "../loose.md", tmp_path / "settings.json", expect=1)
    assert [problem["message"].split()[0] for problem in found["problems"]] == ["overlap", "public"]


def test_nothing_to_check_is_not_a_pass(here):
    assert "routine init" in here.routine("validate", expect=2).stderr
    assert "does not exist" in here.routine("validate", "absent.md", expect=2).stderr


def test_list_shows_broken_files_beside_sound_ones(here):
    here.add_routine("daily", schedule="every day at 9am", description="Plans the day")
    here.write("routines/bad.md", "Go.")
    done = here.routine("list", expect=1)
    _, bad, daily = (" ".join(line.split()) for line in done.stdout.splitlines())
    assert bad == "bad broken"
    assert daily == "daily enabled 0 9 * * * UTC claude-sonnet-5-6 $1.00, 2 min Plans the day"
    assert done.stderr.startswith("routines/bad.md:1: ")


def test_the_printed_schemas_work_in_another_validator(here):
    routine = Draft7Validator(json.loads(here.routine("schema", expect=0).stdout))
    config = Draft7Validator(json.loads(here.routine("schema", "--config", expect=0).stdout))
    sound = {"budget": {"max_cost_usd": 1, "max_runtime_minutes": 1}, "delivery": {"channel": "slack"}}
    assert routine.is_valid(sound)
    assert config.is_valid({"defaults": sound})
    assert not routine.is_valid({})
    assert not routine.is_valid(sound | {"delivery": {"issue": 1}})
    assert not config.is_valid({"defaults": {"overlap": "never"}})
