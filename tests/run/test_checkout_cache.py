"""A large checkout is kept between runs, and nothing that a run did to it reaches the next."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from runner.baseline.listing import stamps_show_every_write
from runner.run.checkout_cache import MAX_IDLE_SECONDS, MIN_FILES
from tests.support.agent_runs import run_agent
from tests.support.repos import GREEN_COMMAND
from tests.support.setups import bash
from tests.support.stage import wait_for

# This prints all that a run can tell about its files, apart from their times and inodes.
DESCRIBE = """find . -name .git -prune -path ./.git -o -printf '%p %y %m %n %l\\n' | sort
find . -path ./.git -prune -o -type f -print0 | sort -z | xargs -0 cksum
git status --short; git ls-files -t --stage | cksum"""
TAMPERINGS = """cp -p src/1 "$HOME/time"
printf PRIVATE | dd of=src/1 conv=notrunc status=none; touch -r "$HOME/time" src/1
chmod 600 src/2; rm src/3; mv src/4 src/x; mv src/5 src/4; mv src/x src/5
mv one swap; mv two one; mv swap two; chmod 500 three
echo PRIVATE > ignored.log; mkdir -p empty src/.git; echo PRIVATE > src/.git/config; mkfifo src/pipe
echo PRIVATE >> .git/config; echo PRIVATE > ~/file
"""


@pytest.fixture
def cache(repo):
    """A cache on a disk, since the tests' own folder may be in memory, where nothing is kept."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        if not stamps_show_every_write(Path(folder)):
            pytest.skip("/var/tmp does not record every write")
        repo.env |= {"ROUTINE_CACHE_DIR": f"{folder}/cache", "TMPDIR": f"{folder}/tmp"}
        Path(folder, "tmp").mkdir()
        yield Path(folder, "cache")


@pytest.fixture
def large(repo, cache, tmp_path):
    for number in range(MIN_FILES):
        repo.write(f"src/{number}", f"file {number:05}\n")
    for folder in ("one", "two", "three"):
        repo.write(f"{folder}/file", f"{folder:5}\n")
    repo.write(".gitignore", "*.log\n")
    seen = tmp_path / "seen"
    repo.add_routine(
        "look", gate=f"{{ {DESCRIBE}; }} > {seen}; stat -c %z src/0 > {seen}.age", command="false"
    )
    repo.push()
    return Looker(repo, seen)


class Looker:
    def __init__(self, repo, seen):
        self.repo = repo
        self.seen = seen
        self.was_kept = False
        self._age = None

    def look(self, **env):
        """Return what a gate sees, and note whether src/0 is the file that the last look saw."""
        self.seen.unlink(missing_ok=True)
        self.repo.routine("run", "look", "--dry-run", env=env, expect=0)
        age = Path(f"{self.seen}.age").read_text()
        self.was_kept = age == self._age
        self._age = age
        return self.seen.read_text()

    def assert_kept_and_like_new(self):
        seen = self.look()
        assert self.was_kept
        age = self._age
        assert seen == self.look(ROUTINE_CACHE_DIR="/dev/null/none")
        self._age = age


def kept(cache):
    return list(cache.glob("checkouts/*/checkout"))


def holds_private_text(cache):
    files = (file for file in cache.rglob("*") if file.is_file() and file.parent.name != "routines")
    return any(b"PRIVATE" in file.read_bytes() for file in files)


def run_command(repo, script, **fields):
    repo.add_routine("x", command=f"set -e\n{script}\n{GREEN_COMMAND}", **fields)
    repo.push()
    return repo.routine("run", "x", expect=0)


def log_git(repo, tmp_path):
    """Return a file that gets the arguments of each git process from now on."""
    log = tmp_path / "git.log"
    wrapper = tmp_path / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {log}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    repo.env["PATH"] = f"{wrapper.parent}:{repo.env['PATH']}"
    return log


def test_a_kept_checkout_follows_each_kind_of_change(repo, large):
    large.look()
    repo.git("rm", "-rq", "one", "two", "src/7", "src/8")
    repo.write("one", "now a file\n")
    repo.write("src/7/below", "now a folder\n")
    (repo.path / "two").symlink_to("three")
    repo.write("src/9", "file 99999\n").chmod(0o755)
    repo.write("ledger/records/x/2026-01/a.json", "{}")
    repo.write("ledger/memory/note.md", "left out")
    repo.push()
    large.assert_kept_and_like_new()
    repo.git("revert", "--no-edit", "HEAD")
    large.assert_kept_and_like_new()


def test_what_a_fleet_adds_is_put_in_without_reading_the_whole_tree(repo, large, tmp_path):
    repo.write("ledger/records/x/2026-01/old.json", "{}")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},one/module")
    (repo.path / "one/module").mkdir()
    repo.push()
    large.look()
    run_command(repo, "rm -r one; echo scratch > src/1")
    repo.git("rm", "-q", "ledger/records/x/2026-01/old.json")
    repo.write("ledger/records/x/2026-02/new.json", "{}")
    repo.write("reports/x/-a, b é.md", "new\n")
    repo.write("src/9", "file 99999\n").chmod(0o755)
    repo.push()
    log = log_git(repo, tmp_path)
    large.look()
    assert "checkout-index" in log.read_text()
    assert "read-tree" not in log.read_text() and "ls-files --stage" not in log.read_text()
    large.assert_kept_and_like_new()


@pytest.mark.parametrize("who", ["gate", pytest.param("agent", marks=pytest.mark.needs("bwrap"))])
def test_nothing_that_a_run_did_is_stored_or_reaches_another(repo, large, cache, who):
    large.look()
    if who == "gate":
        repo.add_routine("x", gate=f"set -e\n{TAMPERINGS}", command="false")
        repo.routine("run", "x", expect=0)
    else:
        repo.add_routine("x", tools=["Bash"])
        done, _ = run_agent(repo, bash(f"set -e\n{TAMPERINGS}"))
        assert "src/3" in done.stdout + done.stderr
    assert len(kept(cache)) == 1
    assert not holds_private_text(cache)
    large.assert_kept_and_like_new()


def test_git_looks_only_at_the_outputs_and_at_what_a_command_touched(repo, origin, large, cache, tmp_path):
    large.look()
    log = log_git(repo, tmp_path)
    script = "rm -r two; mkdir -p new/deep; echo PRIVATE | tee -a src/1 new/deep/file; echo x >> one/file"
    done = run_command(repo, script, outputs=["one/*"])
    assert "--exclude-standard -- new one/file src/1 two\n" in log.read_text()
    assert all(path in done.stdout + done.stderr for path in ("src/1", "two/file", "new/deep/file"))
    assert origin.read("one/file") == "one  \nx\n"
    assert not holds_private_text(cache)
    large.assert_kept_and_like_new()


def test_a_write_that_no_watch_sees_is_published_if_wanted_and_reaches_no_other_run(repo, origin, large):
    large.look()
    script = "ln one/file ~/a; ln two/file ~/b; echo x >> ~/a; echo PRIVATE >> ~/b"
    run_command(repo, script, outputs=["one/*"])
    assert origin.read("one/file") == "one  \nx\n"
    large.assert_kept_and_like_new()


def test_a_write_that_no_watch_sees_is_proposed(repo, large):
    large.look()
    script = "ln two/file ~/b; echo hidden >> ~/b"
    repo.add_routine("x", command=f"{script}; {GREEN_COMMAND}", propose={"paths": ["two/*"]})
    assert "two/file" in repo.routine("run", "x", "--dry-run", expect=0).stdout


@pytest.mark.needs("bwrap")
def test_an_agent_cannot_hide_a_write_from_the_watch(repo, large, cache):
    large.look()
    repo.add_routine("x", tools=["Bash"])
    done, _ = run_agent(repo, bash("ln two/file .git/other; echo PRIVATE >> .git/other; rm .git/other"))
    assert "two/file" in done.stdout + done.stderr
    assert kept(cache) and not holds_private_text(cache)


@pytest.mark.needs("bwrap")
def test_all_files_are_checked_before_and_after_an_agent_and_not_after_each_command(repo, large, tmp_path):
    large.look()
    repo.add_routine("x", tools=["Bash"])
    log = log_git(repo, tmp_path)
    done, _ = run_agent(repo, *(bash(f"echo scratch > src/{number}") for number in range(3)))
    assert "src/2" in done.stdout + done.stderr
    looks_everywhere = [line for line in log.read_text().splitlines() if line.endswith(" --")]
    assert sum("diff-files" in line or "ls-files" in line for line in looks_everywhere) == 2


def test_a_submodule_is_remembered_with_a_kept_checkout(repo, large):
    large.look()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},one/module")
    (repo.path / "one/module").mkdir()
    repo.push()
    large.look()
    done = run_command(repo, "touch one/module/stray")
    assert "one/module/stray" in done.stdout + done.stderr


def test_a_folder_that_became_a_link_is_not_followed(repo, large, tmp_path):
    large.look()
    run_command(
        repo, f"cp -a one {tmp_path}/mine; touch {tmp_path}/mine/extra; rm -r one; ln -s {tmp_path}/mine one"
    )
    large.assert_kept_and_like_new()
    assert sorted(file.name for file in (tmp_path / "mine").iterdir()) == ["extra", "file"]


def test_a_decrypted_output_is_not_kept(repo, origin, large, cache):
    rot13 = "tr A-Za-z N-ZA-Mn-za-m"
    for direction in ("clean", "smudge"):
        repo.git("config", f"filter.cipher.{direction}", rot13)
    repo.write(".gitattributes", "vault/* filter=cipher\n")
    repo.write("vault/plan", "PRIVATE\n")
    repo.push()
    large.look()
    for _ in range(2):
        run_command(repo, "grep -q PRI.ATE vault/plan", outputs=["vault/*"])
        assert kept(cache) and not holds_private_text(cache)
    large.assert_kept_and_like_new()


def test_outputs_on_a_ledger_branch_reach_only_their_own_routine(repo, origin, large):
    repo.configure(ledger={"branch": "ledger"})
    repo.push()
    large.look()
    for _ in range(2):
        run_command(repo, "mkdir -p reports/x; echo more >> reports/x/log", outputs=["reports/x/**"])
    assert origin.read("reports/x/log", "ledger") == "more\nmore\n"
    large.assert_kept_and_like_new()
    assert "reports" not in large.seen.read_text()


@pytest.mark.parametrize(("max_mb", "checkouts", "rewrites"), [("1000", 3, 0), ("40", 2, 3), ("12", 1, 6)])
def test_a_checkout_that_is_mostly_one_routines_outputs_is_left_to_it_while_there_is_room(
    repo, cache, tmp_path, max_mb, checkouts, rewrites
):
    repo.env["ROUTINE_CACHE_MAX_MB"] = max_mb
    repo.configure(ledger={"branch": "ledger"})
    seen = tmp_path / "seen"
    for name in "abc":
        script = f"ls reports > {seen}; stat -c %z reports/{name}/0 > {seen}.age; date > reports/{name}/$$"
        repo.add_routine(name, command=f"{script}; {GREEN_COMMAND}", outputs=[f"reports/{name}/**"])
    repo.push()
    repo.git("switch", "--create", "ledger")
    for name in "abc":
        for number in range(MIN_FILES):
            repo.write(f"reports/{name}/{number}", "A report\n")
    repo.git("add", "--all")
    repo.git("commit", "--message", "Earlier reports")
    repo.git("push", "origin", "ledger")
    repo.git("switch", "main")

    ages = set()
    for name in "abc" * 3:
        repo.routine("run", name, expect=0)
        assert seen.read_text() == f"{name}\n"
        ages.add(Path(f"{seen}.age").read_text())
    assert len(kept(cache)) == checkouts
    assert len(ages) == 3 + rewrites


@pytest.mark.needs("bwrap")
def test_the_baseline_and_verify_work_as_in_a_new_checkout(repo, origin, large, cache):
    large.look()
    for _ in range(2):
        run_command(
            repo,
            "test -f left; grep -q setup src/2; echo scratch > src/3; echo $ROUTINE_RUN_ID > out",
            gate="test ! -e left && touch left && echo work",
            setup={"run": "echo setup >> src/2", "cache": ["src/1"]},
            verify="test -f left && test $(grep -c setup src/2) = 1 && grep -q file src/3 && rm src/4",
            outputs=["out"],
        )
    assert "left" not in origin.files()
    assert len(kept(cache)) == 2
    large.assert_kept_and_like_new()


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("extra", ["true", "for n in $(seq 20); do touch -c src/*; done"])
def test_verify_sees_all_that_the_gate_left(repo, large, extra):
    """The second gate makes more events than a watch can hold."""
    large.look()
    gate = f"""mkdir -p new/deep; echo gate | tee new/deep/file ~/file > src/1; rm -r src/2 one; mkfifo pipe
    mv two swap; mv three two; mv swap three
    ln src/3 ~/link; echo gate > ~/link; rm ~/link; {extra}; echo work"""
    verify = """seen=$(cat new/deep/file ~/file src/1 src/3 two/file | xargs) &&
    test "$seen" = "gate gate gate gate three" &&
    test ! -e src/2 && test ! -e one && grep -q file src/4"""
    run_command(repo, "echo work | tee src/4 src/1 > out", gate=gate, verify=verify, outputs=["out"])


@pytest.mark.parametrize(
    ("damage", "is_kept"),
    [
        ("echo 'file 77777' > checkout/src/1; rm -r checkout/one; touch checkout/new", True),
        ("printf x | dd of=index bs=1 seek=5000 conv=notrunc", False),
        ("truncate -s 900 stamps", False),
        ("rm stamps", False),
        ("mv checkout old; cp -a old checkout", False),
        ("rm -r ../../../cache", False),
    ],
)
def test_a_damaged_cache_costs_only_time(large, cache, damage, is_kept):
    expected = large.look()
    [checkout] = kept(cache)
    subprocess.run(["bash", "-ec", damage], cwd=checkout.parent, check=True, capture_output=True)
    assert large.look() == expected
    assert large.was_kept == is_kept
    assert len(kept(cache)) == 1


def start_waiting_run(repo, tmp_path):
    """Start a run that spoils its checkout, says where that is, and waits to be told to end."""
    where = tmp_path / "where"
    script = f"echo PRIVATE > src/1; pwd > {where}.new; mv {where}.new {where}"
    repo.add_routine(
        "x", gate=f"{script}; until test -e {tmp_path}/end; do sleep 0.05; done", command="false"
    )
    child = repo.start("routine", "run", "x", "--dry-run")
    wait_for(where.exists)
    return child, Path(where.read_text().strip())


def test_runs_at_once_share_no_folder_and_a_killed_one_leaves_nothing(repo, large, cache, tmp_path):
    expected = large.look()
    child, root = start_waiting_run(repo, tmp_path)
    with child:
        try:
            assert large.look() == expected
            assert not large.was_kept
        finally:
            child.send_signal(signal.SIGKILL)
    assert large.look() == expected
    assert not root.exists()
    assert len(kept(cache)) == 1


def test_a_checkout_that_another_process_is_still_in_is_not_kept(repo, large, cache, tmp_path):
    child, root = start_waiting_run(repo, tmp_path)
    with child, subprocess.Popen(["cat"], cwd=root / "src", stdin=subprocess.PIPE):
        (tmp_path / "end").touch()
        assert child.wait() == 0
    assert kept(cache) == []


def test_the_cache_keeps_to_its_size_and_drops_what_is_unused(large, cache):
    large.look()
    [entry] = (checkout.parent for checkout in kept(cache))
    size = entry.name.split("-")[1]
    now = time.time()
    for name, age in (("recent", 10), ("older", 20), ("unused", MAX_IDLE_SECONDS + 60)):
        other = cache / f"checkouts/{name}-{size}-0"
        (other / "checkout").mkdir(parents=True)
        os.utime(other, (now - age, now - age))

    def others(**env):
        large.look(**env)
        return {checkout.parent.name.split("-")[0] for checkout in kept(cache)} - {entry.name.split("-")[0]}

    assert others() == {"recent", "older"}
    assert others(ROUTINE_CACHE_MAX_MB=str(int(size) * 5 // 2 >> 20)) == {"recent"}
    others(ROUTINE_CACHE_MAX_MB="0")
    assert kept(cache) == []


def test_a_run_works_in_the_cache_if_tmpdir_is_on_another_file_system(repo, large, cache):
    repo.add_routine(
        "look",
        gate=f"pwd > {large.seen}; stat -c %z src/0 > {large.seen}.age",
        command="false",
        budget={"max_cost_usd": 1, "max_runtime_minutes": 2, "max_disk_mb": 100},
    )
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        assert large.look(TMPDIR=memory).startswith(memory)
        for is_kept in (False, True):
            assert large.look(TMPDIR=memory).startswith(str(cache))
            assert large.was_kept == is_kept


def test_a_run_has_the_modes_that_its_own_umask_gives(repo, large):
    expected = large.look()
    repo.write("src/1", "changed\n")
    repo.push()
    with repo.start("sh", "-c", "umask 077; routine run look --dry-run") as run:
        assert run.wait() == 0
    assert "./src/2 f 600" in large.seen.read_text()
    assert "./src/1 f 644" in expected and "./src/1 f 644" in large.look()


def test_a_small_checkout_is_not_kept(repo, cache):
    run_command(repo, "true")
    assert not cache.exists()
