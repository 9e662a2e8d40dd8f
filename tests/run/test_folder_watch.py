"""A watch reports each kind of change, or says that it does not know."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from runner.run import folder_watch
from runner.run.folder_stamps import FolderStamps
from runner.run.folder_watch import FolderWatch
from runner.run.git_dir import PrivateGitDir

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")

MAPPED_WRITE = "import mmap; file = open('a/b/file', 'r+b'); mmap.mmap(file.fileno(), 0)[0] = 88"


@pytest.fixture
def stamps(tmp_path):
    for path in ("a/b/file", "a/b/c/file", "other/file"):
        file = tmp_path / "root" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("text\n")
    stamps = FolderStamps(tmp_path / "root")
    stamps.record()
    return stamps


@pytest.fixture
def watch(stamps):
    with closing(FolderWatch(stamps.root, stamps.folders)) as watch:
        yield watch


@pytest.mark.parametrize(
    ("script", "touched"),
    [
        ("cat a/b/file; ls -R", set()),
        ("echo more >> a/b/file", {"a/b/file"}),
        (f'{sys.executable} -c "{MAPPED_WRITE}"', {"a/b/file"}),
        ("chmod +x a/b/file", {"a/b/file"}),
        ("chmod 700 a/b/c", {"a/b/c"}),
        ("rm -r a/b", {"a/b"}),
        ("mv a/b/file ../gone", {"a/b/file"}),
        ("mkdir -p a/new/deep; echo x > a/new/deep/file", {"a/new"}),
        ("mv a/b ../away; mkdir ../away/c/new; mv ../away a/b", {"a/b"}),
        ("ln -s a/b/file link; echo more >> link", {"link", "a/b/file"}),
        ("touch a/$'\\xff\\n'", {"a/\udcff\n"}),
        ("mv ../root ../old; cp -a ../old ../root", None),
    ],
)
def test_each_kind_of_change_is_reported(stamps, watch, script, touched):
    subprocess.run(["bash", "-ec", script], cwd=stamps.root, check=True, capture_output=True)
    assert watch.touched(stamps.root) == touched
    assert watch.touched(stamps.root) == touched


def test_nothing_is_known_once_events_have_been_lost(stamps, watch):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("the queue is too long to fill quickly")
    files = [stamps.root / "a/b/file", stamps.root / "other/file"]
    for number in range(limit + 1):
        files[number % 2].touch()  # Linux merges an event only with the one just before it.
    assert watch.touched(stamps.root) is None
    assert watch.touched(stamps.root) is None


def test_most_of_the_users_watches_are_left_to_other_programs(stamps, monkeypatch, tmp_path):
    limit = tmp_path / "limit"
    limit.write_text(f"{2 * len(stamps.folders)}\n")
    monkeypatch.setattr(folder_watch, "_USER_LIMIT", limit)
    with pytest.raises(OSError, match="too many folders"):
        FolderWatch(stamps.root, stamps.folders)


def test_only_the_folders_around_touched_paths_are_cleaned(stamps):
    for path in ("a/b/file", "a/b/c/file", "other/file"):
        (stamps.root / path).unlink()
    assert sorted(stamps.remove_touched({"a/b"})) == ["a/b/c/file", "a/b/file"]


def test_git_finds_the_same_changes_at_the_touched_paths_as_everywhere(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    before = """git init -q --bare ../git; git --git-dir=../git config core.bare false
    mkdir src one two three; echo '*.log' > .gitignore
    for file in src/{0..8} {one,two,three}/file; do echo $file > $file; done"""
    changes = """touch -d 2020-01-01 src/1; cp src/2 ../same; mv ../same src/2; chmod +x src/3; : > src/4
    ln -sf 0 src/5; rm src/6; mkdir src/6; touch src/6/below src/ignored.log; echo src/X > src/7
    mv one moved; rm -r two; ln -s three two; git init -q nested; touch nested/file; echo new > 'src/*'"""
    git_dir = PrivateGitDir(root, tmp_path / "git")
    subprocess.run(["bash", "-ec", before], cwd=root, check=True)
    git_dir.git("add", "--all")
    with closing(FolderWatch(root, ["", "src/", "one/", "two/", "three/"])) as watch:
        subprocess.run(["bash", "-ec", changes], cwd=root, check=True)
        touched = sorted(watch.touched(root))
    modified = ["one/file", "src/3", "src/4", "src/5", "src/6", "src/7", "two/file"]
    assert git_dir.modified_in(touched) == git_dir.list_files("--modified") == modified
    new = ["moved/file", "nested/", "src/*", "src/6/below", "two"]
    options = ("--others", "--exclude-standard")
    assert git_dir.list_files(*options, "--", *touched) == git_dir.list_files(*options) == new
    ignored = (*options, "--ignored", "--directory")
    assert git_dir.list_files(*ignored, "--", *touched) == git_dir.list_files(*ignored) == ["src/ignored.log"]
