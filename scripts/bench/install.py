"""The size of the core install, and how long a workflow takes to make it when there is no cache."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.bench.measure import measure, report

# Claude Code 2.1 as claude-agent-sdk bundles it. This is a recorded figure: it is not installed here.
CLAUDE_CODE_MIB = 359
ROOT = Path(__file__).parents[2]


def disk_mib(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run([sys.executable, "-I", "-m", "venv", folder], check=True)
        empty = disk_mib(folder)
        cost = measure([f"{folder}/bin/pip", "install", "--quiet", str(ROOT)], folder, os.environ)
        subprocess.run([folder / "bin/routine", "--version"], check=True)
        size = disk_mib(folder) - empty
    report("core install on disk, with bytecode", size, CLAUDE_CODE_MIB, "MiB", at_most=1 / 3)
    print(f"not counted: {empty:.0f} MiB for an empty environment, which holds pip")
    print(f"pip took {cost.seconds:.0f} s, of which {cost.cpu_seconds:.0f} s was CPU")


if __name__ == "__main__":
    main()
