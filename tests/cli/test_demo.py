import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support.manual import is_shown, read_blocks
from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import BIN, Clone, clean_env

pytestmark = pytest.mark.slow

README = Path(__file__).parents[2] / "README.md"


def test_with_no_key_it_replays_a_script_and_says_so(tmp_path):
    outside = Clone(tmp_path, {**clean_env(tmp_path / "home"), "TMPDIR": str(tmp_path)})
    (tmp_path / "home" / ".gitconfig").unlink()
    done = outside.routine("demo", "--json", expect=0)
    shown = json.loads(done.stdout)
    assert [(run["status"], run["saved"]) for run in shown["runs"]] == [
        ("green", "landed"),
        ("green", "landed"),
        ("green", "landed"),
        ("red", "landed"),
    ]
    assert shown["drift"]["nightly-backup"] == "silent"
    assert "a scripted model" in done.stderr
    outside.routine("validate", "--strict", f"{shown['checkout']}/routines", expect=0)


def test_a_fix_fails_its_check_is_mended_and_becomes_a_proposal_with_no_sandbox_program(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("git", "bash", "sh", "mkdir", "wc"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    env = {**clean_env(tmp_path / "home"), "TMPDIR": str(tmp_path), "PATH": f"{BIN}:{tmp_path / 'bin'}"}
    printed = Clone(tmp_path, env).routine("demo", expect=0).stdout

    routine, run = read_blocks(README)[:2]
    (folder,) = tmp_path.glob("routine-demo-*/checkout")
    assert (folder / routine.path).read_text() == routine.text
    assert is_shown(run.text, printed), printed

    checkout = Clone(folder, env)
    assert "gave 1198" in checkout.run("sh", "tests/run.sh", expect=1).stdout
    checkout.git("switch", "--quiet", "routine/fix-tests")
    checkout.run("sh", "tests/run.sh", expect=0)


def test_with_a_key_it_asks_the_model(tmp_path):
    outside = Clone(tmp_path, {**clean_env(tmp_path / "home"), "TMPDIR": str(tmp_path)})
    with MessagesApi(
        [use("Write", file_path="reports/todo-plan/plan.md", content="1. One\n"), finish()]
    ) as api:
        done = outside.routine("demo", env=api.env, expect=0)
    assert len(api.turns) == 2
    assert "Claude, for $0.10 at most" in done.stdout


def test_the_commands_that_it_prints_give_the_same_verdicts_again_with_no_key(tmp_path):
    outside = Clone(tmp_path, {**clean_env(tmp_path / "home"), "TMPDIR": str(tmp_path)})
    program = shutil.which("routine", path=outside.env["PATH"])
    folders = outside.env["PATH"].split(os.pathsep)
    outside.env["PATH"] = os.pathsep.join(path for path in folders if not shutil.which("routine", path=path))
    shown = outside.run(program, "demo", expect=0).stdout
    script = shown.partition("run them again\n")[2].partition("\n\n")[0]
    again = outside.run("sh", "-c", script).stdout
    verdicts = re.compile(r"^(GREEN|AMBER|RED)  (\S+)", re.MULTILINE)
    assert verdicts.findall(again) == verdicts.findall(shown) != []
    assert "never written" in again and "rounds to the nearest cent" in again
    assert all(command in script for command in re.findall(r"^\$ (routine run .*)", shown, re.MULTILINE))
