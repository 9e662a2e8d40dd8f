"""The outbox's entry points. Other packages stage and send posts, alerts and GitHub writes through them.

To stage something is to put it in the outbox, inside the caller's transaction. A flush sends it afterwards.
Every tick loads this module, and an idle one posts nothing. The modules that do the work are therefore
imported where they are used, which saves about a tenth of its start-up time.
"""

from collections.abc import Callable, Collection
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from runner.errors import RunnerError
from runner.git.remote import Snapshot
from runner.git.tree import Tree
from runner.github.write_table import EXPIRE
from runner.ledger.submission import Submission
from runner.outbox import approvals
from runner.outbox.calls import CallGroup
from runner.outbox.destinations import Places, alert_destinations, has_audience
from runner.outbox.expiries import ExpiryGroup, stage_expiry
from runner.outbox.items import OutboxItem, save_item
from runner.outbox.open_incidents import is_open, read_open_incidents
from runner.outbox.tasks import GroupT, save_group
from runner.outbox.writes import WriteGroup, group_for_run, read_write_groups
from runner.project import Project
from runner.routine.model import Routine
from runner.state.store import Transaction

if TYPE_CHECKING:
    from runner.outbox.channel_access import ChannelAccess
    from runner.outbox.channel_check import ChannelChecker
    from runner.outbox.deciding import DecidedRun, Decision
    from runner.outbox.handler import SendReport, TaskHandler
    from runner.outbox.incidents import IncidentAlerts
    from runner.outbox.loop import OutboxLoop
    from runner.outbox.post_handler import PostHandler
    from runner.outbox.staging import Escalate

_TASK_PREFIXES = (OutboxItem.key_prefix, WriteGroup.key_prefix, CallGroup.key_prefix)


def stage_run_posts(
    project: Project,
    tx: Transaction,
    routine: Routine,
    submission: Submission,
    *,
    places: Places,
    escalate: "Escalate",
) -> None:
    """Put a run's posts and its escalation in the transaction that saves its line.

    `places` come from the `Fire`, and say which issue or thread a reminder's posts go back to.
    `escalate` is called if another routine must be told of a failure.
    """
    if not has_audience(routine):
        return
    from runner.outbox.staging import item_for_run, posts_for_run

    entry = submission.entry
    posts = posts_for_run(project.definitions, tx, routine, entry, places=places, escalate=escalate)
    if not posts:
        return
    record = submission.record or {}
    response = project.redactor.text(record.get("response") or "")
    title = project.redactor.text(record.get("title") or "")
    item = item_for_run(routine, entry, posts, project.clock(), response=response, title=title)
    if item.response:
        from runner.outbox.attachments import find_attachments

        ledger_tip = partial(project.ledger.tip, tx.snapshot)
        item.attachments = find_attachments(
            item.response, submission, routine.outputs, project.repository, ledger_tip
        )
    save_item(tx, item)


def stage_run_writes(tx: Transaction, submission: Submission, now: datetime) -> None:
    """Put a run's GitHub writes in the transaction that saves its line. From then on they are owed."""
    if submission.entry.status == "red":
        return
    writes = []
    for write in submission.writes:
        if write["action"] == EXPIRE.name:
            stage_expiry(
                tx,
                submission.entry.routine,
                repo=write["repo"],
                token_env=write["token_env"],
                now=now,
                **write["fields"],
            )
        else:
            writes.append(write)
    if writes:
        save_group(tx, group_for_run(submission.entry, writes, now))


def hold_for_approval(
    project: Project, tx: Transaction, routine: Routine | None, submission: Submission
) -> None:
    """Hold back what needs approval, in the transaction that has just staged a run's writes and posts."""
    approval = {*submission.approval, *(routine.approval if routine else ())}
    if approval:
        from runner.outbox.holding import hold

        alerts = [destination.channel for destination in alert_destinations(project.config)]
        hold(tx, submission, approval, alerts, project.clock())


def decide(project: Project, run_id: str, decision: "Decision") -> "DecidedRun":
    """Approve or reject a run. What is approved goes in the outbox, for a flush to send."""
    from runner.outbox import deciding

    project.ledger.land(
        snapshot=project.snapshot
    )  # The decision's line builds on all the run's earlier ones.
    reason = project.redactor.text(" ".join((decision.reason or "").split()))
    return deciding.decide(
        project.store, project.ledger, run_id, decision._replace(reason=reason), project.clock()
    )


class PostsWithResult:
    """Takes a run's posts in the push that lands its result, which saves a push."""

    def __init__(self, project: Project, submission: Submission) -> None:
        self._project = project
        self._submission = submission
        self._loop: OutboxLoop[Any, Any, Any] | None = None

    def take(self, tx: Transaction) -> None:
        run_id = self._submission.entry.run_id
        # The run's writes go before its posts, and so does anything that has been waiting already.
        has_earlier_tasks = self._submission.writes or any(map(tx.has_any, _TASK_PREFIXES))
        if tx.has(f"{OutboxItem.key_prefix}{run_id}") and not has_earlier_tasks:
            self._loop = self._loop or _loop(
                self._project, _post_handler(self._project), lambda item: item.id == run_id
            )
            self._loop.take_in(tx)

    def send(self) -> "SendReport | None":
        """Send the posts. Returns None if they were not taken with the result, and so are left to `flush`."""
        return self._loop.send_taken() if self._loop else None


def flush(
    project: Project, names: Collection[str] | None = None, snapshot: Snapshot | None = None
) -> "SendReport":
    """Send any alert, and what is due for these routines or else for all. Failures come back as messages.

    If a recent `snapshot` shows that nothing is due, the remote is not asked again.
    """

    def is_wanted(item: OutboxItem) -> bool:
        return not names or not item.is_run or item.subject in names

    # The writes go first, so that a post can tell of one that failed.
    report = _make_writes(project, lambda group: not names or group.subject in names, snapshot)
    report.merge(_close_expired(project, lambda group: not names or group.subject in names, snapshot))
    report.merge(_make_calls(project, lambda group: not names or group.subject in names, snapshot))
    report.merge(_lapse_approvals(project, snapshot))
    report.merge(_send_posts(project, is_wanted, None if report else snapshot))
    return report


def flush_without_routine(project: Project) -> "SendReport":
    """Send what no routine's own job will send: alerts, and what is owed for routines that cannot run."""
    routines = project.fleet.routines
    # A broken routine's writes wait until it is mended, since only its own job has the permissions for them.
    broken = project.fleet.broken
    report = _make_writes(
        project, lambda group: group.subject not in routines and group.subject not in broken, project.snapshot
    )
    report.merge(
        _close_expired(
            project,
            lambda group: group.subject not in routines and group.subject not in broken,
            project.snapshot,
        )
    )
    report.merge(_make_calls(project, lambda group: group.subject not in routines, project.snapshot))
    report.merge(_lapse_approvals(project, project.snapshot))
    report.merge(
        _send_posts(project, lambda item: not item.is_run or item.subject not in routines, project.snapshot)
    )
    return report


def alert(project: Project, incident: str, text: str, *, routine: Routine | None = None) -> list[str]:
    """Say that an incident has started, unless it is open already. Failures come back as messages.

    The config's `alerts` channel is told. If there is none, the channels of `routine` are told.
    """
    return _announce(project, incident, text, routine, starts=True)


def recovered(project: Project, incident: str, text: str, *, routine: Routine | None = None) -> list[str]:
    """Say that an incident is over, if it was open. In all else this is like `alert`."""
    return _announce(project, incident, text, routine, starts=False)


def may_be_open(project: Project, incident: str) -> bool:
    """Return False if what is already known of the remote, and of this clone, shows no such incident."""
    known = project.remote.known()
    return known is None or is_open(project.store.view(known), project.repository.local_dir, incident)


def stage_alert(
    project: Project, tx: Transaction, incident: str, text: str, routine: Routine | None, *, starts: bool
) -> None:
    """Put an alert in the transaction that starts or ends its incident, so that no crash can lose it."""
    _incident_alerts(project).stage(tx, incident, text, routine, starts=starts)


def send_staged_alerts(project: Project) -> list[str]:
    """Send the alerts that are due, and leave the posts of runs. Failures come back as messages."""
    return _send_posts(project, lambda item: not item.is_run)


def open_incidents(project: Project, prefix: str = "") -> list[str]:
    """Return the incidents that the remote has as open, and whose keys start with `prefix`."""
    return read_open_incidents(project.store.view(project.snapshot), prefix)


def channel_problems(project: Project, routine: Routine) -> list[str]:
    """Return what would stop this machine from posting for the routine. No service is called."""
    return channel_checker(project).problems_for(routine) if has_audience(routine) else []


def channel_checker(project: Project) -> "ChannelChecker":
    """Return what lists the project's channels, checks their settings and sends samples."""
    from runner.outbox.channel_check import ChannelChecker

    return ChannelChecker(project.definitions, _channel_access(project))


def _make_writes(
    project: Project, wanted: Callable[[WriteGroup], bool], snapshot: Snapshot | None
) -> "SendReport":
    from runner.outbox.handler import SendReport

    # Most fleets make no writes, and must not pay for a look at the remote or for loading the handler.
    if not _may_have_writes(project, snapshot or project.remote.latest):
        return SendReport()
    from runner.outbox.landed_runs import LandedRuns
    from runner.outbox.write_handler import WriteHandler

    landed_runs = partial(LandedRuns, ledger=project.ledger)
    routines = project.fleet.routines.values()
    requested = {routine.name for routine in routines if routine.trigger and routine.trigger.is_request}
    handler = WriteHandler(project.env, project.redactor, landed_runs, project.clock, requested)
    return _send_due(project, handler, wanted, snapshot)


def _close_expired(
    project: Project, wanted: Callable[[WriteGroup], bool], snapshot: Snapshot | None
) -> "SendReport":
    from runner.outbox.handler import SendReport

    # A tick passes a snapshot. A run, which does not, leaves this to the ticks.
    if snapshot is None or not _had_any(project, ExpiryGroup.key_prefix, snapshot):
        return SendReport()
    from runner.outbox.landed_runs import LandedRuns
    from runner.outbox.write_handler import ExpiryHandler

    handler = ExpiryHandler(
        project.env, project.redactor, partial(LandedRuns, ledger=project.ledger), project.clock
    )
    return _send_due(project, handler, wanted, snapshot)


def _may_have_writes(project: Project, snapshot: Snapshot | None) -> bool:
    if snapshot is None or project.fleet.writes_to_github:
        return True
    try:
        return bool(read_write_groups(project.store.view(snapshot)))
    except RunnerError:  # The snapshot is too old to read.
        return True


def _make_calls(
    project: Project, wanted: Callable[[CallGroup], bool], snapshot: Snapshot | None
) -> "SendReport":
    from runner.outbox.handler import SendReport

    if not _had_any(project, CallGroup.key_prefix, snapshot):
        return SendReport()
    from runner.outbox.call_handler import CallHandler
    from runner.outbox.landed_runs import LandedRuns

    def read_source() -> Tree:
        return project.tree if project.snapshot else project.on_remote().tree

    landed_runs = partial(LandedRuns, ledger=project.ledger)
    handler = CallHandler(read_source, project.env, project.redactor, landed_runs)
    return _send_due(project, handler, wanted, snapshot)


def _lapse_approvals(project: Project, snapshot: Snapshot | None) -> "SendReport":
    from runner.outbox.handler import SendReport

    report = SendReport()
    # A tick passes a snapshot. A run, which does not, leaves this to the ticks.
    if snapshot is None or not _had_any(project, approvals.PREFIX, snapshot):
        return report
    now = project.clock()
    try:
        if any(held.expires <= now for held in approvals.read_held_runs(project.store.view(snapshot))):
            from runner.outbox.deciding import lapse_overdue

            for entry in lapse_overdue(project.store, project.ledger, now):
                report.append(f"{entry.routine}: nobody approved {entry.run_id} in time, so nothing was sent")
    except RunnerError as error:
        report.warn(f"overdue approvals are left for a later tick: {error}")
    return report


def _had_any(project: Project, prefix: str, snapshot: Snapshot | None) -> bool:
    """Return whether the snapshot, or else the last look at the remote, showed a document of this kind."""
    snapshot = snapshot or project.remote.latest
    return snapshot is not None and project.store.view(snapshot).has_any(prefix)


def _send_posts(
    project: Project, wanted: Callable[[OutboxItem], bool], snapshot: Snapshot | None = None
) -> "SendReport":
    return _send_due(project, _post_handler(project), wanted, snapshot)


def _post_handler(project: Project) -> "PostHandler":
    from runner.outbox.attachments import AttachmentReader
    from runner.outbox.delivery_status import DeliveryRecorder
    from runner.outbox.post_handler import PostHandler

    make_recorder = partial(
        DeliveryRecorder,
        ledger=project.ledger,
        ledger_branch=project.storage.ledger_branch,
        remote=project.remote,
        env=project.env,
    )
    attachments = AttachmentReader(project.remote, project.redactor)
    return PostHandler(_channel_access(project), attachments, project.redactor, make_recorder)


def _send_due(
    project: Project,
    handler: "TaskHandler[GroupT, Any, Any]",
    wanted: Callable[[GroupT], bool],
    snapshot: Snapshot | None,
) -> "SendReport":
    return _loop(project, handler, wanted).send_due(snapshot)


def _loop(
    project: Project, handler: "TaskHandler[GroupT, Any, Any]", wanted: Callable[[GroupT], bool]
) -> "OutboxLoop[GroupT, Any, Any]":
    from runner.outbox.loop import OutboxLoop

    return OutboxLoop(
        handler,
        wanted,
        store=project.store,
        ledger=project.ledger,
        local_dir=project.repository.local_dir,
        env=project.env,
        clock=project.clock,
    )


def _announce(
    project: Project, incident: str, text: str, routine: Routine | None, *, starts: bool
) -> list[str]:
    try:
        return _incident_alerts(project).announce(incident, text, routine, starts=starts)
    except (RunnerError, OSError) as error:
        return [f"{incident}: cannot alert: {error}"]


def _incident_alerts(project: Project) -> "IncidentAlerts":
    from runner.outbox.incidents import IncidentAlerts

    return IncidentAlerts(
        definitions=project.definitions,
        store=project.store,
        channels=_channel_access(project),
        redactor=project.redactor,
        clock=project.clock,
        local_dir=project.repository.local_dir,
        send_staged=partial(send_staged_alerts, project),
    )


def _channel_access(project: Project) -> "ChannelAccess":
    from runner.outbox.channel_access import ChannelAccess

    return ChannelAccess(project.config, project.env, project.remote)
