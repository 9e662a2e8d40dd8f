"""Offers changes for review, on a branch with a pull request. Nothing is ever merged."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from runner.channels.message import sendable
from runner.errors import RunnerError
from runner.git import lfs
from runner.git.commits import check_path
from runner.git.remote import RefUpdate, Remote
from runner.github.grants import DEFAULT_TOKEN_ENV
from runner.ledger.draft import name_some
from runner.ledger.submission import FileChange
from runner.markup.mentions import inert, inert_title
from runner.markup.services import EmailText, PullRequestMarkdown
from runner.markup.split import shortened
from runner.proposal.access import ProposalAccess, proposal_access
from runner.proposal.branches import OpenBranch, ProposalBranches, branch_name
from runner.proposal.commit import (
    Differences,
    as_differences,
    carried_over,
    first_commit,
    next_commit,
    rebased_commit,
    without_rejected,
)
from runner.proposal.feedback import answered_mark
from runner.proposal.merge import Nodes
from runner.proposal.pulls import PullRequest, add_labels_and_reviewers, close_as_empty
from runner.redact import Redactor
from runner.routine.config import Config
from runner.routine.propose_field import ProposalSettings
from runner.routine.protected import is_protected

_MAX_PLAIN_TITLE_LENGTH = 200  # This leaves room for the marks that keep an @mention from notifying.
MAX_TITLE_LENGTH = 256  # GitHub refuses a longer title.
_MAX_BODY_LENGTH = 60_000
_MAX_PUSH_ATTEMPTS = 5


class Proposal(NamedTuple):
    """What became of the changes that were proposed."""

    branch: str
    url: str | None  # This is None if no pull request could be opened, or the remote is not on GitHub.
    problem: str | None
    pushed: bool = True  # If this is False the changes are on no branch. After a problem, keep them.
    note: str | None = None  # This says why nothing was left to propose, or why the branch was rebuilt.


class _Wording(NamedTuple):
    commit_message: str
    title: str
    body: str


class _PushResult(NamedTuple):
    target_branch: str  # The pull request asks to merge into this branch.
    pull: PullRequest | None  # This is the one that was open already.
    outcome: Literal["moved", "unchanged", "empty"]
    left_out: str | None  # This sentence names the changes that a person had rejected.
    note: str | None = None  # This says that the branch no longer has the default branch's removed commits.
    lost: str | None = None  # This names the earlier changes that had to go with those commits.

    @property
    def problem(self) -> str | None:
        """What remains beside a change that was left out was not checked by itself, so a person is told."""
        return "; ".join(filter(None, (self.left_out, self.lost))) or None


class Proposer:
    """Pushes proposals to one remote. `env` says how to reach GitHub, if the remote is there."""

    def __init__(
        self,
        remote: Remote,
        config: Config,
        redactor: Redactor,
        env: Mapping[str, str],
        settings: ProposalSettings | None = None,
        token_env: str = DEFAULT_TOKEN_ENV,
    ) -> None:
        self._remote = remote
        self._config = config
        self._redactor = redactor
        self._env = env
        self._settings = settings or ProposalSettings()
        self._token_env = token_env

    def propose(
        self,
        routine_name: str,
        changes: Sequence[FileChange],
        *,
        base: str,
        title: str,
        body: str,
        branch: str | None = None,
        key: str = "",
        seen: Nodes | None = None,
        answered: Sequence[str] = (),
    ) -> Proposal:
        """Push the changes, and open, update or close their pull request. A failure is returned as `problem`.

        `base` is the commit that the changes were made on, and `seen` has the branch's files if the run
        started from those. The changes go to the routine's branch for `key` unless `branch` names another,
        and only then may they include routine files. `answered` names the comments that the run was shown.
        """
        head = branch or branch_name(routine_name, key)
        wording = self._wording(f"{self._settings.title_prefix}{title}", body, fallback_title=routine_name)
        try:
            self._refuse_protected(changes, allow_routine_files=branch is not None)
            for change in changes:
                check_path(change.path)
            access = proposal_access(self._remote, self._env, self._token_env)
            lfs.upload(self._remote, (change.content for change in changes))
            differences = as_differences(self._remote.repository, changes, base, seen or {})
            push = self._push(access, differences, head, base, wording, saw_branch=seen is not None)
        except RunnerError as error:
            problem = self._redactor.text(f"nothing was proposed: {error}")
            return Proposal(head, url=None, problem=problem, pushed=False)
        if push.outcome == "empty":
            return self._close(access, head, push)
        if access.github is None:
            return Proposal(head, url=None, problem=push.problem, note=push.note)

        github = access.github
        url = push.pull.url if push.pull else None
        lacks = "its pull request was not told" if url else "has no pull request"
        try:
            if not github.token:
                raise RunnerError("GITHUB_TOKEN is not set")
            if push.pull is None:
                url = github.open_pull_request(
                    head=head,
                    base=push.target_branch,
                    title=wording.title,
                    body=wording.body,
                    draft=self._settings.draft,
                )
                lacks = "its pull request lacks its labels or reviewers"
                add_labels_and_reviewers(github, int(url.rpartition("/")[2]), self._settings)
            elif push.outcome == "moved":
                # A run that only rebuilt the branch has answered nobody.
                mark = answered_mark(answered if changes else ())
                text = f"Updated by a later run.\n\n{mark}{wording.body}"
                github.comment(push.pull.number, text)
        except RunnerError as error:
            failure = self._redactor.text(f"{head} is pushed, but {lacks}: {error}")
            return Proposal(head, url, problem="; ".join(filter(None, (failure, push.lost))), note=push.note)
        return Proposal(head, url, problem=push.problem, note=push.note)

    def _close(self, access: ProposalAccess, head: str, push: _PushResult) -> Proposal:
        """Close the pull request, if any, of a proposal with nothing left in it."""
        if not (access.client and push.pull):
            return Proposal(head, url=None, problem=push.lost, pushed=False, note=push.note or push.left_out)
        try:
            close_as_empty(access.client, push.pull)
        except RunnerError as error:
            problem = self._redactor.text(f"{head} has nothing left to merge, but is still open: {error}")
            return Proposal(head, push.pull.url, problem, pushed=False)
        note = f"Closed pull request {push.pull.number}, as nothing is left in it"
        return Proposal(head, push.pull.url, problem=push.lost, pushed=False, note=note)

    def _wording(self, title: str, body: str, *, fallback_title: str) -> _Wording:
        """Redact and shorten a run's words, and keep any mention in them from notifying someone."""
        plain_title = " ".join(self._redactor.text(title).split())[:_MAX_PLAIN_TITLE_LENGTH] or fallback_title
        markdown = sendable(self._redactor.text(body))
        plain_body = shortened(markdown, EmailText().render, _MAX_BODY_LENGTH)
        pull_title = inert_title(plain_title)
        if len(pull_title) > MAX_TITLE_LENGTH:
            # Cutting the title could expose a mention inside a code span, so those are disabled too.
            pull_title = inert(pull_title)[:MAX_TITLE_LENGTH]
        return _Wording(
            # A commit message is plain text, so no code span shields a mention in it.
            commit_message=inert(f"{plain_title}\n\n{plain_body}"),
            title=pull_title,
            body=shortened(markdown, PullRequestMarkdown().render, _MAX_BODY_LENGTH),
        )

    def _refuse_protected(self, changes: Sequence[FileChange], *, allow_routine_files: bool) -> None:
        """Refuse protected paths. Even unmerged, a changed workflow runs with the repository's secrets."""
        routines_dir = self._config.routines_dir
        for change in changes:
            is_routine = change.path.startswith(f"{routines_dir}/") and change.path.endswith(".md")
            if is_protected(change.path, self._config) and not (allow_routine_files and is_routine):
                raise RunnerError(f"{change.path} is protected")

    def _push(
        self,
        access: ProposalAccess,
        changes: Differences,
        head: str,
        base: str,
        wording: _Wording,
        *,
        saw_branch: bool,
    ) -> _PushResult:
        """Put the changes on the branch `head`, starting again if someone else moves it meanwhile."""
        remote = self._remote
        repository = remote.repository
        message = wording.commit_message
        for _ in range(_MAX_PUSH_ATTEMPTS):
            branches = ProposalBranches(remote, remote.snapshot(), access.client, head)
            default = branches.default
            branch = branches.open.get(head)
            tip = branches.tips.get(head)
            wanted, left_out = without_rejected(repository, changes, branches)
            if branch and branch.must_be_mended:
                raise RunnerError(
                    f"{head} holds commits that were removed from {branches.target}, and a person's too; "
                    "rebase it without the removed ones, or delete it"
                )
            if branch:
                merged = carried_over(repository, branch, default)
                commit = next_commit(
                    repository,
                    branch,
                    wanted,
                    merged=merged,
                    default=default,
                    message=message,
                    saw_branch=saw_branch,
                )
            elif saw_branch:  # It was closed or merged while the run worked.
                commit = rebased_commit(repository, wanted, default, message)
            else:
                commit = first_commit(repository, wanted, base, default, message) if wanted else None
            pull = branch.pull if branch else None
            result = _PushResult(branches.target, pull, "moved" if commit else "empty", left_out)
            if commit and commit == tip:
                return result._replace(outcome="unchanged")
            if branch and branch.has_removed_commits:
                # Even an emptied branch must go, as it would keep the removed commits on the remote.
                lost = [path for path in merged.left_out if path not in wanted]
                result = _after_removal(result, branch, lost)
            elif commit is None:
                if branch is None or pull or not wanted:
                    return result
                # There is no pull request to close, so the branch that this run emptied is deleted.
                if access.github or not branch.is_only_by_runs:
                    raise RunnerError(f"this run undoes all of {head}; delete that branch if you agree")
            pushed = access.pusher.push([RefUpdate(f"refs/heads/{head}", tip, commit)])
            if pushed.outcome == "done":
                return result
            if pushed.outcome == "refused":
                raise RunnerError(f"the remote refused the branch {head}: {pushed.message.strip()}")
        raise RunnerError(f"someone else keeps changing the branch {head}")


def _after_removal(result: _PushResult, branch: OpenBranch, lost: Sequence[str]) -> _PushResult:
    """Add what became of a branch that had removed commits. `lost` are the files whose changes went too."""
    if result.outcome == "moved":
        note = f"Rebuilt {branch.name} without the commits that were removed from {result.target_branch}"
    else:
        note = f"Deleted {branch.name}, which held commits that were removed from {result.target_branch}"
    if not lost:
        return result._replace(note=note)
    sentence = (
        f"Earlier changes to {name_some(lost, most=3)} are no longer proposed, "
        f"as they conflict with the rewritten {result.target_branch}"
    )
    return result._replace(note=note, lost=sentence)
