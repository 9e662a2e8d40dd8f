"""`routine validate` and `load_fleet`, beside only parsing the same frontmatter with PyYAML's C loader.

Start-up is each program's time on one routine, and is taken off both sides before they are compared.
"""

import random
import sys
from collections.abc import Callable
from functools import partial

from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from tests.support.repos import Clone

SIZES = (10, 100, 1000, 10_000)
TARGET_FROM = 1000  # Below this, the difference from start-up is mostly noise.

PARSE_ONLY = """
import pathlib, yaml
for path in pathlib.Path("routines").glob("*.md"):
    yaml.load(path.read_text().split("---\\n", 2)[1], yaml.CSafeLoader)
"""
LOAD_FLEET = """
import pathlib
from runner.git.tree import WorkTree
from runner.routine.config import load_config
from runner.routine.fleet import load_fleet
tree = WorkTree(pathlib.Path.cwd())
assert not load_fleet(tree, load_config(tree)).broken
"""
PROGRAMS = {
    "parse": [sys.executable, "-c", PARSE_ONLY],
    "validate": ["routine", "validate", "--strict"],
    "load_fleet": [sys.executable, "-c", LOAD_FLEET],
}
ZONES = ("UTC", "Europe/London", "America/New_York", "Asia/Kolkata", "Australia/Sydney")
STEPS = (
    "Read the commits since the last good run, and group them by the part of the code that they touch.",
    "Use Grep to find the tests that cover each change, and note any change that has none.",
    "Compare the open issues with the list in the previous report, and say which are new.",
    "If a source cannot be read, finish amber and name it; never guess at what it would have said.",
    "Keep each finding to two lines, with the path of the file and the commit that it came from.",
)


def routine_file(number: int, chance: random.Random) -> str:
    """No two share a schedule, a budget, a glob or a body, so that no cache flatters the result."""
    hour, minute = divmod(number % 1440, 60)
    schedule = f"{minute} {hour} * * {number // 1440}"
    if number % 5 == 0:
        day = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")[number // 1440]
        schedule = f"every {day} at {hour:02}:{minute:02}"
    steps = "\n".join(f"{step}. {chance.choice(STEPS)}" for step in range(1, 16))
    return f"""---
description: Summarises the changes to service {number}
schedule: "{schedule}"
timezone: {chance.choice(ZONES)}
model: {chance.choice(("sonnet", "haiku", "claude-sonnet-5-6"))}
tools: [Read, Write, Grep, {chance.choice(("Bash", "Glob", "Edit"))}]
budget: {{max_cost_usd: {0.1 + number / 1000:.3f}, max_runtime_minutes: {chance.randint(1, 60)}}}
expect: [reports/service-{number}/*.md]
delivery: {{channel: {chance.choice(("slack", "discord"))}}}
---
# Service {number}

{steps}
"""


def fill(clone: Clone, count: int) -> Clone:
    chance = random.Random(1)
    clone.configure(defaults={"overlap": "skip"})
    for number in range(count):
        clone.write(f"routines/service-{number}.md", routine_file(number, chance))
    return clone


def main() -> None:
    with scratch_origin() as origin:
        contenders: dict[str, Callable[[], Cost]] = {}
        for size in (1, *SIZES):
            clone = fill(origin.clone(), size)
            for name, argv in PROGRAMS.items():
                contenders[f"{name} {size}"] = partial(measure, argv, clone.path, clone.env)
        seconds = {name: cost.cpu_seconds for name, cost in medians(contenders, rounds=5).items()}
    for name in ("validate", "load_fleet"):
        for size in SIZES:
            ours, baseline = seconds[f"{name} {size}"], seconds[f"parse {size}"]
            report(f"{name}, {size:,} routines, with start-up", ours, baseline, "s of CPU")
            if size >= TARGET_FROM:
                ours, baseline = ours - seconds[f"{name} 1"], baseline - seconds["parse 1"]
                report(f"{name}, {size:,} routines, past start-up", ours, baseline, "s of CPU", at_most=3)


if __name__ == "__main__":
    main()
