"""The package as users get it: installed into a clean environment, away from this checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.messages_api import MessagesApi, finish, use

ROOT = Path(__file__).parent.parent


def call(*argv, cwd=None):
    done = subprocess.run([str(word) for word in argv], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_runs_a_routine(repo, origin, tmp_path, way):
    source, venv = origin.clone(), tmp_path / "venv"
    shutil.copytree(ROOT / "runner", source.path / "runner", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", source.path)
    source.git("add", "--all")
    source.git("commit", "--quiet", "--message", "The package")
    call(sys.executable, "-m", "venv", venv)
    pip, wanted = venv / "bin" / "pip", f"git+{source.path.as_uri()}"
    if way == "wheel":
        call(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", source.path)
        (wanted,) = (tmp_path / "dist").glob("*.whl")
    call(pip, "install", "--no-compile", wanted)
    shutil.rmtree(source.path)

    routine = venv / "bin" / "routine"
    repo.run(routine, "new", "plan", "--template", "daily-plan", expect=0)
    repo.add_routine("x")
    with MessagesApi([use("Write", file_path="reports/x/a.md", content="A\n"), finish()]) as api:
        repo.run(routine, "run", "x", env=api.env, expect=0)
    assert origin.read("reports/x/a.md") == "A\n"
    repo.run(routine, "demo", env={"TMPDIR": str(tmp_path)}, expect=0)
    repo.run(venv / "bin" / "routine-digest", "preflight", expect=0)
    repo.run(venv / "bin" / "routine-drift-check", "--help", expect=0)
