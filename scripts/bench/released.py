"""Installs the released version from this repository's history, as a baseline for the benchmarks."""

import subprocess
import sys
import tempfile
from pathlib import Path

RELEASED_COMMIT = "116e856"
_ROOT = Path(__file__).resolve().parents[2]


def released_routine() -> str:
    """Return the path of the released `routine` command. The first call installs it under `.tools`."""
    folder = _ROOT / ".tools" / f"released-{RELEASED_COMMIT}"
    command = folder / "bin/routine"
    if not command.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        with tempfile.TemporaryDirectory() as source:
            archive = Path(source, "released.tar.gz")
            subprocess.run(["git", "archive", "--output", archive, RELEASED_COMMIT], cwd=_ROOT, check=True)
            # Benchmarks that shift the clock do it with time-machine.
            packages = (f"{archive}[serve]", "time-machine")
            subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
    return str(command)
