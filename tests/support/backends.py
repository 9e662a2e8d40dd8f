"""Ways of carrying an event to a run, each held to the tests in tests/engine/behaviour/.

A back end is a context manager made from `(origin, env)`, where `env` is what its runs need. It has:

    deliver(name, occurrence)   hand over an event with a payload, and return at once
    crash()                     kill all that it is running, with no chance to clean up
    recover()                   do what its kind does after a crash
    wait_until_idle()           return once all that was delivered has been dealt with
"""

import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import frontmatter
import pytest

from runner.project import Project
from tests.support.server import Server
from tests.support.temporal import HOOK_TOKEN, Cluster, DevServer, connectors

RECEIVER = Path(__file__).with_name("receiver.py")


class Processes:
    """Each event gets a process and a clone of its own."""

    def __init__(self, origin, env):
        self._origin, self._env = origin, env
        self._children, self._crashed = [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()

    def deliver(self, name, occurrence):
        child = self._origin.clone().start(sys.executable, RECEIVER, name, occurrence, env=self._env)
        self._children.append((child, name, occurrence))

    def crash(self):
        while self._children:
            child, *event = self._children.pop()
            child.kill()
            child.communicate()
            self._crashed.append(event)

    def recover(self):
        while self._crashed:
            self.deliver(*self._crashed.pop())

    def wait_until_idle(self):
        for child, *_ in self._children:
            _, stderr = child.communicate(timeout=300)
            assert child.returncode == 0, stderr
        self._children.clear()


class Served:
    """Webhooks go to `routine serve`, which runs them itself."""

    def __init__(self, origin, env):
        self._server = Server(origin.clone(), {**env, "HOOK_TOKEN": HOOK_TOKEN}, "--poll", 1)
        self.crash, self.recover = self._server.kill, self._server.start
        self.wait_until_idle = self._server.wait_until_idle

    def __enter__(self):
        _give_each_routine_a_connector(self._server.clone)
        self._server.start()
        return self

    def __exit__(self, *error):
        self._server.__exit__(*error)

    def deliver(self, name, occurrence):
        headers = {"Authorization": f"Bearer {HOOK_TOKEN}", "Idempotency-Key": occurrence}
        reply = self._server.post(
            f"/hooks/{name}", json={"title": f"payload of {occurrence}"}, headers=headers
        )
        assert reply.status_code == 200


class Temporal:
    """Webhooks go through `routine serve --temporal` to two workers."""

    def __init__(self, origin, env):
        self._origin, self._env = origin, env
        self._delivered = []

    def __enter__(self):
        _give_each_routine_a_connector(self._origin.clone())
        with ExitStack() as stack:
            self._cluster = stack.enter_context(
                Cluster(stack.enter_context(DevServer()), self._origin, self._env)
            )
            self.recover()
            self._cluster.serve()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def deliver(self, name, occurrence):
        if any(event[:2] == (name, occurrence) for event in self._delivered):
            self._cluster.serve()  # The first server's spool would drop the repeat by itself.
        self._delivered.append(
            (name, occurrence, self._cluster.server, self._cluster.post(name, occurrence)["id"])
        )

    def crash(self):
        for worker in list(self._cluster.workers):
            self._cluster.kill_worker(worker)

    def recover(self):
        for _ in range(2):
            self._cluster.add_worker(jobs=2)

    def wait_until_idle(self):
        fleet = Project.local(self._origin.first_clone.path, self._origin.env).fleet
        for name, occurrence, server, event in self._delivered:
            for routine in fleet.matrices.get(name, [name]):
                logged = rf'"id": {event}, "outcome": "(\w+)", "routine": "{re.escape(routine)}"'
                if server.await_output(logged)[1] == "dispatched":
                    self._cluster.result(routine, occurrence)


def _give_each_routine_a_connector(clone):
    files, config = list(clone.path.glob("routines/*.md")), clone.path / "routines.config.json"
    for file in files:
        routine = frontmatter.load(file)
        routine["trigger"] = {"connector": file.stem}
        file.write_text(frontmatter.dumps(routine))
    settings = json.loads(config.read_text()) if config.exists() else {}
    clone.configure(**settings, connectors=connectors(*(file.stem for file in files)))
    clone.push()


BACKENDS = [Processes, Served, pytest.param(Temporal, marks=pytest.mark.needs("temporal"))]
