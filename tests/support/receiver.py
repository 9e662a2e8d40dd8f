"""A process that has received one event, as an Actions job has: `receiver.py NAME OCCURRENCE`."""

import sys

from runner.engine.dispatch import dispatch
from runner.engine.fire import Fire
from runner.engine.options import RunOptions
from runner.engine.project import Project
from runner.process import stop_on_signals

if __name__ == "__main__":
    name, occurrence = sys.argv[1:]
    project = Project.local().on_remote()
    fire = Fire(name, occurrence, "event", payload={"title": f"payload of {occurrence}"})
    with stop_on_signals() as stop:
        print(dispatch(project, project.fleet.get(name), fire, RunOptions(stop)))
