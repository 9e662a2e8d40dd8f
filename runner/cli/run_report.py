"""A finished run, as text and as JSON."""

from typing import Any

from runner.engine.options import RunResult

_MOST_FILES = 10
_WAITING = {
    "parked": ": it waits on the remote, and the next run or tick that can push will land it",
    "parked locally": ": it waits in this clone",
}


def run_as_json(result: RunResult) -> dict[str, Any]:
    receipt = result.receipt
    return {
        "ok": not result.exit_code,
        **result.entry.to_json(),
        "saved": receipt and receipt.where,
        "commit": receipt and receipt.commit,
        "response": result.response,
        "problems": [*result.problems, *(receipt.notes if receipt else ())],
    }


def describe_run(result: RunResult, *, dry: bool = False) -> list[str]:
    entry, receipt = result.entry, result.receipt
    facts = [entry.outcome, f"{entry.duration_s:.1f}s", f"${entry.cost_usd:.4f}" if entry.cost_usd else ""]
    lines = [result.response.strip(), ""] if result.response else []
    lines.append(f"{entry.status.upper()}  {entry.routine}  ({', '.join(filter(None, facts))})")
    lines += [f"  - {bullet}" for bullet in entry.bullets]
    lines += [f"  {entry.link}"] if entry.link else []
    if dry:
        files = f" A real run would publish: {', '.join(result.files)}" if result.files else ""
        lines.append(f"Dry run: nothing was saved or posted.{files}")
    elif receipt and receipt.where == "landed":
        lines.append(f"The line is saved on the remote in {receipt.path}, as run {entry.run_id}.")
        if paths := [artifact["path"] for artifact in entry.artifacts]:
            more = f" and {len(paths) - _MOST_FILES} more" if len(paths) > _MOST_FILES else ""
            lines.append(f"Published: {', '.join(paths[:_MOST_FILES])}{more}")
    else:
        lines.append(f"NOT SAVED to the ledger{_WAITING[receipt.where] if receipt else ''}.")
    problems = () if result.exit_code == 2 else result.problems
    return lines + [f"  ! {note}" for note in (*problems, *(receipt.notes if receipt else ()))]
