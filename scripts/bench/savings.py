"""What a ladder, tools on demand and a fresh context do to a run's cost, each beside its baseline.

Every run is a real `routine run` against the loopback stand-in, which models the dollars: a token for four
bytes, list prices, and a prompt cache that starts cold. Each reply is billed for some thinking.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import count, repeat
from typing import Any

from scripts.bench.measure import report, scratch_origin
from scripts.bench.released import released_routine
from tests.support.large_mcp_server import large_server
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import Clone

REPLY_TOKENS = 200
NOTES = 40
USED = ["get_issue", "list_comment", "update_issue"]
PREFIX = "mcp__tracker__"


def billed_usd(repo: Clone, name: str, script: Iterable[Any], command: str = "routine") -> float:
    """Run the routine, which must end green or amber, and return what the stand-in billed."""
    replies = (reply if callable(reply) else reply.but(output_tokens=REPLY_TOKENS) for reply in script)
    with MessagesApi(replies) as api:
        repo.run(command, "run", name, env={**api.env, "SENT": str(repo.path.parent / "sent")}, expect=0)
    if api.refusals:
        raise SystemExit(f"{name} sent a request that the API refuses: {api.refusals}")
    return float(api.billed_usd)


def write_notes(repo: Clone, size: int) -> None:
    line = "- The rollout moved on, and the owner signed it off.\n"
    for number in range(NOTES):
        repo.write(f"notes/{number}.md", line * (size // len(line)))


def ladder(repo: Clone) -> None:
    """A rung that fails does the whole job first, and then insists through all the rounds of checks."""
    write_notes(repo, 1300)
    fields = {"tools": ["Read", "Write"], "expect": ["reports/**/done.md"], "maxTurns": 50}
    repo.add_routine("alone", model="sonnet", **fields)
    repo.add_routine("ladder", model=["haiku", "sonnet"], **fields)
    repo.push()
    print("Calls  sonnet $  haiku passes $  haiku fails $  break-even pass rate of [haiku, sonnet]")
    for calls in (3, 10):
        reads = [use("Read", file_path=f"notes/{number}.md") for number in range(calls - 1)]
        good = [*reads, use("Write", file_path="reports/job/done.md", content="Done.\n"), finish()]
        bad = [*reads, use("Write", file_path="reports/job/other.md", content="Done.\n"), *[finish()] * 4]
        alone = billed_usd(repo, "alone", good)
        passes = billed_usd(repo, "ladder", good)
        fails = billed_usd(repo, "ladder", [*bad, *good])
        print(f"{calls:5}{alone:10.4f}{passes:16.4f}{fails:15.4f}{(fails - alone) / (fails - passes):10.1%}")


def tools_on_demand(repo: Clone) -> None:
    repo.write(".mcp.json", json.dumps({"mcpServers": {"tracker": large_server()}}))
    repo.add_routine("three", tools=[PREFIX + name for name in USED])
    repo.add_routine("hundred", tools=[], mcpServers=["tracker"])
    repo.push()
    direct = [*(use(PREFIX + name, id="7") for name in USED), finish()]
    calls = [use("CallTool", name=name, arguments={"id": "7"}) for name in USED]
    three = billed_usd(repo, "three", direct)
    at_once = billed_usd(repo, "hundred", [use("ToolSearch", names=USED), *calls, finish()])
    report("100 tools on demand, beside granting the 3 used", at_once, three, "USD", at_most=1.5)
    pairs = ((use("ToolSearch", names=[name]), call) for name, call in zip(USED, calls, strict=True))
    one_by_one = billed_usd(repo, "hundred", [*(reply for pair in pairs for reply in pair), finish()])
    report("The same, if the model loads them one by one", one_by_one, three, "USD")


def reads_until_warned() -> Iterator[Any]:
    numbers = count()

    def reply(body: dict[str, Any]) -> Any:
        said = str(body["messages"][-2:])
        if "is nearly used up" in said:
            return finish("amber")
        if "Call Checkpoint" in str(body["messages"][-1]):
            return use("Checkpoint", marker="Read the notes so far. " * 20).but(
                output_tokens=2 * REPLY_TOKENS
            )
        return use("Read", file_path=f"notes/{next(numbers) % NOTES}.md").but(output_tokens=REPLY_TOKENS)

    return repeat(reply)


def long_run(repo: Clone) -> None:
    cap_usd = 0.5
    budget = {"max_cost_usd": cap_usd, "max_runtime_minutes": 10, "max_tool_calls": 500}
    repo.add_routine("long", tools=["Read"], maxTurns=500, budget=budget)
    for size in (2000, 8000, 25_000):
        write_notes(repo, size)
        repo.push()
        ours = billed_usd(repo, "long", reads_until_warned())
        released = billed_usd(repo, "long", reads_until_warned(), released_routine())
        report(f"Budget used, reading {size // 1000} KB a turn", ours, cap_usd, "USD", at_least=0.85)
        report("  by the released version", released, cap_usd, "USD")


def main() -> None:
    for part in (ladder, tools_on_demand, long_run):
        with scratch_origin() as origin:
            part(origin.first_clone)
        print()


if __name__ == "__main__":
    main()
