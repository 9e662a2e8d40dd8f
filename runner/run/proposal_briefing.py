"""Describes a routine's open and rejected proposals for its agent. Anyone may have written this text."""

from collections.abc import Iterator

from runner.agent.sizes import clip
from runner.errors import RunnerError
from runner.git.repository import Repository
from runner.github.api import GitHub
from runner.ledger.draft import name_some
from runner.proposal.feedback import failing_checks, unanswered_comments
from runner.redact import Redactor
from runner.run.open_proposals import OpenProposal, OpenProposals

_MAX_TEXT_BYTES = 2000
_MAX_OPEN_BYTES = 30_000  # The open proposals share this.
_MAX_FILES_NAMED = 30
_MAX_REJECTED_SHOWN = 5
_DIFF = ("diff", "--unified=0", "--no-ext-diff", "--no-textconv", "--no-color")


class ProposalBriefing:
    """Writes the text, and notes in `proposals` which comments it holds."""

    def __init__(
        self, proposals: OpenProposals, repository: Repository, github: GitHub | None, redactor: Redactor
    ) -> None:
        self._proposals = proposals
        self._repository = repository
        self._github = github
        self._redactor = redactor

    def open(self) -> str:
        return "\n\n".join(self._describe(key, proposal) for key, proposal in self._proposals.by_key.items())

    def rejected(self) -> str:
        texts = []
        for change in self._proposals.branches.rejected[:_MAX_REJECTED_SHOWN]:
            diff = self._repository.git(*_DIFF, change.fork, change.pull.tip).decode(errors="replace")
            texts.append(self._clipped(f"Pull request {change.pull.number}: {change.pull.title}\n{diff}"))
        return "\n\n".join(texts)

    def _describe(self, key: str, proposal: OpenProposal) -> str:
        room = _MAX_OPEN_BYTES // len(self._proposals.by_key)
        text = clip("\n".join(map(self._clipped, self._facts(key, proposal))), room // 2)
        pull = proposal.branch.pull
        if not (self._github and pull):
            return text
        try:
            comments = unanswered_comments(self._github, pull)
        except RunnerError as error:
            return f"{text}\nIts comments cannot be read: {error}"
        for comment in comments:
            text += "\n" + self._clipped(
                f"Unanswered, by {comment.author} on {comment.place}: {comment.body}"
            )
            self._proposals.shown_comments.setdefault(key, []).append(comment.id)
            if len(text.encode()) > room:
                break  # The others stay unanswered, so a later run is shown them.
        return text

    def _facts(self, key: str, proposal: OpenProposal) -> Iterator[str]:
        branch = proposal.branch
        merged = proposal.merged
        yield f"Branch {branch.name}" + (f" (key {key})" if key else "")
        if branch.must_be_mended:
            yield "It holds commits that were removed from the default branch, and a person must mend that."
            yield "Until then its files are not in the checkout, and nothing can be added to it."
        elif merged.files:
            yield f"It changes: {name_some(list(merged.files), most=_MAX_FILES_NAMED)}"
        elif not merged.left_out:
            yield "The default branch has all of its changes by now."
        if merged.left_out:
            paths = name_some(merged.left_out, most=_MAX_FILES_NAMED)
            yield f"The default branch was rewritten, so its conflicting changes to these are gone: {paths}"
        if merged.marked:
            yield f"Conflicts, marked in the files: {name_some(merged.marked, most=_MAX_FILES_NAMED)}"
        if merged.blocked:
            yield f"Conflicts that a person must resolve: {name_some(merged.blocked, most=_MAX_FILES_NAMED)}"
        if not (self._github and branch.pull):
            return
        yield f"Pull request {branch.pull.number}: {branch.pull.title}\n{branch.pull.body}"
        try:
            yield from (f"Failing check: {check}" for check in failing_checks(self._github, branch.tip))
        except RunnerError as error:
            yield f"Its checks cannot be read: {error}"

    def _clipped(self, text: str) -> str:
        # Redaction comes first, since it would not know a secret that was cut in two.
        return clip(self._redactor.credentials(text), _MAX_TEXT_BYTES)
