"""A crash names a file that holds its traceback, with no secret in it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.test_tick import SCRIPT, add_due
from tests.support.server import Server
from tests.support.stage import wait_for

SECRET = "quince-" + "marmalade-4711"
# Python loads this as it starts, so the installed commands crash where CRASH_AT says.
CRASHING = """
import os, pkgutil

def crash(*args, **options):
    raise KeyError(os.environ["PANTRY"])

owner, _, name = os.environ["CRASH_AT"].rpartition(".")
setattr(pkgutil.resolve_name(owner), name, crash)
"""
PLACES = {
    "run": "runner.run.environment:RunEnvironment.run_script",
    "worker thread": "runner.occurrences.lease:LeaseKeeper.finish",
    "lease thread": "runner.occurrences.lease:LeaseKeeper.keep_alive",
    "command": "runner.occurrences.service.claim_due",
}


@pytest.fixture
def crashing(repo, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(CRASHING)
    add_due(repo, "a", secrets=["PANTRY"], **SCRIPT)
    return {"PYTHONPATH": str(tmp_path / "site"), "PANTRY": SECRET}


def tick(repo, env):
    argv = [Path(sys.executable).with_name("routine"), "tick"]
    return subprocess.run(argv, cwd=repo.path, env={**repo.env, **env}, capture_output=True, text=True)


def check_named_log(repo, said):
    named = re.search(r"the traceback is in ~/(\S+\.log)", said)
    assert named, said
    log = Path(repo.env["HOME"], named[1]).read_text()
    assert "in crash\n" in log
    assert "KeyError" in log
    assert SECRET not in log + said


@pytest.mark.parametrize("place", PLACES)
def test_a_crash_names_its_log(repo, crashing, place):
    done = tick(repo, {**crashing, "CRASH_AT": PLACES[place]})
    check_named_log(repo, done.stdout + done.stderr)
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("place", ["run", "command"])
def test_debugging_shows_the_traceback_without_secrets(repo, crashing, place):
    done = tick(repo, {**crashing, "CRASH_AT": PLACES[place], "ROUTINE_DEBUG": "1"})
    assert "in crash\n" in done.stderr
    assert SECRET not in done.stderr


def test_a_server_whose_ticks_crash_is_not_healthy_and_still_takes_events(repo, crashing):
    with Server(repo, {**crashing, "CRASH_AT": PLACES["command"]}, "--poll", "0.2") as server:
        wait_for(lambda: server.get("/healthz").status_code == 503, seconds=15)
        assert server.get("/healthz").json()["ok"] is False
        assert server.get("/readyz").status_code == 200
        check_named_log(repo, server.log_text)
