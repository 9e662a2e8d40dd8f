"""What a run's transcript holds, and where it goes."""

import json
import stat
from datetime import timedelta

import pytest

from runner.clock import now
from runner.ledger.entry import new_run_id
from runner.transcript.store import NoTranscript
from tests.support.messages_api import MessagesApi, finish, say, use
from tests.support.repos import GREEN_COMMAND
from tests.support.transcripts import REFS, add_reader, load_transcript


def last_run_id(origin):
    return origin.lines()[-1]["run_id"]


def test_a_fresh_clone_and_the_key_give_all_of_an_agents_run(origin, repo):
    add_reader(repo)
    repo.add_routine("x", "Read the file.", tools=["Read", "Task"], gate="echo there is work")
    repo.push()
    payload = repo.write("../event.json", json.dumps({"issue": {"title": "Login fails"}}))
    script = [
        use("Read", file_path="missing.md"),
        use("Task", prompt="Look at the README"),
        use("Read", file_path="README.md"),
        say("It is a project."),
        finish(),
    ]
    with MessagesApi(script) as api:
        repo.routine("run", "x", "--text", "hurry", "--payload", payload, env=api.env, expect=0)

    transcript = load_transcript(origin.clone(), last_run_id(origin))

    assert transcript.run["text"] == "hurry"
    assert transcript.run["payload"] == {"issue": {"title": "Login fails"}}
    assert transcript.of_kind("script")[0]["stdout"] == "there is work\n"
    prompts = transcript.of_kind("prompt")
    assert [(prompt["for"], "subtask" in prompt) for prompt in prompts] == [
        ("agent", False),
        ("agent", True),
        ("review", False),
    ]
    assert "Read the file." in prompts[0]["text"]
    calls = transcript.calls
    assert [(made["tool"], made["ok"]) for made in calls] == [
        ("Read", False),
        ("Read", True),
        ("Task", True),
        ("Finish", True),
    ]
    assert calls[1]["input"] == {"file_path": "README.md"}
    assert "# A project" in calls[1]["result"]
    costs = [reply["cost_usd"] for reply in transcript.of_kind("reply")]
    assert len(costs) == 6
    assert sum(costs) == pytest.approx(origin.lines()[-1]["cost_usd"])
    assert transcript.end["status"] == "green"
    assert list((repo.path / ".git/routine-runner/transcripts").iterdir()) == []


def test_with_no_readers_it_stays_in_the_clone_for_its_user_alone(origin, repo):
    repo.add_routine("x", command="echo went wrong >&2; exit 3")
    repo.push()
    repo.routine("run", "x", expect=1)

    [file] = (repo.path / ".git/routine-runner/transcripts").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert origin.refs(REFS) == []
    [script] = load_transcript(repo, last_run_id(origin)).of_kind("script")
    assert (script["exit_code"], script["stderr"]) == (3, "went wrong\n")
    with pytest.raises(NoTranscript, match="stays in the clone where the run was made"):
        load_transcript(origin.clone(), last_run_id(origin))


def test_a_refused_transcript_does_not_cost_the_result(origin, repo):
    add_reader(repo)
    repo.add_routine("x", command=GREEN_COMMAND)
    repo.push()
    origin.hook("update", f'case "$1" in {REFS}*) echo no such refs here; exit 1;; esac')

    done = repo.routine("run", "x", expect=0)

    assert [line["status"] for line in origin.lines()] == ["green"]
    assert "The transcript stays in this clone" in done.stdout + done.stderr
    assert load_transcript(repo, last_run_id(origin)).end["status"] == "green"


def test_it_adds_no_push_and_is_in_the_one_that_saves_the_result(origin, repo, tmp_path):
    log = tmp_path / "pushes"
    repo.add_routine("x", command=GREEN_COMMAND)

    def pushes_of_a_run():
        repo.push()
        origin.hook("pre-receive", f"cut -d' ' -f3 | tr '\\n' ' ' >> {log}; echo >> {log}")
        log.write_text("")
        repo.routine("run", "x", expect=0)
        return log.read_text().splitlines()

    without = pushes_of_a_run()
    add_reader(repo)
    pushes = pushes_of_a_run()

    assert len(pushes) == len(without)
    [carrier] = [push for push in pushes if REFS in push]
    assert "refs/routines/state/routine/x" in carrier


def test_other_runs_and_ticks_neither_list_nor_fetch_it(origin, repo, tmp_path):
    add_reader(repo)
    repo.add_routine("x", command=GREEN_COMMAND)
    repo.push()
    repo.routine("run", "x", expect=0)
    [ref] = origin.refs(REFS)
    other = origin.clone()
    # A push is always shown every ref, so only the side that serves listings and fetches is watched.
    other.git("config", "remote.origin.uploadpack", f"GIT_TRACE_PACKET={tmp_path}/served git-upload-pack")

    other.routine("run", "x", expect=0)
    other.routine("tick", expect=0)

    served = (tmp_path / "served").read_text(errors="replace")
    assert "refs/routines/state/" in served and ref not in served
    assert other.run("git", "cat-file", "-e", origin.git("rev-parse", ref)).returncode


@pytest.mark.parametrize("prefix", ["refs/routines/", "claude/routines/"])
def test_expired_ones_are_removed_and_nothing_else_is(origin, repo, prefix):
    repo.configure(transcripts={"keepDays": 3}, statePrefix=prefix)
    repo.add_routine("x", command=GREEN_COMMAND)
    repo.push()
    root = prefix if prefix.startswith("refs/") else f"refs/heads/{prefix}"
    names = [f"{new_run_id(now() - timedelta(hours=hours))}.1.0" for hours in (9000, 900, 74, 71, 1)]
    for name in names:
        origin.git("update-ref", f"{root}transcripts/{name}", "main")
        repo.write(f".git/routine-runner/transcripts/{name}.jsonl.gz", "old")
    origin.git("update-ref", f"{root}other/{names[0]}", "main")

    repo.routine("run", "x", expect=0)

    assert [ref.rpartition("/")[2] for ref in origin.refs(f"{root}transcripts/")] == names[3:]
    assert len(origin.refs(f"{root}other/")) == 1
    files = sorted(file.name for file in (repo.path / ".git/routine-runner/transcripts").iterdir())
    assert len(files) == 3 and files[:2] == [f"{name}.jsonl.gz" for name in names[3:]]


def test_a_refused_expiry_costs_neither_the_result_nor_the_transcript(origin, repo):
    add_reader(repo)
    repo.add_routine("x", command=GREEN_COMMAND)
    repo.push()
    old = f"{REFS}20200101T000000Z-00.1.0"
    origin.git("update-ref", old, "main")
    origin.hook("update", f'test "$1" != {old}')

    repo.routine("run", "x", expect=0)

    assert load_transcript(origin.clone(), last_run_id(origin)).end["status"] == "green"


def test_a_result_that_was_kept_takes_its_transcript_along(origin, repo):
    add_reader(repo)
    hook = origin.path / "hooks/pre-receive"
    refuse = f"printf '#!/bin/sh\\nexit 1\\n' > {hook}; chmod +x {hook}"
    repo.add_routine("x", command=f"{refuse}; {GREEN_COMMAND}")
    repo.push()
    assert "NOT SAVED" in repo.routine("run", "x", expect=1).stdout
    hook.unlink()

    repo.routine("tick", expect=0)

    assert load_transcript(origin.clone(), last_run_id(origin)).end["status"] == "green"


def test_a_transcript_past_the_hosts_size_limit_does_not_cost_the_result(origin, repo):
    add_reader(repo)
    repo.add_routine("x", command=f"head -c 200000 /dev/urandom | base64; {GREEN_COMMAND}")
    repo.push()
    origin.git("config", "receive.maxInputSize", "50000")

    repo.routine("run", "x", expect=0)

    assert (len(origin.lines()), origin.refs(REFS)) == (1, [])


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("private", [None, "text", "secret"])
def test_the_plain_record_has_commands_and_failures_only_if_the_run_read_nothing_private(
    origin, repo, private
):
    repo.add_routine("x", tools=["Bash"], secrets=["CRM_TOKEN"] if private == "secret" else [])
    repo.push()
    command = "seq -f 'row-%g' 30; exit 4\n# the-second-line"
    with MessagesApi([use("Bash", command=command), finish("red")]) as api:
        text = ["--text", "hurry"] if private == "text" else []
        done = repo.routine("run", "x", *text, env={**api.env, "CRM_TOKEN": "a-dummy-value"}, expect=1)

    shown = repo.routine("show", "x", expect=0).stdout
    stored = origin.all_objects().decode(errors="replace")
    for words in ("seq -f", "row-30"):
        assert (words in shown, words in stored, words in done.stderr) == (not private, not private, False)
    assert "row-20" not in stored and "the-second-line" not in stored


PRINTS = "echo row-$((6 * 7))"
SERVER = {"command": "sh", "args": ["-c", f"{PRINTS} >&2; exit 1"]}


@pytest.mark.parametrize(
    "fields",
    [
        {"command": f"{PRINTS} >&2; exit 3"},
        {"command": PRINTS},
        {"command": GREEN_COMMAND, "gate": f"{PRINTS} >&2; exit 3"},
        pytest.param(
            {"command": GREEN_COMMAND, "verify": f"{PRINTS}; exit 3"}, marks=pytest.mark.needs("bwrap")
        ),
        {"mcpServers": ["crm"], "secrets": []},
    ],
    ids=["command", "no digest", "gate", "verify", "server"],
)
def test_what_a_failed_script_or_server_printed_is_saved_only_in_the_transcript_of_a_private_run(
    origin, repo, fields
):
    add_reader(repo)
    repo.write(".mcp.json", json.dumps({"mcpServers": {"crm": SERVER}}))
    repo.add_routine("x", **{"secrets": ["CRM_TOKEN"], **fields})
    repo.push()
    with MessagesApi() as api:
        done = repo.routine("run", "x", env={**api.env, "CRM_TOKEN": "a-dummy-value"})

    assert origin.lines()[-1]["status"] == "red"
    assert b"row-42" not in origin.all_objects()
    assert "row-42" in done.stderr
    assert "row-42" in origin.clone().routine("show", "x", "--transcript", expect=0).stdout


def test_a_rehearsal_of_a_recording_or_a_transcript_says_when_the_instruction_has_changed(repo, tmp_path):
    repo.add_routine("x", "Read the file.", tools=["Read"])
    repo.push()
    files = [tmp_path / "replies.jsonl", tmp_path / "transcript.json"]
    with MessagesApi([use("Read", file_path="README.md"), finish()]) as api:
        repo.routine("run", "x", "--record", files[0], env=api.env, expect=0)
    files[1].write_text(repo.routine("show", "x", "--transcript", "--json", expect=0).stdout)

    def rehearse(file):
        return json.loads(repo.routine("run", "x", "--rehearse", file, "--json", expect=0).stdout)

    assert [(run["tool_calls"], run["problems"]) for run in map(rehearse, files)] == [(1, [])] * 2
    repo.add_routine("x", "Write a poem.", tools=["Read"])
    for file in files:
        assert f"The instruction has changed since {file.name}" in rehearse(file)["problems"][0]


def test_a_rehearsal_says_when_an_included_file_has_changed(repo, tmp_path):
    repo.write("prompts/style.md", "Be brief.")
    repo.add_routine("x", "Read the file.", include=["prompts/style.md"])
    recording = tmp_path / "replies.jsonl"
    with MessagesApi([finish()]) as api:
        repo.routine("run", "x", "--dry-run", "--record", recording, env=api.env, expect=0)

    before = repo.routine("run", "x", "--rehearse", recording, expect=0).stdout
    repo.write("prompts/style.md", "Be thorough.")
    after = repo.routine("run", "x", "--rehearse", recording, expect=0).stdout

    assert "has changed" not in before
    assert "The instruction has changed since replies.jsonl" in after


def test_a_recording_replaces_only_a_recording(repo):
    repo.add_routine("x")
    notes = repo.write("notes.md", "A day's work")
    recording = repo.write("replies.jsonl", '{"text": "An old reply"}')
    with MessagesApi([finish()]) as api:
        refused = repo.routine("run", "x", "--dry-run", "--record", notes, env=api.env, expect=2)
        repo.routine("run", "x", "--dry-run", "--record", recording, env=api.env, expect=0)

    assert "not a recording" in refused.stderr and notes.read_text() == "A day's work"
    assert "An old reply" not in recording.read_text()


def test_a_replaced_run_leaves_its_transcript_too(origin, repo, tmp_path):
    add_reader(repo)
    other = origin.clone()
    marker = tmp_path / "started"
    replace_me = f"touch {marker}; echo the-first; cd {other.path}; HOME={repo.env['HOME']} routine run x"
    repo.add_routine("x", overlap="replace", command=f"test -e {marker} || ({replace_me}); {GREEN_COMMAND}")
    repo.push()
    other.git("pull", "--quiet")

    repo.routine("run", "x", expect=1)

    [replaced] = [line for line in origin.lines() if line["outcome"] == "replaced"]
    [script] = load_transcript(origin.clone(), replaced["run_id"]).of_kind("script")
    assert script["stdout"].startswith("the-first")


def test_runs_that_expire_the_same_refs_at_once_all_save_their_transcripts(origin, repo):
    add_reader(repo)
    names = ["a", "b", "c"]
    for name in names:
        repo.add_routine(name, command=GREEN_COMMAND)
    repo.push()
    for day in range(10, 20):
        origin.git("update-ref", f"{REFS}202001{day}T000000Z-00.1.0", "main")
    # Each push is held after it has seen the old refs, so that the three overlap.
    origin.hook("pre-receive", f"if grep -q {REFS}2020; then sleep 1; fi")

    clones = [origin.clone() for _ in names]
    runs = [clone.start("routine", "run", name) for clone, name in zip(clones, names, strict=True)]

    for run in runs:
        assert "stays in this clone" not in run.communicate(timeout=120)[0] and run.returncode == 0
    saved = sorted(ref.removeprefix(REFS).partition(".")[0] for ref in origin.refs(REFS))
    assert saved == sorted(line["run_id"] for line in origin.lines())
