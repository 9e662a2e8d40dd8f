"""The static dashboard's size and cost, for a usual fleet and for one with ten times its runs or reports."""

import json
import random
from datetime import timedelta

from runner import clock
from runner.ledger.entry import dump_json
from scripts.bench.measure import measure, report, scratch_origin
from tests.support.media_files import picture
from tests.support.repos import Clone
from tests.support.sample_fleet import LAYOUT, run_at

ROUTINES = 15
PARAGRAPH = (
    "## Feeds\n\n- Checked **{}** feeds in `src/feeds.py`, and found [two](https://example.com) to read\n\n"
)
# Each fleet has this many days of history, and a report and an image of about this many bytes for each run.
FLEETS = {"usual": (30, 3000, 20_000), "10x history": (300, 3000, 20_000), "10x files": (30, 30_000, 200_000)}


def fill(repo: Clone, days: int, report_bytes: int, image_bytes: int) -> None:
    """Give each run a commit that overwrites its routine's report."""
    names = [f"routine-{number}" for number in range(ROUTINES)]
    for name in names:
        repo.add_routine(name)
        image = picture() + random.Random(name).randbytes(image_bytes)
        repo.write(f"reports/{name}/chart.png", image)
    repo.push()
    months: dict[str, bytes] = {}
    with repo.start("git", "fast-import", "--quiet") as git:
        parent = "from refs/heads/main^0\n"
        for back in range(days, 0, -1):
            for name in names:
                path = f"reports/{name}/report.md"
                entry = run_at(name, clock.now() - timedelta(days=back), detail=path)
                lines_path = LAYOUT.lines_path(entry)
                months[lines_path] = months.get(lines_path, b"") + dump_json(entry.to_json())
                files = {
                    path: "![Chart](chart.png)\n\n"
                    + PARAGRAPH.format(back) * (report_bytes // len(PARAGRAPH)),
                    lines_path: months[lines_path].decode(),
                    LAYOUT.record_path(entry): json.dumps({"response": PARAGRAPH.format(back)}),
                }
                committer = f"committer T <t@example.com> {int(entry.ts.timestamp())} +0000"
                git.stdin.write(f"commit refs/heads/main\n{committer}\ndata 0\n{parent}")
                parent = ""
                for file, text in files.items():
                    git.stdin.write(f"M 644 inline {file}\ndata {len(text)}\n{text}\n")
        git.communicate()
    repo.git("push", "--quiet")


def main() -> None:
    figures = {}
    for label, sizes in FLEETS.items():
        with scratch_origin() as origin:
            repo = origin.first_clone
            fill(repo, *sizes)
            cost = measure(["routine", "dashboard", "--out", "site"], repo.path, repo.env, 0)
            size = sum(file.stat().st_size for file in repo.path.glob("site/**/*.*"))
            figures[label] = {"MB": size / 1e6, "CPU s": cost.cpu_seconds, "MiB": cost.peak_mib}
        for unit, figure in figures[label].items():
            report(f"{label}, {unit}", figure, figures["usual"][unit], unit)


if __name__ == "__main__":
    main()
