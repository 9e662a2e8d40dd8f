"""The commands against a real Git host, with its own authentication, hooks, branch rules and webhooks."""

import json
import random
import shutil

import pytest

from tests.support.git_http import basic
from tests.support.gitea import Gitea, GiteaRepository
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.neighbours import add_submodule
from tests.support.repos import BULLETS, GREEN_COMMAND
from tests.support.server import SECRET, Server, connector
from tests.support.stage import wait_for
from tests.support.transcripts import REFS, add_reader

pytestmark = pytest.mark.needs("gitea")

DIGEST = ["--status", "green", *(word for bullet in BULLETS for word in ("--bullet", bullet))]
WRITE_REPORT = f'mkdir -p reports/job; echo "$ROUTINE_RUN_ID" > reports/job/last.md; {GREEN_COMMAND}'


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as running:
        yield running


@pytest.fixture
def hosted(gitea, tmp_path):
    return GiteaRepository(gitea, tmp_path)


@pytest.fixture
def repo(hosted):
    return hosted.clone()


def add_webhook(hosted, server, events):
    target = {"url": f"{server.url}/hooks/host", "content_type": "json", "secret": SECRET}
    hosted.api("POST", "/hooks", type="gitea", active=True, events=events, config=target)


def test_the_contract_commands(hosted, repo):
    repo.configure(routines=[{"name": "backup", "maxAgeHours": 26}])
    repo.push()
    repo.run("routine-drift-check", expect=1)
    assert "PREFLIGHT OK" in repo.run("routine-digest", "preflight", "--routine", "backup", expect=0).stdout
    repo.write("reports/backup.md", "Nine tables\n")

    repo.run(
        "routine-digest", "emit", "--routine", "backup", *DIGEST, "--detail", "reports/backup.md", expect=0
    )

    hosted.clone().run("routine-drift-check", expect=0)
    assert hosted.download("reports/backup.md") == b"Nine tables\n"
    mirror = hosted.mirror()
    assert [line["bullets"] for line in mirror.lines("backup")] == [BULLETS]
    assert mirror.refs() == []


def test_emits_that_race_each_land_once(hosted):
    clones = [hosted.clone() for _ in range(3)]
    writers = [clone.start("routine-digest", "emit", "--routine", "backup", *DIGEST) for clone in clones]
    errors = [writer.communicate()[1] for writer in writers]
    assert [writer.returncode for writer in writers] == [0, 0, 0], errors
    mirror = hosted.mirror()
    assert len(mirror.lines("backup")) == 3
    assert mirror.refs() == []


def test_a_wrong_token_is_a_red_preflight(hosted, repo):
    repo.git("remote", "set-url", "origin", hosted.url.replace("//", "//tester:not-the-real-token@"))
    failed = repo.run("routine-digest", "preflight", "--routine", "backup", expect=2)
    assert "PREFLIGHT RED" in failed.stderr
    assert "not-the-real-token" not in failed.stderr


def test_a_run_saves_its_output_and_proposes_the_rest(gitea, hosted, repo):
    repo.add_routine("job", propose=True)
    repo.write("src/app.py", "RETRIES = 1\n")
    repo.push()
    script = [
        use("Write", file_path="reports/job/today.md", content="Raised the retries\n"),
        use("Read", file_path="src/app.py"),
        use("Edit", file_path="src/app.py", old_string="1", new_string="3"),
        finish(),
    ]
    with MessagesApi(script) as api:
        shown = repo.routine("run", "job", env=api.env, expect=0).stdout

    assert "routine/job" in shown
    mirror = hosted.mirror()
    assert [line["status"] for line in mirror.lines("job")] == ["green"]
    assert mirror.read("reports/job/today.md") == "Raised the retries\n"
    assert mirror.read("src/app.py") == "RETRIES = 1\n"
    assert gitea.token.encode() not in mirror.all_objects()
    pull = hosted.api("POST", "/pulls", head="routine/job", base="main", title="Raise the retries")
    assert [file["filename"] for file in hosted.api("GET", f"/pulls/{pull['number']}/files")] == [
        "src/app.py"
    ]
    assert mirror.read("src/app.py", "routine/job") == "RETRIES = 3\n"


@pytest.mark.needs("git-lfs")
def test_lfs_outputs_are_stored_as_pointers_and_their_objects_are_uploaded(hosted, repo):
    content = random.Random(1).randbytes(20_000)
    repo.git("lfs", "install", "--skip-repo")
    repo.write(".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n")
    repo.write("seed.dat", content)
    script = "mkdir -p reports/job; cp seed.dat reports/job/chart.bin; cat seed.dat seed.dat > model.bin"
    repo.add_routine("job", command=f"{script}; {GREEN_COMMAND}", propose=True)
    repo.push()

    hosted.clone().routine("run", "job", expect=0)
    repo.write("reports/backup.bin", content[::-1])
    repo.run(
        "routine-digest", "emit", "--routine", "backup", *DIGEST, "--detail", "reports/backup.bin", expect=0
    )

    mirror = hosted.mirror()
    assert [line["status"] for line in mirror.lines()] == ["green", "green"]
    colleague = hosted.clone()
    for branch, path, expected in [
        ("main", "reports/job/chart.bin", content),
        ("main", "reports/backup.bin", content[::-1]),
        ("routine/job", "model.bin", content * 2),
    ]:
        assert mirror.read(path, branch).startswith("version https://git-lfs.github.com/spec/v1\n")
        colleague.git("checkout", "--quiet", branch)
        assert (colleague.path / path).read_bytes() == expected
        assert colleague.git("status", "--porcelain") == ""


def test_a_pause_reaches_other_clones(hosted, repo):
    repo.add_routine("job", command=GREEN_COMMAND, schedule="@daily")
    repo.push()
    repo.routine("pause", "job", expect=0)
    status = json.loads(hosted.clone().routine("status", "--json").stdout)
    assert [routine["state"] for routine in status["routines"]] == ["paused"]


def test_a_protected_branch_loses_nothing_and_the_advice_works(hosted, repo):
    repo.add_routine("job", command=WRITE_REPORT)
    repo.push()
    hosted.api("POST", "/branch_protections", rule_name="main", enable_push=False)

    refused = repo.routine("run", "job", expect=1)

    assert "ledger.branch" in refused.stdout + refused.stderr
    assert hosted.mirror().lines() == []
    repo.run("routine-digest", "preflight", "--routine", "job", expect=2)

    hosted.api("PATCH", "/branch_protections/main", enable_push=True)
    repo.configure(ledger={"branch": "routine-ledger"})
    repo.push()
    hosted.api("PATCH", "/branch_protections/main", enable_push=False)
    repo.routine("run", "job", expect=0)

    mirror = hosted.mirror()
    lines = mirror.lines("job", "routine-ledger")
    assert [line["status"] for line in lines] == ["green", "green"]
    assert mirror.read("reports/job/last.md", "routine-ledger").strip() == lines[-1]["run_id"]
    assert mirror.lines() == []


def test_the_doctor_finds_a_branch_rule_without_writing_to_the_branch(hosted, repo):
    repo.add_routine("job", command=WRITE_REPORT)
    repo.push()
    assert "ok       ledger branch" in repo.routine("doctor", expect=0).stdout
    hosted.api("POST", "/branch_protections", rule_name="main", enable_push=False)
    assert "refuses pushes to main" in repo.routine("doctor", expect=1).stdout
    mirror = hosted.mirror()
    assert (mirror.git("rev-parse", "main"), mirror.refs()) == (repo.git("rev-parse", "HEAD"), [])


def test_one_push_gives_one_run(hosted, repo):
    repo.configure(connectors={"host": connector()})
    repo.add_routine("job", command=WRITE_REPORT, trigger={"connector": "host"})
    repo.push()
    with Server(hosted.clone()) as server:
        add_webhook(hosted, server, ["push"])
        repo.write("src/app.py", "RETRIES = 1\n")
        repo.push("Add the app")
        # The run's own commit comes back as an event, which must start nothing.
        wait_for(lambda: server.events("--state", "ran") and len(server.events()) > 1)
        server.wait_until_idle()
        assert server.events("--state", "filtered")
    assert [line["trigger"] for line in hosted.mirror().lines("job")] == ["event"]


def test_the_branches_that_a_run_makes_fire_nothing(hosted, repo):
    """Gitea tells of every branch that is made, moved or deleted, the fleet's own too."""
    repo.configure(connectors={"host": connector()}, ledger={"branch": "ledger"}, statePrefix="state/")
    change = f'echo "$ROUTINE_RUN_ID" > NOTES.md; {WRITE_REPORT}'
    repo.add_routine("job", command=change, propose=True)
    repo.add_routine("watcher", command=GREEN_COMMAND, trigger={"connector": "host"})
    repo.push()
    with Server(hosted.clone()) as server:
        add_webhook(hosted, server, ["push", "create", "delete"])
        repo.routine("run", "job", expect=0)
        # A person's branch is told of twice: as made, and as pushed to.
        repo.git("push", "--quiet", "origin", "HEAD:refs/heads/feature")
        wait_for(lambda: len(server.events("--state", "ran")) >= 2)
        server.wait_until_idle()
        assert server.events("--state", "filtered")
    assert len(hosted.mirror().lines("watcher", "ledger")) == 2


@pytest.mark.needs("git-lfs")
def test_a_token_reads_private_repositories_and_submodules_that_the_clones_login_cannot(
    gitea, hosted, repo, tmp_path
):
    other = GiteaRepository(gitea, tmp_path / "other")
    name = other.url.rpartition("/")[2].removesuffix(".git")
    library = other.clone()
    for clone in (library, repo):
        clone.git("lfs", "install")
        clone.write(".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n")
        clone.write("model.bin", "theirs\n" if clone is library else "ours\n")
        clone.push()
    add_submodule(repo, "lib", f"../{name}.git", library.git("rev-parse", "HEAD"))
    library.write("model.bin", "newer\n")
    library.push("Train again")
    script = (
        "mkdir -p reports/job; cat model.bin lib/model.bin > reports/job/a;"
        f" git -C .repositories/{name} log -1 --format=%s >> reports/job/a"
    )
    repo.add_routine(
        "job",
        command=f"{script}; {GREEN_COMMAND}",
        lfs=True,
        submodules={"tokenEnv": "READER"},
        repositories=[{"repo": f"tester/{name}", "tokenEnv": "READER"}],
    )
    repo.push()
    # As on Actions, the clone has no LFS content, and its login reaches its own repository only.
    repo.env["GIT_LFS_SKIP_SMUDGE"] = "1"
    shutil.rmtree(repo.path / ".git/lfs/objects")
    repo.git("config", "--global", "--unset", "credential.helper")
    repo.git("config", f"http.{hosted.url}.extraheader", f"Authorization: {basic(gitea.token)}")

    refused = repo.routine("run", "job", expect=2)
    assert "that READER is set to a token that can read it" in refused.stdout + refused.stderr
    repo.routine("run", "job", env={"READER": gitea.token}, expect=0)

    assert hosted.download("reports/job/a") == b"ours\ntheirs\nTrain again\n"
    kept = (repo.path / ".git/routine-runner").rglob("*")
    assert not any(gitea.token.encode() in file.read_bytes() for file in kept if file.is_file())


def test_a_transcript_is_saved_and_read_and_an_old_one_expires(hosted, repo):
    add_reader(repo)
    repo.add_routine("job", command=f"echo the-private-words; {GREEN_COMMAND}")
    repo.push()
    repo.git("push", "origin", f"HEAD:{REFS}20200101T000000Z-00.1.0")

    repo.routine("run", "job", expect=0)

    [ref] = repo.git("ls-remote", "origin", f"{REFS}*").splitlines()
    assert "20200101" not in ref
    assert "the-private-words" in hosted.clone().routine("show", "job", "--transcript", expect=0).stdout
