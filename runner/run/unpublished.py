"""Says why a run's files cannot be published at all, which makes the run red."""

from collections import Counter
from collections.abc import Sequence

from runner.ledger.draft import name_some
from runner.run.changes import Changes


def unpublishable(changes: Changes, max_files: int) -> list[str]:
    """Return a sentence for each limit that the files are past, and one for any failed Git filter."""
    reasons = []
    if changes.too_many:
        count = f"{len(changes.too_many):,} files are past the limit of {max_files:,} (budget.max_files)"
        reasons.append(f"{count}, so none was kept. {_largest_group(changes.too_many)}")
    if changes.too_large:
        names = name_some(changes.too_large, most=3)
        reasons.append(f"Past the limit of 10 MB for a file or 50 MB for a run: {names}")
    if changes.unconverted:
        more = f" (and {len(changes.unconverted) - 1} more)" if len(changes.unconverted) > 1 else ""
        reasons.append(f"Not published: {changes.unconverted[0]}{more}")
    return reasons


def _largest_group(paths: Sequence[str]) -> str:
    """Name the top-level folder that holds most of the paths."""
    top_folders = Counter(path.partition("/")[0] if "/" in path else "" for path in paths)
    [(folder, count)] = top_folders.most_common(1)
    return f"{count:,} are under {folder}/" if folder else f"{count:,} are at the repository's root"
