"""Runs `routine` with a fault that strikes as NAME is first called: `faulty.py MODULE:NAME FAULT ARGS`."""

import os
import pkgutil
import signal
import sys

from runner.cli.main import main


def crash():
    raise OSError(28, "No space left on device")


def bug():
    raise KeyError("injected")


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def lose_the_remote():
    remote = os.environ["REMOTE"]
    os.rename(remote, f"{remote}.away")  # noqa: PTH104


def inject(target, fault):
    module, _, path = target.partition(":")
    inside, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{inside}")
    step = getattr(owner, name)

    def faulty(*args, **options):
        setattr(owner, name, step)
        print("fault injected", file=sys.stderr)
        fault()
        return step(*args, **options)

    setattr(owner, name, faulty)


if __name__ == "__main__":
    inject(sys.argv.pop(1), globals()[sys.argv.pop(1)])
    main()
