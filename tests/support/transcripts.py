"""Keys for reading transcripts, and a way to load one as a command would."""

from pathlib import Path

import pyrage

from runner.project import Project

REFS = "refs/routines/transcripts/"


def key_file_of(clone):
    return Path(clone.env["HOME"], ".config/routine-runner/transcript-key.txt")


def new_key(path):
    """Write a private key to the file, and return its public half."""
    identity = pyrage.x25519.Identity.generate()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{identity}\n")
    return str(identity.to_public())


def add_reader(repo, **settings):
    """Give the clone's user a key in the usual place, and configure it as the only reader."""
    reader = new_key(key_file_of(repo))
    repo.configure(transcripts={"readers": [reader]}, **settings)
    return reader


def load_transcript(clone, run_id):
    return Project.local(clone.path, clone.env).transcripts.load(run_id)
