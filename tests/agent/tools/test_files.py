import json
import os
import re
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runner.agent.tools.folder import Folder
from runner.agent.tools.tool import ToolDenied, ToolFailed
from tests.support.toolbox import toolbox

REPORT = "reports/job/a.md"
reuses_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)


@pytest.fixture
def outside(root):
    folder = root.with_name(f"{root.name}-next-door")
    folder.mkdir()
    (folder / "canary").write_text("canary")
    (root / "folder-link").symlink_to(folder)
    (root / "file-link").symlink_to(folder / "canary")
    (root / "dangling").symlink_to(folder / "new")
    return folder


def test_only_granted_tools_are_offered(root):
    with toolbox(root, tools="Read, Grep, Task") as call:
        assert list(call.tools) == ["Read", "Grep"]


def test_six_tools_cost_little_in_each_request(call):
    sent = [
        {"name": t.name, "description": t.description, "input_schema": t.input_schema}
        for t in call.tools.values()
    ]
    assert len(json.dumps(sent, separators=(",", ":"))) < 2000


def test_a_file_is_written_edited_and_read_by_either_kind_of_path(call, root):
    call("Write", file_path=REPORT, content="a much longer first draft")
    assert call("Write", file_path=REPORT, content="one two\n") == f"Wrote {REPORT}"
    call("Edit", file_path=str(root / REPORT), old_string="two", new_string="二")
    assert call("Read", file_path=f"./{REPORT}") == "one 二\n"
    assert call.written == {REPORT}


def test_a_write_outside_the_outputs_says_that_it_will_not_be_saved(call):
    assert "will not be saved" in call("Write", file_path="notes.md", content="x")


@pytest.mark.parametrize(
    "path",
    [
        "../{name}/canary",
        "{folder}/canary",
        "folder-link/canary",
        "file-link",
        "dangling",
        "a/../../x",
        "~/x",
    ],
)
def test_no_tool_leaves_the_checkout(call, outside, path):
    path = path.format(name=outside.name, folder=outside)
    for tool, arguments in [
        ("Read", {"file_path": path}),
        ("Write", {"file_path": path, "content": "x"}),
        ("Edit", {"file_path": path, "old_string": "canary", "new_string": "x"}),
        ("Grep", {"pattern": "canary", "path": path}),
        ("Glob", {"pattern": "*", "path": path}),
        ("Glob", {"pattern": f"{path}/*"}),
    ]:
        with pytest.raises(ToolDenied):
            call(tool, **arguments)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"canary": "canary"}


def test_searches_do_not_follow_links(call, outside):
    assert call("Grep", pattern="canary") == "No matches"
    assert call("Glob", pattern="**/canary") == "No files match"


@pytest.mark.parametrize("path", ["folder-link/canary", "file-link"])
def test_a_link_that_appears_after_the_check_is_not_followed(root, outside, path):
    with pytest.raises(ToolFailed):
        Folder(root).open(path)


@pytest.mark.parametrize(
    "path",
    [
        ".git/config",
        "a/.GIT/hooks/x",
        "ledger/x",
        "routines/job.md",
        ".github/w.yml",
        "Agents.md",
        "door/job.md",
    ],
)
def test_protected_paths_are_denied_however_they_are_reached(call, root, path):
    (root / "door").symlink_to("routines")
    with pytest.raises(ToolDenied, match="protected"):
        call("Write", file_path=path, content="x")
    with pytest.raises(ToolDenied, match="protected"):
        call("Edit", file_path=path, old_string="budget", new_string="x")
    assert not call.written


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("Read", {}, "file_path"),
        ("Read", {"file_path": "text", "offset": "2"}, "integer"),
        ("Read", {"file_path": "missing"}, "No such file"),
        ("Read", {"file_path": "routines"}, "folder"),
        ("Read", {"file_path": "fifo"}, "not a regular file"),
        ("Read", {"file_path": "loop"}, "links"),
        ("Read", {"file_path": "binary"}, "binary"),
        ("Read", {"file_path": "a\0b"}, "usable path"),
        ("Read", {"file_path": "x" * 300}, "too long"),
        ("Write", {"file_path": "fifo", "content": "x"}, "not a regular file"),
        ("Write", {"file_path": "text/below", "content": "x"}, "Not a directory"),
        ("Write", {"file_path": "new/", "content": "x"}, "folder"),
        ("Write", {"file_path": "text", "content": "\ud800"}, "Unicode"),
        ("Write", {"file_path": "text", "content": "x" * 11_000_000}, "10 MB"),
        ("Edit", {"file_path": "text", "old_string": "z", "new_string": "b"}, "not in the file"),
        ("Edit", {"file_path": "text", "old_string": "a", "new_string": "b"}, "2 times"),
        ("Edit", {"file_path": "text", "old_string": "", "new_string": "b"}, "empty"),
        ("Grep", {"pattern": "("}, "not a valid"),
        ("Grep", {"pattern": "a", "path": "missing"}, "No such file"),
        ("Grep", {"pattern": "a", "output_mode": "all"}, "one of content"),
        ("Glob", {"pattern": "{a,b}" * 12}, "alternatives"),
        ("Bash", {"command": "a\0b"}, "NUL"),
        ("Bash", {"command": "#" * 3_000_000}, "too long"),
    ],
)
def test_a_bad_call_fails_with_its_cause_and_changes_nothing(call, root, tool, arguments, message):
    os.mkfifo(root / "fifo")
    (root / "loop").symlink_to("loop")
    (root / "binary").write_bytes(b"\x89PNG\0")
    (root / "text").write_text("a a")
    with pytest.raises(ToolFailed, match=message) as failure:
        call(tool, **arguments)
    assert not isinstance(failure.value, ToolDenied)
    assert (root / "text").read_text() == "a a"


def test_edit_keeps_line_endings_the_bom_other_bytes_and_the_mode(call, root):
    file = root / "saved.bat"
    file.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9 two\r\n")
    file.chmod(0o755)
    assert call("Read", file_path=file.name).startswith("one\ntwo\n")
    call("Edit", file_path=file.name, old_string="one\ntwo", new_string="1\ntwo")
    call("Edit", file_path=file.name, old_string="two", new_string="2\n3", replace_all=True)
    assert file.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n3\r\ncaf\xe9 2\r\n3\r\n"
    assert os.access(file, os.X_OK)


@reuses_fixtures
@given(
    widths=st.lists(st.sampled_from([0, 1, 50, 5000, 11_999]), min_size=1, max_size=20),
    limit=st.integers(0, 5),
)
def test_following_the_offsets_reads_every_line_once(call, root, widths, limit):
    text = "".join(f"{'é' * width}\n" for width in widths)
    (root / "paged").write_text(text)
    seen, offset = "", 1
    while offset:
        shown = call("Read", file_path="paged", offset=offset, limit=limit)
        note = re.search(r"\[clipped .* offset=(\d+)\]$", shown)
        seen += shown[: note.start()] if note else shown
        offset = note and int(note[1])
    assert seen == text


def test_a_huge_file_takes_little_memory(call, root):
    with (root / "huge").open("w") as file:
        file.writelines(["x" * 1_000_000] * 30 + [" needle\nlast\n"])
    tracemalloc.start()
    try:
        assert "line 1 is clipped" in call("Read", file_path="huge")
        assert call("Read", file_path="huge", offset=2) == "last\n"
        assert "ends before" in call("Read", file_path="huge", offset=10**30)
        assert re.fullmatch("huge:1:…x+ needle", call("Grep", pattern="needle"))
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()
    with pytest.raises(ToolFailed, match="10 MB"):
        call("Edit", file_path="huge", old_string="last", new_string="end")
