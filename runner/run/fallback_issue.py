"""Puts a change that no pull request may hold into an issue, as a patch. This is `propose.fallback`."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from runner.errors import RunnerError
from runner.github.access import open_access
from runner.github.grants import WriteGrant
from runner.github.writes.run_facts import run_facts
from runner.github.writes.stager import WriteStager
from runner.ledger.draft import name_some
from runner.markup.services import bullet_list
from runner.run.attempt import Attempt
from runner.run.changes import PatchedFile

_MAX_RESPONSE_LENGTH = 10_000
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # Git ends a line at no other character.


def stage_fallback_issue(
    attempt: Attempt, bullets: Sequence[str], env: Mapping[str, str], remote_url: str
) -> None:
    """Stage the issue. If that cannot be done, the run has a problem with its proposal, and is amber."""
    findings = attempt.findings
    routine = attempt.routine
    settings = routine.propose
    claim = findings.claim
    assert settings and claim
    changes = findings.changes
    barred = name_some([file.path for file in changes.patched if file.is_barred], most=3)
    grant = WriteGrant(
        1, title_prefix=settings.title_prefix, labels=settings.labels, close_after=settings.close_after
    )
    grants = replace(routine.github, write={"create_issue": grant})
    try:
        patch = "".join(map(_diff, changes.patched))
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", patch)), default=0))
        # The patch comes before the response, which could leave a code block open.
        parts = [
            bullet_list(bullets),
            "This routine may not change some of these files in a pull request, and has not verified the"
            " change. Review it, then save it and run `git apply`.",
            f"{fence}diff\n{patch}{fence}",
            (claim.response or "")[:_MAX_RESPONSE_LENGTH],
        ]
        access = open_access(grants, env, remote_url, None)
        stager = WriteStager(
            access, attempt.redactor, run=run_facts(routine.name, access.own.repository, env)
        )
        stager.stage(
            "create_issue",
            {"title": claim.title or f"{routine.name}: {bullets[0]}"[:150], "body": "\n\n".join(parts)},
        )
    except RunnerError as error:
        findings.proposal_problem = attempt.redactor.text(
            f"the change to {barred} cannot go into an issue: {error}"
        )
        changes.unproposed += changes.held_with_patched
        return
    findings.own_writes += stager.with_footer()
    findings.proposal_notes.append(f"The change went into an issue, as no pull request may change {barred}")


def _diff(file: PatchedFile) -> str:
    """Return one file's part of a patch that `git apply` takes. Raises RunnerError if text cannot hold it."""
    path = file.path
    try:
        before, after = ((content or b"").decode() for content in (file.before, file.after))
    except UnicodeDecodeError:
        raise RunnerError(f"{path} is not text") from None
    if re.search("[\0\r]", before + after):  # Markdown keeps neither character.
        raise RunnerError(f"{path} is binary, or has CRLF line endings")
    mode = "100755" if file.is_executable else "100644"
    header = f"diff --git a/{path} b/{path}\n"
    if file.before is None or file.after is None:
        header += f"{'new' if file.before is None else 'deleted'} file mode {mode}\n"
    old_name = "/dev/null" if file.before is None else f"a/{path}"
    new_name = "/dev/null" if file.after is None else f"b/{path}"
    lines = difflib.unified_diff(_LINE.findall(before), _LINE.findall(after), old_name, new_name)
    return header + "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
