import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.errors import RunnerError
from runner.git import maintenance
from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.files import CommitFiles
from runner.git.history import revisions
from runner.git.remote import Moved, RefUpdate, Unreachable
from runner.git.transfer import StallDeadline
from runner.git.tree import CommitTree
from tests.support.git_http import WRITE_TOKEN, GitHttp, basic
from tests.support.ledgers import remote_of

REF = "refs/routines/thing"


def commit(remote, parent=None, text="text"):
    return write_commits(remote.repository, [NewCommit(parent, "Test", {"file": Blob(text.encode())})])[0]


def test_the_remote_is_origin_or_the_only_one_or_the_branchs_or_the_one_asked_for(origin, repo):
    repo.git("remote", "rename", "origin", "work")
    assert remote_of(repo).name == "work"
    repo.git("remote", "add", "another", origin.path)
    assert remote_of(repo).name == "work"
    repo.git("checkout", "--detach")
    with pytest.raises(Unreachable, match="ROUTINE_GIT_REMOTE"):
        remote_of(repo).snapshot()
    repo.git("remote", "add", "origin", origin.path)
    assert remote_of(repo).name == "origin"
    assert remote_of(repo, ROUTINE_GIT_REMOTE="another").name == "another"


def test_the_default_branch_when_the_remotes_head_names_none(origin, repo):
    origin.git("symbolic-ref", "HEAD", "refs/heads/unborn")
    repo.git("checkout", "-b", "trunk")
    assert remote_of(repo).snapshot().default_branch == "refs/heads/main"
    origin.git("update-ref", "-d", "refs/heads/main")
    assert remote_of(repo).snapshot()[:2] == ("refs/heads/trunk", {})


def test_one_of_many_threads_wins_a_ref(origin, repo):
    remote = remote_of(repo)
    with ThreadPoolExecutor(8) as pool:
        pushes = list(pool.map(lambda _: remote.push([RefUpdate(REF, None, commit(remote))]), range(8)))
    assert sorted(pushed.outcome for pushed in pushes) == ["done", *["raced"] * 7]


def test_a_stale_update_holds_back_the_others_in_its_push(origin, repo):
    remote = remote_of(repo)
    stale = RefUpdate("refs/heads/main", commit(remote), commit(remote))
    assert remote.push([RefUpdate(REF, None, commit(remote)), stale]).outcome == "raced"
    assert origin.refs() == []


def test_a_ref_that_is_locked_for_a_moment_is_not_a_refusal(origin, repo):
    remote = remote_of(repo)
    origin.write(f"{REF}.lock", "")
    origin.hook("pre-receive", f"if [ -e tried ]; then rm {REF}.lock; fi; touch tried")
    assert remote.push([RefUpdate(REF, None, commit(remote))]).outcome == "done"


@pytest.mark.parametrize(("descends", "expected"), [(True, ("done", False)), (False, ("raced", True))])
def test_a_lost_reply_on_a_ref_that_moved_on_is_proved_or_said_to_be_in_doubt(
    origin, repo, descends, expected
):
    with GitHttp(origin) as server:
        remote, other = remote_of(server.clone()), remote_of(repo)
        ours = commit(remote)

        def overwrite():
            other.fetch([ours])
            other.push([RefUpdate(REF, ours, commit(other, ours if descends else None))])

        server.instead_of_next_reply = overwrite
        pushed = remote.push([RefUpdate(REF, None, ours)])
    assert (pushed.outcome, pushed.in_doubt) == expected


def test_a_push_that_hangs_ends_at_the_deadline(origin, repo):
    origin.hook("pre-receive", "sleep 600")
    remote = remote_of(repo, ROUTINE_GIT_TIMEOUT="1")
    with pytest.raises(Unreachable, match="no answer in 1 s"):
        remote.push([RefUpdate(REF, None, commit(remote))])
    assert not [*repo.path.glob(".git/**/*.lock"), *origin.path.glob("**/*.lock")]


@pytest.mark.parametrize("seconds", ["0", "soon", "inf"])
def test_a_deadline_that_is_no_number_of_seconds_is_refused(repo, seconds):
    with pytest.raises(RunnerError, match="ROUTINE_GIT_TIMEOUT"):
        remote_of(repo, ROUTINE_GIT_TIMEOUT=seconds).snapshot()


def test_ssh_has_no_terminal_or_dialog_to_prompt_on(repo):
    ssh = repo.write(
        "ssh", '#!/bin/sh\n(: </dev/tty) 2>&- || echo "no tty, $SSH_ASKPASS_REQUIRE" >&2\nexit 1\n'
    )
    ssh.chmod(0o755)
    repo.git("remote", "set-url", "origin", "git@127.0.0.1:repo.git")
    with pytest.raises(Unreachable, match="no tty, never"):
        remote_of(repo, GIT_SSH_COMMAND=str(ssh)).snapshot()


def test_a_commit_that_left_the_remote_after_the_snapshot_says_so(origin, repo):
    writer, reader = remote_of(repo), remote_of(origin.clone())
    writer.push([RefUpdate(REF, None, commit(writer))])
    listed = reader.snapshot().refs[REF]
    origin.git("update-ref", "-d", REF)
    origin.git("gc", "--prune=now")
    with pytest.raises(Moved):
        reader.fetch([listed])


def test_a_server_that_gives_out_only_tips_still_gives_a_commit_that_was_one(origin, repo):
    late = origin.clone()
    late.git("config", "remote.origin.uploadpack", "env -u GIT_PROTOCOL git-upload-pack")
    reader = remote_of(late)
    repo.push()
    listed = reader.snapshot().refs["refs/heads/main"]
    repo.push()
    reader.fetch([listed])
    assert late.git("cat-file", "-t", listed) == "commit"


def test_a_commit_that_a_killed_fetch_left_without_its_files_is_fetched_again(origin, repo):
    writer, reader = remote_of(repo), remote_of(origin.clone())
    writer.push([RefUpdate(REF, None, made := commit(writer))])
    raw = writer.repository.git("cat-file", "commit", made)
    reader.repository.git("hash-object", "-w", "-t", "commit", "--stdin", stdin=raw)
    reader.fetch([made])
    assert CommitTree(reader.repository, made).read(["file"]) == {"file": b"text"}


def test_a_fetched_tip_is_kept_even_past_a_stale_lock_and_the_users_refs_are_left_alone(origin, repo):
    idle = origin.clone()
    before = idle.git("for-each-ref", "refs/heads", "refs/remotes")
    os.utime(idle.write(".git/refs/routine-runner/tips/default.lock", ""), (0, 0))
    repo.push()
    remote = remote_of(idle)
    remote.fetch([tip := remote.snapshot().refs["refs/heads/main"]])
    assert idle.git("rev-parse", "refs/routine-runner/tips/default") == tip
    assert idle.git("for-each-ref", "refs/heads", "refs/remotes") == before


@pytest.mark.parametrize("is_locked", [False, True])
def test_a_tip_is_fetched_in_one_call_whether_or_not_another_process_holds_its_pin(origin, repo, is_locked):
    with GitHttp(origin) as server:
        clone = server.clone()
        if is_locked:
            clone.write(".git/refs/routine-runner/tips/default.lock", "")
        repo.push()
        remote = remote_of(clone)
        snapshot = remote.snapshot()
        server.calls = 0
        tip = remote.fetch_default_branch(snapshot)
    assert server.calls == 1
    assert clone.git("cat-file", "-t", tip) == "commit"
    assert maintenance.pinned(remote.repository, "default") == (None if is_locked else tip)


def test_the_users_push_settings_send_nothing_more(origin, repo):
    repo.git("tag", "--annotate", "--message", "Private", "private")
    repo.git("config", "push.followTags", "true")
    repo.git("config", "remote.origin.mirror", "true")
    remote, tip = remote_of(repo), repo.git("rev-parse", "HEAD")
    assert remote.push([RefUpdate("refs/heads/main", tip, commit(remote, tip))]).outcome == "done"
    assert origin.refs("refs/") == ["refs/heads/main"]


def test_credentials_are_known_and_kept_out_of_the_url_and_errors(repo):
    repo.git("remote", "set-url", "origin", "http://someone:pass%40word-1@127.0.0.1:9/repo.git")
    repo.git("config", "http.http://127.0.0.1:9/.extraheader", f"AUTHORIZATION: {basic(WRITE_TOKEN)}")
    remote = remote_of(repo)
    assert remote.url == "http://127.0.0.1:9/repo.git"
    assert {"pass@word-1", WRITE_TOKEN} <= set(remote.secrets()) and "someone" not in remote.secrets()
    with pytest.raises(Unreachable) as raised:
        remote.snapshot()
    assert "word-1" not in str(raised.value)


def test_a_partial_clone_gets_its_missing_files_in_one_round_trip(origin, repo):
    origin.git("config", "uploadpack.allowFilter", "true")
    for number in range(5):
        repo.write(f"notes/{number}.md", f"note {number}")
    repo.push()
    partial = origin.clone("--filter=blob:none", "--no-checkout")
    tree = CommitTree(remote_of(partial).repository, partial.git("rev-parse", "HEAD"))
    assert len(tree.read(file.path for file in tree.files("notes"))) == 5
    assert len(list(partial.path.glob(".git/objects/pack/*.pack"))) == 2


@pytest.mark.parametrize(
    "read",
    [
        lambda remote, tip: CommitTree(remote.repository, tip).files(""),
        lambda remote, tip: CommitTree(remote.repository, tip).read(["README.md"]),
        lambda remote, tip: CommitFiles(remote.repository, tip).read("README.md"),
        lambda remote, tip: list(revisions(remote, tip, ["README.md"])),
    ],
    ids=["listing", "batch", "one file", "history"],
)
def test_a_partial_clone_waits_for_a_missing_file_no_longer_than_for_a_fetch(origin, read):
    origin.git("config", "uploadpack.allowFilter", "true")
    partial = origin.clone("--filter=tree:0", "--no-checkout")
    partial.git("config", "remote.origin.uploadpack", "sleep 20; git-upload-pack")
    with pytest.raises(RunnerError, match=r"no answer in 0\.3 s \(ROUTINE_GIT_TIMEOUT"):
        read(remote_of(partial, ROUTINE_GIT_TIMEOUT="0.3"), origin.git("rev-parse", "main"))


def test_packs_that_pile_up_are_merged_in_the_background(origin, repo):
    remote = remote_of(repo)
    made = [commit(remote) for _ in range(52)]
    for each in made:
        remote.repository.git("pack-objects", ".git/objects/pack/pack", stdin=f"{each}\n".encode())
    remote.push([RefUpdate(REF, None, made[0])])
    while len(list(repo.path.glob(".git/objects/pack/*.pack"))) > 3 or (repo.path / ".git/gc.pid").exists():
        time.sleep(0.05)
    assert repo.git("cat-file", "-t", made[-1]) == "commit"


def test_a_brief_outage_is_ridden_out(origin):
    with GitHttp(origin) as server:
        remote = remote_of(server.clone())
        server.outages = 2
        assert remote.push([RefUpdate(REF, None, commit(remote))]).outcome == "done"
        assert server.outages == 0


def test_deepening_that_is_killed_at_its_deadline_leaves_no_lock(origin, repo):
    repo.push()
    repo.push()
    shallow = origin.clone("--depth=1")
    head, settings = shallow.git("rev-parse", "HEAD"), origin.path.parent / "home/.gitconfig"
    origin.git("config", "--file", settings, "uploadpack.packObjectsHook", "sleep 600;")
    with pytest.raises(Unreachable, match="no answer"):
        remote_of(shallow, ROUTINE_GIT_TIMEOUT="1").deepen(head, 1)
    assert not list(shallow.path.glob(".git/*.lock"))

    origin.git("config", "--file", settings, "--unset", "uploadpack.packObjectsHook")
    remote_of(shallow).deepen(head, 1)
    assert shallow.git("rev-list", "--count", "HEAD") == "2"


def test_a_push_of_forced_refs_alone_is_sent_again_after_a_hosts_fault(origin, repo):
    with GitHttp(origin) as server:
        remote = remote_of(server.clone())
        ours = commit(remote)
        server.outages = 1
        assert remote.push([], forced={REF: ours}).outcome == "done"
    assert origin.refs(REF) == [REF]


def test_a_slow_listing_does_not_replace_a_later_one(origin, repo, monkeypatch):
    remote = remote_of(repo)
    list_refs = remote._list

    def list_slowly(prefixes):
        monkeypatch.undo()
        early = list_refs(prefixes)
        origin.git("update-ref", REF, "main")
        remote.snapshot()
        return early

    monkeypatch.setattr(remote, "_list", list_slowly)
    assert REF not in remote.snapshot().refs
    assert REF in remote.latest.refs


@pytest.mark.parametrize(
    ("size", "is_on_tip", "is_traced"), [(9, True, False), (99_000, True, True), (9, False, True)]
)
def test_only_a_push_that_may_be_large_has_its_data_traced(origin, monkeypatch, size, is_on_tip, is_traced):
    signs = []
    monkeypatch.setattr(StallDeadline, "moved", lambda _: signs.append(threading.current_thread().name))
    with GitHttp(origin) as server:
        clone = server.clone()
        remote = remote_of(clone)
        tip = clone.git("rev-parse", "HEAD")
        if not is_on_tip:
            clone.git("commit", "--allow-empty", "-m", "Not pushed yet")
        new = NewCommit(clone.git("rev-parse", "HEAD"), "Add a file", {"file": Blob(b"x" * size)})
        (commit,) = write_commits(remote.repository, [new])
        assert remote.push([RefUpdate("refs/heads/main", tip, commit)]).outcome == "done"
    for thread in threading.enumerate():
        if thread.name == "git trace":
            thread.join(5)
    assert ("git trace" in signs) == is_traced
