import json

from runner import clock
from tests.support.machines import outcomes
from tests.support.messages_api import MessagesApi, finish, hang, results, use
from tests.support.repos import BULLETS
from tests.support.stage import wait_for
from tests.support.transcripts import add_reader, load_transcript

SHORT_LEASE = 5


def test_an_event_delivered_twice_at_once_and_again_later_runs_once(origin, repo, stage, start_backend):
    repo.add_routine("job", overlap="parallel", **stage.fields)
    repo.push()
    backend = start_backend()
    backend.deliver("job", "same")
    backend.deliver("job", "same")
    stage.await_start(1)
    stage.release("all")
    backend.wait_until_idle()
    backend.deliver("job", "same")
    backend.wait_until_idle()
    assert (stage.started, outcomes(origin)) == (["same"], [("same", "completed")])


def test_a_crashed_run_resumes_from_its_checkpoint_within_one_budget(origin, repo, start_backend):
    repo.add_routine("job", "Handle {{title}}.", trigger={"github": "issues"})
    add_reader(repo, leaseSeconds=SHORT_LEASE, compliance=False)
    repo.push()
    script = [
        use("Write", file_path="reports/job/one.md", content="Part one") + use("Checkpoint", marker="part 1"),
        hang(),
        use("Read", file_path="reports/job/one.md"),
        finish(),
    ]
    with MessagesApi(script) as api:
        backend = start_backend(api.env)
        backend.deliver("job", "event")
        wait_for(lambda: len(api.requests) == 2)
        backend.crash()
        backend.recover()
        backend.wait_until_idle()
    assert all(text in json.dumps(api.requests[2]) for text in ("part 1", "payload of event"))
    assert "Part one" in json.dumps(results(api.requests[3]))
    (line,) = origin.lines()
    assert (line["status"], line["attempt"]) == ("green", 2)
    assert origin.read("reports/job/one.md") == "Part one"
    billed = sum(served.input_usd + served.output_usd for served in api.served)
    assert billed <= line["cost_usd"] <= 1
    # The dead attempt has left its transcript, as far as its checkpoint.
    transcript = load_transcript(origin.clone(), line["run_id"])
    assert [run["attempt"] for run in transcript.of_kind("run")] == [1, 2]
    assert [call["tool"] for call in transcript.calls] == ["Write", "Read", "Finish"]
    assert transcript.run["payload"]["title"] == "payload of event"


def test_a_fleet_cap_refuses_an_event_before_any_model_call(origin, repo, start_backend):
    repo.add_routine("job", budget={"max_cost_usd": 2, "max_runtime_minutes": 1})
    repo.configure(budget={"monthlyUsd": 5})
    now = clock.iso(clock.now())
    spent = {"ts": now, "routine": "old", "status": "green", "bullets": BULLETS, "cost_usd": 4.5}
    repo.write(f"ledger/runs/old/{now[:7]}.jsonl", json.dumps(spent) + "\n")
    repo.push()
    with MessagesApi([finish()]) as api:
        backend = start_backend(api.env)
        backend.deliver("job", "event")
        backend.wait_until_idle()
    assert (api.requests, outcomes(origin, "job")) == ([], [("event", "rejected")])
