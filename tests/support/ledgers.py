"""Ledgers and digests for tests, in process and through `routine-digest`."""

import json

from runner.clock import now
from runner.git.remote import Remote
from runner.git.repository import Repository
from runner.ledger.entry import Entry, new_run_id
from runner.ledger.ledger import Ledger
from runner.ledger.submission import FileChange, Submission
from tests.support.repos import BULLETS


def remote_of(clone, **env):
    return Remote(Repository.find(clone.path, {**clone.env, **env}))


def ledger_of(clone, **options):
    settings = {"directory": "ledger", "branch": None, "state_prefix": "refs/routines/", "env": clone.env}
    settings["outputs_of"] = lambda name: [f"reports/{name}/**"]
    return Ledger(remote_of(clone), **settings | options)


def submission(routine="daily", files=None, record=None, **fields):
    """`files` maps the paths of new files to their text."""
    entry = {"ts": now(), "status": "green", "bullets": tuple(BULLETS), "run_id": new_run_id(now())} | fields
    changes = tuple(FileChange(path, text.encode(), None) for path, text in (files or {}).items())
    return Submission(Entry(routine=routine, **entry), changes, record=record)


def emit_command(*more, routine="daily", status="green", bullets=BULLETS):
    words = (word for bullet in bullets for word in ("--bullet", bullet))
    return ("routine-digest", "emit", "--routine", routine, "--status", status, *words, *more)


def line(ts, routine="daily", status="green", **fields):
    """A ledger line as the Node scripts write it, with any further fields."""
    start = {"ts": ts, "routine": routine, "status": status, "bullets": BULLETS, "link": None, "detail": None}
    return json.dumps(start | fields, separators=(",", ":")) + "\n"
