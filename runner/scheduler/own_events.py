"""Recognises the events that the fleet caused itself.

Such an event fires nothing, because otherwise a routine could fire itself for ever. An event is judged by its
shape and content, never by its connector or its sender: a relay may pass it on, and the runner may use a
person's token. GitHub and Gitea send the same shapes.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from runner.clock import parse_instant
from runner.errors import RunnerError
from runner.git.commits import FALLBACK_IDENTITY, identity
from runner.git.remote import Remote, Snapshot
from runner.git.repository import COMMIT_ID
from runner.ledger.ledger import Ledger
from runner.own_post_marks import PUSH_TRAILER, UPLOAD_BRANCHES, is_marked, is_marked_id
from runner.routine.config import Storage
from runner.scheduler.own_writes import is_own_write
from runner.state.store import Store

_LEDGER_MESSAGE = re.compile(r"chore\(routine\): .*\n\nNonce: [0-9a-f]{24}\s*", re.DOTALL)
_PUSH_ENDING = re.compile(rf"\n\n{PUSH_TRAILER}: \S+\s*\Z")
_PROPOSAL_ENDING = re.compile(r"\nProposed-on: [\w ]+\n\nNonce: [0-9a-f]{24}\s*\Z")
_PROPOSAL_BRANCHES = ("refs/heads/routine/", "refs/heads/routine-edit/")
_UPLOAD_BRANCHES = f"refs/heads/{UPLOAD_BRANCHES}"
# A host sends these beside `opened`, for the labels of a new issue and the code owners of a pull request.
_ACTIONS_SENT_ON_OPENING = ("labeled", "label_updated", "review_requested")
_MAX_OPENING_TIME = timedelta(seconds=2)


@dataclass(frozen=True)
class OwnEvents:
    """Tells the fleet's own events from other people's. Without a `snapshot`, it asks the remote for one."""

    remote: Remote
    ledger: Ledger
    storage: Storage
    snapshot: Snapshot | None = None
    # This has the recent GitHub writes. It is None if no routine makes any, which saves a look at the remote.
    store: Store | None = None

    def explain(self, payload: Any) -> str | None:
        """Return why the event is the fleet's own doing, or None if someone else caused it."""
        if not isinstance(payload, Mapping):
            return None
        if self._is_own_push(payload) or self._is_own_new_branch(payload):
            return "it tells of the fleet's own push"
        if self._is_check_of_ledger_commit(payload):
            return "it tells of a check on the fleet's own ledger commit"
        if _is_own_comment(payload) or self._is_own_issue(payload) or self._is_own_webhook(payload):
            return "it tells of the fleet's own post"
        if is_own_write(payload, self.store):
            return "it tells of the fleet's own write"
        return None

    def _is_own_push(self, payload: Mapping[str, Any]) -> bool:
        if "after" not in payload:
            return False
        ref = _text(payload, "ref")
        if self._is_state_ref(ref):
            return True
        listed = payload.get("commits")
        commits = listed if isinstance(listed, list) else []
        head = next((commit for commit in commits if _at(commit, "id") == payload["after"]), None)
        head = head or payload.get("head_commit")
        if self._was_rewritten(head):
            return False
        # A new branch, or a proposal that has moved to a newer base, also lists commits that were there
        # before. Only the head counts for those.
        if ref.startswith(_PROPOSAL_BRANCHES):
            return bool(_PROPOSAL_ENDING.search(_text(head, "message")))
        if ref.startswith(_UPLOAD_BRANCHES):
            return bool(_PUSH_ENDING.search(_text(head, "message")))
        if ref != self._ledger_ref():
            return False
        is_new_branch = not _text(payload, "before").strip("0")
        pushed = [head] if is_new_branch else [head, *commits]
        return all(_LEDGER_MESSAGE.fullmatch(_text(commit, "message")) for commit in pushed)

    def _was_rewritten(self, commit: Any) -> bool:
        """Return whether a person amended or rebased the commit, which changes only its committer."""
        committer = _text(commit, "committer", "email")
        if committer == _text(commit, "author", "email"):
            return False
        own_identity = identity(self.remote.repository) or FALLBACK_IDENTITY
        return f"<{committer}>" not in own_identity

    def _is_own_new_branch(self, payload: Mapping[str, Any]) -> bool:
        """Return whether this is the `create` event of one of the fleet's branches."""
        if payload.get("ref_type") != "branch":
            return False
        ref = _branch_ref(_text(payload, "ref"))
        if self._is_state_ref(ref):
            return True
        # Only GitHub's `master_branch` or Gitea's `sha` tells a `create` event from a `delete` event.
        if "master_branch" not in payload and "sha" not in payload:
            return False
        if ref.startswith(_PROPOSAL_BRANCHES):
            tip = _text(payload, "sha") or self.remote.snapshot().refs.get(ref, "")
            return self._is_proposal_commit(tip)
        if ref.startswith(_UPLOAD_BRANCHES):
            return True
        return bool(self.storage.ledger_branch) and ref == self._ledger_ref()

    def _is_check_of_ledger_commit(self, payload: Mapping[str, Any]) -> bool:
        """Return whether this is a CI result for a ledger commit. It would fire the routine that made it."""
        if "workflow_run" in payload:
            # Only a workflow that a push started counts. A nightly one may run on a ledger commit by chance.
            check = payload["workflow_run"] if _at(payload, "workflow_run", "event") == "push" else None
        else:
            check = payload.get("check_suite") or _at(payload, "check_run", "check_suite")
        if check:
            if _branch_ref(_text(check, "head_branch")) != self._ledger_ref():
                return False
            message = _text(check, "head_commit", "message") or self._message_of(_text(check, "head_sha"))
        elif "context" in payload and "state" in payload:  # The event is a commit status.
            message = _text(payload, "commit", "commit", "message") or _text(payload, "commit", "message")
        else:
            return False
        return bool(_LEDGER_MESSAGE.fullmatch(message))

    def _is_own_issue(self, payload: Mapping[str, Any]) -> bool:
        """Return whether the fleet opened this issue or pull request, or pushed to it.

        What people do to it later does fire routines.
        """
        action = payload.get("action")
        issue = payload.get("pull_request") or payload.get("issue")
        if action in ("synchronize", "synchronized"):
            is_proposal = _branch_ref(_text(issue, "head", "ref")).startswith(_PROPOSAL_BRANCHES)
            tip = _text(payload, "after") or _text(issue, "head", "sha")
            if is_proposal and self._is_proposal_commit(tip):
                return True
            # A stranger's commits are not fetched for this. Their pushes start no run anyway.
            is_ours = _text(issue, "head", "repo", "full_name") == _text(payload, "repository", "full_name")
            return is_ours and bool(_PUSH_ENDING.search(self._message_of(tip)))
        if not is_marked(_text(issue, "body")):
            return False
        is_from_author = _at(payload, "sender", "login") == _at(issue, "user", "login")
        if action in _ACTIONS_SENT_ON_OPENING and is_from_author:
            with suppress(RunnerError):
                age = parse_instant(_text(issue, "updated_at")) - parse_instant(_text(issue, "created_at"))
                return age <= _MAX_OPENING_TIME
        return action == "opened"

    def _is_own_webhook(self, payload: Mapping[str, Any]) -> bool:
        """Return whether a `webhook` channel of this fleet, and not of another one, sent the event."""
        has_our_fields = payload.keys() >= {"v", "run_id", "bullets"}
        if not (has_our_fields and _text(payload, "type").startswith("routine.")):
            return False
        run_id = _text(payload, "run_id")
        return not run_id or self.ledger.reader(self.remote.snapshot()).find(run_id) is not None

    def _is_proposal_commit(self, commit: str) -> bool:
        return bool(_PROPOSAL_ENDING.search(self._message_of(commit)))

    def _message_of(self, commit: str) -> str:
        """Return the message of the commit with this id, or "" if our remote has no such commit."""
        if not COMMIT_ID.fullmatch(commit):
            return ""
        try:
            self.remote.fetch([commit])
        except RunnerError:
            self.remote.snapshot()  # This raises in an outage, so that the event is judged again later.
            return ""
        stored = self.remote.repository.read_objects([commit]).get(commit, b"")
        return stored.decode(errors="replace").partition("\n\n")[2]

    def _ledger_ref(self) -> str:
        return self.ledger.branch.ref(self.snapshot or self.remote.snapshot())

    def _is_state_ref(self, ref: str) -> bool:
        return ref.startswith(("refs/routines/", self.storage.state_prefix))


def _is_own_comment(payload: Mapping[str, Any]) -> bool:
    """Return whether the fleet made this GitHub comment or review, or this Linear comment or ticket."""
    if payload.get("action") == "create":  # Linear says "create" where GitHub says "created".
        return is_marked_id(_text(payload, "data", "id"))
    if payload.get("action") == "submitted":
        return is_marked(_text(payload, "review", "body"))
    return payload.get("action") == "created" and is_marked(_text(payload, "comment", "body"))


def _branch_ref(name: str) -> str:
    return f"refs/heads/{name.removeprefix('refs/heads/')}"


def _at(value: Any, *path: str) -> Any:
    """Return the value under these nested keys, or None if there is none."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _text(value: Any, *path: str) -> str:
    """Return the string under these nested keys, or "" if there is none."""
    nested = _at(value, *path)
    return nested if isinstance(nested, str) else ""
