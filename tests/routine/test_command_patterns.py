"""`Bash(PATTERN)` lets an agent run some commands, and no others."""

import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import RunnerError
from runner.routine.command_patterns import first_refused, pattern_of
from tests.support.agent_runs import answers
from tests.support.messages_api import MessagesApi, finish, use

PATTERNS = [pattern_of(f"Bash({text})") for text in ("ls *", "git log:*", "npm i*", "pwd", "cat * | wc -l")]


def is_allowed(command):
    with suppress(RunnerError):
        return first_refused(command, PATTERNS) is None
    return False


@pytest.mark.parametrize(
    "command",
    [
        "ls",
        "ls  -l 'a;b' \"$HOME|\" 2>&1",
        "git log -1 && pwd\nls > out",
        "npm install",
        "cat a | wc -l; pwd",
        r"ls \; rm",
    ],
)
def test_these_are_allowed(command):
    assert is_allowed(command)


@pytest.mark.parametrize(
    "command",
    [
        *("lsof", "git logs", "pwd -P", "cat a", "wc -l", "X=1 ls", "ls; rm a", "ls & rm a", "ls |& rm a"),
        *("ls $(rm a)", 'ls "`rm a`"', "ls <(rm a)", "ls ${x@P}", "ls # '\nrm a #'", r"ls \>& rm a"),
        *(
            "ls $'\\''; rm a #'",
            "ls <<A\nls '\nA\nrm a #'",
            "ls $\\\n{x@P}",
            "ls '",
            "ls {a['$(rm a)']}>b",
            "ls >&'$(rm a)'",
        ),
    ],
)
def test_these_are_refused(command):
    assert not is_allowed(command)


PIECES = [*"'\"\\$`(){}<>&|;#\n ", "ls ", " forbidden ", "1", "\\\n"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9))
def test_bash_itself_runs_nothing_else_in_an_allowed_command(tmp_path_factory, pieces):
    command = "ls " + "".join(pieces)
    if is_allowed(command):
        folder = tmp_path_factory.mktemp("shell")
        script = f"command_not_found_handle() {{ : > {folder}/ran; }}; ls() {{ :; }}\n{command}"
        subprocess.run(["bash", "-c", script], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        assert not (folder / "ran").exists()


def test_an_agent_is_held_to_its_commands(repo):
    repo.add_routine("x", tools="Read, Bash(echo *)")
    repo.push()
    with MessagesApi([use("Bash", command="echo a; id") + use("Bash", command="echo b"), finish()]) as model:
        repo.routine("run", "x", env=model.env)
    refused, output = answers(model.turns[1])
    assert "`id` is not among: echo *" in refused and output == "b"
    assert '"Bash(echo *)"' in repo.routine("list", "--json").stdout


@pytest.mark.parametrize(
    ("tools", "said"), [("Bash, Bash(ls)", "limit nothing"), ("Bash(ls `a`)", "substitutions")]
)
def test_a_limit_that_would_not_hold_is_an_error(repo, tools, said):
    repo.add_routine("x", tools=tools)
    assert said in repo.routine("validate", expect=1).stdout
