"""Finds out whether the remote takes the pushes that a run makes, and leaves it as it was."""

import re
from collections.abc import Iterator

from runner.doctor.diagnosis import Diagnosis
from runner.errors import RunnerError
from runner.git.commits import NewCommit, identity, write_commits
from runner.git.remote import RefUpdate, Snapshot
from runner.ledger.draft import SKIP_CI
from runner.ledger.ledger import NO_IDENTITY, Ledger
from runner.ledger.pending import new_probe_ref

_STATE = "state refs"
_BRANCH = "ledger branch"
# A server says one of these when a rule or a hook refuses a push.
_REFUSED_BY_RULE = r"(?i)declined|denied|protected|not allowed|rule violation|error: 40[13]\b"
# It says one of these when a ref cannot be made because another is in its way.
_REF_IN_THE_WAY = r"exists; cannot create|directory file conflict|cannot lock ref"


def check_pushes(ledger: Ledger) -> Iterator[Diagnosis]:
    remote = ledger.remote
    try:
        snapshot = remote.snapshot()
        tip = ledger.tip(snapshot)
    except RunnerError as error:
        yield Diagnosis("remote", "failed", f"{error}; check its URL and this machine's Git credentials")
        return
    if tip is None:
        yield Diagnosis("remote", "failed", f"{remote.name} has no commit yet; push a first one")
        return
    if not identity(remote.repository):
        yield Diagnosis("remote", "failed", NO_IDENTITY)
    else:
        yield Diagnosis("remote", "ok", f"{remote.name} answers, at {remote.url}")
    try:
        yield from _check_with_probe(ledger, snapshot, tip)
    except RunnerError as error:
        yield Diagnosis(_STATE, "failed", str(error))


def _check_with_probe(ledger: Ledger, snapshot: Snapshot, tip: str) -> list[Diagnosis]:
    remote = ledger.remote
    prefix = ledger.state_prefix
    probe_ref = new_probe_ref(prefix)
    message = f"Check that pushes are accepted{SKIP_CI}"
    probe, on_tip = write_commits(
        remote.repository, [NewCommit(None, message, {}), NewCommit(tip, message, {})]
    )
    pushed = remote.push([RefUpdate(probe_ref, None, probe)])
    if pushed.outcome != "done":
        return [
            Diagnosis(_STATE, "failed", ledger.state_refused(pushed.message)),
            Diagnosis(_BRANCH, "skipped", "it can be tried only once state refs can be pushed"),
        ]
    branch_ref = ledger.branch.ref(snapshot)
    try:
        # Git cannot have a ref below another, so this atomic push fails at its very last step, whatever
        # happens. By then the server's rules have judged the commit, and nothing has been written.
        updates = [
            RefUpdate(branch_ref, snapshot.refs.get(branch_ref), on_tip),
            RefUpdate(f"{probe_ref}/below", None, probe),
        ]
        branch = _judge_branch(branch_ref.removeprefix("refs/heads/"), remote.push_once(updates))
    finally:
        deleted = remote.push([RefUpdate(probe_ref, probe, None)])
    if deleted.outcome != "done":
        detail = (
            f"the remote does not let refs under {prefix} be deleted, as every run must; allow it, and "
            f"delete {probe_ref}. It said: {deleted.message}"
        )
        return [Diagnosis(_STATE, "failed", detail), branch]
    return [Diagnosis(_STATE, "ok", f"a ref under {prefix} was pushed and deleted"), branch]


def _judge_branch(name: str, said: str) -> Diagnosis:
    if "does not support --atomic" in said:
        return Diagnosis(
            _BRANCH, "failed", "the remote has no atomic pushes, which runs need; upgrade its Git"
        )
    if re.search(_REFUSED_BY_RULE, said):
        detail = (
            f"the remote refuses pushes to {name}; allow them, or set ledger.branch in routines.config.json "
            f"to a branch that is not protected. It said: {said}"
        )
        return Diagnosis(_BRANCH, "failed", detail)
    if not said or re.search(_REF_IN_THE_WAY, said):
        return Diagnosis(_BRANCH, "ok", f"no rule refused a commit on {name}")
    return Diagnosis(
        _BRANCH, "skipped", f"the remote's answer does not show whether {name} takes pushes: {said}"
    )
