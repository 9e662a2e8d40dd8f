"""Script routines that write files, and the bytes that the remote then holds."""

import json
import subprocess

from tests.support.repos import BULLETS


def run_command(repo, script, *args, expect=0, bullets=BULLETS, env=None, fields=None):
    """Push a routine named x that runs the script and claims green, and run it."""
    digest = json.dumps({"status": "green", "bullets": bullets})
    command = f"set -e; mkdir -p reports/x\n{script}\necho '{digest}'"
    repo.add_routine("x", command=command, sandbox="none", **(fields or {}))
    repo.push()
    return repo.routine("run", "x", *args, expect=expect, env=env)


def add_filter(repo, name="crypt", clean="base64", smudge="base64 -d"):
    """A reversible filter that shows if it is run twice."""
    repo.git("config", f"filter.{name}.clean", clean)
    repo.git("config", f"filter.{name}.smudge", smudge)
    repo.git("config", f"filter.{name}.required", "true")


def stored(origin, path, branch="main"):
    argv = ["git", "cat-file", "blob", f"{branch}:{path}"]
    return subprocess.run(argv, cwd=origin.path, env=origin.env, capture_output=True, check=True).stdout


def last_line(origin, branch="main"):
    return origin.lines("x", branch)[-1]


def last_record(origin, branch="main"):
    name = f"/{last_line(origin, branch)['run_id']}.json"
    (path,) = [path for path in origin.files(branch) if path.endswith(name)]
    return json.loads(origin.read(path, branch))


def set_aside(origin):
    """The files beside the last run's record, by the path that each was written at."""
    folder = f"/{last_line(origin)['run_id']}.files/"
    return {path.partition(folder)[2]: path for path in origin.files() if folder in path}


def proposed(origin):
    return origin.git("diff", "--name-only", "main...routine/x").split()


def emit(repo, *details, expect=0):
    options = [f"--bullet={bullet}" for bullet in BULLETS] + [f"--detail={path}" for path in details]
    return repo.run("routine-digest", "emit", "--routine=x", "--status=green", *options, expect=expect)
