"""Whatever is done to a kept checkout, git lists the same changes as in a full look, and all is undone."""

import os
import random
import subprocess
import sys
import time

import pytest

from runner.baseline.listing import await_next_timestamp
from runner.run.checkout_changes import ChangeLister
from runner.run.checkout_update import update_checkout
from runner.run.folder_stamps import FolderStamps
from runner.run.git_dir import PrivateGitDir
from runner.run.kept_files import EVERYWHERE, KeptFiles

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps checkouts")

FILES = """git init -q --bare ../git; git --git-dir=../git config core.bare false
mkdir -p a/b/c d build e/module; printf '*.log\\nbuild/\\n' > .gitignore; ln -s a/1 link
for file in {a,a/b,a/b/c,d,e,build}/{1,2} 1; do echo text > $file; done"""
FOLDERS = ("a", "a/b", "a/b/c", "d", "e", "e/module", "build", "new")
PATHS = (
    *FOLDERS,
    *(f"{folder}/{name}" for folder in FOLDERS for name in "123"),
    "1",
    "link",
    "a/x.log",
    "d/*",
)
ACTIONS = (
    "echo more >> {0}",
    "echo TEXT > {0}",
    "cp -p {0} ../same && mv ../same {0}",
    "touch -d 2020-01-01 {0}",
    "chmod 700 {0}",
    "chmod go-r {0}",
    "rm -r {0}",
    "rm -rf {0} && mkdir -p {0}/deep && echo text > {0}/deep/file",
    "rm -rf {0} && ln -s $PWD/{1} {0}",
    "mv {0} {1}",
    "mv {0} ../away && mv ../away {0}",
    "mkfifo {0}.pipe",
    "git init -q {0}",
    "ln {0} ../other && echo hidden >> ../other; rm -f ../other",
)
LISTINGS = (
    ("--modified", "--others", "--exclude-standard"),
    ("--others", "--ignored", "--exclude-standard"),
)
DESCRIBE = "find . -printf '%p %y %m %l\\n' | sort; find . -type f -links 1 | sort | xargs -r cksum"


class Folder:
    """A checkout that git has just written, and that is stamped and watched."""

    def __init__(self, folder):
        self.root = folder / "root"
        self.root.mkdir()
        self.run(FILES)
        self.git_dir = PrivateGitDir(self.root, folder / "git")
        self.git_dir.git("add", "--all", "--force")
        self.git_dir.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},e/module")
        tree = self.git_dir.git("write-tree").decode().strip()
        index = folder / "git/index"
        self.kept = KeptFiles(FolderStamps(self.root), index, folder / "git", tree, ["e/module"])
        self.stamp(None)

    def run(self, script):
        return subprocess.run(["bash", "-c", script], cwd=self.root, capture_output=True, text=True).stdout

    def stamp(self, written):
        self.kept.stamps.record(self.kept.index.stat().st_mtime_ns, written)
        await_next_timestamp(self.root.parent)
        self.kept.stop_watching()
        self.kept.start_watching()

    def restore(self):
        tree = self.kept.tree
        self.stamp(update_checkout(self.git_dir, tree, tree, self.kept.clean(), ()))


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    yield folder
    folder.kept.stop_watching()


@pytest.mark.parametrize("seed", range(6))
def test_random_changes_are_listed_as_in_a_full_look_and_then_undone(folder, seed):
    choose = random.Random(seed)
    new = folder.run(DESCRIBE)
    lister = ChangeLister(folder.git_dir, folder.kept, ())
    for _ in range(10):
        script = "\n".join(
            choose.choice(ACTIONS).format(*(f"'{path}'" for path in choose.sample(PATHS, 2)))
            for _ in range(5)
        )
        folder.kept.distrust_watch()
        folder.run(script)
        within = choose.choice([EVERYWHERE, ["a/b"], ["d", "build"]])
        for options in LISTINGS:
            expected = folder.git_dir.list_files(*options, "--", *filter(None, within))
            assert lister.list_files(*options, within=within, checking=()) == expected, script
        if choose.random() < 0.5:
            folder.kept.remove_touched()
            assert set(folder.run(DESCRIBE).splitlines()) <= set(new.splitlines()), script
        folder.restore()
        assert folder.run(DESCRIBE) == new, script


@pytest.mark.parametrize("is_same_second", [True, False])
def test_a_change_that_keeps_a_files_size_and_modification_time_is_found(folder, is_same_second):
    file = folder.root / "a/1"
    # Git compares times only to the second, so this starts early in one.
    time.sleep(1.05 - time.time() % 1)
    file.unlink()
    folder.restore()
    if not is_same_second:
        time.sleep(1)
        folder.restore()
        assert not any(newest for *_, newest, _ in folder.kept.stamps.to_saved().values())
    before = file.stat()
    file.write_text("TEXT\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(1)
    assert folder.kept.clean() == ["a/1"]


def test_a_folder_that_has_only_grown_is_stamped_as_if_it_were_read_afresh(folder):
    choose = random.Random(1)
    for number in range(30):
        name = choose.choice(["1", f"new-{number}", f"new-{number}/deep/file"])
        path = f"{choose.choice(['a', 'a/b', '.'])}/{name}".removeprefix("./")
        folder.run(f"mkdir -p $(dirname {path}); rm -f {path}; seq {choose.randrange(5000)} > {path}")
        now_ns = time.time_ns() + (10**9 if number == 29 else 0)
        folder.kept.stamps.record(now_ns, [path])
        afresh = FolderStamps(folder.root)
        afresh.record(now_ns)
        assert folder.kept.stamps.to_saved() == afresh.to_saved(), path
    assert afresh.file_count == len(folder.run("find . ! -type d").splitlines())


def test_a_new_file_is_listed_in_a_committed_folder_that_was_made_a_repository(folder):
    folder.run("git init -q a; echo new > a/b/new")
    lister = ChangeLister(folder.git_dir, folder.kept, ())
    assert lister.list_files("--others") == ["a/b/new"]
