"""Imports one workflow, checks it, and runs it with a scripted model that makes one of each write.

The run is a real one, against the stand-ins for GitHub and the model. Its token has only the permissions of
the generated workflow. A workflow's own code never reaches the network:

- The gate runs as imported, in a namespace that has no network. Its `gh` reaches the stand-in.
- `setup` runs with `network: false`. If it then fails, as one that installs packages or needs its own project
  does, the run is made again without it, and the outcome says so.
- MCP servers are not started, and `actions.steps` are only linted. The outcome says that too.
"""

import json
import re
import shlex
import shutil
from dataclasses import dataclass, field

import yaml

from runner import globs
from runner.events.github_events import actions_wanted
from runner.project import Project
from runner.routine.grants import servers_used
from tests.support.actions import parse_workflow
from tests.support.github_api import GitHubApi, example_event, failed
from tests.support.github_api.server import PERMISSIONS
from tests.support.messages_api import MessagesApi, finish, results, use

JOB_TOKEN = "dummy-job-token"
OWN_TOKEN = "dummy-own-token"
# The rehearsal must make one of these for each key of `safe-outputs`. This is kept apart from the importer's
# own table, so that a write which the importer dropped in silence would show.
MADE_FOR = {
    "add-comment": "comment",
    "add-labels": "add_labels",
    "assign-to-user": "assign",
    "close-discussion": "close_discussion",
    "close-issue": "close_issue",
    "close-pull-request": "close_pull_request",
    "create-code-scanning-alert": "report_alerts",
    "create-discussion": "create_discussion",
    "create-issue": "create_issue",
    "create-pull-request": "propose",
    "create-pull-request-review-comment": "review",
    "dispatch-workflow": "dispatch_workflow",
    "hide-comment": "hide_comment",
    "link-sub-issue": "link_sub_issue",
    "push-to-pull-request-branch": "push propose_again",
    "remove-labels": "remove_labels",
    "reply-to-pull-request-review-comment": "reply_to_review",
    "resolve-pull-request-review-thread": "resolve_thread",
    "set-issue-type": "set_issue_type",
    "submit-pull-request-review": "review",
    "update-issue": "update_issue close_issue",
    "update-pull-request": "update_pull_request",
    "upload-asset": "upload_file",
}
_ON_PULLS = (
    "review",
    "reply_to_review",
    "resolve_thread",
    "push",
    "update_pull_request",
    "close_pull_request",
)


@dataclass
class Outcome:
    failed_at: str | None = None
    details: list = field(default_factory=list)
    made: list = field(default_factory=list)  # These writes reached the stand-in.
    left_out: list = field(default_factory=list)


class StepFailed(Exception):
    pass


class ImportTrial:
    def __init__(self, origin, file, variables=()):
        self.origin = origin
        self.repo = origin.first_clone
        self.file = file
        self.variables = variables
        self.outcome = Outcome()

    def run(self):
        """Return the outcome, or None if the file is no workflow."""
        frontmatter = self.file.read_text().split("\n---")[0]
        if not re.search(r"""(?m)^["']?on["']?:""", frontmatter) or "\nredirect:" in frontmatter:
            return None
        step = "import"
        try:
            imported = self._import()
            if imported is None:
                return None
            step = "validate"
            self.path = self.repo.path / imported["path"]
            self.name = imported["name"]
            self.without_effect = [remark["key"] for remark in (*imported["no_effect"], *imported["notes"])]
            self._edit(enabled=True)
            self._require("routine", "validate")
            step = "sync"
            self._require("routine", "sync")
            for step in ("actionlint", "zizmor"):
                self._require(step, *(["--offline", ".github/workflows"] if step == "zizmor" else []))
            step = "the rehearsal"
            self._rehearse()
        except (StepFailed, AssertionError) as error:
            crashed = isinstance(error, AssertionError)
            self.outcome.failed_at = f"{step} (a crash)" if crashed else step
            self.outcome.details += [line[:220] for line in str(error).splitlines() if line.strip()][-12:]
        return self.outcome

    def _require(self, *argv):
        done = self.repo.run(*argv)
        if done.returncode:
            raise StepFailed(done.stdout + done.stderr)

    def _import(self):
        # The remote is acme/ops on a host that also has its wiki.
        host = self.origin.path.parent / "acme"
        host.mkdir()
        (host / "ops.git").symlink_to(self.origin.path)
        self.repo.git("clone", "--quiet", "--bare", self.origin.path, host / "ops.wiki.git")
        self.repo.git("remote", "set-url", "origin", (host / "ops.git").as_uri())
        self.repo.configure(install=f"git+https://example.com/acme/routine-runner@{'a' * 40}")
        options = [word for variable in self.variables for word in ("--var", variable)]
        done = self.repo.routine(
            "import", self.file, "--json", *options, env={"GITHUB_REPOSITORY": "acme/ops"}
        )
        imports = json.loads(done.stdout or "{}").get("imports")
        if not imports:
            return None
        (imported,) = imports
        if done.returncode:
            lacks = [f"{one['key']} {one['message']}".strip() for one in imported["left_behind"]]
            raise StepFailed(imported["error"] or "\n".join(lacks))
        return imported

    def _edit(self, **changes):
        """Change the imported routine's fields. None removes one."""
        fields, body = _split(self.path)
        fields = {key: value for key, value in (fields | changes).items() if value is not None}
        self.path.write_text(f"---\n{yaml.safe_dump(fields, sort_keys=False)}---\n{body}")

    def _rehearse(self):
        self.routine = Project.local(self.repo.path, self.repo.env).fleet.get(self.name)
        self.declared = yaml.safe_load(self.file.read_text().split("\n---")[0]).get("safe-outputs") or {}
        self._keep_offline()
        (workflow,) = self.repo.path.glob(".github/workflows/routine-*.yml")
        _, job = parse_workflow(workflow.read_text())
        with GitHubApi(origin=self.origin) as self.api:
            self.api.add_token(JOB_TOKEN, job["permissions"], repositories=[self.api.repository])
            self.api.add_token(OWN_TOKEN, dict.fromkeys(PERMISSIONS, "write"), login="maintainer")
            self.api.collaborators["maintainer"] = "write"
            for name in self.routine.github.repos:
                self.api.add_repository(name)
            self._make_each_write()
        unmade = [
            key
            for key in self.declared
            if key in MADE_FOR and not set(MADE_FOR[key].split()) & set(self.outcome.made)
        ]
        for key in list(unmade):
            # With no event, the original has no item for such a write either.
            if not self.routine.trigger and f"safe-outputs.{key}" in self.without_effect:
                unmade.remove(key)
                self.outcome.left_out.append(f"{key}, for which no event gives an item")
        if unmade:
            raise StepFailed(f"nothing was made for {', '.join(unmade)}")

    def _keep_offline(self):
        routine = self.routine
        fields, _ = _split(self.path)
        assert routine.sandboxed and not routine.command, "This could reach the network"
        self._edit(network=False)
        if routine.gate:
            bwrap = (
                f"{shutil.which('bwrap')} --unshare-net --unshare-pid --ro-bind / / --dev /dev --proc /proc"
            )
            writable = " ".join(f'--bind "{path}" "{path}"' for path in ("$PWD", "$HOME", "$TMPDIR"))
            self._edit(gate=f"{bwrap} {writable} bash -c {shlex.quote(routine.gate)}")
        if routine.setup:
            self._edit(
                setup={"run": routine.setup.run, "network": False, "secrets": list(routine.setup.secrets)}
            )
        if servers_used(routine):
            self._edit(
                mcpServers=None, tools=[name for name in fields["tools"] if not name.startswith("mcp__")]
            )
            self.outcome.left_out.append("its MCP servers")
        if fields.get("actions", {}).get("steps"):
            self.outcome.left_out.append("its `actions.steps`")

    def _make_each_write(self):
        grants = self.routine.github.write
        self.repo.write("chart.png", b"\x89PNG\r\n\x1a\n")
        for grant in grants.values():
            self.api.categories.append(grant.category)
        if "dispatch_workflow" in grants:
            self.repo.write(
                f".github/workflows/{_allowed(grants['dispatch_workflow'], '')}", "on: workflow_dispatch\n"
            )
        self.repo.push()
        self.repo.git("switch", "--quiet", "--create", "topic")
        self.repo.write("README.md", "# A project, changed\n")
        self.repo.git("commit", "--quiet", "--all", "--message", "Change")
        self.repo.git("push", "--quiet", "origin", "topic")
        self.repo.git("switch", "--quiet", "main")
        # A run has one item that fired it, so writes to different kinds of item take a run each.
        by_kind = {}
        for name in grants:
            by_kind.setdefault(self._kind_for(name), []).append(name)
        for kind, names in by_kind.items():
            self._run(kind, names, edits="push" in names)
        if self.routine.propose:
            self._run_proposal("propose")
            if "push-to-pull-request-branch" in self.declared and "push" not in grants:
                self._run_proposal("propose_again")  # This adds a commit to the routine's open pull request.
        if not (grants or self.routine.propose):
            self._run(self._kind_for("comment"), [], edits=False)

    def _kind_for(self, name):
        if name == "close_discussion":
            return "discussion"
        events = self.routine.trigger.github if self.routine.trigger else ()
        grant = self.routine.github.write.get(name)
        if name in _ON_PULLS or (grant and grant.target == "any"):
            return "pull" if name in _ON_PULLS else "issue"
        places = (
            self.routine.trigger.places if self.routine.trigger and self.routine.trigger.command else events
        )
        return "issue" if {"issue", "issues", "issue_comment"} & set(places) else "pull"

    def _run_proposal(self, made):
        tips = self.origin.git("for-each-ref", "refs/heads/routine/")
        self._run(None, [], edits=True)
        own = [pull for pull in self.api.pulls if pull["head"]["ref"].startswith("routine/")]
        if len(own) != 1 or tips == self.origin.git("for-each-ref", "refs/heads/routine/"):
            raise StepFailed("the edit did not reach the routine's pull request")
        self.outcome.made.append(made)

    def _run(self, kind, names, *, edits):
        item = self._add_item(kind, names)
        calls = [use("GitHub", action=name, **self._arguments(name, item)) for name in names]
        if edits:
            calls.append(use("Write", file_path=self._editable_path(), content=f"{len(self.outcome.made)}\n"))
        run, errors = self._run_routine(self._event(kind, item), calls or [use("Glob", pattern="*")])
        if run["status"] == "red" and "`setup`" in str(run["bullets"]) and self.routine.setup:
            self.outcome.left_out.append("its `setup`")
            self.outcome.details.append(f"offline: {run['bullets'][0]}"[:200])
            self._edit(setup=None)
            self.repo.push()
            run, errors = self._run_routine(self._event(kind, item), calls or [use("Glob", pattern="*")])
        sent = [write["action"] for write in run.get("github") or () if write["state"] == "sent"]
        if errors or (run["status"], run["outcome"], sent) != ("green", "completed", names):
            raise StepFailed("\n".join([f"{run['status']}, {run['outcome']}", *run["bullets"], *errors]))
        self.outcome.made += names

    def _run_routine(self, event, calls):
        routine = self.routine
        options = ["--payload", self.repo.write("../event.json", json.dumps(event))] if event else []
        for name, declared in _split(self.path)[0].get("inputs", {}).items():
            if "default" not in (declared or {}):
                options += ["--input", f"{name}={(declared or {}).get('choices', ['7'])[0]}"]
        env = self.api.env | {name: f"dummy-value-of-{name}" for name in routine.all_secrets}
        env |= {"GITHUB_TOKEN": JOB_TOKEN} | dict.fromkeys(routine.github.own_token, OWN_TOKEN)
        with MessagesApi([sum(calls[1:], calls[0]), finish()]) as model:
            done = self.repo.routine("run", self.name, "--json", *options, env=env | model.env)
        run = json.loads(done.stdout or "{}")
        if "status" not in run:
            raise StepFailed(done.stdout + done.stderr)
        answers = [result for turn in model.turns for result in results(turn)]
        return run, [str(result["content"]) for result in answers if result.get("is_error")]

    def _add_item(self, kind, names):
        """Return an item that meets what the grants require."""
        grants = [self.routine.github.write[name] for name in names]
        title = max((grant.required_title_prefix for grant in grants), key=len, default="") + "A question"
        if kind is None:
            return None
        if kind == "discussion":
            return self.api.add_discussion(title, user="maintainer")
        if kind == "pull":
            item = self.api.add_pull("topic", title, user="maintainer")
        else:
            item = self.api.add_issue(title, user="maintainer")
        self.api.add_labels(item, [label for grant in grants for label in grant.required_labels])
        return item

    def _event(self, kind, item):
        """Return an event that the trigger takes, about the item if it can be, or None for a run by hand."""
        trigger = self.routine.trigger
        if not trigger or (kind is None and self.routine.timer):
            return None
        wanted = {
            "issue": ("issue",),
            "pull": ("pull_request", "issue_comment"),
            "discussion": ("discussion",),
        }
        fitting = [event for event in trigger.github if event.startswith(wanted.get(kind, ()))]
        event = (fitting or trigger.github)[0]
        if event == "workflow_run":
            item = self.api.add_run(trigger.workflows[0], {"test": {"Test": failed("E")}}, branch="topic")
        elif not fitting:
            on_pull = event.startswith("pull_request")
            item = (
                self._add_item("pull" if on_pull else "issue", [])
                if on_pull or event.startswith("issue")
                else None
            )
        action = next(
            iter(
                actions_wanted(trigger, event) or ["opened" if event in ("issues", "pull_request") else None]
            )
        )
        has_post = event.endswith(("comment", "review"))
        action = action or ("created" if has_post or event == "discussion" else None)
        body = f"/{trigger.command or 'look'} at this" if has_post and item else None
        return example_event(self.api, event, action, item=item, body=body, label=trigger.label)

    def _arguments(self, name, item):  # noqa: C901
        api = self.api
        grant = self.routine.github.write[name]
        texts = {"title": f"From the rehearsal of {name}", "body": "Text"}
        place = {"number": item["number"]} if grant.target == "any" else {}
        match name:
            case "create_issue" | "create_discussion":
                api.collaborators |= dict.fromkeys(grant.assignees, "write")
                return texts
            case "add_labels":
                api.labels.append(_allowed(grant, "bug"))
                return place | {"labels": [_allowed(grant, "bug")]}
            case "remove_labels":
                label = _allowed(grant, "question", position=-1)
                api.add_labels(item, [label])
                return place | {"labels": [label]}
            case "assign":
                api.collaborators[_allowed(grant, "maintainer").lower()] = "write"
                return place | {"assignees": [_allowed(grant, "maintainer")]}
            case "update_issue" | "update_pull_request":
                return place | {_allowed(grant, "body"): texts["title"]}
            case "close_issue":
                return place | {"reason": _allowed(grant, "completed")}
            case "close_discussion":
                return place | {"reason": "resolved"}
            case "reopen_issue" if place:
                return {"number": api.add_issue("Closed", user="maintainer", state="closed")["number"]}
            case "set_issue_type":
                api.issue_types.append(_allowed(grant, "Bug"))
                return place | {"type": _allowed(grant, "Bug")}
            case "hide_comment":
                return place | {
                    "comment_id": api.add_comment(item, "Buy").fields["id"],
                    "reason": _allowed(grant, "spam"),
                }
            case "link_sub_issue":
                return {
                    role: api.add_issue(role, user="maintainer")["number"] for role in ("parent", "child")
                }
            case "review":
                return place | {
                    "body": "Text",
                    "comments": [{"path": "README.md", "line": 1, "body": "Why?"}],
                }
            case "reply_to_review" | "resolve_thread":
                api.add_review(item, comments=[{"path": "README.md", "line": 1, "body": "Why?"}])
                body = {"body": "Text"} if name == "reply_to_review" else {}
                return place | {"comment_id": item["review_comments"][-1]["id"], **body}
            case "push":
                return {"message": "Mend it"}
            case "dispatch_workflow":
                return {"workflow": _allowed(grant, "")}
            case "upload_file":
                return {"path": "chart.png"}
            case "report_alerts":
                return {
                    "alerts": [
                        {"path": "README.md", "line": 1, "rule": "r", "level": "note", "message": "Odd"}
                    ]
                }
        return place | ({"body": "Text"} if name == "comment" else {})

    def _editable_path(self):
        patterns = self.routine.propose.paths if self.routine.propose else ()
        if not patterns:
            return "src/change.txt"
        return "/".join(globs.alternatives(patterns[0])[0]).replace("**", "a").replace("*", "a")


def _allowed(grant, default, position=0):
    return grant.allowed[position].replace("*", "a") if grant.allowed else default


def _split(path):
    frontmatter, _, body = path.read_text().partition("\n---\n")
    return yaml.safe_load(frontmatter), body
