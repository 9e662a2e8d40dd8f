"""This package holds the commands. Each one parses its arguments, calls the core and prints the result.

A command function's docstring is its `--help` text, and its return value is the exit code.
"""

import sys

# This is checked before any command loads, since their imports would fail with a traceback.
if sys.platform in ("win32", "cygwin"):
    sys.stderr.write("routine-runner does not run on Windows itself; install it inside WSL (wsl --install)\n")
    sys.exit(2)
