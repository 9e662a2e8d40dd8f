"""Real repositories with a bare remote, and the installed commands in a cleaned environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

BIN = Path(sys.executable).parent
BULLETS = ["Checked 14 feeds for new items", "Found 2 worth reading", "Nothing needs a reply today"]
GREEN_COMMAND = f"echo '{json.dumps({'status': 'green', 'bullets': BULLETS})}'"
DUMMY_KEY = "dummy-key-for-loopback"


def clean_env(home):
    home.mkdir(parents=True, exist_ok=True)
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
    )
    return {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        # A test that forgets its stand-in reaches a closed loopback port, never the real API.
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
    }


def routine_text(body="Write today's report.", **fields):
    fields.setdefault("budget", {"max_cost_usd": 1, "max_runtime_minutes": 2})
    return f"---\n{yaml.safe_dump(fields, sort_keys=False)}---\n{body}\n"


class Clone:
    def __init__(self, path, env):
        self.path = path
        self.env = dict(env)

    def start(self, *argv, env=None):
        """Start a program here. In `env`, None removes a variable."""
        merged = {name: value for name, value in {**self.env, **(env or {})}.items() if value is not None}
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [str(word) for word in argv],
            cwd=self.path,
            env=merged,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
        )

    def run(self, *argv, env=None, stdin="", expect=None):
        """Run a program here. A crash always fails the test, and so does an exit other than `expect`."""
        with self.start(*argv, env=env) as child:
            try:
                stdout, stderr = child.communicate(stdin, timeout=300)
            finally:
                child.kill()
        shown = f"{argv} exited {child.returncode}\n{stdout}\n{stderr}"
        assert "Traceback (most recent call last)" not in stderr, shown
        assert ": internal error: " not in stderr, shown
        assert expect is None or child.returncode == expect, shown
        return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)

    def routine(self, *args, **options):
        return self.run("routine", *args, **options)

    def git(self, *args):
        return self.run("git", *args, expect=0).stdout.strip()

    def write(self, path, content):
        file = self.path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def add_routine(self, name, /, body="Write today's report.", **fields):
        return self.write(f"routines/{name}.md", routine_text(body, **fields))

    def configure(self, **settings):
        return self.write("routines.config.json", json.dumps(settings))

    def push(self, message="Change routines"):
        """Commit everything and push it on top of whatever runs have landed."""
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        self.git("pull", "--quiet", "--rebase")
        self.git("push", "--quiet")


class Origin(Clone):
    """A bare remote whose main branch has one commit."""

    def __init__(self, folder):
        super().__init__(folder / "origin.git", clean_env(folder / "home"))
        self.path.mkdir()
        self.git("init", "--quiet", "--bare")
        self._clones = 0
        seed = self.clone()
        seed.write("README.md", "# A project\n")
        seed.git("add", "--all")
        seed.git("commit", "--quiet", "--message", "Start")
        seed.git("push", "--quiet", "--set-upstream", "origin", "main")
        self.first_clone = seed

    def clone(self, *options, url=None):
        self._clones += 1
        path = self.path.parent / f"clone-{self._clones}"
        self.git("clone", "--quiet", *options, url or self.path.as_uri(), path)
        return Clone(path, self.env)

    def files(self, branch="main"):
        return self.git("ls-tree", "-r", "-z", "--name-only", branch).split("\0")[:-1]

    def read(self, path, branch="main"):
        return self.run("git", "show", f"{branch}:{path}", expect=0).stdout

    def lines(self, name="", branch="main"):
        """The ledger lines on the remote, of one routine or of all. Deferred ones come after the others."""
        landed = self.landed_lines(name, branch)
        landed_ids = {line.get("line_id") for line in landed}
        return landed + [line for line in self.deferred_lines(name) if line["line_id"] not in landed_ids]

    def deferred_lines(self, name=""):
        commits = self.git("for-each-ref", "--format=%(objectname)", "refs/**/parked/*-idle-*").split()
        items = [
            item for commit in commits for item in json.loads(self.read("parked.json", commit))["entries"]
        ]
        lines = [{**item["entry"], "line_id": item["line_id"]} for item in items]
        return [line for line in lines if not name or f"{line['routine']}/".startswith(f"{name}/")]

    def landed_lines(self, name="", branch="main"):
        folder = f"ledger/runs/{name}/" if name else "ledger/runs/"
        paths = [path for path in self.files(branch) if path.startswith(folder)]
        return [json.loads(line) for path in paths for line in self.read(path, branch).split("\n") if line]

    def refs(self, prefix="refs/routines/"):
        return self.git("for-each-ref", "--format=%(refname)", prefix).split()

    def hook(self, name, script):
        self.write(f"hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def all_objects(self):
        """Every object's bytes, reachable or not."""
        argv = ["git", "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(argv, cwd=self.path, env=self.env, capture_output=True, check=True).stdout
