"""A run of an eval that does not pass leaves its transcript in the user's clone, and nowhere else."""

import re
import stat

from tests.support.evals import TOTAL, add_case, model, opening, run_eval, steps, writes
from tests.support.messages_api import error
from tests.support.repos import GREEN_COMMAND
from tests.support.transcripts import REFS, add_reader, key_file_of

FOLDER = ".git/routine-runner/transcripts"


def test_a_failed_run_can_be_read_with_no_key_and_is_never_pushed(origin, repo):
    add_reader(repo)
    key_file_of(repo).unlink()
    repo.add_routine("x", tools=["Write"])
    repo.add_routine("real", command=GREEN_COMMAND)
    add_case(repo, "good", text="Add it up", expect=TOTAL)
    add_case(repo, "bad", now="2020-05-01T09:00:00Z", expect=TOTAL)
    repo.push()
    with model(lambda body: writes("TOTAL" if "Add it up" in opening(body) else "Roses are red")) as api:
        report = repo.routine("eval", "x", env=api.env, expect=1).stdout
    [run_id] = re.findall(r"See `routine show (\S+) --transcript`", report)

    # A real run pushes its own transcript and expires old ones. The case's time must not make this one old.
    repo.routine("run", "real", expect=0)

    shown = repo.routine("show", run_id, "--transcript", expect=0).stdout
    assert "Roses are red" in shown and 'bad: reports/x/today.md does not hold "TOTAL"' in shown
    assert "stops here" not in shown
    [file] = (repo.path / FOLDER).iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    [ref] = origin.refs(REFS)
    assert run_id not in ref
    assert "has a case already" in repo.routine("eval", "x", "--save", run_id, expect=2).stderr
    assert "is not a run's id" in repo.routine("eval", "x", "--save", "x", expect=2).stderr


def test_the_json_names_the_run_and_an_eval_deletes_old_transcripts(repo):
    repo.add_routine("x", tools=["Write"])
    add_case(repo, "a", expect=TOTAL)
    old = repo.write(f"{FOLDER}/20200101T000000Z-00.1.0.jsonl.gz", "")
    with model(steps(error(400, "The prompt is refused"))) as api:
        [trial] = run_eval(repo, api, expect=2)["cases"][0]["trials"]

    shown = repo.routine("show", trial["run_id"], "--transcript", "--local", expect=0).stdout
    assert "The prompt is refused" in shown
    assert not old.exists()
