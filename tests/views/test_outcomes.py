"""`routine cost --by outcome` joins the ledger with what GitHub says became of each item."""

import json
from datetime import timedelta

import pytest

from runner.clock import iso, now
from runner.ledger.entry import new_run_id
from tests.support.github_api import GitHubApi
from tests.support.github_runs import add_command, run_writes, write
from tests.support.ledgers import line
from tests.support.messages_api import MessagesApi, finish, use


@pytest.fixture
def api():
    with GitHubApi() as running:
        yield running


def add_run(repo, usd, *urls, routine="fix", days_ago=0, **fields):
    """The first address is the line's link, and the others are in its notes."""
    ts = now() - timedelta(days=days_ago)
    fields |= {"run_id": new_run_id(ts), "outcome": "completed", "trigger": "schedule", "cost_usd": usd}
    fields |= {"link": next(iter(urls), None), "notes": [f"Also proposed: {url}" for url in urls[1:]]}
    file = repo.path / f"ledger/runs/{routine}/{ts:%Y-%m}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as lines:
        lines.write(line(iso(ts), routine, **fields))


def created(*issues):
    return [{"action": "create_issue", "url": issue["html_url"], "state": "sent"} for issue in issues]


def add_pull(api, fate, days_ago=0, user="github-actions[bot]"):
    opened = iso(now() - timedelta(days=days_ago))
    pull = api.add_pull("routine/fix", user=user, created_at=opened)
    if fate != "open":
        api.set_state(pull, "closed")
    pull["merged_at"] = iso(now()) if fate == "merged" else None
    return pull["html_url"]


def by_outcome(repo, api, *args, env=None):
    done = repo.routine("cost", "--by", "outcome", "--json", *args, env=api.env | (env or {}), expect=0)
    return {row["name"]: row for row in json.loads(done.stdout)["routines"]}


def fates(row):
    return {item["url"].rpartition("/")[2]: item["outcome"] for item in row["items"]}


def test_the_share_accepted_and_the_cost_of_one(repo, api):
    merged, also_merged, closed, waiting = (
        add_pull(api, fate) for fate in ("merged", "merged", "closed", "open")
    )
    add_run(repo, 50, add_pull(api, "merged", days_ago=100), days_ago=100)
    add_run(repo, 1, merged)
    add_run(repo, 2, merged)
    add_run(repo, 4, also_merged, waiting)
    add_run(repo, 8, closed)
    add_run(repo, 16, status="red")
    add_run(repo, 32, routine="report")
    repo.push()

    [row] = by_outcome(repo, api).values()

    assert [row[name] for name in ("accepted", "rejected", "open")] == [2, 1, 1]
    assert [row[name] for name in ("spent_usd", "undecided_usd", "usd_per_accepted")] == [31, 2, 14.5]
    assert [(item["cost_usd"], len(item["runs"])) for item in row["items"] if item["url"] == merged] == [
        (3, 2)
    ]
    shown = repo.routine("cost", "--by", "outcome", env=api.env, expect=0).stdout
    assert "fix 2 1 0 1 67% $31.00 $2.00 $14.50" in " ".join(shown.split())


def test_a_damaged_line_is_noted(repo, api):
    repo.write(f"ledger/runs/fix/{now():%Y-%m}.jsonl", "<<<<<<< HEAD\n")
    repo.push()
    shown = repo.routine("cost", "--by", "outcome", env=api.env, expect=0)
    assert "note: skipped 1 damaged ledger line," in shown.stderr


def test_an_item_belongs_to_the_month_in_which_it_was_opened(repo, api):
    url = add_pull(api, "merged", days_ago=40)
    add_run(repo, 1, url, days_ago=40)
    add_run(repo, 2, url)
    repo.push()
    then = f"{now() - timedelta(days=40):%Y-%m}"
    assert by_outcome(repo, api, "--month", then)["fix"]["usd_per_accepted"] == 3
    assert by_outcome(repo, api, "--month", f"{now():%Y-%m}") == {}


def test_requests_grow_with_the_pages_of_the_fleets_own_items(repo, api):
    for _ in range(120):
        add_run(repo, 1, add_pull(api, "merged"))
        api.add_issue("Someone else's", user="sam")
    add_run(repo, 1, add_pull(api, "closed", user="dana"))
    repo.push()
    row = by_outcome(repo, api)["fix"]
    assert (row["accepted"], row["rejected"]) == (120, 1)
    assert len(api.requests) == 5  # One item and then a list, for each of the two authors.


def test_items_that_cannot_be_seen_are_kept_apart(repo, api):
    gone, duplicate = api.add_issue("Gone"), api.add_issue("Twice")
    api.deleted.add(gone["number"])
    api.set_state(duplicate, "closed", "duplicate")
    other = api.add_repository("acme/api")
    elsewhere = [other.add_issue("Elsewhere") for _ in range(3)]
    other.set_state(elsewhere[0], "closed")
    api.add_token("dummy-own-token", {"issues": "read"}, repositories=["acme/ops"])
    api.add_token("dummy-other-token", {"issues": "read"}, repositories=["acme/api"])
    repo.add_routine("fix", github={"read": ["issues"], "repos": ["acme/api"], "tokenEnv": "API_TOKEN"})
    add_run(repo, 5, github=created(gone, duplicate, *elsewhere))
    repo.push()
    env = {"GITHUB_TOKEN": "dummy-own-token"}

    row = by_outcome(repo, api, env=env)["fix"]
    assert (row["unknown"], row["rejected"], row["undecided_usd"]) == (4, 1, 4)
    shown = repo.routine("cost", "--by", "outcome", env=api.env | env).stdout
    assert "acme/api cannot be read" in shown and "has been deleted" in shown
    row = by_outcome(repo, api, env=env | {"API_TOKEN": "dummy-other-token"})["fix"]
    assert [row[name] for name in ("unknown", "accepted", "open", "usd_per_accepted")] == [1, 1, 2, 2]


def test_what_real_runs_opened_updated_and_closed(repo, origin):
    def propose(text):
        with MessagesApi([use("Write", file_path="README.md", content=text), finish()]) as model:
            repo.routine("run", "fix", env=model.env | api.env, expect=0)

    repo.add_routine("fix", tools=["Write"], propose=True)
    add_command(repo, {"create_issue": {"close_older": True}})
    with GitHubApi(origin=origin) as api:
        for title in ("Monday", "Tuesday"):
            run_writes(repo, api, write("create_issue", title=title, body="News"))
        api.set_state(api.issues[2], "closed")
        for text in ("Better\n", "# A project\n", "Good\n", "Best\n"):
            propose(text)
        api.merge(api.pulls[-1])
        rows = by_outcome(repo, api)

    assert fates(rows["x"]) == {"1": "withdrawn", "2": "accepted"}
    assert fates(rows["fix"]) == {"3": "withdrawn", "4": "accepted"}
    assert len(rows["fix"]["items"][1]["runs"]) == 2
    assert rows["fix"]["usd_per_accepted"] == pytest.approx(
        sum(run["cost_usd"] for run in origin.lines("fix"))
    )


def test_it_says_what_it_lacks(repo, api):
    def error(env):
        return repo.routine("cost", "--by", "outcome", env=env, expect=2).stderr

    add_run(repo, 1, add_pull(api, "open"))
    repo.push()
    assert "the remote is not there" in error({})
    assert "export GITHUB_TOKEN" in error(api.env | {"GITHUB_TOKEN": ""})
    assert "Renew the GitHub token" in error(api.env | {"GITHUB_TOKEN": "dummy-expired-token"})
    api.remaining = 0
    assert "rate limit" in error(api.env)
