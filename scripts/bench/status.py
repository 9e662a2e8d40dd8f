"""`routine status` on 1,000 daily routines with a month of lines, beside the last release."""

from functools import partial

from scripts.bench.measure import measure, medians, report, scratch_origin
from scripts.bench.operate import MONTH_DAYS, fill
from scripts.bench.released import released_routine


def main() -> None:
    with scratch_origin() as origin:
        repo = origin.first_clone
        fill(repo, MONTH_DAYS)
        programs = {"ours": "routine", "released": released_routine()}
        turns = {
            name: partial(measure, [program, "status"], repo.path, repo.env, expect=1)
            for name, program in programs.items()
        }
        ours, released = medians(turns).values()
    report("status, wall", ours.seconds, released.seconds, "s", at_most=0.5)
    report("status, CPU", ours.cpu_seconds, released.cpu_seconds, "s", at_most=0.5)


if __name__ == "__main__":
    main()
