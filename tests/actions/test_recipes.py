"""Each recipe in docs/recipes/, followed word for word. tests/support/manual.py says how a page is read."""

import json
import re
import shutil
from pathlib import Path

import pytest

from runner.cli.main import routine
from tests.support.actions import Actions
from tests.support.evals import opening, steps
from tests.support.git_http import READ_TOKEN
from tests.support.github_api import example_event, failed
from tests.support.manual import Reader
from tests.support.messages_api import finish, use
from tests.support.neighbours import neighbour
from tests.support.template_runs import github

RECIPES = Path(__file__).parents[2] / "docs/recipes"
MEAN = "def mean(values):\n    return sum(values) // len(values)\n"


@pytest.fixture
def reader(request, repo, actions, initialised):
    """A reader of the page that the test is named after, in a repository that `routine init` has set up."""
    page = RECIPES / f"{request.node.name.removeprefix('test_').replace('_', '-')}.md"
    shutil.copytree(initialised[0].parent / "home/.config", Path(repo.env["HOME"]) / ".config")
    repo.push("Set up routines")
    actions.api.collaborators["maintainer"] = "write"
    reader = Reader(page, repo, actions)
    reader.set_model_secret()
    failures = request.session.testsfailed
    yield reader
    # A test that failed has left the rest of its page unread, which is no second fault.
    if request.session.testsfailed == failures:
        reader.assert_done()


def done(*bullets, status="green", **more):
    return use("Finish", status=status, bullets=list(bullets), **more)


def write(path, content):
    return use("Write", file_path=path, content=content)


def first_lines(texts):
    return [text.split("\n")[0] for text in texts]


def test_every_recipe_has_a_test():
    names = [f"test_{page.stem.replace('-', '_')}" for page in RECIPES.iterdir()]
    assert names and [name for name in names if name not in globals()] == []


@pytest.mark.parametrize("page", sorted(RECIPES.iterdir()), ids=lambda page: page.name)
def test_the_commands_in_a_recipes_sentences_exist(page):
    for name, rest in re.findall(r"`routine ([a-z]+)([^`]*)`", page.read_text()):
        command = routine.get_command(None, name)
        assert command, name
        assert set(re.findall(r"--[\w-]+", rest)) <= {flag for one in command.params for flag in one.opts}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\ntrue\n```\n```sh\ntrue\n```\n", "Nothing used this block"),
        ("```sh\ntrue\n```\n\n    an indented block\n", "Nothing used this block"),
        ("```sh\necho one two\n```\n```text\none\n```\n", "The page shows"),
        ("```sh\nfalse\ntrue\n```\n", "exited 1"),
        ("In `./README.md`:\n```diff\n-Gone\n+New\n```\n", "does not have this once"),
        ("```sh\ntrue\n```\n## When it goes wrong\n| `oops` | Retry. |\n", "Nothing printed: oops"),
    ],
)
def test_a_page_that_has_rotted_fails(repo, origin, tmp_path, text, complaint):
    (tmp_path / "page.md").write_text(text)
    with Actions(origin, {}) as actions, pytest.raises(AssertionError, match=complaint):
        reader = Reader(tmp_path / "page.md", repo, actions)
        reader.follow()
        reader.assert_done()


def test_triage(reader, repo):
    hub = reader.actions.api
    hub.add_issue("KeyError on start", "Workaround: set HOME.", user="kim")
    issue = hub.add_issue("It will not start", "I get a KeyError.", user="stranger")
    opened = example_event(hub, "issues", "opened", item=issue, sender="stranger")
    reply = "This is the same crash as #1. Until it is fixed, set `HOME`."
    work = [
        github("get", number=2) + github("search", query="KeyError"),
        github("add_labels", labels=["bug", "duplicate"]) + github("comment", body=reply),
        done(
            "Labelled #2 as a bug and a duplicate", "It is the same crash as #1", "A maintainer can close it"
        ),
    ]

    reader.follow()
    repo.push()
    reader.job("routine-triage.yml", "issues", opened)
    reader.run("routine run triage --on 2 --dry-run", expect=2)

    reader.follow(*work)
    assert "I get a KeyError." in json.dumps(reader.model.turns[-1])
    assert hub.writes == []

    reader.follow()
    reader.job("routine-triage.yml", "issues", opened, *work)
    assert (issue["labels"], first_lines(issue["comments"])) == (["bug", "duplicate"], [reply])
    assert "GREEN  triage" in reader.follow()


def test_ci_doctor(reader):
    hub = reader.actions.api
    jobs = {"test": {"Run tests": failed("E   assert 1 == 1.5\nFAILED test_mean")}}
    run = hub.add_run("Tests", jobs, id=4711)
    title = "test_mean fails because mean() rounds down"
    work = [
        github("logs", run_id=4711),
        github("create_issue", title=title, body="mean() in stats.py divides with //. Use / instead.")
        + write("reports/ci-doctor/4711.md", title),
        done(
            "Tests failed in the step Run tests",
            "mean() rounds down, because it uses //",
            "Opened an issue for it",
        ),
    ]

    def complete(run, *replies):
        event = example_event(hub, "workflow_run", "completed", item=run)
        reader.job("routine-ci-doctor.yml", "workflow_run", event, *replies)

    reader.follow()
    reader.follow(*work)
    assert "4711" in opening(reader.model.turns[0]) and "1 == 1.5" in json.dumps(reader.model.turns[-1])
    assert hub.writes == []

    reader.follow()
    complete(hub.add_run("Tests", jobs, branch="topic", sha=run["head_sha"]))
    complete(run, *work)
    assert [issue["title"] for issue in hub.issues.values()] == [f"[ci] {title}"]
    assert "mean() rounds down" in reader.follow()
    reader.run("routine run ci-doctor --on 1 --dry-run", expect=2)


def test_reviewer(reader, origin):
    hub = reader.actions.api
    author = origin.clone()
    author.git("switch", "--quiet", "--create", "topic")
    author.write("stats.py", MEAN)
    author.git("add", "--all")
    author.git("commit", "--quiet", "--message", "Add mean")
    author.git("push", "--quiet", "origin", "topic")
    pull = hub.add_pull("topic", "Add mean", user="maintainer")
    comment = {"path": "stats.py", "line": 2, "body": "Use / here."}
    work = [
        use("Read", file_path="stats.py"),
        github("review", body="One defect: the mean is rounded down.", comments=[comment]),
        done(
            "Read the one file that #1 changes",
            "mean() rounds down, so the mean of 1 and 2 is 1",
            "Look at line 2 of stats.py",
        ),
    ]

    reader.follow()
    reader.follow(*work)
    assert "// len(values)" in json.dumps(reader.model.turns[-1])
    assert hub.writes == []

    reader.follow()
    draft = example_event(hub, "pull_request", "opened", item=pull, pull_request={"draft": True})
    reader.job("routine-review.yml", "pull_request", draft)
    pushed = example_event(hub, "pull_request", "synchronize", item=pull)
    reader.job("routine-review.yml", "pull_request", pushed, *work)
    assert [review["state"] for review in pull["reviews"]] == ["COMMENTED"]
    assert [(one["path"], one["line"]) for one in pull["review_comments"]] == [("stats.py", 2)]
    assert "stats.py" in reader.follow()


@pytest.mark.needs("bwrap")
def test_dependency_updates(reader, repo, origin):
    repo.write("requirements.txt", "requests==2.31.0\nurllib3==2.5\n")
    # A check that needs no package index stands in for the project's tests.
    repo.write("scripts/test", "! grep urllib3==3 requirements.txt\n")
    repo.push()
    bullets = [
        "Updated requests to 2.32.5",
        "Held back urllib3 3.0, which breaks the tests",
        "The tests pass",
    ]
    work = [
        write("requirements.txt", "requests==2.32.5\nurllib3==3.0\n"),
        finish(),
        write("requirements.txt", "requests==2.32.5\nurllib3==2.5\n"),
        done(*bullets, title="Update requests"),
    ]

    reader.follow()
    reader.follow(*work)
    assert origin.refs("refs/heads/routine") == []

    reader.follow()
    reader.dispatched_job(*work)
    assert [pull["title"] for pull in reader.actions.api.pulls] == ["[deps] Update requests"]
    assert origin.read("requirements.txt", "routine/deps") == "requests==2.32.5\nurllib3==2.5\n"


def test_several_repositories(reader, origin):
    neighbour(origin, "acme/api", {}).push("Export orders as CSV")
    neighbour(origin, "acme/web", {}).push("Add a dark theme")
    report = "Orders can now be exported as CSV. The web shop has a dark theme."
    work = [
        write("reports/weekly/2027-01-04.md", report),
        done(
            "Read the new commits in api and web",
            "The main change is the export of orders",
            "The web shop gained a dark theme",
            response=report,
        ),
    ]

    reader.follow(*work)
    assert "api: Export orders as CSV" in opening(reader.model.turns[0])

    reader.follow(typed=READ_TOKEN)
    reader.follow()
    reader.dispatched_job(*work)
    assert "web: Add a dark theme" in opening(reader.model.turns[0])
    assert origin.read("reports/weekly/2027-01-04.md") == report
    (issue,) = reader.actions.api.issues.values()
    assert report in issue["body"]

    reader.run("routine run weekly --dry-run")
    shutil.rmtree(origin.path.parent / "acme/web.git")
    reader.run("routine run weekly --dry-run", expect=2)


def test_pipeline(reader, repo, origin):
    repo.write("src/shop.py", "".join(f"# TODO: task {number}\n" for number in range(4)))
    work = [
        use("Read", file_path="reports/collect/todos.txt"),
        write("reports/choose/top-three.md", "Tasks 0, 1 and 2"),
        done(
            "Read 4 TODO comments",
            "The most urgent is the missing check on refunds",
            "Wrote reports/choose/top-three.md",
        ),
    ]

    reader.follow()
    reader.follow(*work)
    assert "src/shop.py:4:# TODO: task 3" in json.dumps(reader.model.turns[-1])
    assert origin.read("reports/choose/top-three.md") == "Tasks 0, 1 and 2"

    reader.job("routine-collect.yml", "workflow_dispatch", None)
    (asked,) = reader.actions.api.dispatches
    reader.job(asked["workflow"], "workflow_dispatch", {"inputs": asked["inputs"]}, *work)
    assert [line["status"] for line in origin.lines("choose")] == ["green", "green"]

    reader.run("sed -i 's/mkdir -p/false/' routines/collect.md; routine run collect", expect=1)
    reader.run("routine status", expect=None)
    repo.write("src/shop.py", "")
    reader.run("routine run collect")
    assert len(origin.lines("choose")) == 2


def test_approval(reader, origin):
    hub = reader.actions.api
    news = "You can now export your orders as CSV."
    bullets = ["Read this week's commits", "The main news is the export of orders", "Drafted the post"]
    draft = done(*bullets, title="Export your orders", response=news)

    def posted():
        return [issue for issue in hub.issues.values() if news in issue["body"]]

    reader.follow(draft)
    reader.follow()
    assert posted() == []

    reader.follow()
    assert len(posted()) == 1 and origin.lines("news")[-1]["status"] == "green"
    reader.run("routine reject RUN_ID", expect=1)

    reader.job("routine-news.yml", "workflow_dispatch", None, draft)
    assert any("routine approve" in text for issue in hub.issues.values() for text in issue["comments"])
    assert "awaiting" in reader.run("routine status", expect=None)
    reader.follow()
    assert len(posted()) == 1 and origin.lines("news")[-1]["approval"]["state"] == "rejected"


def test_debugging(reader, origin):
    mended = [use("Read", file_path="README.md"), write("reports/summary/project.md", "A project."), finish()]

    printed = reader.follow(
        use("Read", file_path="OVERVIEW.md"),
        done("Could not read OVERVIEW.md", "Wrote no summary", "The file may have moved", status="red"),
        expect=1,
    )
    assert "Notes for later runs: ledger/memory/" in printed and "Published" not in printed
    reader.follow()
    reader.follow()
    reader.follow(*mended)
    assert "Read README.md" in json.dumps(reader.model.turns[0])
    reader.follow(*mended)
    red, green = origin.lines("summary")
    assert (green["status"], green["rerun_of"]) == ("green", red["run_id"])

    reader.run("ANTHROPIC_API_KEY= routine run summary --dry-run", expect=2)
    reader.run("XDG_CONFIG_HOME=~/empty routine show summary --transcript", expect=2)


def triager(body):
    """Passes the template's cases, and calls a slow page a bug only if its instruction says so."""
    prompt = json.dumps([body["system"], body["messages"][0]])
    labels = ["enhancement"]
    comments = []
    if "logging in" in prompt or ("search page" in prompt and "too slow is a bug" in prompt):
        labels = ["bug"]
    elif "Export loses the last row" in prompt:
        labels = ["duplicate"]
        comments = [github("comment", body="See #12")]
    return steps(sum(comments, github("add_labels", labels=labels)))(body)


def test_evals(reader, repo, origin):
    model = [triager] * 100
    reader.follow()
    reader.follow(*model, expect=1)
    reader.follow(*model)
    reader.run("routine eval triage --against HEAD --repeat 1", *model)
    reader.follow()
    assert "evals/triage/slow-page.yaml" in origin.files() and origin.lines() == []
    assert reader.actions.api.writes == []

    reader.run("routine eval triage --max-cost 0.001", *model, expect=2)
    reader.run("routine eval triage", *[steps(github("get", number=404), finish("red"))] * 8, expect=1)


@pytest.mark.needs("bwrap")
def test_cutting_cost(reader, repo, origin):
    work = [write("reports/changes/today.md", "Nothing much."), finish()]

    reader.follow(*work)
    reader.follow()
    assert reader.model.requests == []

    reader.follow(*work)
    settings = {(turn["model"], turn["output_config"]["effort"]) for turn in reader.model.turns}
    assert settings == {("claude-haiku-5-5", "low")}

    reader.follow()
    repo.write("shop.py", "")
    repo.push()
    reader.job("routine-changes.yml", "workflow_dispatch", None, *work)
    assert reader.model.batches and origin.lines("changes")[-1]["status"] == "green"


def test_moving_over(reader, repo):
    hub = reader.actions.api
    issue = hub.add_issue("It crashes", user="maintainer")
    repo.write(".github/workflows/greeter.lock.yml", "name: greeter\n")
    work = [github("comment", body="Which steps lead to the crash?"), finish()]

    reader.follow()
    reader.run("routine import .github/workflows/greeter.md", expect=2)
    original = (repo.path / ".github/workflows/greeter.md").read_text()
    repo.write(".github/workflows/odd.md", original.replace("tools:", "unknown-key: true\ntools:"))
    reader.run("routine import .github/workflows/odd.md", expect=1)
    reader.follow(*work)
    assert hub.writes == []

    reader.follow()
    reader.job("routine-greeter.yml", "issues", example_event(hub, "issues", "opened", item=issue), *work)
    assert first_lines(issue["comments"]) == ["Which steps lead to the crash?"]
