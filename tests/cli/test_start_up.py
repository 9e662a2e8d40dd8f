"""What each command loads, since imports are most of a short command's time."""

import pytest

from runner.cli.main import SUMMARIES, routine
from tests.support.messages_api import MessagesApi, finish
from tests.support.repos import BULLETS, GREEN_COMMAND

EMIT = ["routine-digest", "emit", "--routine=y", "--status=green", *(f"--bullet={one}" for one in BULLETS)]
TRACED = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(done):
    return {
        row.rpartition("|")[2].strip() for row in done.stderr.splitlines() if row.startswith("import time")
    }


@pytest.mark.parametrize(
    "argv",
    [
        ["routine", "--help"],
        ["routine-digest", "preflight"],
        EMIT,
        ["routine", "drift"],
        ["routine", "tick"],
        ["routine", "run", "script"],
        ["routine", "run", "gated"],
    ],
    ids=lambda argv: " ".join(argv[:3]),
)
def test_the_sdk_stays_unloaded_when_no_model_is_called(repo, argv):
    repo.add_routine("script", command=GREEN_COMMAND)
    repo.add_routine("gated", gate="true")
    repo.push()
    modules = imported(repo.run(*argv, env={**TRACED, "ANTHROPIC_API_KEY": "dummy"}, expect=0))
    assert "click" in modules
    assert not {name for name in modules if name.partition(".")[0] == "anthropic"}


def test_a_run_loads_the_sdk_while_its_first_push_waits(repo, origin, tmp_path):
    repo.add_routine("x")
    log = tmp_path / "imports"
    origin.hook(
        "pre-receive",
        f"for _ in $(seq 900); do grep -q ' anthropic[.]' {log} && exit; sleep .1; done; exit 1",
    )
    with MessagesApi([finish()]) as api:
        repo.run("sh", "-c", f"routine run x 2> {log}", env={**TRACED, **api.env}, expect=0)


@pytest.mark.parametrize("name", SUMMARIES)
def test_every_listed_command_loads_and_explains_itself(name):
    assert routine.get_command(None, name).help
