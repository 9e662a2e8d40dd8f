"""The commands that look for damage name a damaged ref, and its remedy works as the docs say."""

import json

from tests.ledger.conftest import at


def cut_short(origin, ref, file):
    """Point the ref at a commit whose file is truncated."""
    clone = origin.clone()
    clone.git("checkout", "--orphan", "cut")
    clone.git("rm", "-rf", ".")
    clone.write(file, origin.git("show", f"{ref}:{file}")[:40])
    clone.git("add", file)
    clone.git("commit", "-m", "Cut")
    clone.git("push", "--force", "origin", f"HEAD:{ref}")


def doctor_failures(repo):
    parts = json.loads(repo.routine("doctor", "--json", env=at(2)).stdout)["parts"]
    return {part["part"]: part["detail"] for part in parts if part["state"] == "failed"}


def test_a_damaged_deferred_batch_from_discovery_to_remedy(origin, repo, idle_twice):
    (ref,) = origin.refs("refs/routines/parked/")
    cut_short(origin, ref, "parked.json")
    assert ref in repo.routine("status", env=at(2), expect=2).stdout
    detail = doctor_failures(repo)["stored state"]
    assert f"`git push origin :{ref}`" in detail and "`routine ledger --accept`" in detail
    assert ref not in repo.run("routine-digest", "preflight", env=at(2), expect=0).stderr
    assert ref in repo.run("routine-digest", "preflight", env=at(22), expect=0).stderr

    repo.git("push", "origin", f":{ref}")
    assert "stored state" not in doctor_failures(repo)
    assert "incomplete" in repo.routine("status", env=at(2), expect=1).stdout
    repo.routine("ledger", "--accept", env=at(2), expect=0)
    assert "incomplete" not in repo.routine("status", env=at(2)).stdout


def test_the_doctor_names_damaged_state_and_a_damaged_batch_in_the_clone(origin, repo, idle_twice):
    ref = "refs/routines/state/routine/watch"
    cut_short(origin, ref, "state.json")
    repo.write(".git/routine-runner/parked/1000-abcd-line/parked.json", '{"v": 1, "entr')
    detail = doctor_failures(repo)["stored state"]
    assert f"`git push origin :{ref}`" in detail
    assert "1000-abcd-line is left where it is" in detail
