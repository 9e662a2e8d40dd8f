"""Times the commands whose input is something other than the fleet, at one size and at ten times that.

`python -m scripts.bench.commands` runs these. Each checks that the command did the whole job.
"""

import json
from datetime import timedelta
from functools import partial, reduce
from operator import add

from runner import clock
from runner.ledger.entry import dump_json, new_run_id
from scripts.bench.stopwatch import Stopwatch
from tests.support.chat_services import Slack
from tests.support.evals import TOTAL, add_case, model, writes
from tests.support.github_api import GitHubApi
from tests.support.imports import source_text
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import GREEN_COMMAND, Clone, Origin
from tests.support.sample_fleet import LAYOUT, run_at
from tests.support.server import Server
from tests.support.transcripts import add_reader

PARAGRAPH = "- Look at `src/feeds.py` in ${{ github.repository }}, and say **what changed** since Monday.\n"
DASHBOARD_TOKEN = "a-dummy-dashboard-token"


def imports(watch: Stopwatch, origin: Origin, scale: int) -> None:
    repo = origin.first_clone
    header = {
        "on": {"issues": {"types": ["opened"]}},
        "permissions": "read-all",
        "tools": {"github": {"toolsets": ["issues"]}},
        "safe-outputs": {"add-comment": None, "add-labels": {"allowed": ["bug"]}},
    }
    for number in range(10 * scale):
        repo.write(f"many/flow-{number}.md", source_text(header, PARAGRAPH * 50))
    repo.write("long.md", source_text(header, PARAGRAPH * 50 * scale))
    watch.command("`import`, 10 workflows", repo, "routine", "import", "many")
    watch.command("`import`, one workflow of 5 KB", repo, "routine", "import", "long.md")
    assert len(list(repo.path.glob("routines/*.md"))) == 10 * scale + 1


def evals(watch: Stopwatch, origin: Origin, scale: int) -> None:
    repo = origin.first_clone
    repo.configure(compliance=False)
    repo.add_routine("x", tools=["Write"])
    for number in range(4 * scale):
        add_case(repo, f"case-{number}", text=f"case-{number}", expect=TOTAL)
    repo.push()
    with model(lambda _: writes("TOTAL")) as api:
        repo.env |= api.env
        printed = watch.command("`eval`, 4 cases", repo, "routine", "eval", "x", "--json")
    assert json.loads(printed)["runs"] == 4 * scale


def transcripts(watch: Stopwatch, origin: Origin, scale: int) -> None:
    repo = origin.first_clone
    add_reader(repo, compliance=False)
    repo.add_routine("x", tools=["Read"], maxTurns=50)
    for number in range(9 * scale):
        repo.write(f"notes/{number}.md", f"Note {number}\n{PARAGRAPH * 40}")
    repo.push()
    reads = [use("Read", file_path=f"notes/{number}.md") for number in range(9 * scale)]
    turns = [reduce(add, reads[start : start + 5]) for start in range(0, len(reads), 5)]
    with MessagesApi([*turns, finish(), *turns, finish()], thinking=False) as api:
        repo.env |= api.env
        run_id = json.loads(repo.routine("run", "x", "--json", expect=0).stdout)["run_id"]
        watch.command("`rerun`, 9 tool calls", repo, "routine", "rerun", run_id)
    printed = watch.command("`show --transcript`, the same", repo, "routine", "show", run_id, "--transcript")
    assert f"notes/{9 * scale - 1}.md" in printed
    watch.command("`eval --save`, the same", repo, "routine", "eval", "x", "--save", run_id)
    with Server(repo, {"ROUTINE_DASHBOARD_TOKEN": DASHBOARD_TOKEN}) as server:
        get = partial(server.get, headers={"Authorization": f"Bearer {DASHBOARD_TOKEN}"})
        page = f"/dashboard/transcripts/{run_id}.html"
        assert f"notes/{9 * scale - 1}.md" in get(page).text
        watch.request("`GET /dashboard/transcripts/ID`, the same", partial(get, page))


def approvals(watch: Stopwatch, origin: Origin, scale: int) -> None:
    repo = origin.first_clone
    repo.add_routine("held", command=GREEN_COMMAND, delivery="slack", approval="delivery")
    repo.push()
    with Slack() as slack:
        repo.env |= slack.env
        run_ids = [
            json.loads(repo.routine("run", "held", "--json").stdout)["run_id"] for _ in range(2 * scale)
        ]
        watch.command("`status`, 2 runs held", repo, "routine", "status", exits=(0, 1))
        watch.command("`reject`, one of them", repo, "routine", "reject", run_ids[1])
        watch.command("`approve`, one of them", repo, "routine", "approve", run_ids[0])
        assert len(slack.requests) == 1


def _add_runs(repo: Clone, links: list[str | None]) -> None:
    """Push a routine with a run for each link. They are an hour apart."""
    repo.add_routine("job", command=GREEN_COMMAND)
    repo.push()
    for hours, link in zip(range(len(links), 0, -1), links, strict=True):
        ended = clock.now() - timedelta(hours=hours)
        entry = run_at("job", ended, run_id=new_run_id(ended), link=link, cost_usd=0.02)
        lines = repo.path / LAYOUT.lines_path(entry)
        lines.parent.mkdir(parents=True, exist_ok=True)
        with lines.open("ab") as file:
            file.write(dump_json(entry.to_json()))
    repo.push()


def lost_runs(watch: Stopwatch, origin: Origin, scale: int) -> None:
    repo = origin.first_clone
    _add_runs(repo, [None] * 50 * scale)
    tip = repo.git("rev-parse", "HEAD")
    repo.git("push", "--quiet", "--force", "origin", "HEAD~1:main")
    watch.command("`ledger --restore`, 50 runs", repo, "routine", "ledger", "--restore", tip)
    assert len(origin.landed_lines()) == 50 * scale


def outcomes(watch: Stopwatch, origin: Origin, scale: int) -> None:
    repo = origin.first_clone
    with GitHubApi() as api:
        repo.env |= api.env
        for number in range(50 * scale):
            api.add_issue(f"Finding {number}")
        _add_runs(repo, [issue["html_url"] for issue in api.issues.values()])
        argv = ("routine", "cost", "--by", "outcome", "--json")
        printed = watch.command("`cost --by outcome`, 50 issues", repo, *argv)
    assert json.loads(printed)["routines"][0]["open"] == 50 * scale


WORKLOADS = (imports, evals, transcripts, approvals, lost_runs, outcomes)
