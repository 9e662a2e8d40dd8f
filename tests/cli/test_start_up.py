"""Most of a short run's CPU goes to imports, so these tests name what each kind of run must do without."""

from tests.support.clocks import clock_at
from tests.support.loaded import loaded_by
from tests.support.machines import push_at
from tests.support.repos import GREEN_COMMAND

LIBRARIES = {"anthropic", "genai_prices", "git", "httpx2", "jsonschema", "markdown_it", "pyrage", "wcmatch"}
AGENT = {f"runner.agent.{name}" for name in ("batching", "claude", "loop", "prompt", "replay", "session")}
TOOLS = {"runner.agent.mcp.tools", "runner.agent.tools.toolbox"}
OUTSIDE = {"runner.channels.base", "runner.github.api", "runner.network.http", "runner.outbox.sender"}
WORK = {"runner.run.checks", "runner.run.setup", "runner.run.work"}


def loaded_by_second_run(repo, **fields):
    """Return the modules of a tick that runs an hourly routine, in a clone that ran it an hour before."""
    repo.add_routine("job", schedule="0 * * * *", sandbox="none", **fields)
    push_at(repo, "2027-01-04T08:30:00Z")
    key = {"ANTHROPIC_API_KEY": "dummy-key"}
    repo.routine("tick", env=key | clock_at("2027-01-04T09:00:05Z"), expect=0)
    return loaded_by(repo, "routine", "tick", env=key | clock_at("2027-01-04T10:00:05Z"))


def test_an_idle_script_loads_neither_the_agent_nor_the_work(repo, origin):
    loaded = loaded_by_second_run(repo, gate="true", command="false")
    assert [line["outcome"] for line in origin.deferred_lines()] == ["idle", "idle"]
    assert not loaded & (LIBRARIES | AGENT | TOOLS | OUTSIDE | WORK)


def test_an_idle_agent_loads_only_the_tools_that_preflight_opens(repo, origin):
    loaded = loaded_by_second_run(repo, gate="true")
    assert [line["outcome"] for line in origin.deferred_lines()] == ["idle", "idle"]
    assert loaded >= TOOLS
    assert not loaded & (LIBRARIES | AGENT | OUTSIDE | WORK)


def test_a_script_that_works_loads_no_agent(repo, origin):
    loaded = loaded_by_second_run(repo, command=f"mkdir -p reports/job; date >reports/job/a; {GREEN_COMMAND}")
    assert [line["outcome"] for line in origin.lines("job")] == ["completed", "completed"]
    assert loaded >= WORK
    assert not loaded & (LIBRARIES | AGENT | TOOLS | OUTSIDE)
