"""The dashboard as a real `routine serve` shows it."""

import json

import pytest

from tests.support.chat_services import Slack
from tests.support.messages_api import MessagesApi, finish, use, verdict
from tests.support.repos import GREEN_COMMAND
from tests.support.server import Server
from tests.support.stage import wait_for
from tests.support.transcripts import add_reader, key_file_of

WITH_TOKEN = {"ROUTINE_DASHBOARD_TOKEN": "for-readers"}
READER = {"auth": ("any", "for-readers")}
CANNOT_READ = "The server cannot read the repository"


def static_site(repo):
    repo.routine("dashboard", "--out", "../site", expect=0)
    return "".join(file.read_text() for file in (repo.path / "../site").rglob("*.html"))


def test_a_transcript_needs_the_token_and_the_key_and_is_never_in_the_static_site(repo):
    add_reader(repo)
    repo.add_routine("x")
    repo.push()
    replies = [use("Read", file_path="README.md"), finish(), verdict("done")]
    with MessagesApi(replies) as api:
        done = repo.routine("run", "x", "--text", "<b>tell no one</b>", "--json", env=api.env)
    run_id = json.loads(done.stdout)["run_id"]
    path = f"/dashboard/transcripts/{run_id}.html"
    pages = static_site(repo)
    assert "tell no one" not in pages and "transcripts/" not in pages
    with Server(repo) as server:
        page = server.get(path).text
        assert "tell no one" not in page and "ROUTINE_DASHBOARD_TOKEN" in page
    with Server(repo, WITH_TOKEN) as server:
        assert server.get(path).status_code == server.get(path, auth=("any", "wrong")).status_code == 401
        assert f"transcripts/{run_id}.html" in server.get(f"/dashboard/runs/{run_id}.html", **READER).text
        page = server.get(path, **READER).text
        assert "&lt;b&gt;tell no one&lt;/b&gt;" in page and "# A project" in page
        key_file_of(repo).unlink()
        page = server.get(path, **READER).text
        assert "tell no one" not in page and "age1" in page


def test_only_the_server_shows_the_text_that_awaits_approval(repo):
    repo.add_routine("x", command=GREEN_COMMAND, sandbox="none", delivery="slack", approval="delivery")
    repo.push()
    with Slack() as slack:
        run_id = json.loads(repo.routine("run", "x", "--json", env=slack.env).stdout)["run_id"]
        pages = static_site(repo)
        assert "the post to slack" in pages and f"routine reject {run_id}" in pages
        assert "Would post" not in pages
        with Server(repo, slack.env) as server:
            assert "Would post to slack" in server.get(f"/dashboard/runs/{run_id}.html").text


def test_a_bad_config_or_an_unreachable_remote_leaves_a_page_that_says_so(repo, origin):
    repo.add_routine("nightly", command=GREEN_COMMAND)
    repo.push()
    away = origin.path.with_name("away")

    def wait_for_index(*, has_problem):
        wait_for(lambda: (CANNOT_READ in server.get("/dashboard/").text) == has_problem)
        answer = server.get("/", follow_redirects=True)
        assert answer.status_code == 200 and "routines/nightly.html" in answer.text
        return answer.text

    with Server(repo, None, "--poll", "0.2") as server:
        repo.configure(budgett={})
        repo.push()
        wait_for(lambda: not server.get("/healthz").json()["following"])
        assert "did you mean budget" in wait_for_index(has_problem=True)
        repo.configure()
        repo.push()
        wait_for_index(has_problem=False)
        origin.path.rename(away)
        wait_for_index(has_problem=True)
        missing = server.get("/dashboard/runs/nothing.css")
        assert (missing.status_code, missing.headers["Content-Type"][:9]) == (404, "text/html")
        server.kill()
        server.start()
        answer = server.get("/dashboard/")
        assert answer.status_code == 503 and f"<h1>{CANNOT_READ}" in answer.text
        assert server.get("/dashboard/style.css").status_code == 200
        away.rename(origin.path)
        wait_for_index(has_problem=False)


@pytest.mark.needs("chromium")
def test_an_open_tab_refreshes_keeps_its_filter_and_notices_that_the_server_is_gone(repo, browser):
    repo.add_routine("first", command=GREEN_COMMAND)
    repo.push()

    def wait_until_shown(locator):
        wait_for(lambda: page.clock.fast_forward("00:31") or locator.is_visible())

    with Server(repo, WITH_TOKEN) as server:
        login = {"username": "any", "password": "for-readers"}
        with browser.new_context(http_credentials=login) as context:
            page = context.new_page()
            page.clock.install()
            page.goto(server.url)
            page.fill("#filter", "sec")
            repo.add_routine("second", command=GREEN_COMMAND)
            repo.push()
            wait_until_shown(page.locator(".routine", has_text="second"))
            assert page.locator(".routine:visible").count() == 1
            page.keyboard.type("o")
            assert page.input_value("#filter") == "seco"
            server.kill()
            wait_until_shown(page.locator("#offline"))
            assert page.locator(".routine", has_text="second").is_visible()
