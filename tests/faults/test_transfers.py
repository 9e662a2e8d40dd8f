"""A slow transfer goes on, a stalled one ends cleanly, and neither stops the other routines."""

import json
import random
import sys
import time

import pytest

from tests.cli.test_tick import SCRIPT, add_due, hours_ago
from tests.support import git_http, throttle
from tests.support.machines import push_at
from tests.support.repos import GREEN_COMMAND
from tests.support.server import Server
from tests.support.stage import wait_for

SIZE = 1_600_000
NOISE = random.Random(1).randbytes(SIZE)
SLOW = f"{sys.executable} -I -S {throttle.__file__} {SIZE // 4}"  # Four seconds for SIZE bytes.
TIMEOUT = {"ROUTINE_GIT_TIMEOUT": "2.5"}
BIG_OUTPUT = {
    "command": f"mkdir -p reports/big; head -c {SIZE} /dev/urandom > reports/big/data.bin; {GREEN_COMMAND}",
    "sandbox": "none",
}


def read_through(clone, link):
    clone.git("config", "remote.origin.uploadpack", f'serve() {{ git-upload-pack "$@" | {link}; }}; serve')


def litter(clone):
    return [*clone.path.glob(".git/objects/*/tmp_*"), *clone.path.glob(".git/*.lock")]


def test_a_slow_fetch_goes_on(origin, repo):
    other = origin.clone()
    repo.write("data.bin", NOISE)
    add_due(repo, "a", **SCRIPT)
    read_through(other, SLOW)
    other.routine("tick", env=TIMEOUT, expect=0)
    assert len(origin.lines("a")) == 1


def test_a_slow_read_in_a_partial_clone_goes_on(origin, repo):
    origin.git("config", "uploadpack.allowFilter", "true")
    repo.add_routine("a", **SCRIPT)
    repo.write("data.bin", NOISE)
    repo.push()
    partial = origin.clone("--filter=blob:none", "--no-checkout")
    read_through(partial, SLOW)
    partial.git("checkout", "HEAD", "--", "routines")
    partial.routine("run", "a", env=TIMEOUT, expect=0)


def test_slow_deepening_goes_on(origin, repo):
    repo.write("data.bin", NOISE)
    add_due(repo, "a", **SCRIPT)
    (repo.path / "data.bin").unlink()
    repo.push()
    shallow = origin.clone("--depth=1")
    read_through(shallow, SLOW)
    shallow.routine("tick", env=TIMEOUT, expect=0)
    assert len(origin.lines("a")) == 1


def test_a_stalled_fetch_ends_and_leaves_nothing(origin, repo):
    other = origin.clone()
    for number in range(200):  # Git writes a pack, and not loose objects, for this many.
        repo.write(f"data/{number}.bin", NOISE[number * 8000 :][:8000])
    repo.push()
    read_through(other, f"{sys.executable} -I -S {throttle.__file__} {SIZE * 10} {SIZE // 2}")
    assert "no answer in 1.5 s" in other.routine("tick", env={"ROUTINE_GIT_TIMEOUT": "1.5"}, expect=2).stderr
    assert litter(other) == []


def test_a_slow_push_goes_on(origin, repo):
    add_due(repo, "big", **BIG_OUTPUT)
    repo.git("config", "remote.origin.receivepack", f"{SLOW} | git-receive-pack")
    repo.routine("tick", env=TIMEOUT, expect=0)
    assert "reports/big/data.bin" in origin.files()


def test_a_slow_push_that_git_has_buffered_for_http_goes_on(origin, repo, monkeypatch):
    def slowly(handler):
        left = int(handler.headers["Content-Length"] or 0)
        chunks = []
        while left:
            chunks.append(handler.rfile.read(min(left, 1 << 17)))
            left -= len(chunks[-1]) or left
            # The end comes at once, as by then it has left git for the kernel's buffers.
            time.sleep(0.1 if left > 12_000_000 else 0)
        return b"".join(chunks)

    monkeypatch.setattr(git_http._Handler, "_body", slowly)
    write = "for n in 1 2 3 4; do head -c 4500000 /dev/urandom > reports/big/$n.bin; done"
    add_due(repo, "big", command=f"mkdir -p reports/big; {write}; {GREEN_COMMAND}", sandbox="none")
    with git_http.GitHttp(origin) as server:
        clone = server.clone("--config", "http.postBuffer=100000000")
        clone.routine("tick", env={"ROUTINE_GIT_TIMEOUT": "4"}, expect=0)
    assert "reports/big/4.bin" in origin.files()


def refuse_results(origin, words, *, times=10**6):
    """Refuse that many pushes that save a result of the routine `big`."""
    origin.hook(
        "pre-receive",
        f"""while read old new ref; do
            git grep -q -e '"big"' "$new" -- parked.json ledger/runs 2>/dev/null || continue
            echo >> refusals; [ "$(wc -l < refusals)" -gt {times} ] || {{ echo '{words}' >&2; exit 1; }}
        done""",
    )


def test_a_kept_result_that_cannot_be_pushed_holds_back_only_its_routine(origin, repo):
    add_due(repo, "big", **SCRIPT)
    refuse_results(origin, "no")
    repo.routine("tick", expect=1)
    repo.add_routine("small", at=hours_ago(1), **SCRIPT)
    push_at(repo, hours_ago(2))
    report = json.loads(repo.routine("tick", "--json", expect=1).stdout)
    assert [line["routine"] for line in origin.lines()] == ["small"]
    assert ".git/routine-runner/unsettled/" in report["problems"][0]

    (origin.path / "hooks/pre-receive").unlink()
    repo.routine("tick", expect=0)
    assert [(line["status"], line["attempt"]) for line in origin.lines("big")] == [("green", 1)]


@pytest.mark.parametrize("words", ["fatal error in commit_refs", "the storage node is moving"])
def test_a_passing_refusal_does_not_lose_a_result_in_ci(origin, repo, words):
    add_due(repo, "big", **SCRIPT)
    refuse_results(origin, words, times=4)
    repo.routine("tick", env={"CI": "true"}, expect=0)
    assert [line["status"] for line in origin.lines("big")] == ["green"]


def test_the_server_is_unhealthy_for_as_long_as_a_kept_result_cannot_be_pushed(origin, repo):
    add_due(repo, "big", **SCRIPT)
    refuse_results(origin, "no")
    repo.routine("tick", expect=1)
    with Server(repo, None, "--poll", "0.2") as server:
        wait_for(lambda: server.get("/healthz").status_code == 503, seconds=30)
        (origin.path / "hooks/pre-receive").unlink()
        wait_for(lambda: server.get("/healthz").status_code == 200)
    assert [line["status"] for line in origin.lines("big")] == ["green"]
