"""Runs a workflow's own steps as a GitHub runner would, against stand-ins on loopback.

The actions are imitated. Every `run` step is executed as written, except that pip has no index to ask,
so the dependencies come from the environment of the tests, and that `sudo` only notes what it was asked.
"""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import yaml

from runner.schedule.timer import parse_schedule
from tests.support.git_http import READ_TOKEN, WRITE_TOKEN, GitHttp, basic
from tests.support.github_api import GitHubApi
from tests.support.job_conditions import evaluate, starts_job
from tests.support.repos import Clone

EXPRESSION = re.compile(r"\$\{\{ *(.*?) *\}\}")
# Notes the step's process id, and undoes any ignoring of signals that the tests inherited.
_START_STEP = """
import os, signal, sys
for number in (signal.SIGINT, signal.SIGPIPE):
    signal.signal(number, signal.SIG_DFL)
with open(f"{sys.argv[1]}/pid", "w") as file:
    file.write(str(os.getpid()))
os.execvp("bash", ["bash", "-e", f"{sys.argv[1]}/step.sh"])
"""


def scheduled_jobs(file, start, end):
    """When the cron entries of a workflow's file start a job."""
    entries = parse_workflow(file.read_text())[0]["on"].get("schedule", ())
    timers = [parse_schedule(entry["cron"], entry.get("timezone", "UTC")) for entry in entries]
    return sorted(fire for timer in timers for fire in timer.between(start, end))


def parse_workflow(text, job_name=None):
    workflow = yaml.safe_load(text)
    workflow["on"] = workflow.pop(True)  # YAML 1.1 reads the key as a boolean.
    (usual,) = workflow["jobs"].keys() - {"doctor"}
    return workflow, workflow["jobs"][job_name or usual]


@dataclass
class Finished:
    returncode: int
    log: str
    summary: str
    sudo: list
    installed: bool


class Actions(ExitStack):
    """`with Actions(origin, cache) as actions: actions.run("routine-x.yml", "schedule")`."""

    def __init__(self, origin, cache, *, private=True):
        super().__init__()
        self.origin = origin
        self.cache = cache  # Installed runners by key. Share one, and only the first job installs.
        self.git = GitHttp(origin)
        self.api = GitHubApi(origin=origin, private=private)
        self.secrets = {}
        self.reuses_paths = False  # If true, each job starts afresh at one path, as hosted jobs do.
        self.saved = {}  # Archives by key, oldest first, as actions/cache/save made them.
        self.machine_env = {}  # Where the model's stand-in is, say.
        self._numbers = count(1)
        self._job_numbers = count(1)

    def __enter__(self):
        self.enter_context(self.git)
        self.enter_context(self.api)
        return self

    def run(
        self,
        file_name,
        event,
        payload=None,
        *,
        actor="maintainer",
        run_id=None,
        ref="refs/heads/main",
        job_name=None,
    ):
        """Run the workflow's job for the event. Returns None if the job's `if:` starts none.

        A workflow with a matrix gives each of its jobs, by member.
        """
        workflow, job = parse_workflow(self.origin.read(f".github/workflows/{file_name}", ref), job_name)
        payload = {"repository": {"default_branch": "main"}, "sender": {"login": actor}, **(payload or {})}
        _assert_subscribed(workflow["on"], event, payload)
        if not starts_job(job, event, payload, self.api.repository):
            return None
        run_id = run_id or 1000 + next(self._numbers)
        env = {"GITHUB_ACTOR": actor, "GITHUB_RUN_ID": str(run_id), "GITHUB_REF": ref}
        if "strategy" not in job:
            return self._run_job(job, event, payload, env)
        finished = {}
        for member in _members(workflow, job, event, payload):
            finished[member] = self._run_job(job, event, payload, env, member)
            if finished[member].returncode and job["strategy"].get("fail-fast", True):
                break
        return finished

    def _run_job(self, job, event, payload, env, member=None):
        machine = self._machine(next(self._job_numbers), event, payload)
        machine.env |= env
        # One token serves a job for both git and the API, and only in this repository.
        self.api.token = WRITE_TOKEN if job["permissions"].get("contents") == "write" else READ_TOKEN
        self.api.add_token(self.api.token, job["permissions"], repositories=[self.api.repository])
        values = {
            "github.token": self.api.token,
            "github.event.repository.default_branch": "main",
            "runner.temp": machine.env["RUNNER_TEMP"],
            "matrix.member": member,
            "runner.environment": "github-hosted",
            "steps.cache.outputs.cache-hit": "",
            "steps.routine.outputs.setup-cache": "",
            **{f"inputs.{name}": value for name, value in payload.get("inputs", {}).items()},
        }
        return self._run_steps(job["steps"], machine, values)

    def run_dispatched(self):
        """Run the jobs that have been asked for through the API."""
        asked, self.api.dispatches = self.api.dispatches, []
        return [
            self.run(
                one["workflow"], "workflow_dispatch", {"inputs": one["inputs"]}, actor="github-actions[bot]"
            )
            for one in asked
        ]

    def open_pull_request(self, clone):
        """Commit the clone's edits, and give the ref of their merge into main, as GitHub makes it."""
        clone.git("switch", "--quiet", "--create", "proposal")
        clone.git("add", "--all")
        clone.git("commit", "--quiet", "--message", "Propose a change")
        clone.git("fetch", "--quiet")
        merge = clone.git("commit-tree", "-p", "origin/main", "-p", "HEAD", "-m", "Merge", "HEAD^{tree}")
        clone.git("push", "--quiet", "origin", f"{merge}:refs/pull/1/merge")
        return "refs/pull/1/merge"

    def _machine(self, number, event, payload):
        """A fresh machine: no git identity, no credentials and no `routine` on its PATH."""
        folder = Clone(self.origin.path.parent / f"job-{number}", {})
        if self.reuses_paths:
            folder.path = folder.path.with_name("job")
            shutil.rmtree(folder.path, ignore_errors=True)
        folder.write("temp/event.json", json.dumps(payload))
        folder.write("bin/sudo", '#!/bin/sh\necho "$*" >> "$RUNNER_TEMP/sudo"\n').chmod(0o755)
        folder.write("bin/python3", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n').chmod(0o755)
        for name in ("temp/sudo", "temp/summary", "home/.keep"):
            folder.write(name, "")
        (folder.path / "work").mkdir()
        env = {
            **self.origin.env,
            "PATH": f"{folder.path}/bin:{self.origin.env['PATH'].partition(':')[2]}",
            "HOME": f"{folder.path}/home",
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.api.url,
            "GITHUB_SERVER_URL": self.git.url().rpartition("/")[0],
            "GITHUB_REPOSITORY": self.api.repository,
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": f"{folder.path}/temp/event.json",
            "GITHUB_STEP_SUMMARY": f"{folder.path}/temp/summary",
            "RUNNER_TEMP": f"{folder.path}/temp",
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_NO_INDEX": "1",
            "PIP_NO_DEPS": "1",
        }
        return Clone(folder.path / "work", env | self.machine_env)

    def _run_steps(self, steps, machine, values):
        temp = Path(machine.env["RUNNER_TEMP"])
        log, code, key, installed = "", 0, None, False
        for step in steps:
            given = {name: self._evaluate(value, values) for name, value in step.get("with", {}).items()}
            action = step.get("uses", "").partition("@")[0]
            if action == "actions/checkout":
                self._check_out(machine, given)
            elif action == "actions/cache":
                if (key := given["key"]) in self.cache:
                    Path(given["path"]).symlink_to(self.cache[key])
                    values["steps.cache.outputs.cache-hit"] = "true"
            elif action == "actions/cache/restore":
                self._restore(given)
            elif action == "actions/cache/save":
                if _holds(step["if"], values, failed=bool(code)):
                    self._save(given)
            elif _holds(step.get("if"), values, failed=bool(code)):
                env = {name: self._evaluate(value, values) for name, value in step.get("env", {}).items()}
                (temp / "step.sh").write_text(self._evaluate(step["run"], values))
                outputs = temp / "outputs"
                outputs.write_text("")
                done = machine.run(
                    sys.executable, "-ISc", _START_STEP, temp, env=env | {"GITHUB_OUTPUT": str(outputs)}
                )
                for row in outputs.read_text().splitlines():
                    name, _, value = row.partition("=")
                    values[f"steps.{step.get('id')}.outputs.{name}"] = value
                log, code = log + done.stdout + done.stderr, done.returncode
                if "REQUIREMENT" in env and not code:
                    installed = True
                    (packages,) = temp.glob("runner/lib/*/site-packages")
                    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
                    self.cache[key] = temp / "runner"
        sudo = (temp / "sudo").read_text().splitlines()
        return Finished(code, log, (temp / "summary").read_text(), sudo, installed)

    def _restore(self, given):
        """Unpack the newest entry whose key starts as asked."""
        keys = [key for key in self.saved if key.startswith(given["restore-keys"])]
        if keys:
            Path(given["path"]).mkdir(parents=True)
            subprocess.run(["tar", "-x", "-C", given["path"]], input=self.saved[keys[-1]], check=True)

    def _save(self, given):
        assert given["key"] not in self.saved, "GitHub never replaces an entry"
        argv = ["tar", "--posix", "-c", "-C", given["path"], "."]
        self.saved[given["key"]] = subprocess.run(argv, capture_output=True, check=True).stdout

    def _check_out(self, machine, given):
        assert given["persist-credentials"] is False
        depth = given.get("fetch-depth", 1)
        header = f"http.extraheader=Authorization: {basic(self.api.token)}"
        machine.git("init", "--quiet")
        machine.git("remote", "add", "origin", self.git.url())
        shallow = [f"--depth={depth}"] if depth else []
        machine.git("-c", header, "fetch", *shallow, "origin", given.get("ref", machine.env["GITHUB_REF"]))
        machine.git("checkout", "--quiet", "--detach", "FETCH_HEAD")

    def _evaluate(self, value, values):
        def look_up(found):
            if found[1].startswith("format("):
                return evaluate(found[1], {"matrix": {"member": values["matrix.member"]}})
            scope, _, name = found[1].partition(".")
            return self.secrets.get(name, "") if scope == "secrets" else values[found[1]]

        return EXPRESSION.sub(look_up, value) if isinstance(value, str) else value


def _members(workflow, job, event, payload):
    """Return the values of the job's matrix. Only a dispatch has inputs, with defaults filled in."""
    inputs = {}
    if event == "workflow_dispatch":
        field = workflow["on"][event]["inputs"]["member"]
        inputs = {"member": field["default"], **payload.get("inputs", {})}
        assert inputs["member"] in field["options"], "Provided value is not in the list of allowed values"
    expression = EXPRESSION.fullmatch(job["strategy"]["matrix"]["member"])[1]
    members = evaluate(expression, {"inputs": inputs})
    assert len(expression) <= 21_000 and 0 < len(members) <= 256, "GitHub would refuse this matrix"
    return members


def _holds(condition, values, *, failed):
    """After a failure, a step runs only if its condition asks about the job's status."""
    if condition is None:
        return not failed
    condition = EXPRESSION.sub(r"\1", condition)
    if failed and "!cancelled() && " not in condition:
        return False
    condition = condition.removeprefix("!cancelled() && ")
    name, operator, literal = condition.split()
    return (values[name] == literal.strip("'")) == (operator == "==")


def _assert_subscribed(on, event, payload):
    assert event in on, f"GitHub would start no job for {event}"
    settings = on[event]
    if "types" in settings:
        assert payload["action"] in settings["types"], f"GitHub would start no job for {payload['action']}"
    if event == "workflow_dispatch":
        assert set(payload.get("inputs", ())) <= set(settings.get("inputs", ())), "Unexpected inputs provided"
