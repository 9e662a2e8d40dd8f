"""Checks a run's work: each time the agent calls Finish, or else once the work has ended."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from runner import globs
from runner.agent.session_types import CheckFailure, ClaimedDigest
from runner.agent.sizes import clip
from runner.ledger.draft import name_some
from runner.ledger.submission import FileChange
from runner.ledger.writes import readable_fields
from runner.process import Finished
from runner.redact import Redactor
from runner.routine.model import Routine
from runner.routine.widgets import widgets_fault
from runner.run import citations
from runner.run.attempt import Attempt
from runner.run.changes import Changes
from runner.run.environment import RunEnvironment
from runner.run.file_descriptions import describe_files
from runner.run.outputs import move_to_patch
from runner.run.pull_request import proposal_problem
from runner.run.pushing import fill_push, push_problem
from runner.run.script_log import log_script
from runner.run.source import Source
from runner.run.unpublished import unpublishable
from runner.run.verdict import Fault, never_staged, never_written, not_as_expected
from runner.withhold import advice, withheld_bullet

_MAX_STREAM_BYTES = 12_000  # The agent is shown this much of `verify`'s stdout, and as much of its stderr.


@dataclass
class _Checked:
    """The files as they were at one moment, and what is wrong with a claim about them."""

    claim: ClaimedDigest | None
    changes: Changes
    unmet: list[str] = field(default_factory=list)
    unstaged: list[str] = field(default_factory=list)
    cited: list[str] = field(default_factory=list)
    fault: Fault | None = None  # The widgets, the `push`, the proposals or `verify` failed.
    fault_advice: str = ""


class WorkChecks:
    """Checks one attempt's work.

    The files are read into memory before they are checked, and those same bytes are published. So nothing
    that happens in the checkout after the last Finish can reach the repository.
    """

    def __init__(self, attempt: Attempt, environment: RunEnvironment) -> None:
        self._attempt = attempt
        self._environment = environment
        self._routine = attempt.routine
        self._last: _Checked | None = None
        # `verify` has passed on these files, each time with the open proposal of that key.
        self._verified: list[tuple[str, list[FileChange]]] = []

    def at_finish(self, claim: ClaimedDigest) -> list[CheckFailure]:
        """Check a green or amber claim, and return all that would make the run red."""
        self._last = None
        # A failure of the runner itself is not the agent's to mend, so it ends the run.
        with self._attempt.faults_recorded():
            self._last = self._check(claim)
            return self._failures(self._last)
        fault = self._attempt.findings.fault
        assert fault
        return [CheckFailure(fault.reason)]

    def describe_files(self) -> list[str]:
        """Describe the files that the last Finish checked, and the staged GitHub writes."""
        assert self._last
        return self._describe(self._last.changes)

    def _describe(self, changes: Changes) -> list[str]:
        stager = self._attempt.findings.github
        writes = [
            f"Staged on GitHub: {write.summary}\n"
            f"{json.dumps(readable_fields(write.fields), ensure_ascii=False)}"
            for write in (stager.staged if stager else ())
        ]
        patched = [file.path for file in changes.patched]
        if patched:
            writes.append(f"To be offered in an issue, as a patch: {name_some(patched, most=20)}")
        with self._attempt.faults_recorded():
            return [*describe_files(self._environment, changes), *writes]
        return []

    def conclude(self) -> None:
        """Put the run's files, and what is wrong with them, into the findings."""
        findings = self._attempt.findings
        checked = self._last
        if checked is None or checked.claim is not findings.claim:
            checked = self._check(findings.claim)
        findings.changes = checked.changes
        findings.unmet = checked.unmet
        findings.unstaged = checked.unstaged
        findings.cited = checked.cited
        if checked.fault:
            findings.fail(checked.fault)
        offline = self._attempt.options.offline
        if offline and offline.describes_files:
            findings.descriptions = self._describe(checked.changes)
        source = self._environment.source
        if findings.has_push:
            fill_push(findings, source.commit)
        else:
            findings.proposal_problem = proposal_problem(source, checked.changes.proposed)
            if findings.proposal_problem:
                checked.changes.unproposed = checked.changes.proposed

    def _check(self, claim: ClaimedDigest | None) -> _Checked:
        """Collect the run's changes, and check its claim: `expect`, cited files, widgets, then `verify`."""
        routine = self._routine
        environment = self._environment
        findings = self._attempt.findings
        changes = environment.changes()
        if not (routine.propose or findings.has_push):
            changes.discarded += [environment.redactor.credentials(file.path) for file in changes.proposed]
            changes.proposed = []
        _leave_out_uploads(changes, findings.uploaded_paths)
        if findings.has_push:
            changes.discarded += [environment.redactor.credentials(file.path) for file in changes.barred]
        elif changes.barred:
            move_to_patch(changes, environment.checkout, environment.source)
        findings.changes = changes  # They can then be set aside, even if a check crashes.
        changes.withheld += environment.tools.watch.refused if environment.tools else ()
        changes.unconverted += self._attempt.notes.unconverted()
        checked = _Checked(claim, changes)

        lacks_files = changes.withheld or unpublishable(changes, routine.budget.max_files)
        if not claim or findings.fault or lacks_files:
            return checked  # The run is red already, and further checks would only report effects of that.

        checked.unmet = _unmet_expectations(routine, changes)
        staged = {write["action"] for write in findings.writes}
        checked.unstaged = [action for action in routine.expected_writes if action not in staged]
        checked.cited = _cited_but_missing(routine, environment.source, changes, claim.bullets)
        outputs = {change.path: changes.plain.get(change.path) for change in changes.outputs}
        problem = widgets_fault(outputs)
        if not problem and findings.has_push and claim.status != "red":
            problem = push_problem(changes, environment)
        if problem:
            checked.fault = Fault(problem, "soft")
            checked.fault_advice = problem
        elif claim.status != "red" and not checked.unmet:
            self._check_proposals(claim, checked)
            if routine.verify and not checked.fault:
                self._verify(routine.verify, claim, checked)
        return checked

    def _check_proposals(self, claim: ClaimedDigest, checked: _Checked) -> None:
        proposals = self._attempt.findings.proposals
        problems = proposals.problems(claim, checked.changes.proposed) if proposals else []
        if problems:
            mask = self._attempt.redactor.text
            checked.fault = Fault(mask(problems[0]), "soft")
            checked.fault_advice = clip(mask(".\n".join(problems)), _MAX_STREAM_BYTES)

    def _verify(self, script: str, claim: ClaimedDigest, checked: _Checked) -> None:
        """Verify each proposal that the run changed by itself, since each may be merged by itself."""
        changes = checked.changes
        proposals = self._attempt.findings.proposals
        parts = proposals.split(claim, changes.proposed) if proposals else {"": changes.proposed}
        for key, proposed in (parts or {"": []}).items():
            files = [*changes.outputs, *proposed]
            if (key, files) in self._verified:
                continue
            finished = self._environment.verify(script, files, proposals.seen_by(key) if proposals else {})
            checked.fault = log_script(self._attempt, "verify", finished)
            if checked.fault is None:
                self._verified.append((key, files))
                continue
            if not self._attempt.deadline.reason:
                part = f"For the proposal {key} alone, " if key else ""
                checked.fault_advice = part + _verify_advice(finished, changes, self._attempt.redactor)
            return

    def _failures(self, checked: _Checked) -> list[CheckFailure]:
        changes = checked.changes
        failures = []
        if changes.withheld:
            failures.append(CheckFailure(withheld_bullet(changes.withheld), advice(changes.withheld)))
        for reason in unpublishable(changes, self._routine.budget.max_files):
            # Only a person can set up a Git filter.
            remedy = "" if changes.unconverted else f"{reason}. Delete or shorten what is not needed."
            failures.append(CheckFailure(reason, remedy))
        if checked.cited:
            reason = never_written(checked.cited)
            failures.append(CheckFailure(reason, f"{reason}. Write it, or correct the bullet."))
        if checked.unmet:
            reason = not_as_expected(checked.unmet, changes.described_discards(checked.unmet))
            failures.append(CheckFailure(reason, f"{reason}."))
        if checked.unstaged:
            reason = never_staged(checked.unstaged)
            failures.append(CheckFailure(reason, f"{reason}. Stage it with the GitHub tool."))
        if checked.fault:
            failures.append(CheckFailure(checked.fault.reason, checked.fault_advice))
        mask = self._environment.redactor.credentials
        return [CheckFailure(mask(failure.reason), mask(failure.advice)) for failure in failures]


def _leave_out_uploads(changes: Changes, uploaded: Collection[str]) -> None:
    """A new file that was made to be uploaded is not lost, and is no change to the code."""
    changes.discarded = [path for path in changes.discarded if path not in uploaded]
    changes.unsaved_edits = [path for path in changes.unsaved_edits if path not in uploaded]
    changes.proposed = [file for file in changes.proposed if file.base or file.path not in uploaded]
    changes.barred = [file for file in changes.barred if file.base or file.path not in uploaded]


def _verify_advice(finished: Finished, changes: Changes, redactor: Redactor) -> str:
    """Tell the agent how `verify` failed, and why it may have seen other files than the agent does."""
    ending = finished.past_limit or f"exited {finished.returncode}"
    parts = [
        f"`verify` {ending}. It ran in a fresh checkout with only the changes that"
        " will be published or proposed."
    ]
    left_out = [*changes.unsaved_edits, *changes.discarded, *changes.ignored]
    if left_out:
        parts.append(f"It did not have your changes to {name_some(left_out, most=10)}.")
    for name, stream in (("stderr", finished.stderr), ("stdout", finished.stdout)):
        # Redaction comes first, since it would not know a secret that was cut in two.
        text = redactor.text(stream.decode(errors="replace")).strip()
        if text:
            parts.append(f"Its {name}:\n{clip(text, _MAX_STREAM_BYTES, tail_share=0.75)}")
    return "\n".join(parts)


def _unmet_expectations(routine: Routine, changes: Changes) -> list[str]:
    """Return the `expect` globs that match nothing that the run wrote."""
    written = changes.written_outputs
    return [glob for glob in routine.expect if not any(globs.matches([glob], path) for path in written)]


def _cited_but_missing(
    routine: Routine, source: Source, changes: Changes, bullets: Iterable[str]
) -> list[str]:
    """Return the output files that the bullets name, and that were neither committed nor written."""
    patterns = (*routine.outputs, "reports/**")
    roots = {globs.fixed_root(pattern) for pattern in patterns}
    trees = [tree for tree in (source.published, source.tree) if tree]

    def list_committed() -> list[str]:
        return [file.path for tree in trees for file in tree.files(*roots)]

    written = [*changes.unchanged, *(change.path for change in changes.produced)]
    return citations.missing_files(bullets, patterns, written, list_committed)
