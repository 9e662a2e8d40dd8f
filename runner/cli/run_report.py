"""Describes a finished run, as text and as JSON."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

from runner.ledger.draft import name_some
from runner.ledger.entry import Entry
from runner.ledger.submission import FileChange, Receipt
from runner.ledger.writes import describe_write, name_write, readable_fields
from runner.run.options import RunResult

_WAITING = {
    "parked": ": it waits on the remote, and the next run or tick that can push will land it",
    "parked locally": ": it waits in this clone",
}


def run_as_json(result: RunResult) -> dict[str, Any]:
    receipt = result.receipt
    return {
        "ok": not result.exit_code,
        **result.entry.to_json(),
        "saved": receipt.where if receipt else None,
        "commit": receipt.commit if receipt else None,
        "deleted": list(receipt.deleted) if receipt else [],
        "branch": result.branch,
        "response": result.response,
        **({"would_propose": list(result.proposed)} if result.proposed else {}),
        **({"would_write": list(result.writes)} if result.writes else {}),
        **({"would_call": list(result.calls)} if result.calls else {}),
        "problems": [*result.problems, *(receipt.notes if receipt else ())],
    }


def copy_out(files: Iterable[FileChange]) -> list[str]:
    """Copy a dry run's files to a temporary folder where they can be read, and return their paths."""
    contents = {file.path: file.content for file in files if file.content is not None}
    if not contents:
        return []
    folder = Path(tempfile.mkdtemp(prefix="routine-dry-run-"))
    for path, content in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return [str(folder / path) for path in contents]


def describe_run(result: RunResult, *, dry: bool = False, ledger_branch: str | None = None) -> list[str]:
    """Return the lines that give a run's response, its digest, where it was saved, and any problems."""
    entry = result.entry
    receipt = result.receipt
    lines = [result.response.strip(), ""] if result.response else []
    lines.append(_heading(entry))
    lines += [f"  - {bullet}" for bullet in entry.bullets]
    if entry.link or result.branch:
        proposal = entry.link or f"the branch {result.branch}"
        lines.append(f"Proposed: {proposal}")
    if result.proposed:
        lines.append(f"Would propose: {name_some(result.proposed)}")
    if result.writes:
        lines += map(_describe_unsent, result.writes)
    else:
        lines += [f"GitHub: {describe_write(write)} {write.get('url', '')}".strip() for write in entry.github]
    lines += [f"Would call, once approved: {json.dumps(call, ensure_ascii=False)}" for call in result.calls]
    if entry.approval and entry.approval.get("state") == "awaiting":
        lines.append(
            f"Awaiting approval: see `routine show {entry.run_id}`, then `routine approve` or `reject` it"
        )
    lines += ["Dry run: nothing was saved or posted."] if dry else _where_saved(entry, receipt, ledger_branch)
    # With exit code 2 the run could not start, and the caller prints its problems on stderr.
    if result.exit_code != 2:
        lines += [f"  ! {problem}" for problem in result.problems]
    # A receipt repeats the line's notes, and a dry run has no receipt.
    lines += [f"  ! {note}" for note in (receipt.notes if receipt else entry.notes)]
    return lines


def _describe_unsent(write: Mapping[str, Any]) -> str:
    """Return a staged write with all that it would send."""
    lines = [f"Would write on GitHub: {name_write(write['action'], write['repo'], write['number'])}"]
    for name, value in readable_fields(write["fields"]).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"  {name}: {indent(text, '    ').lstrip()}")
    return "\n".join(lines)


def _heading(entry: Entry) -> str:
    took = "" if entry.duration_s is None else f"{entry.duration_s:.1f}s"
    cost = f"${entry.cost_usd:.4f}" if entry.cost_usd else ""
    repeats = f"rerun of {entry.rerun_of}" if entry.rerun_of else ""
    facts = ", ".join(filter(None, (entry.outcome, took, cost, repeats)))
    return f"{entry.status.upper()}  {entry.routine}  ({facts})"


def _where_saved(entry: Entry, receipt: Receipt | None, ledger_branch: str | None) -> list[str]:
    if receipt and receipt.where == "landed":
        place = f"the remote's branch {ledger_branch}," if ledger_branch else "the remote"
        saved = f"The line is saved on {place} in {receipt.path}, as run {entry.run_id}."
        return [saved, *_files(entry, receipt.deleted, ledger_branch)]
    if receipt and receipt.where == "deferred":
        return [f"The line is saved on the remote as run {entry.run_id}, and lands with the next commit."]
    if entry.outcome in ("lost", "replaced"):
        return [f"Nothing was published. The ledger has it as {entry.outcome}, as run {entry.run_id}."]
    waiting = _WAITING[receipt.where] if receipt else ""
    return [f"NOT SAVED to the ledger{waiting}."]


def _files(entry: Entry, deleted: Sequence[str], ledger_branch: str | None) -> list[str]:
    paths = [artifact["path"] for artifact in entry.artifacts]
    # A file that is set aside is stored in a folder beside the run's record, which is named after the run.
    set_aside = [path for path in paths if f"/{entry.run_id}.files/" in path]
    published = [path for path in paths if path not in set_aside]
    lines = []
    if published:
        # A red run's own files are set aside, so all that it publishes is notes.
        label = "Notes for later runs" if entry.status == "red" else "Published"
        place = f", on the branch {ledger_branch}" if ledger_branch else ""
        lines.append(f"{label}: {name_some(published)}{place}")
    if deleted:
        lines.append(f"Deleted: {name_some(deleted)}")
    if set_aside:
        lines.append(f"Set aside: {name_some(set_aside)}")
    if entry.artifact_count:
        lines.append(f"`routine show {entry.run_id}` lists all {entry.artifact_count:,} files.")
    return lines
