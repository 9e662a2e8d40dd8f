"""All reads of objects share one git process, which must never give a stale or a mixed-up answer."""

import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner import process
from runner.git import cat_file
from runner.git.commits import Blob, NewCommit, write_commits
from runner.git.repository import Repository
from tests.faults.test_damaged_clone import damage
from tests.support.ledgers import remote_of

README = b"# A project\n"


@pytest.fixture
def readers(monkeypatch):
    """The `git cat-file` processes that have been started."""
    started = []
    start = process.start

    def note(argv, *args):
        child = start(argv, *args)
        if "cat-file" in argv:
            started.append(child)
        return child

    monkeypatch.setattr(process, "start", note)
    return started


def store(repository, contents):
    files = {str(number): Blob(content) for number, content in enumerate(contents)}
    write_commits(repository, [NewCommit(None, "Test", files)])
    return {repository.blob_id(content): content for content in contents}


def test_what_others_fetch_and_repack_meanwhile_is_found(origin, repo, readers):
    clone = origin.clone()
    repository = remote_of(clone).repository
    repo.write("new.md", "New")
    repo.push()
    name = f"{origin.git('rev-parse', 'main')}:new.md"
    assert repository.read_objects([name, "HEAD:README.md"]) == {"HEAD:README.md": README}
    clone.git("-c", "fetch.unpackLimit=1", "fetch")
    assert repository.read_objects([name]) == {name: b"New"}
    clone.git("gc", "--prune=now")
    assert (repository.read_object(name), repository.read_object("HEAD:README.md")) == (b"New", README)
    assert len(readers) == 1


def test_a_request_and_its_answers_may_be_larger_than_the_pipes(repo):
    repository = remote_of(repo).repository
    chance = random.Random(1)
    blobs = store(repository, [b"", chance.randbytes(3 << 20), *(chance.randbytes(99) for _ in range(3000))])
    absent = [f"HEAD:no such file {number}" for number in range(3000)]
    assert repository.read_objects([*absent, "two\nlines", *blobs]) == blobs


def test_threads_get_their_own_answers(repo):
    repository = remote_of(repo).repository
    blobs = store(repository, [b"%d" % number * 9000 for number in range(90)])
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(repository.read_object, blobs)) == list(blobs.values())


def test_a_slow_read_holds_up_no_other_thread(repo, readers):
    repository = remote_of(repo).repository
    is_reading = threading.Event()
    may_go_on = threading.Event()

    class SlowTarget:
        def write(self, chunk):
            is_reading.set()
            assert may_go_on.wait(30)
            return len(chunk)

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(repository.copy_object, "HEAD:README.md", SlowTarget())
        assert is_reading.wait(30)
        assert repository.read_object("HEAD:README.md") == README
        may_go_on.set()
        slow.result()
    assert [reader.poll() is None for reader in readers] == [False, True]


def test_a_process_that_is_dead_or_old_is_replaced_and_none_outlives_its_repository(
    repo, readers, monkeypatch
):
    repository = Repository.find(repo.path, repo.env)
    repository.read_object("HEAD")
    os.kill(readers[0].pid, signal.SIGKILL)
    readers[0].wait()
    assert repository.read_objects(["HEAD:README.md"]) == {"HEAD:README.md": README}
    monkeypatch.setattr(cat_file, "MAX_AGE_SECONDS", 0)
    assert repository.read_object("HEAD:README.md") == README
    assert [reader.poll() is None for reader in readers] == [False, False, True]
    del repository
    assert readers[2].poll() is not None


@pytest.mark.parametrize("how", ["empty", "cut", "zeroed"])
@pytest.mark.parametrize("read", [Repository.read_object, lambda it, name: it.read_objects([name])[name]])
def test_an_object_that_is_damaged_after_it_was_read_is_repaired(origin, repo, read, how):
    repository = remote_of(repo).repository
    blob = repo.git("rev-parse", "HEAD:README.md")
    assert read(repository, blob) == README
    damage(repo, blob, how)
    assert read(repository, blob) == README
    repo.git("fsck")
