"""Script routines for tests of `after`, and ways to read what they were shown."""

import json

from runner.occurrences.fire import Fire
from runner.occurrences.service import queue_fire
from runner.project import Project

# It keeps what it was shown, and is red for as long as a file of its name is in the folder `red`.
SCRIPT = """
mkdir -p "reports/$ROUTINE_NAME"
echo "$ROUTINE_RUN_ID" > "reports/$ROUTINE_NAME/latest.txt"
[ -z "$ROUTINE_AFTER_FILE" ] || cp "$ROUTINE_AFTER_FILE" "reports/$ROUTINE_NAME/$ROUTINE_RUN_ID.json"
{more}
status=green; [ ! -e "{red}/$ROUTINE_NAME" ] || status=red
printf '{{"status": "%s", "bullets": ["Did %s", "Found two things", "Nothing is left to do"]}}' \\
    $status "the work of $ROUTINE_NAME"
"""


def add_step(repo, name, more="", **fields):
    repo.add_routine(name, command=SCRIPT.format(more=more, red=repo.path.parent / "red"), **fields)


def make_red(repo, *names):
    """From now on these routines end red, and no others."""
    folder = repo.path.parent / "red"
    folder.mkdir(exist_ok=True)
    for file in folder.iterdir():
        file.unlink()
    for name in names:
        (folder / name).touch()


def queue(clone, name, occurrence):
    """Queue a fire for any tick to run, as another routine's agent does."""
    project = Project.local(clone.path, clone.env).on_remote()
    assert queue_fire(project, Fire(name, occurrence, "routine")).run_id


def shown_to(origin, line, branch="main"):
    return json.loads(origin.read(f"reports/{line['routine']}/{line['run_id']}.json", branch))


def followed(origin, name, branch="main"):
    """For each green run of the routine, the ids of the runs that it came after."""
    lines = [line for line in origin.lines(name, branch) if line["status"] == "green"]
    return [[run["run_id"] for run in shown_to(origin, line, branch)] for line in lines]


def run_ids(origin, name, branch="main"):
    return [line["run_id"] for line in origin.lines(name, branch)]
