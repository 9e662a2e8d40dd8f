"""What a tick asks of a remote over HTTP that takes 300 ms for each request, beside the released version.

Each contender has a remote and a clone of its own, and ticks once an hour by a shifted clock.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count

from scripts.bench.measure import Cost, measure, medians, report, scratch_origin
from scripts.bench.released import released_routine
from tests.support.chat_services import Slack
from tests.support.clocks import clock_at
from tests.support.git_http import GitHttp, add_other_refs
from tests.support.machines import push_at
from tests.support.messages_api import MessagesApi, finish, use

DELAY_SECONDS = 0.3
OTHER_REFS = 50_000
ROUNDS = 3
TURNS = 10
OURS, RELEASED = "ours", "released"
HIDDEN = "ours, with pull refs hidden from pushes as on GitHub"
SHOWN = "ours, with pull refs that each push is told of"


@contextmanager
def contender(name: str, *, is_idle: bool, counts: dict[str, str]) -> Iterator[Callable[[], Cost]]:
    """Yield a function that makes the next hour's tick, and notes in `counts` what it asked of the remote."""
    command = released_routine() if name == RELEASED else "routine"
    with scratch_origin() as origin, GitHttp(origin) as server, Slack() as slack:
        author = origin.first_clone
        author.configure(channels={"slack": {"type": "slack", "urlEnv": "HOOK"}})
        budget = {"max_cost_usd": 0.5, "max_runtime_minutes": 5}
        fields = {"gate": "true"} if is_idle else {}
        author.add_routine(
            "job", schedule="0 * * * *", tools=["Write"], delivery="slack", budget=budget, **fields
        )
        push_at(author, "2026-06-01T00:30:00Z")
        clone = server.clone()
        if name in (HIDDEN, SHOWN):
            add_other_refs(origin, OTHER_REFS)
        if name == HIDDEN:
            origin.git("config", "receive.hideRefs", "refs/pull")
        server.delay = DELAY_SECONDS
        hours = count(1)

        def tick() -> Cost:
            hour = next(hours)
            server.calls = server.pushes = server.requests = 0
            tip = origin.git("rev-parse", "main")
            writes = [
                use("Write", file_path=f"reports/job/{n}.md", content=f"{hour}") for n in range(1, TURNS)
            ]
            with MessagesApi([*writes, finish()]) as api:
                env = {**clone.env, **api.env, **clock_at(f"2026-06-01T{hour:02}:01:00+00:00")}
                cost = measure([command, "tick"], clone.path, {**env, "HOOK": slack.url + slack.HOOK})
            lines = origin.lines()
            assert [line["outcome"] for line in lines] == ["idle" if is_idle else "completed"] * hour, lines
            assert len(slack.posts) == (0 if is_idle else hour)
            commits = origin.git("rev-list", "--count", f"{tip}..main")
            counts[name] = (
                f"{server.calls} network calls, {server.pushes} pushes, {server.requests} requests, "
                f"{commits} commits"
            )
            return cost

        yield tick


def compare(title: str, names: list[str], *, is_idle: bool, at_most: float) -> None:
    counts: dict[str, str] = {}
    with ExitStack() as stack:
        ticks = {name: stack.enter_context(contender(name, is_idle=is_idle, counts=counts)) for name in names}
        costs = medians(ticks, ROUNDS)
    report(title, costs[OURS].seconds, costs[RELEASED].seconds, "s", at_most=at_most)
    for name in (OURS, RELEASED):
        print(f"  {name}: {counts[name]}")
    for name in (HIDDEN, SHOWN):
        report(f"  {name}, against no such refs", costs[name].seconds, costs[OURS].seconds, "s", at_most=1.2)


if __name__ == "__main__":
    everyone = [OURS, RELEASED, HIDDEN, SHOWN]
    compare("A tick with an idle gated run", everyone, is_idle=True, at_most=0.3)
    compare(f"A tick with a run of {TURNS} turns and a post", everyone, is_idle=False, at_most=0.4)
