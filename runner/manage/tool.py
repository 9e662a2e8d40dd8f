"""Implements the Routines tool, with which an agent sees and steers the routines of its own workspace."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from runner.agent.tools.define import Arguments, define
from runner.agent.tools.tool import Tool, ToolDenied, ToolFailed
from runner.clock import Deadline
from runner.git.conversion import Conversion
from runner.git.files import CommitFiles
from runner.git.remote import Unreachable
from runner.git.tree import CommitTree
from runner.ledger.submission import FileChange
from runner.manage import authoring, lookups, reminders
from runner.manage.caller import Caller, stored_text
from runner.occurrences import service
from runner.occurrences.fire import MAX_CHAIN, TOO_DEEP, Fire
from runner.project import Project
from runner.proposal.propose import Proposer
from runner.redact import map_strings
from runner.renames import workspace_of
from runner.routine.grants import may_use_channel
from runner.routine.input_filling import accept_inputs
from runner.state.reminders import UNATTACHED
from runner.views.fleet_view import FleetView
from runner.views.runs import find_run

MAX_CHANGES = 20

Answer = dict[str, Any]

_DESCRIPTION = """\
Your workspace's routines. Each action, with its arguments (? is optional):
list. inspect: name. runs: name?, failed?, limit?. run: id. channels. schedule: when, timezone?.
check: name, text (a whole file, which is only validated).
pause: name, text? (why). fire: name, text?, inputs? (queued; does not wait).
remind: when ("in 2 hours", "every day at 9am"), text, name? (whom to run then; default you), times?. \
reminders. cancel: id.
create, update: name, fields (frontmatter; null removes one), text (the instruction). \
These only open a pull request, with the routine disabled."""


class Routines:
    """The Routines tool of one run. Each action is a method that returns its answer as JSON."""

    def __init__(self, project: Project, caller: Caller, deadline: Deadline) -> None:
        self._project = project
        self._caller = caller
        self._deadline = deadline
        self._workspace = caller.routine.workspace
        self._change_count = 0
        self._fire_counts: Counter[str] = Counter()  # The keys are routines' names.
        self._fired: dict[str, Answer] = {}  # Each key is a name, a text and inputs, as JSON.
        self._actions: dict[str, Callable[[Arguments], Answer]] = {
            "list": lambda _: lookups.routines(self._view()),
            "inspect": lambda arguments: lookups.routine(self._view(), self._name(arguments)),
            "runs": self._runs,
            "run": lambda arguments: find_run(self._view(), _required(arguments, "id")).to_json(),
            "channels": self._channels,
            "schedule": self._schedule,
            "check": self._check,
            "pause": self._pause,
            "fire": self._fire,
            "remind": self._remind,
            "reminders": self._reminders,
            "cancel": self._cancel,
            "create": self._propose,
            "update": self._propose,
        }

    def tool(self) -> Tool:
        texts = dict.fromkeys(("name", "text", "when", "timezone", "id"), str)
        others = {"fields": dict, "inputs": dict, "failed": bool, "limit": int, "times": int}
        return define("Routines", _DESCRIPTION, self._call, {"action": tuple(self._actions)}, texts | others)

    def _call(self, arguments: Arguments) -> str:
        # This redactor also knows the secrets that the run's MCP servers were given.
        redactor = self._project.redactor
        action = self._actions[arguments["action"]]
        # A routine is proposed as it was written. One that holds a secret is refused before it gets here.
        answer = action(arguments if action == self._propose else redactor.json(dict(arguments)))
        return json.dumps(
            map_strings(redactor.credentials, answer), ensure_ascii=False, separators=(",", ":")
        )

    def _view(self, published: Project | None = None) -> FleetView:
        """Return a view of this routine's workspace on the default branch, which is what a tick will run."""
        published = published or self._project.on_remote()
        names = published.storage.names

        def sees(name: str) -> bool:
            return name != UNATTACHED and workspace_of(names.current(name)) == self._workspace

        return FleetView(published, published.snapshot, sees)

    def _name(self, arguments: Arguments) -> str:
        """Return the full name of the routine in `arguments`. Raises ToolDenied outside the workspace."""
        name = _required(arguments, "name")
        name = f"{self._workspace}/{name}" if self._workspace and "/" not in name else name
        if workspace_of(name) != self._workspace:
            raise ToolDenied(f"{name} would be outside this routine's workspace")
        return name

    def _change(self, what: str, make: Callable[[], Answer]) -> Answer:
        """Call `make` if this run may still change things. A dry run only says `what` it would do."""
        if self._change_count >= MAX_CHANGES:
            raise ToolFailed(f"a run may make {MAX_CHANGES} changes with Routines, and this one has")
        if self._deadline.ended:
            raise ToolFailed(f"this run is over: {self._deadline.reason}")
        self._change_count += 1
        if self._caller.is_dry:
            return {
                "dry_run": True,
                "note": f"This is a dry run, so nothing was changed. A real run would {what}.",
            }
        return make()

    def _runs(self, arguments: Arguments) -> Answer:
        name = self._name(arguments) if "name" in arguments else None
        limit = arguments.get("limit", lookups.USUAL_RUNS)
        return lookups.runs(self._view(), name, failed=arguments.get("failed", False), limit=limit)

    def _channels(self, _: Arguments) -> Answer:
        routine = self._caller.routine
        config = self._project.config
        names = dict.fromkeys(config.channel_names())
        return {"channels": [name for name in names if may_use_channel(routine, config, name)]}

    def _schedule(self, arguments: Arguments) -> Answer:
        zone = arguments.get("timezone", self._caller.routine.timezone)
        return lookups.schedule(_required(arguments, "when"), zone, self._project.clock())

    def _check(self, arguments: Arguments) -> Answer:
        definitions = self._project.on_remote().definitions
        problems = authoring.check_file(definitions, self._name(arguments), _required(arguments, "text"))
        is_valid = not any(problem.severity == "error" for problem in problems)
        return {"valid": is_valid, "problems": list(map(str, problems))}

    def _pause(self, arguments: Arguments) -> Answer:
        project = self._project.on_remote()
        view = self._view(project)
        name = lookups.declared(view, self._name(arguments))
        reason = ": ".join(filter(None, (f"by {self._caller.routine.name}", arguments.get("text"))))
        run_id = self._caller.lease.run_id
        return self._change(
            f"pause {name}",
            lambda: {"paused": name, **service.pause(project, name, reason, by_run=run_id)._asdict()},
        )

    def _fire(self, arguments: Arguments) -> Answer:
        project = self._project.on_remote()
        view = self._view(project)
        caller = self._caller
        name = lookups.declared(view, self._name(arguments))
        if name == project.storage.names.current(caller.routine.name):
            raise ToolFailed("a routine cannot fire itself; set a reminder")
        if caller.depth >= MAX_CHAIN:
            raise ToolFailed(TOO_DEEP)
        text = stored_text(project.redactor, arguments.get("text", "")) or None
        inputs = dict(arguments.get("inputs", {}))
        if name not in project.fleet.broken:  # `queue_fire` says why a broken one will not run.
            inputs = accept_inputs(project.fleet.get(name), inputs, project.redactor)
        request = json.dumps([name, text, inputs], sort_keys=True)
        earlier = self._fired.get(request)
        if earlier:
            note = "This run has fired it with that text already, so nothing new was queued."
            return {"repeat_of": name, "run_id": earlier["run_id"], "note": note}
        # A fire's id has its number and not its text, so a resumed attempt does not repeat it in other words.
        self._fire_counts[name] += 1
        number = self._fire_counts[name]
        occurrence = f"routine-{caller.lease.run_id}" + (f"-{number}" if number > 1 else "")
        fire = Fire(name, occurrence, "routine", text, depth=caller.depth + 1, inputs=inputs)
        try:
            answer = self._change(f"fire {name}", lambda: _queue_fire(project, fire))
        except Unreachable:
            self._fire_counts[name] -= 1  # It may have been queued, and a second try must find it.
            raise
        if "fired" in answer:
            self._fired[request] = answer
        return answer

    def _remind(self, arguments: Arguments) -> Answer:
        project = self._project.on_remote()
        view = self._view(project)
        when = _required(arguments, "when")
        own = project.storage.names.current(self._caller.routine.name)
        name = lookups.declared(view, self._name({"name": own, **arguments}))
        options = {"timezone": arguments.get("timezone"), "times": arguments.get("times")}
        # A run that reminds itself carries on with the same job, so the later run gets its inputs.
        inputs = self._caller.lease.fire.inputs if name == own else {}
        draft = reminders.draft_reminder(
            project, when, _required(arguments, "text"), routine=name, inputs=inputs, **options
        )
        reminder = reminders.from_agent(project, draft, self._caller, when)
        answer = self._change(
            f"remind {name} {when}", lambda: reminders.set_reminder(project, reminder).to_json()
        )
        return answer | {"cautions": reminders.cautions(project, reminder)}

    def _reminders(self, _: Arguments) -> Answer:
        project = self._project.on_remote()
        view = self._view(project)
        waiting = reminders.list_reminders(project, view.sees)
        return {"reminders": [reminder.to_json() for reminder in waiting]}

    def _cancel(self, arguments: Arguments) -> Answer:
        project = self._project.on_remote()
        view = self._view(project)
        reminder = reminders.find_reminder(
            project.store.view(project.snapshot), _required(arguments, "id"), view.sees
        )
        if not reminder.set_by:
            raise ToolDenied("a person set that reminder, and only a person can cancel it")
        return self._change(
            f"cancel {reminder.id}", lambda: {"cancelled": reminders.cancel_reminder(project, reminder.id).id}
        )

    def _propose(self, arguments: Arguments) -> Answer:
        project = self._project.on_remote()
        view = self._view(project)
        name = self._name(arguments)
        text = arguments.get("text")
        fields = {**arguments.get("fields", {}), "enabled": False}
        if arguments["action"] == "create":
            draft = authoring.draft_new(project.definitions, name, fields, text)
        elif text is None and len(fields) == 1:
            raise ToolFailed("update needs `fields` or `text` to change; only a person can enable a routine")
        else:
            draft = authoring.draft_change(project.definitions, lookups.declared(view, name), fields, text)
        answer = self._change(f"propose {draft.path}", lambda: _propose_draft(project, self._caller, draft))
        return draft.to_json() | answer


def _required(arguments: Arguments, key: str) -> str:
    value = str(arguments.get(key, "")).strip()
    if not value:
        raise ToolFailed(f"{arguments.get('action', 'this action')} needs `{key}`")
    return value


def _queue_fire(project: Project, fire: Fire) -> Answer:
    """Queue the fire, and tell the agent what became of it. Raises ToolFailed if it will not run."""
    run_id, refusal, is_repeat = service.queue_fire(project, fire)
    if refusal:
        raise ToolFailed(f"{fire.routine} will not run: {refusal}")
    if is_repeat:
        note = (
            "An earlier try of this run fired it, so this text was not queued. "
            "`run` shows what became of that fire. Call again if this is a further one."
        )
        return {"repeat_of": fire.routine, "run_id": run_id, "note": note}
    return {"fired": fire.routine, "run_id": run_id, "note": "A tick runs it. Do not wait for it."}


def _propose_draft(project: Project, caller: Caller, draft: authoring.RoutineDraft) -> Answer:
    """Put the drafted routine on a branch with a pull request. Raises ToolFailed if it is not pushed."""
    assert isinstance(project.tree, CommitTree)
    base = None if draft.before is None else project.repository.blob_id(draft.before)
    path = project.tree.route(draft.path).target or draft.path
    committed = CommitFiles(project.repository, project.tree.commit)
    cleaned = Conversion.at(project.repository, project.tree.commit).clean(
        {path: draft.content}, committed.node
    )
    if cleaned.failed:
        raise ToolFailed(f"nothing was proposed: {cleaned.failed[0]}")
    proposer = Proposer(project.remote, project.config, project.redactor, project.env)
    proposal = proposer.propose(
        caller.routine.name,
        [FileChange(path, cleaned.stored[path], base)],
        base=project.tree.commit,
        title=f"{'Change' if base else 'Add'} the routine {draft.name}",
        body=(
            f"Written by the agent of {caller.routine.name}, in run {caller.lease.run_id}.\n\n"
            f"It says `enabled: false`, so once merged it does not fire. Read it, try it with "
            f"`routine run {draft.name}`, then enable it and run `routine sync`."
        ),
        branch=f"routine-edit/{draft.name.replace('/', '.')}",
    )
    if not proposal.pushed:
        raise ToolFailed(proposal.problem or proposal.note or "the default branch has this already")
    return {"branch": proposal.branch, "pull_request": proposal.url, "problem": proposal.problem}
