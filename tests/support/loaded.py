"""Tells which modules a real command has loaded by the time that it ends."""

import json
import sys

_SCRIPT = """
import json, sys
from importlib.metadata import entry_points
_, listing, *sys.argv = sys.argv
try:
    entry_points(group="console_scripts")[sys.argv[0]].load()()
finally:
    with open(listing, "w") as file:
        json.dump(sorted(sys.modules), file)
"""


def loaded_by(clone, *argv, env=None, expect=0):
    """Run one of the project's programs in the clone, and return the names of its modules."""
    listing = clone.path.parent / "loaded.json"
    clone.run(sys.executable, "-P", "-c", _SCRIPT, listing, *argv, env=env, expect=expect)
    return set(json.loads(listing.read_text()))
