"""Ways of carrying an event to a run, each held to the tests in tests/engine/behaviour/.

A back end is a context manager made from `(origin, env)`, where `env` is what its runs need. It has:

    deliver(name, occurrence)   hand over an event with a payload, and return at once
    crash()                     kill all that it is running, with no chance to clean up
    recover()                   do what its kind does after a crash
    wait_until_idle()           return once all that was delivered has been dealt with
"""

import sys
from pathlib import Path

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


BACKENDS = [Processes]
