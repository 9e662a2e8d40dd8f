"""`routine mcp`, driven by the official SDK's client over stdio."""

import json
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import BIN, BULLETS
from tests.support.stage import Stage, wait_for

BUDGET = {"max_cost_usd": 1, "max_runtime_minutes": 5}
SECRET = "value-of-a-declared-variable"


class Refused(Exception):
    pass


@contextmanager
def connected(repo, env=None):
    server = StdioServerParameters(
        command=str(BIN / "routine"), args=["mcp", "--repository", str(repo.path)], env=repo.env | (env or {})
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(server))) as client,
    ):

        def call(tool, /, **arguments):
            result = portal.call(client.call_tool, tool, arguments)
            if result.is_error:
                raise Refused(result.content[0].text)
            return result.structured_content

        call.tools = portal.call(client.list_tools).tools
        yield call


def test_a_client_creates_a_routine_fires_it_reads_the_run_and_enables_it(origin, repo):
    hook = {"scheme": "github", "secretEnv": "HOOK"}
    repo.configure(install="./runner", connectors={"gh": hook})
    repo.routine("sync", expect=0)
    repo.push()
    script = [use("Write", file_path="reports/plan/a.md", content="A"), finish(response="The plan")]
    with MessagesApi(script) as model, connected(repo, model.env | {"HOOK": SECRET}) as call:
        hints = {tool.name: tool.annotations.read_only_hint for tool in call.tools}
        assert (hints["read_run"], hints["fire_routine"]) == (True, False)
        parsed = call("parse_schedule", text="every weekday at 9am", timezone="Europe/London", count=2)
        assert (parsed["cron"], len(parsed["next"])) == ("0 9 * * 1-5", 2)
        assert "slack" in [channel["name"] for channel in call("list_channels")["channels"]]
        assert call("list_connectors")["connectors"] == [
            {"name": "gh", "path": "/hooks/gh", **hook, "used_by": []}
        ]
        assert "budget" in call("describe_fields")["schema"]["properties"]

        with pytest.raises(Refused, match="did you mean schedule"):
            call("create_routine", name="plan", instruction="Plan.", fields={"shedule": "@daily"})
        with pytest.raises(Refused, match="cannot name a routine"):
            call("create_routine", name="../../plan", template="blank")
        with pytest.raises(Refused) as refusal:
            call("get_routine", name=SECRET)
        assert SECRET not in str(refusal.value) and repo.git("status", "--porcelain") == ""

        fields = {"schedule": parsed["cron"], "budget": BUDGET, "enabled": True}
        assert not call("create_routine", name="plan", instruction="Write the plan.", fields=fields)[
            "enabled"
        ]
        assert [(one["name"], one["health"]) for one in call("list_routines")["routines"]] == [
            ("plan", "disabled")
        ]
        fired = call("fire_routine", name="plan", text="Keep it brief", wait_seconds=280)
        run = call("read_run", run_id=fired["run_id"])
        assert (run["status"], run["bullets"], run["response"]) == ("green", BULLETS, "The plan")
        assert [one["run_id"] for one in call("list_runs", name="plan")["runs"]] == [fired["run_id"]]
        assert origin.read("reports/plan/a.md") == "A" and b"Keep it brief" not in origin.all_objects()

        assert call("update_routine", name="plan", fields={"enabled": True})["enabled"]
        repo.routine("sync", "--check", expect=0)
        repo.push()
        call("pause_routine", name="plan", reason="Holiday")
        assert call("get_routine", name="plan")["paused"]
        assert call("resume_routine", name="plan")["was"] == "paused"
        reminder = call("set_reminder", when="in 1 hour", text="Again", routine="plan")
        assert [one["id"] for one in call("list_reminders")["reminders"]] == [reminder["id"]]
        call("cancel_reminder", reminder_id=reminder["id"])
    planned = origin.clone().routine("tick", "--plan", "--now", "2099-01-01", "--json", expect=0)
    assert [one["name"] for one in json.loads(planned.stdout)["routines"] if one["run"]] == ["plan"]


def test_a_long_run_outlasts_its_call_and_leaves_a_line_when_the_client_goes(origin, repo, tmp_path):
    with Stage(tmp_path / "stage") as stage:
        repo.add_routine("slow", **stage.fields)
        repo.push()
        with connected(repo) as call:
            first = call("fire_routine", name="slow", wait_seconds=0)
            stage.await_start(1)
            assert call("read_run", run_id=first["run_id"])["state"] == "running"
            stage.release(stage.started[0])
            wait_for(origin.lines)
            assert call("read_run", run_id=first["run_id"])["status"] == "green"
        # By hand from here, since the SDK's client kills a server that takes two seconds to leave.
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "t", "version": "1"},
        }
        fire = {"name": "fire_routine", "arguments": {"name": "slow"}}
        messages = [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": fire},
        ]
        with repo.start("routine", "mcp") as server:
            for message in messages:
                print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            stage.await_start(2)
            said = server.communicate(timeout=30)
    assert (server.returncode, [line["status"] for line in origin.lines()]) == (0, ["green", "red"]), said


def test_an_argument_that_a_tool_does_not_take_is_refused_and_not_dropped(origin, repo):
    repo.add_routine("plan")
    repo.push()
    with connected(repo) as call:
        with pytest.raises(Refused, match="does not take name; it takes when, text, routine"):
            call("set_reminder", when="in 1 hour", text="Look again", name="plan")
        with pytest.raises(Refused, match="does not take enabled; it takes name, fields"):
            call("update_routine", name="plan", enabled=False)
    assert origin.refs() == []
