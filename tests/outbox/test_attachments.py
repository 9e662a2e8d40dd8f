"""The files that a response links to, through the real commands."""

import json
import threading

import pytest

from tests.channels.test_uploads import PNG, mail_files, uploads
from tests.support.agent_runs import link
from tests.support.chat_services import Discord, Slack, Telegram
from tests.support.github_runs import minutes_later, shown
from tests.support.media_files import picture
from tests.support.messages_api import MessagesApi, use
from tests.support.neighbours import neighbour
from tests.support.publishing import add_filter, stored
from tests.support.repos import BULLETS
from tests.support.service import accept_then_hang, normal
from tests.support.smtp import MailServer

CHART = "reports/x/chart.png"
DRAW = f"cp source.png {CHART}"


def add_report(repo, script=DRAW, response=f"Sales rose. ![Sales]({CHART})", **fields):
    digest = {"status": "green", "bullets": BULLETS, "title": "Week 9", "response": response}
    command = f"set -e; mkdir -p reports/x\n{script}\necho '{json.dumps(digest)}'"
    repo.write("source.png", PNG)
    repo.add_routine("x", **{"command": command, "sandbox": "none", "delivery": "discord", **fields})
    repo.push()


@pytest.mark.needs("bwrap")
def test_a_weekly_report_over_three_repositories_reaches_four_services_with_its_chart(origin, repo, tmp_path):
    for name in ("api", "web", "docs"):
        neighbour(origin, f"acme/{name}", {"README.md": name}).push(f"Improve the {name}")
    repo.write("source.png", PNG)
    repo.routine("new", "x", "--template", "weekly-report", "--enable", expect=0)
    path = repo.path / "routines/x.md"
    lines = [line for line in path.read_text().split("\n") if not line.startswith("setup:")]  # It needs PyPI.
    path.write_text("\n".join(lines).replace("delivery: [slack]", "delivery: everyone"))
    report = "Each repository had two commits.\n\n![Commits by week](2027-W09.png)"
    script = [
        use("Bash", command="mkdir -p reports/x && cp source.png reports/x/2027-W09.png"),
        use("Write", file_path="reports/x/2027-W09.md", content=report),
        use("Finish", status="green", bullets=BULLETS, title="Week 9: steady", response=report),
    ]
    with (
        Slack() as slack,
        Discord() as discord,
        Telegram() as telegram,
        MailServer(tmp_path) as mail_server,
        MessagesApi(script) as model,
    ):
        channels = {"team": slack.bot, "phones": {"type": "telegram", "apiUrl": telegram.url}}
        repo.configure(channels={**channels, "everyone": ["team", "discord", "phones", "email"]})
        repo.push()
        repo.routine("validate", expect=0)
        env = slack.env | discord.env | telegram.env | mail_server.env | model.env
        repo.routine("run", "x", env=env, expect=0)
    asked = json.dumps(model.requests[0])
    assert all(f"Improve the {name}" in asked for name in ("api", "web", "docs"))
    assert "link to its path in the response" in asked
    assert [line["status"] for line in origin.lines()] == ["green"]
    assert stored(origin, "reports/x/2027-W09.png") == PNG
    for chat in (slack, discord, telegram):
        [text] = chat.texts
        assert "Week 9: steady" in text and "two commits" in text
        assert uploads(chat) == [("2027-W09.png", PNG)]
    [mail] = mail_server.mails
    assert (mail["Subject"], mail_files(mail)) == ("Week 9: steady", [("2027-W09.png", "inline", PNG)])


def test_only_published_outputs_leave_the_repository(repo, discord):
    token = "ghp" + "_" + "a1B2c3D4e5" * 3 + "F6g7H8"
    add_filter(repo)
    repo.write(".gitattributes", "*.pay filter=crypt\n")
    repo.write("private/plan.txt", "not an output")
    repo.write("reports/x/logo.png", picture())
    repo.write("reports/x/stale.txt", "last week")
    repo.write("reports/x/old.env", f"TOKEN={token}\n")
    link(repo, "reports/x/link.txt", "../../private/plan.txt")
    link(repo, "reports/x/folder", "../../private")
    names = "logo.png stale.txt old.env link.txt folder/plan.txt ../../private/plan.txt june.pay none.txt"
    paths = [f"reports/x/{name}" for name in names.split()] + [
        "private/plan.txt",
        "../source.png",
        "reports/x",
    ]
    script = "ln -sf ../../private/plan.txt reports/x/stale.txt; echo salaries > reports/x/june.pay"
    add_report(repo, script, " ".join(f"[file]({path})" for path in paths))
    done = repo.routine("run", "x", env=discord.env, expect=0)
    assert uploads(discord) == [("logo.png", picture())]
    assert [text.count("git show") for text in discord.texts] == [1, 1]
    assert "june.pay" in discord.texts[0] and "old.env" in discord.texts[1]
    assert "reports/x/old.env holds a secret" in done.stdout + done.stderr


def test_a_run_with_a_withheld_file_uploads_nothing(repo, discord):
    repo.write("reports/x/data.txt", "last week")
    script = f"{DRAW}; echo $SHOP_TOKEN > reports/x/data.txt"
    add_report(repo, script, f"![a]({CHART}) [b](reports/x/data.txt)", secrets=["SHOP_TOKEN"])
    repo.routine("run", "x", env={**discord.env, "SHOP_TOKEN": "kq83hd72msl10xnq"}, expect=1)
    assert (len(discord.texts), discord.files) == (1, [])


def test_a_file_that_someone_else_changed_meanwhile_is_not_sent(origin, repo, discord):
    other = origin.clone()
    push = (
        f"git pull -q; mkdir -p reports/x; echo theirs > {CHART}; git add .; git commit -qm Mine; git push -q"
    )
    add_report(repo, f"{DRAW}; (cd {other.path}; export HOME={other.env['HOME']}; {push})")
    repo.routine("run", "x", env=discord.env, expect=0)
    assert stored(origin, CHART) == b"theirs\n"
    assert "conflicted" in discord.texts[0] and discord.files == []


@pytest.mark.parametrize(
    "storage", ["git", "branch", pytest.param("lfs", marks=pytest.mark.needs("git-lfs"))]
)
def test_a_shallow_clone_sends_the_approved_bytes_after_the_file_has_changed(origin, repo, discord, storage):
    if storage == "lfs":
        repo.git("lfs", "install")
        repo.write(".gitattributes", "reports/**/*.png filter=lfs -text\n")
        origin.env["GIT_LFS_SKIP_SMUDGE"] = "1"
    if storage == "branch":
        repo.configure(ledger={"branch": "ledger"})
    add_report(repo, approval="delivery")
    run_id = json.loads(repo.routine("run", "x", "--json", env=discord.env, expect=0).stdout)["run_id"]
    [post] = shown(repo)["would_send"]
    assert post["content"]["title"] == "Week 9"
    assert [(file["path"], file["bytes"]) for file in post["content"]["attachments"]] == [(CHART, len(PNG))]
    assert f"attachments[0].path: {CHART}" in repo.routine("show", run_id).stdout
    add_report(repo, f"echo newer > {CHART}", approval="delivery")
    repo.routine("run", "x", env=discord.env, expect=0)
    assert "left for another machine" in repo.routine("approve", run_id, expect=0).stdout
    assert discord.requests == []
    origin.clone("--depth=1").routine("tick", env=discord.env, expect=0)
    assert (len(discord.texts), uploads(discord)) == (1, [("chart.png", PNG)])


def test_a_link_names_the_runs_own_commit(origin, repo):
    with Slack() as slack:
        env = {**slack.env, "GITHUB_REPOSITORY": "acme/ops"}
        add_report(repo, delivery="slack", approval="delivery")
        repo.routine("run", "x", env=env, expect=0)
        commit = origin.git("rev-parse", "main")
        repo.push("Something later")
        repo.routine("approve", origin.lines()[0]["run_id"], env=env, expect=0)
    assert f"<https://github.com/acme/ops/blob/{commit}/{CHART}|Sales>" in slack.texts[0]


def test_a_bot_that_may_not_upload_links_and_says_why(origin, repo):
    with Slack() as slack:
        slack.may_write_files = False
        repo.configure(channels={"team": slack.bot})
        add_report(repo, delivery="team")
        done = repo.routine("run", "x", env=slack.env, expect=0)
    assert "files:write" in done.stdout + done.stderr
    assert "git show" in slack.texts[1]
    assert [line["status"] for line in origin.lines()] == ["green"]


def test_an_upload_whose_sender_died_is_not_sent_again(origin, repo):
    arrived = threading.Event()

    def hold(service, request):
        arrived.set()
        accept_then_hang(service, request)

    with Discord(normal, hold) as discord:
        add_report(repo)
        with repo.start("routine", "run", "x", env=discord.env) as run:
            assert arrived.wait(120)
            run.kill()
        origin.clone().routine("tick", env=discord.env | minutes_later(6))
    assert (len(discord.requests), uploads(discord)) == (2, [("chart.png", PNG)])
    assert origin.lines()[-1]["delivery"]["discord"]["state"] == "unknown"


def test_a_post_whose_commit_cannot_be_fetched_waits_and_holds_up_no_other(origin, repo, discord):
    add_report(repo, approval="delivery")
    repo.routine("run", "x", env=discord.env, expect=0)
    add_report(repo, response="No files this time.", approval="delivery")
    repo.routine("run", "x", env=discord.env, expect=0)
    for line in origin.lines():
        repo.routine("approve", line["run_id"], expect=0)
    shallow = origin.clone("--depth=1")
    shallow.routine("status")  # This fetches the outbox.
    lock = shallow.write(".git/shallow.lock", "")
    done = shallow.routine("tick", env=discord.env)
    assert "wait until their files can be read" in done.stdout + done.stderr
    assert ["No files" in text for text in discord.texts] == [True]
    lock.unlink()
    shallow.routine("tick", env=discord.env, expect=0)
    assert (len(discord.texts), uploads(discord)) == (2, [("chart.png", PNG)])
