"""A narrow listing asks only for the refs that are needed, and agrees with a full one about them."""

import pytest

from runner.git.remote import RefUpdate, Remote, Unreachable
from runner.git.repository import Repository
from tests.support.git_http import GitHttp, add_other_refs
from tests.support.repos import GREEN_COMMAND

WATCHED = ["refs/routines/state/", "refs/heads/bücher"]


def remote_of(clone, watched=WATCHED):
    remote = Remote(Repository.find(clone.path, clone.env))
    remote.watch(watched)
    return remote


@pytest.fixture
def tip(origin):
    tip = origin.git("rev-parse", "main")
    for ref in ("routines/state/a", "routines/state/é7/377", "heads/bücher", "heads/other", "tags/v1"):
        origin.git("update-ref", f"refs/{ref}", tip)
    return tip


@pytest.mark.parametrize("over_http", [False, True])
def test_it_lists_the_default_branch_and_the_watched_refs_alone(origin, tip, over_http):
    with GitHttp(origin) as server:
        clone = server.clone() if over_http else origin.clone()
        before = clone.git("for-each-ref")
        snapshot = remote_of(clone).snapshot()
    assert snapshot.default_branch == "refs/heads/main"
    names = ["heads/main", "heads/bücher", "routines/state/a", "routines/state/é7/377"]
    assert snapshot.refs == {"HEAD": tip, **{f"refs/{name}": tip for name in names}}
    assert clone.git("for-each-ref") == before
    with pytest.raises(AssertionError, match="not listed"):
        snapshot.under("refs/tags/")


def test_a_server_that_cannot_narrow_a_listing_gives_all_and_is_asked_only_once(origin, tip):
    with GitHttp(origin) as server:
        remote = remote_of(server.clone())
        server.speaks_version_2 = False
        assert remote.snapshot().under("refs/tags/") == {"refs/tags/v1": tip}
        server.calls = 0
        assert remote.snapshot().default_branch == "refs/heads/main"
        assert server.calls == 1


def test_a_remote_whose_head_names_no_branch_is_still_listed(origin, tip):
    remote = remote_of(origin.first_clone)
    origin.git("symbolic-ref", "HEAD", "refs/heads/gone")
    assert remote.snapshot().default_branch == "refs/heads/main"


def test_a_failure_is_told_without_the_trace(origin):
    clone = origin.first_clone
    clone.git("config", "remote.origin.uploadpack", "printf '000eversion 2\\n'; echo no entry >&2; false")
    with pytest.raises(Unreachable, match="no entry") as raised:
        remote_of(clone).snapshot()
    assert "packet: " not in str(raised.value)


def test_our_own_push_is_known_without_asking_again_and_a_lost_race_is_not(origin, tip):
    with GitHttp(origin) as server:
        remote = remote_of(server.clone())
        remote.snapshot()
        remote.push([RefUpdate("refs/routines/state/b", None, tip), RefUpdate(WATCHED[1], tip, None)])
        server.calls = 0
        known = remote.recent()
        assert server.calls == 0
        assert known == remote.snapshot()
        origin.git("update-ref", "-d", "refs/routines/state/a")
        assert remote.push([RefUpdate("refs/routines/state/a", tip, None)]).outcome == "raced"
        assert "refs/routines/state/a" not in remote.recent().refs


@pytest.mark.parametrize("pattern", ["refs/pull/{}/head", "refs/heads/topic-{}", "refs/tags/v{}"])
def test_a_tick_does_not_download_other_refs(origin, pattern):
    origin.first_clone.add_routine("report", command=GREEN_COMMAND, schedule="0 9 1 1 *")
    origin.first_clone.push()
    with GitHttp(origin) as server:
        clone = server.clone()
        add_other_refs(origin, 2000, pattern)
        server.bytes_listed = 0
        clone.routine("tick", expect=0)
        assert 0 < server.bytes_listed < 3000


def test_a_stale_checkout_finds_the_ledger_and_state_where_the_default_branch_now_keeps_them(origin):
    author = origin.first_clone
    author.add_routine("report", command=GREEN_COMMAND)
    author.push()
    stale = origin.clone()
    author.configure(statePrefix="refs/fleet/", ledger={"branch": "results"})
    author.push()
    author.routine("run", "report", expect=0)
    stale.routine("run", "report", expect=0)
    assert len(origin.lines("report", "results")) == 2
    assert stale.routine("runs", expect=0).stdout.count("green") == 2
    assert not origin.refs("refs/routines/")
