import json

from runner.agent.tools.tool import Tool
from tests.agent.sessions import play
from tests.support.agent_runs import answers, offered, run_agent
from tests.support.large_mcp_server import NAMES, definition, large_server
from tests.support.messages_api import finish, say, use

PREFIX = "mcp__tracker__"
USED = ["get_issue", "list_comment", "update_issue"]


def tracker(names=NAMES, prefix=PREFIX):
    def one(name):
        defined = definition(name)
        return Tool(
            prefix + name, defined["description"], defined["inputSchema"], lambda given: f"{name} {given}"
        )

    return list(map(one, names))


def call(name, **arguments):
    return use("CallTool", name=name, arguments=arguments or {"id": "7"})


def test_three_of_a_hundred_tools_cost_at_most_half_as_much_again_as_granting_the_three():
    direct = [use(PREFIX + name, id="7") for name in USED]
    three = play([*direct, finish()], tools=tracker(USED))
    hundred = play([use("ToolSearch", names=USED), *map(call, USED), finish()], tools=tracker())
    assert hundred.calls[1:] == three.calls
    assert all(offered(body) == {"ToolSearch", "CallTool"} for body in hundred.api.turns)
    assert hundred.api.billed_usd <= 1.5 * three.api.billed_usd


def test_a_small_set_and_the_tools_that_the_instruction_names_are_listed():
    assert len(offered(play([finish()], tools=tracker(NAMES[:10])).api.turns[0])) == 10
    run = play([finish()], tools=tracker(), body=f"Call `get_issue`, then {PREFIX}update_issue.")
    assert offered(run.api.turns[0]) == {
        "ToolSearch",
        "CallTool",
        f"{PREFIX}get_issue",
        f"{PREFIX}update_issue",
    }


def test_a_query_finds_tools_by_their_words():
    run = play(
        [use("ToolSearch", query="Update a milestone"), use("ToolSearch", query="zebra")], tools=tracker()
    )
    first = json.loads(answers(run.api.turns[1])[0].splitlines()[0])
    assert first["name"] == f"{PREFIX}update_milestone" and first["input_schema"]["required"] == ["id"]
    assert "Nothing was found" in answers(run.api.turns[2])[0]


def test_a_call_with_guessed_arguments_is_not_made_until_the_definition_was_shown():
    run = play([call("update_issue"), call("update_issue"), finish()], tools=tracker())
    assert "Not run" in answers(run.api.turns[1])[0] and '"required":["id"]' in answers(run.api.turns[1])[0]
    assert answers(run.api.turns[2]) == ["update_issue {'id': '7'}"]


def test_a_name_that_two_servers_share_needs_its_prefix():
    tools = [*tracker(), *tracker(["get_issue"], "mcp__other__")]
    script = [use("ToolSearch", names=["get_issue", "mcp__other__get_issue"]), call("get_issue")]
    run = play([*script, call("mcp__other__get_issue"), finish()], tools=tools)
    assert [(made.tool, made.ok) for made in run.calls[1:]] == [
        ("CallTool", False),
        ("mcp__other__get_issue", True),
    ]


def test_bad_arguments_and_too_many_names_are_explained():
    script = [
        use("ToolSearch", names=NAMES),
        use("CallTool", name="get_issue", arguments="7"),
        use("CallTool"),
    ]
    run = play([*script, finish()], tools=tracker())
    loaded, wrong_type, no_name = (answers(body)[0] for body in run.api.turns[1:])
    assert "clipped" not in loaded and "There was no room for" in loaded
    assert "`arguments` to be of type object" in wrong_type and "`name`" in no_name


def test_a_sub_agent_loads_tools_too():
    script = [
        use("Task", prompt="Look"),
        use("ToolSearch", names=USED),
        call("get_issue"),
        say("Done"),
        finish(),
    ]
    run = play(script, tools=tracker(), grants=["Task"])
    assert [made.tool for made in run.calls if made.ok] == ["ToolSearch", f"{PREFIX}get_issue", "Task"]


def test_grants_and_approval_hold_for_tools_that_are_loaded_on_demand(origin, repo, tmp_path):
    repo.write(".mcp.json", json.dumps({"mcpServers": {"tracker": large_server()}}))
    limits = {"disallowedTools": [f"{PREFIX}create_user"], "approval": [f"{PREFIX}update_issue"]}
    repo.add_routine("x", "Look after the tracker.", mcpServers=["tracker"], **limits)
    repo.push()
    names = ["get_issue", "update_issue", "create_user"]
    script = [use("ToolSearch", names=names), *map(call, names), use(f"{PREFIX}create_user", id="7")]
    _, requests = run_agent(repo, *script, env={"SENT": str(tmp_path / "sent")})
    assert "create_user" not in json.dumps(requests[0]["tools"])
    assert (tmp_path / "sent").read_text() == "get_issue\n"
    assert "Staged" in answers(requests[3])[0]
    assert "is not among" in answers(requests[4])[0] and "is not granted" in answers(requests[5])[0]
    [line] = origin.lines()
    assert line["approval"]["state"] == "awaiting" and len(line["calls"]) == 1
