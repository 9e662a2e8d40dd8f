"""A process that has received one event, as an Actions job has: `receiver.py NAME OCCURRENCE`."""

import sys

from runner.occurrences.fire import Fire
from runner.process import stop_on_signals
from runner.project import Project
from runner.run.options import RunOptions
from runner.scheduler.dispatch import dispatch

if __name__ == "__main__":
    name, occurrence = sys.argv[1:]
    project = Project.local().on_remote()
    with stop_on_signals() as stop:
        for routine in project.fleet.select(name):
            fire = Fire(routine.name, occurrence, "event", payload={"title": f"payload of {occurrence}"})
            print(dispatch(project, routine, fire, RunOptions(stop)))
