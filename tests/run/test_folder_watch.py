"""A watch reports each kind of change, or says that it does not know."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from runner.run import folder_watch
from runner.run.folder_stamps import FolderStamps
from runner.run.folder_watch import FolderWatch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")

MAPPED_WRITE = "import mmap; file = open('a/b/file', 'r+b'); mmap.mmap(file.fileno(), 0)[0] = 88"


@pytest.fixture
def stamps(tmp_path):
    for path in ("a/b/file", "a/b/c/file", "other/file"):
        file = tmp_path / "root" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("text\n")
    stamps = FolderStamps(tmp_path / "root")
    stamps.record(0)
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
