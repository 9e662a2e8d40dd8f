"""Script routines whose runs a test can watch start, and hold until it lets them end."""

import time

from tests.support.repos import GREEN_COMMAND


def wait_for(condition, seconds=200):
    ends = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < ends, "waited in vain"
        time.sleep(0.1)
    return found


class Stage:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()
        (folder / "started").touch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release("all")  # A killed runner leaves its script behind.

    @property
    def fields(self):
        """For `add_routine`. A run writes reports/<name>/<occurrence>.md before it waits."""
        script = f"""
            mkdir -p "reports/$ROUTINE_NAME"; echo done > "reports/$ROUTINE_NAME/$ROUTINE_OCCURRENCE.md"
            cd {self._folder}; echo "$ROUTINE_OCCURRENCE" >> started
            until [ -e "go-$ROUTINE_OCCURRENCE" ] || [ -e go-all ] || [ ! -e started ]; do sleep 0.1; done
            {GREEN_COMMAND}
        """
        return {"command": script, "sandbox": "none", "budget": {"max_runtime_minutes": 10}}

    @property
    def started(self):
        return (self._folder / "started").read_text().split()

    def await_start(self, count):
        wait_for(lambda: len(self.started) >= count)

    def release(self, occurrence):
        (self._folder / f"go-{occurrence}").touch()
