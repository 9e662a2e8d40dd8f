"""`routine run` beside headless Claude Code and the smallest SDK loop, on the same scripted jobs.

All talk only to the loopback stand-in, which answers at once. Dollars are modelled by it: a token for four
bytes, Sonnet's list prices, and a prompt cache that is cold at the start of each run.
"""

import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from tests.support.messages_api import MessagesApi, finish, say, use
from tests.support.messages_rules import prompt_blocks
from tests.support.repos import BULLETS, Clone

ROOT = Path(__file__).parents[2]
PEER = "claude-agent-sdk==0.2.205"
MODEL = "claude-sonnet-5-6"
SIX_TOOLS = "Read,Write,Edit,Glob,Grep,Bash"
INSTRUCTION = "Read the team's notes in notes/, and bring the last line of reports/job/summary.md up to date."
SUMMARY = "reports/job/summary.md"
ROUNDS = {3: 1, 10: 3, 40: 1}
HOURS = 20
OURS, SIX, SMALLEST = "routine run", "claude, six tools", "smallest SDK loop"
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
    "NO_PROXY": "127.0.0.1",
}
_edits = count()


class Bill(NamedTuple):
    requests: float
    kilobytes: float
    input_usd: float
    total_usd: float


def install_peer() -> Path:
    folder = ROOT / ".tools" / PEER.replace("==", "-")
    if not (found := list(folder.glob("lib/*/site-packages/claude_agent_sdk/_bundled/claude"))):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", "--no-deps", PEER], check=True)
        found = list(folder.glob("lib/*/site-packages/claude_agent_sdk/_bundled/claude"))
    return found[0]


def prepare(repo: Clone) -> None:
    for number in range(40):
        lines = (
            f"- Item {number}.{line}: the rollout moved on, and the owner signed it off.\n"
            for line in range(20)
        )
        repo.write(f"notes/{number}.md", "".join(lines))
    repo.write(SUMMARY, "# Summary\n\nLatest: none\n")
    common: dict[str, Any] = {
        "model": MODEL,
        "tools": SIX_TOOLS,
        "maxTurns": 50,
        "outputs": ["reports/job/**"],
    }
    repo.add_routine("job", INSTRUCTION, **common)
    repo.add_routine("gated", INSTRUCTION, gate="cat news.txt", **common)
    repo.write("news.txt", "")
    repo.push()


def job(calls: int) -> list[Any]:
    """One call a turn, of Read, Bash and Edit: the three tools that every contender has."""
    looks = [
        use("Bash", command=f"wc -l notes/{n}.md") if n % 4 == 3 else use("Read", file_path=f"notes/{n}.md")
        for n in range(calls - 2)
    ]
    edit = use("Edit", file_path=SUMMARY, old_string="Latest: ", new_string=f"Latest: {next(_edits)} ")
    return [*looks, use("Read", file_path=SUMMARY), edit]


def play(
    repo: Clone, argv: Sequence[str], script: list[Any], stand_in: Callable[..., MessagesApi] = MessagesApi
) -> tuple[Cost, Bill]:
    ending = finish() if argv[0] == "routine" else say("\n".join(BULLETS))
    # The peer rewrites parts of its history, which the stand-in refuses only beside thinking blocks.
    with stand_in([*script, ending], thinking=False) as api:
        nowhere_else = {"HTTPS_PROXY": api.url, "HTTP_PROXY": api.url}
        cost = measure(argv, repo.path, {**repo.env, **api.env, **QUIET, **nowhere_else})
    answers = [b for body in api.turns[-1:] for b in prompt_blocks(body) if b.get("type") == "tool_result"]
    if api.refusals or len(answers) != len(script) or any(answer.get("is_error") for answer in answers):
        raise SystemExit(f"{argv} did not do the job: {api.refusals or answers}")
    repo.git("checkout", "--quiet", "--", SUMMARY)
    sent, input_usd = (sum(getattr(one, name) for one in api.served) for name in ("size", "input_usd"))
    return cost, Bill(len(api.served), sent / 1000, input_usd, api.billed_usd)


def compare(repo: Clone, commands: dict[str, list[str]], calls: int) -> None:
    bills: dict[str, list[Bill]] = {name: [] for name in commands}

    def once(name: str) -> Cost:
        cost, bill = play(repo, commands[name], job(calls))
        bills[name].append(bill)
        return cost

    contenders: dict[str, Callable[[], Cost]] = {name: partial(once, name) for name in commands}
    costs = medians(contenders, ROUNDS[calls])
    billed = {name: Bill(*map(statistics.median, zip(*found, strict=True))) for name, found in bills.items()}
    print(f"\n{f'{calls} calls':20}  wall s   CPU s     MiB  requests   KB sent  input $  total $ (modelled)")
    for name, cost in costs.items():
        row = "{:20}{:8.2f}{:8.2f}{:8.0f}{:10.0f}{:10.0f}{:9.4f}{:9.4f}"
        print(row.format(name, *cost, *billed[name]), flush=True)
    if calls == 10:
        ours, peer = billed[OURS], billed[SIX]
        report("Request bytes, beside six tools", ours.kilobytes, peer.kilobytes, "KB", at_most=0.5)
        report("Modelled input, beside six tools", ours.input_usd, peer.input_usd, "USD", at_most=0.5)
        report("Peak memory, beside six tools", costs[OURS].peak_mib, costs[SIX].peak_mib, "MiB", at_most=0.8)
        report(
            "Cold run, beside the smallest loop",
            costs[OURS].seconds,
            costs[SMALLEST].seconds,
            "s",
            at_most=1.4,
        )


def hourly(repo: Clone) -> None:
    """With no gate, a quiet hour is as cheap as a model can make it: one Read, then Finish."""
    spent = {"gated": 0.0, "job": 0.0}
    for hour in range(HOURS):
        if news := hour == HOURS - 1:
            repo.write("news.txt", "notes/0.md changed\n")
            repo.push()
        for name in spent:
            look = [] if name == "gated" else [use("Read", file_path="news.txt")]
            spent[name] += play(repo, ["routine", "run", name], look + (job(3) if news else []))[1].total_usd
    print()
    what = f"Modelled cost of {HOURS} hourly runs with news in one, gated beside not"
    report(what, spent["gated"], spent["job"], "USD", at_most=0.1)


def main() -> None:
    claude = [str(install_peer()), "--print", INSTRUCTION, "--model", MODEL, "--allowedTools", SIX_TOOLS]
    commands = {
        OURS: ["routine", "run", "job"],
        "claude": claude,
        SIX: [*claude, "--tools", SIX_TOOLS],
        "claude --bare": [*claude, "--bare"],
        SMALLEST: [sys.executable, str(Path(__file__).with_name("smallest_loop.py")), MODEL, INSTRUCTION],
    }
    print(f"{PEER}; `routine run` includes its classifier, its sandbox and pushing the result.")
    with scratch_origin() as origin:
        prepare(origin.first_clone)
        for calls in ROUNDS:
            compare(origin.first_clone, commands, calls)
        hourly(origin.first_clone)


if __name__ == "__main__":
    main()
