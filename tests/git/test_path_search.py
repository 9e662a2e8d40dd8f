"""A search that starts from the last one finds what a search of every path does."""

import random

import pytest

from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.path_search import paths_containing
from runner.git.repository import Repository

WORDS = ["agents.md", ".claude"]
MATCHES = ("AGENTS.md", "a/Agents.MD", "a/agents.md/b", "a/.claude", "ß/.claude/x", "a/agentſ.md")
OTHERS = ("a/other", "agentsXmd", "ledger/AGENTS.md", "é")


@pytest.fixture
def repository(repo):
    return Repository.find(repo.path, repo.env)


def commit_of(repository, paths):
    return write_commits(repository, [NewCommit(None, "Files", dict.fromkeys(paths, Blob(b"text")))])[0]


def search(repository, commit, words=WORDS, outside="ledger"):
    return paths_containing(repository, commit, words, outside)


def test_each_of_many_commits_is_searched_without_listing_it(repository, monkeypatch):
    choose = random.Random(1)
    search(repository, commit_of(repository, OTHERS))
    monkeypatch.delattr("runner.git.path_search._list_all")
    for _ in range(40):
        paths = choose.sample([*MATCHES, *OTHERS], choose.randint(1, 8))
        assert search(repository, commit_of(repository, paths)) == sorted(set(paths) & set(MATCHES))


def test_another_question_is_not_answered_from_the_last(repository):
    commit = commit_of(repository, [*MATCHES, *OTHERS])
    assert search(repository, commit, ["other"]) == ["a/other"]
    assert search(repository, commit) == sorted(MATCHES)
    assert "ledger/AGENTS.md" in search(repository, commit, outside="a")


@pytest.mark.parametrize(
    "fault",
    [
        "git prune --expire=now",
        "truncate -s 30 .git/routine-runner/path-search",
        "printf '\\377\\0' > .git/routine-runner/path-search",
        "rm -r .git/routine-runner; touch .git/routine-runner",
    ],
)
def test_losing_the_last_search_or_its_commit_costs_only_time(repo, repository, fault):
    search(repository, commit_of(repository, ["old/AGENTS.md"]))
    repo.run("bash", "-c", fault, expect=0)
    assert search(repository, commit_of(repository, MATCHES)) == sorted(MATCHES)
