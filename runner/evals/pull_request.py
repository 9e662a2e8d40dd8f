"""Answers a writer's `/eval` on a pull request with a table. Actions and the server use it.

The pull request supplies only routines and cases. The config, and every limit, are the default branch's.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner.errors import RunnerError
from runner.evals import report
from runner.evals.allowance import Allowance
from runner.evals.command import names_in
from runner.evals.confinement import within_merged
from runner.evals.planning import EvalPlan, cases_of
from runner.evals.results import EvalResult
from runner.evals.sources import steering_paths
from runner.evals.trial import Version
from runner.events.firing import GitHubEvent
from runner.events.paths import text_at
from runner.git.history import fetch_whole_history
from runner.git.remote import Remote
from runner.git.tree import CommitTree
from runner.github.api import GitHub
from runner.github.pull_head import read_head
from runner.github.reactions import acknowledge
from runner.ledger.ledger import Ledger
from runner.markup.mentions import inert
from runner.network.failure import ServiceError
from runner.redact import Redactor
from runner.routine.case_files import all_case_files, case_files
from runner.routine.definitions import Definitions
from runner.routine.model import Routine
from runner.routine.setup import script_words
from runner.run.source import find_source
from runner.state.records import StateRecord, to_document
from runner.state.store import Store, Transaction

MAX_REMEMBERED_COMMENTS = 1000
MAX_ROUTINES_IN_A_COMMENT = 10

_KEY = "eval-comments"
_MAX_SECTION_LENGTH = 6000  # GitHub takes 65,536 characters in a comment.


@dataclass
class _Obeyed(StateRecord):
    comments: list[str] = field(default_factory=list)  # These are their ids, oldest first.


@dataclass(frozen=True, kw_only=True)
class EvalComment:
    """Obeys `/eval` comments. `definitions` are the default branch's."""

    github: GitHub
    definitions: Definitions
    remote: Remote
    ledger: Ledger
    store: Store
    redactor: Redactor
    run_eval: Callable[[EvalPlan, Allowance], EvalResult]

    def obey(self, payload: Any) -> str:
        """Run the evals and post their tables, if the comment's author may. Return what happened."""
        names = names_in(payload)
        if (
            names is None
            or text_at("repository.full_name", payload).lower() != self.github.repository.lower()
        ):
            return "Nothing was run: it is no new comment on a pull request here that starts with /eval"
        login = text_at("comment.user.login", payload)
        if text_at("comment.user.type", payload) == "Bot" or not login or not self.github.can_write(login):
            return f"Nothing was run, since {login} is not a person with write access"
        if not self.store.transact(lambda tx: _claim(tx, str(payload["comment"]["id"]))):
            return "Nothing was run, since this comment has had its eval; comment /eval again for another"

        acknowledge(self.github, GitHubEvent("issue_comment", payload, login))
        number = payload["issue"]["number"]
        try:
            text = "\n\n".join(self._sections(number, payload, names))
        except RunnerError as error:
            text = f"The eval could not run.\n\n{_code_block(str(error))}"
        text = self.redactor.text(text)
        try:
            self.github.comment(number, text)
        except ServiceError as error:
            raise RunnerError(f"this could not be posted ({error}):\n\n{text}") from None
        return text

    def _sections(self, number: int, payload: Any, names: Sequence[str]) -> Iterator[str]:
        repository = self.remote.repository
        merged = self.definitions.tree
        assert isinstance(merged, CommitTree)
        head = read_head(number, payload, self.github)
        self.remote.fetch([head.commit])
        fetch_whole_history(self.remote, head.commit)
        fetch_whole_history(self.remote, merged.commit)
        # The base is where the branch left the default one, so that later commits there are not compared.
        base = self._at(repository.text("merge-base", merged.commit, head.commit))
        proposed = self._at(head.commit)
        names = list(dict.fromkeys(names)) or _changed_routines(base, proposed)
        if not names:
            yield "This pull request changes no routine that has cases. To choose one, comment `/eval NAME`."
        if len(names) > MAX_ROUTINES_IN_A_COMMENT:
            raise RunnerError(
                f"that is {len(names)} routines; name up to {MAX_ROUTINES_IN_A_COMMENT} after /eval"
            )

        allowance = Allowance(self.definitions.config.max_eval_usd)
        for name in names:
            heading = f"### Eval of {_plain(name)} at {head.commit[:12]}"
            try:
                plan = self._plan(name, proposed, base, is_fork=head.is_fork)
                announced = report.announcement(plan, self.definitions.config.max_eval_usd)
                yield f"{heading}\n\n{_plain(announced)}\n\n{_markdown(self.run_eval(plan, allowance))}"
            except RunnerError as error:
                yield f"{heading}\n\nIt could not run.\n\n{_code_block(str(error))}"

    def _at(self, commit: str) -> Definitions:
        """Return a commit's routines under the default branch's config."""
        definitions = Definitions(CommitTree(self.remote.repository, commit))
        definitions.config = self.definitions.config
        definitions.storage = self.definitions.storage
        return definitions

    def _plan(self, name: str, proposed: Definitions, base: Definitions, *, is_fork: bool) -> EvalPlan:
        merged = self.definitions.fleet.routines.get(name)

        def version(definitions: Definitions, *, is_base: bool) -> Version:
            routine = within_merged(definitions.fleet.get(name), merged, is_fork=is_fork)
            return Version(
                routine, find_source(routine, definitions, self.remote, self.ledger, None), is_base
            )

        candidate = version(proposed, is_base=False)
        before = version(base, is_base=True) if name in base.fleet.routines else None
        against = before.source.commit[:12] if before else None
        cases = cases_of(proposed.tree, candidate.routine)
        return EvalPlan(candidate, before, against, cases, None, self.definitions.config, is_trusted=False)


def _claim(tx: Transaction, comment: str) -> bool:
    """Note the comment before anything is spent, so that a job's re-run or a second delivery does nothing."""
    obeyed = tx.read(_KEY, _Obeyed) or _Obeyed()
    if comment in obeyed.comments:
        return False
    obeyed.comments = [*obeyed.comments, comment][-MAX_REMEMBERED_COMMENTS:]
    tx.put(_KEY, to_document(obeyed))
    return True


def _changed_routines(base: Definitions, proposed: Definitions) -> list[str]:
    """Return the routines with cases whose file, cases, scripts, skills or guidance differ."""
    tree = proposed.tree
    assert isinstance(base.tree, CommitTree) and isinstance(tree, CommitTree)
    listing = tree.repository.text("diff-tree", "-r", "-z", "--name-only", base.tree.commit, tree.commit)
    changed = set(listing.split("\0"))
    by_folder = all_case_files(tree)

    def has_changed(routine: Routine) -> bool:
        scripts = script_words(f"{routine.verify or ''} {routine.setup.run if routine.setup else ''}")
        cases = (file.path for file in case_files(by_folder, routine.name))
        return not changed.isdisjoint({*cases, *scripts, *steering_paths(routine, tree)})

    fleet = proposed.fleet
    names = [
        name
        for name, routine in fleet.routines.items()
        if case_files(by_folder, name) and has_changed(routine)
    ]
    # A routine that the pull request breaks gets its error in the reply.
    return names + [
        name for name in fleet.broken if case_files(by_folder, name) and name in base.fleet.routines
    ]


def _markdown(result: EvalResult) -> str:
    headings = report.headings(result)
    rows = [headings, ["---", *["--:"] * (len(headings) - 1)]]
    rows += [[_plain(row[0]), *row[1:]] for row in report.rows(result)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    table = "\n".join(lines)
    if len(table) > _MAX_SECTION_LENGTH // 2:
        table = "\n".join([*lines[:2], lines[-1]])
    parts = [" ".join(map(_plain, report.conclusion(result))), table]
    failures = report.failures(result)
    if failures:
        parts.append("Why runs failed:")
        parts.append(_code_block("\n".join(failures)))
    return "\n\n".join(parts)


def _plain(text: str) -> str:
    """Return one line that Markdown shows as it is, and that mentions nobody."""
    return inert(re.sub(r"[\\`*_\[\]<>|~&#!]", r"\\\g<0>", " ".join(text.split())[:500]))


def _code_block(text: str) -> str:
    """Indented code cannot be ended by anything in the text."""
    shown = text if len(text) <= _MAX_SECTION_LENGTH // 3 else f"{text[: _MAX_SECTION_LENGTH // 3]} [clipped]"
    return "\n".join(f"    {line}" for line in shown.splitlines())
