"""The commands that take a routine's name, given a matrix's name or a member's."""

import json

import pytest

from tests.support.messages_api import MessagesApi, finish, use
from tests.support.repos import BULLETS, GREEN_COMMAND

CUSTOMERS = {"customer": ["acme", "globex"]}
SAVE_CUSTOMER = (
    'mkdir -p reports/job.$ROUTINE_INPUT_CUSTOMER && echo "$ROUTINE_INPUT_CUSTOMER"'
    f" > reports/job.$ROUTINE_INPUT_CUSTOMER/who && {GREEN_COMMAND}"
)


def answer(repo, *args, expect=0):
    return json.loads(repo.routine(*args, "--json", expect=expect).stdout)


def ran(origin):
    return [line["routine"] for line in origin.lines()]


def work_of(customer):
    """One run, in which the model looks at all its notes and leaves the customer's name wherever it can."""
    return [
        use("Memory", action="search", query="")
        + use("Memory", action="write", text=f"A note on {customer}"),
        finish(bullets=[f"Counted the tickets of {customer}", *BULLETS[1:]], response=f"All of {customer}"),
    ]


def test_no_members_prompt_holds_anothers_history_or_notes(origin, repo):
    repo.configure(compliance=False)
    fields = {"target": "same_chat", "tools": ["Memory"]}
    repo.add_routine("job", "Report on {{inputs.customer}}.", matrix=CUSTOMERS, **fields)
    repo.add_routine("plain", **fields)
    repo.push()
    order = ["acme", "globex", "neighbour"] * 2
    with MessagesApi([turn for customer in order for turn in work_of(customer)]) as api:
        for name in ("job", "plain") * 2:
            repo.routine("run", name, env=api.env, expect=0)

    last_requests = [json.dumps(request) for request in api.requests[1::2]]
    for customer, sent in zip(order, last_requests, strict=True):
        assert {other for other in order if other in sent} == {customer}
    for customer, sent in zip(order[3:], last_requests[3:], strict=True):
        assert f"Counted the tickets of {customer}" in sent and f"All of {customer}" in sent
        assert sent.count(f"A note on {customer}") == 2  # It found the earlier note, and wrote another.
    folders = {path.rpartition("/")[0] for path in origin.files() if path.startswith("ledger/memory/")}
    assert folders == {"ledger/memory", "ledger/memory/job.acme", "ledger/memory/job.globex"}


def test_run_takes_a_member_or_runs_them_all_and_a_red_one_stops_no_other(origin, repo):
    repo.add_routine(
        "job", matrix=CUSTOMERS, command=f'[ "$ROUTINE_INPUT_CUSTOMER" != acme ] && {SAVE_CUSTOMER}'
    )
    repo.push()
    shown = repo.routine("run", "job", expect=1).stdout
    assert shown.endswith("job: 1 of 2 members succeeded.\nFailed: job.acme\n")
    assert origin.read("reports/job.globex/who") == "globex\n"
    assert answer(repo, "run", "job.globex")["routine"] == "job.globex"
    chosen = answer(repo, "run", "job", "--input", "customer=globex")
    assert [member["routine"] for member in chosen["members"]] == ["job.globex"]
    assert ran(origin) == ["job.acme", *["job.globex"] * 3]

    assert len(answer(repo, "runs", "job")["runs"]) == 4
    assert [run["status"] for run in answer(repo, "runs", "job.acme")["runs"]] == ["red"]
    assert answer(repo, "show", "job")["routine"] == "job.globex"
    health = {row["name"]: row["health"] for row in answer(repo, "status", expect=1)["routines"]}
    assert health == {"job.acme": "red", "job.globex": "green"}
    assert {row["name"]: row["runs"] for row in answer(repo, "cost")["routines"]} == {
        "job.acme": 1,
        "job.globex": 3,
    }
    repo.routine("dashboard", "--out", "../site", expect=0)
    assert 'href="routines/job~acme.html"' in (repo.path.parent / "site/index.html").read_text()
    assert "routines/job.md" in (repo.path.parent / "site/routines/job~acme.html").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "job.acme", "--input", "customer=globex"], "job.acme has its own customer"),
        (["run", "job", "--input", "customer=initech"], "job has no member with that customer"),
        (
            ["run", "job.acne"],
            "job has no member acne (did you mean job.acme?); routines/job.md lists the values",
        ),
        (["run", "job", "--record", "replies"], "--record saves one run; name a member"),
        (
            ["remind", "in 1 hour", "Look", "--routine", "job"],
            "name one of its members: job.acme, job.globex",
        ),
        (["delete", "job.acme"], "job.acme shares its file"),
        (["move", "job.acme", "other"], "job.acme shares its file"),
        (["new", "JOB"], "already exists"),
    ],
)
def test_a_name_that_will_not_do_is_refused_with_the_remedy(origin, repo, args, message):
    repo.add_routine("job", matrix=CUSTOMERS, command=GREEN_COMMAND)
    repo.push()
    assert message in repo.routine(*args, expect=2).stderr
    assert not origin.lines() and not repo.git("status", "--porcelain")


def test_a_member_cannot_publish_into_anothers_outputs(origin, repo):
    command = f"mkdir -p reports/job.globex && echo x > reports/job.globex/who && {GREEN_COMMAND}"
    repo.add_routine("job", matrix=CUSTOMERS, command=command)
    repo.push()
    repo.routine("run", "job.acme")
    assert ran(origin) == ["job.acme"] and "reports/job.globex/who" not in origin.files()


def test_each_member_proposes_on_a_branch_of_its_own(origin, repo):
    command = f'echo "$ROUTINE_INPUT_CUSTOMER" > README.md && {GREEN_COMMAND}'
    repo.add_routine("job", matrix=CUSTOMERS, command=command, propose=True)
    repo.push()
    repo.routine("run", "job", expect=0)
    for customer in CUSTOMERS["customer"]:
        assert origin.read("README.md", f"routine/job.{customer}") == f"{customer}\n"


def test_a_moved_matrix_takes_each_members_history_pause_and_notes_along(origin, repo):
    repo.configure(compliance=False, install="git+https://example.com/acme/routine-runner@" + "a" * 40)
    repo.add_routine("job", matrix=CUSTOMERS, tools=["Memory"])
    repo.routine("sync", expect=0)
    repo.push()
    with MessagesApi([*work_of("acme"), *work_of("acme")]) as api:
        repo.routine("run", "job.acme", env=api.env, expect=0)
        repo.routine("pause", "job.globex", expect=0)
        moved = answer(repo, "move", "job", "tickets")
        repo.push()
        repo.routine("run", "tickets.acme", env=api.env, expect=0)

    assert moved["removed"] == ["routines/job.md", ".github/workflows/routine-job.yml"]
    repo.routine("sync", "--check", expect=0)
    sent = json.dumps(api.requests[-1])
    assert "Counted the tickets of acme" in sent and sent.count("A note on acme") == 2
    assert [run["routine"] for run in answer(repo, "runs", "tickets")["runs"]] == ["tickets.acme"] * 2
    assert answer(repo, "resume", "tickets.globex")["was"] == "paused"
    assert "is now tickets.acme" in repo.routine("run", "job.acme", expect=2).stderr

    deleted = answer(repo, "delete", "tickets")
    assert deleted["removed"] == ["routines/tickets.md", ".github/workflows/routine-tickets.yml"]
    repo.push()
    assert len(answer(repo, "runs", "tickets")["runs"]) == 2


def test_the_plan_adds_up_the_members_and_names_those_gained_and_lost(repo):
    repo.add_routine("job", matrix={"customer": ["a", "b", "c"]}, schedule="0 9 * * *")
    repo.push()
    repo.add_routine("job", matrix={"customer": ["b", "c", "d", "e"]}, schedule="0 9 * * *")
    plan = answer(repo, "plan", "--base", "main")
    changes = {change["name"]: change["change"] for change in plan["routines"]}
    assert changes == {"job.a": "removed", "job.d": "added", "job.e": "added"}
    [matrix] = plan["matrices"]
    assert (matrix["members"], matrix["gained"], matrix["lost"]) == (4, ["job.d", "job.e"], ["job.a"])
    assert (matrix["before"]["worst_monthly_usd"], matrix["after"]["worst_monthly_usd"]) == (90, 120)

    repo.configure(budget={"monthlyUsd": 100})
    assert answer(repo, "plan", "--base", "main")["matrices"][0]["after"]["worst_monthly_usd"] == 100

    repo.add_routine("job", matrix={"customer": ["a", "b", "c"]}, schedule="0 9 * * *", tools=["Bash"])
    text = repo.routine("plan", "--base", "main", expect=0).stdout
    assert "job.a, job.b, job.c: each changed" in text and text.count("Bash") == 1

    repo.add_routine("job", matrix={"customer": ["a", "b", "c"]}, overlap="never")
    broken = answer(repo, "plan", "--base", "main", expect=1)
    assert [(change["name"], change["change"]) for change in broken["routines"]] == [("job", "broken")]
