"""`routine doctor` names each fault of a set-up with its remedy, and changes nothing."""

import json
import shutil
import sys
from contextlib import ExitStack

import pytest

from tests.support.chat_services import Slack
from tests.support.git_http import protect
from tests.support.github_api import GitHubApi
from tests.support.messages_api import MessagesApi, say
from tests.support.repos import BIN, GREEN_COMMAND

pytestmark = pytest.mark.needs("bwrap")

GRANTS = {"read": ["pulls"], "write": {"create_issue": True, "upload_file": True}}


class Healthy(ExitStack):
    """A fleet and a machine in which nothing is wrong."""

    def __init__(self, origin):
        super().__init__()
        self.repo = origin.first_clone
        self.model = self.enter_context(MessagesApi([say("Hello")]))
        self.slack = self.enter_context(Slack())
        self.github = self.enter_context(GitHubApi(origin=origin))
        self.env = {**self.model.env, **self.slack.env, **self.github.env, "PANTRY": "quince-marmalade"}
        self.repo.configure(install="git+https://example.com/acme/routine-runner@v1")
        self.add_triage(schedule="0 9 * * *")
        self.repo.routine("sync", expect=0)
        self.repo.push()

    def add_triage(self, **fields):
        self.repo.add_routine(
            "triage", tools=["Bash"], github=GRANTS, delivery="slack", secrets=["PANTRY"], **fields
        )

    def failures(self, **env):
        done = self.repo.routine("doctor", "--json", env={**self.env, **env})
        report = json.loads(done.stdout)
        failed = {part["part"]: part["detail"] for part in report["parts"] if part["state"] == "failed"}
        assert (done.returncode, report["ok"]) == (int(bool(failed)), not failed)
        return failed


@pytest.fixture
def fleet(origin):
    with Healthy(origin) as healthy:
        before = origin.git("for-each-ref", "refs/heads")
        yield healthy
        assert origin.git("for-each-ref", "refs/heads") == before
        assert (healthy.slack.requests, healthy.github.writes) == ([], [])
        assert healthy.model.billed_usd < 0.01


def test_a_healthy_set_up_passes_every_part_and_leaves_no_ref(origin, fleet):
    *lines, _, verdict = fleet.repo.routine("doctor", env=fleet.env, expect=0).stdout.splitlines()
    assert [line.partition(":")[0].split(maxsplit=1) for line in lines] == [
        ["ok", part]
        for part in (
            *("routines", "model", "sandbox", "remote", "state refs", "ledger branch", "stored state"),
            *("token GITHUB_TOKEN", "secrets", "channel slack", "workflows"),
        )
    ]
    assert verdict == "Nothing needs mending."
    assert len(fleet.model.requests) == 1
    assert origin.refs() == []


def test_a_bad_key_and_missing_secrets_are_all_named_at_once(fleet):
    unset = dict.fromkeys([*fleet.slack.env, "PANTRY"])
    failed = fleet.failures(ANTHROPIC_API_KEY="not-the-dummy-key", **unset)
    assert failed.keys() == {"model", "channel slack", "secrets"}
    assert "401" in failed["model"] and "check the key" in failed["model"]
    assert "SLACK_WEBHOOK_URL" in failed["channel slack"]
    assert "PANTRY (for triage)" in failed["secrets"]


def test_a_key_with_no_workspace(fleet):
    fleet.model.workspace = "wrkspc_01"
    assert "set ANTHROPIC_WORKSPACE_ID" in fleet.failures()["model"]
    assert fleet.failures(ANTHROPIC_WORKSPACE_ID="wrkspc_01") == {}


def test_no_sandbox_fails_only_where_a_routine_needs_one(fleet, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    path = f"{BIN}:{tmp_path / 'bin'}"
    assert "apt install bubblewrap" in fleet.failures(PATH=path)["sandbox"]
    fleet.repo.add_routine("triage", command=GREEN_COMMAND)
    assert "sandbox" not in fleet.failures(PATH=path)


def test_refused_custom_refs(origin, fleet):
    origin.git("config", "receive.hideRefs", "refs/routines")
    failed = fleet.failures()
    assert failed.keys() == {"state refs"}
    assert "set statePrefix" in failed["state refs"]


def test_refs_that_cannot_be_deleted(origin, fleet):
    origin.hook("update", 'case "$3" in *[!0]*) ;; *) exit 1;; esac')
    assert "be deleted" in fleet.failures()["state refs"]


def test_a_protected_branch_until_the_ledger_has_one_of_its_own(origin, fleet):
    protect(origin, "main")
    failed = fleet.failures()
    assert failed.keys() == {"ledger branch"}
    assert "refuses pushes to main" in failed["ledger branch"] and "ledger.branch" in failed["ledger branch"]
    fleet.repo.configure(ledger={"branch": "ledger"})
    assert fleet.failures() == {}
    assert origin.refs() == []


@pytest.mark.parametrize(
    ("scope", "level"),
    [("issues", "write"), ("contents", "write"), ("pull-requests", "read"), ("checks", "read")],
)
def test_a_token_short_of_a_permission(fleet, scope, level):
    fleet.github.writable.discard(scope)
    if level == "read":
        fleet.github.readable.discard(scope)
    assert fleet.failures() == {
        "token GITHUB_TOKEN": f"it lacks `{scope}: {level}` (for triage); add that to the token's permissions"
    }


def test_an_expired_token(fleet):
    assert "Renew the GitHub token" in fleet.failures(GITHUB_TOKEN="no-longer-valid")["token GITHUB_TOKEN"]


def test_a_stale_workflow_and_a_broken_routine(fleet):
    fleet.add_triage(schedule="0 10 * * *")
    fleet.repo.write("routines/typo.md", "---\nschedul: daily\n---\nReport.\n")
    failed = fleet.failures()
    assert "routine-triage.yml" in failed["workflows"] and "routine sync" in failed["workflows"]
    assert "typo cannot be read" in failed["routines"]


def test_an_unreachable_remote_does_not_stop_the_other_parts(fleet, tmp_path):
    fleet.repo.git("remote", "set-url", "origin", tmp_path / "gone.git")
    assert fleet.failures().keys() == {"remote"}


@pytest.mark.parametrize("module", ["main", "digest", "drift_check"])
def test_on_windows_every_command_says_to_use_wsl(repo, module):
    program = f"import sys; sys.platform = 'win32'; from runner.cli.{module} import main; main()"
    done = repo.run(sys.executable, "-c", program, expect=2)
    assert "WSL" in done.stderr and done.stderr.count("\n") == 1


def test_with_no_git_or_an_old_one_a_command_says_so_in_one_line(repo, tmp_path):
    said = repo.routine("status", env={"PATH": f"{BIN}:{tmp_path}"}, expect=2).stderr
    assert "git" in said and said.count("\n") == 1
    (tmp_path / "git").write_text("#!/bin/sh\nprintf '%s\\n' --path-format=absolute /repo .git\n")
    (tmp_path / "git").chmod(0o755)
    said = repo.routine("status", env={"PATH": f"{BIN}:{tmp_path}"}, expect=2).stderr
    assert said == "routine: this machine's git is too old; install version 2.32 or later\n"


def test_the_jobs_token_is_wanted_here_only_if_the_fleet_is_not_on_actions(repo):
    repo.add_routine("job", command=GREEN_COMMAND, sandbox="none")
    for install, state in ({}, "failed"), ({"install": "routine-runner==1"}, "skipped"):
        repo.configure(alerts="github-comment", **install)
        parts = json.loads(repo.routine("doctor", "--json").stdout)["parts"]
        assert [part["state"] for part in parts if part["part"] == "channel github-comment"] == [state]


def test_a_base_url_with_no_scheme_is_named(fleet):
    failed = fleet.failures(ANTHROPIC_BASE_URL=fleet.model.url.removeprefix("http://"))
    assert failed == {"model": "ANTHROPIC_BASE_URL must start with https:// or http://"}
