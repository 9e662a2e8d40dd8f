"""`routine run` with a script in place of the model: the checkout, the outputs and the verdict."""

import json
import signal
import time

import pytest

from tests.support.repos import BULLETS, GREEN_COMMAND

MAKE = "mkdir -p reports/x; "


@pytest.fixture
def run(repo, origin):
    def run(script, code, **fields):
        repo.add_routine("x", command=f"{script}\n{GREEN_COMMAND}", **fields)
        repo.push()
        repo.routine("run", "x", expect=code)
        return origin.lines("x")[-1]

    return run


@pytest.mark.parametrize(
    ("script", "fields", "said"),
    [
        ("echo no such feed >&2; exit 3", {}, "`command` exited 3: no such feed"),
        ("echo finished; exit", {}, "must end with a line like"),
        (
            """echo '{"status": "green", "bullets": ["done", "ok", "n/a"]}'; exit""",
            {},
            "digest that is refused",
        ),
        (f"echo '{json.dumps({'status': 'fine', 'bullets': BULLETS})}'; exit", {}, "use green, amber or red"),
        ("", {"expect": ["reports/x/*.md"]}, "Expected reports/x/*.md"),
        ("test -s README.md", {"expect": ["README.md"]}, "Expected README.md"),
        (MAKE + "ln -s ../../README.md reports/x/a.md", {"expect": ["reports/x/a.md"]}, "Expected"),
        (MAKE + "head -c 10485761 /dev/zero > reports/x/big", {}, "10 MB"),
        ("", {"gate": "seq 1000000 | head -c 2097153"}, "`gate` printed over 2 MB"),
        ("", {"gate": "exit 4"}, "`gate` exited 4"),
        ("", {"gate": "grep absent README.md"}, "end the gate with `|| true`"),
        ("", {"gate": "no-such-program | sort"}, "no-such-program: command not found"),
        ("", {"gate": "git log no-such-branch | head"}, "only an error: fatal:"),
        (f"{GREEN_COMMAND}; exit 1", {}, "`command` exited 1"),
        ("sleep 600", {"budget": {"max_runtime_minutes": 0.05}}, "max_runtime_minutes"),
    ],
)
def test_red_says_why(run, origin, script, fields, said):
    line = run(script, 1, **fields)
    assert (line["status"], line["outcome"]) == ("red", "failed")
    assert said in line["bullets"][0]
    assert not [path for path in origin.files() if path.startswith("reports/")]


@pytest.mark.parametrize(
    ("gate", "outcome"),
    [
        ("echo 'Fetching origin' >&2; grep absent README.md | sort", "idle"),
        ("no-such-program; echo news", "completed"),
    ],
)
def test_a_gate_may_write_to_stderr(run, gate, outcome):
    assert run("", 0, gate=gate)["outcome"] == outcome


def test_a_command_that_reports_red_and_exits_1_keeps_its_bullets(run):
    line = run(f"echo '{json.dumps({'status': 'red', 'bullets': BULLETS})}'; exit 1", 1)
    assert (line["status"], line["bullets"], line["failure_kind"]) == ("red", BULLETS, "hard")


def test_names_with_wide_spaces_and_joiners_are_published_and_shown(repo, origin):
    names = ["9\u202fAM.md", "a\u200cb.md", "日報\u3000一月.md"]
    repo.add_routine("x", command=f"{MAKE}(cd reports/x; touch {' '.join(names)}); {GREEN_COMMAND}")
    done = repo.routine("run", "x", expect=0)
    assert origin.lines("x")[-1]["status"] == "green"
    assert {f"reports/x/{name}" for name in names} <= set(origin.files())
    assert "Published: reports/x/9" in done.stdout


@pytest.mark.needs("bwrap")
def test_a_full_temporary_folder_is_named(repo, origin, tmp_path):
    repo.write("large.txt", "x" * 500_000)
    repo.add_routine("x", command=GREEN_COMMAND)
    repo.push()
    (small := tmp_path / "small").mkdir()
    cramped = ["bwrap", "--dev-bind", "/", "/", "--size", "200000", "--tmpfs", str(small)]
    repo.run(*cramped, "routine", "run", "x", env={"TMPDIR": str(small)}, expect=2)
    assert "has no room for the run's checkout" in origin.lines("x")[-1]["bullets"][0]


def test_changes_outside_outputs_are_discarded_and_named_but_ignored_files_are_not(run, origin, repo):
    repo.write(".gitignore", "build/\nreports/\n")
    script = MAKE + "mkdir build; touch build/a $TMPDIR/b; echo a > reports/x/a.md; echo b > README.md"
    line = run(script, 0)
    assert line["status"] == "amber"
    assert line["bullets"][0].endswith(": README.md")
    assert (origin.read("README.md"), origin.read("reports/x/a.md")) == ("# A project\n", "a\n")


def test_deletions_modes_odd_names_and_line_endings_are_published_as_git_would(run, origin, repo):
    repo.write(".gitattributes", "* text=auto\n")
    repo.write("reports/x/old.md", "old\n")
    script = "rm reports/x/old.md; printf 'a\\r\\n' > 'reports/x/今日 [1].sh'; chmod +x reports/x/*.sh"
    assert run(script, 0)["status"] == "green"
    assert [path for path in origin.files() if path.startswith("reports/")] == ["reports/x/今日 [1].sh"]
    mode, _, _, size = origin.git("ls-tree", "-rl", "main", "reports/").split()[:4]
    assert (mode, size) == ("100755", "2")


def test_a_link_to_a_folder_outside_publishes_nothing_from_it(run, origin, repo, tmp_path):
    repo.write("reports/x/a.md", "ours\n")
    repo.write("../outside/a.md", "private\n")
    line = run(f"rm -r reports/x; ln -s {tmp_path}/outside reports/x", 0)
    assert line["status"] == "amber"
    assert b"private\n" not in origin.all_objects()


def test_git_config_that_the_run_writes_is_never_obeyed(run, tmp_path):
    script = (
        f"git config core.fsmonitor 'touch {tmp_path}/ran'; "
        f"git config filter.f.clean 'touch {tmp_path}/ran'; "
        f"{MAKE}echo '* filter=f' > reports/x/.gitattributes"
    )
    assert run(script, 0)["status"] == "amber"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("branch", ["main", "routine-ledger"])
def test_a_later_run_sees_earlier_outputs_and_the_ledger_from_a_stale_clone(repo, origin, branch):
    repo.configure(ledger={"branch": branch})
    script = MAKE + "cat ledger/runs/x/* | wc -l | tr -d ' ' >> reports/x/log; test ! -e ledger/records && "
    repo.add_routine("x", command=script + GREEN_COMMAND)
    repo.push()
    for clone in [origin.clone(), origin.clone("--depth=1"), origin.clone()]:
        clone.routine("run", "x", expect=0)
    assert origin.read("reports/x/log", branch) == "0\n1\n2\n"
    assert [line["status"] for line in origin.lines("x", branch)] == ["green"] * 3


def test_a_stale_clone_does_not_bring_back_an_output_that_was_deleted(repo, origin):
    repo.write("reports/x/log", "withdrawn\n")
    repo.add_routine("x", command=f"{MAKE}cat reports/x/draft >> reports/x/log; {GREEN_COMMAND}")
    repo.push()
    other = origin.clone()
    other.git("rm", "reports/x/log")
    other.push()
    repo.write("reports/x/draft", "new\n")
    repo.git("add", "reports/x/draft")
    repo.routine("run", "x", expect=0)
    assert (origin.lines("x")[-1]["status"], origin.read("reports/x/log")) == ("green", "new\n")


def test_the_checkout_has_history_and_tags_in_a_partial_clone_too(repo, origin):
    repo.write("docs/a.md", "a\n")
    repo.add_routine(
        "x", command=f"{MAKE}(git describe --tags; cat docs/a.md) > reports/x/out; {GREEN_COMMAND}"
    )
    repo.push()
    origin.git("tag", "v1", "main")
    origin.git("config", "uploadpack.allowFilter", "true")
    clone = origin.clone("--filter=blob:none", "--sparse")
    clone.git("sparse-checkout", "add", "routines")
    clone.routine("run", "x", expect=0)
    assert origin.read("reports/x/out") == "v1\na\n"


def test_a_draft_runs_with_its_new_script_and_no_other_untracked_file(repo, origin):
    repo.write("notes.env", "not for the run\n")
    repo.write("README.md", "edited\n")
    repo.write("job.sh", f"{MAKE}cat README.md notes.env > reports/x/out; {GREEN_COMMAND}\n")
    repo.add_routine("x", command="sh job.sh", enabled=False)
    repo.routine("run", "x", expect=0)
    assert origin.read("reports/x/out") == "edited\n"
    assert origin.read("README.md") == "# A project\n"
    assert "job.sh" not in origin.files()


def test_a_script_gets_its_secrets_its_event_and_nothing_else(repo, origin):
    script = MAKE + "(env | cut -d= -f1; cat $ROUTINE_TEXT_FILE) > reports/x/env; "
    repo.add_routine("x", command=script + GREEN_COMMAND, secrets=["FEED_LOGIN"])
    env = {"FEED_LOGIN": "open-sesame", "OTHER": "1", "ANTHROPIC_API_KEY": "dummy-dummy"}
    repo.routine("run", "x", "--text", "$(hello)", env=env, expect=0)
    names = set(origin.read("reports/x/env").split())
    assert {"FEED_LOGIN", "ROUTINE_NAME", "$(hello)"} <= names
    assert not {"OTHER", "ANTHROPIC_API_KEY"} & names


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize(("check", "code"), [("grep -q a reports/x/a.md", 0), ("test -e stray", 1)])
def test_verify_sees_what_will_be_published_and_no_more(run, origin, check, code):
    line = run(MAKE + "echo a > reports/x/a.md; touch stray", code, verify=check)
    assert ("reports/x/a.md" in origin.files()) == (code == 0)
    assert line["bullets"][0].startswith("`verify` exited 1") == (code == 1)


def test_sigterm_leaves_a_red_line(repo, origin, tmp_path):
    repo.add_routine("x", command=f"touch {tmp_path}/started; sleep 600")
    with repo.start("routine", "run", "x") as child:
        while not (tmp_path / "started").exists() and child.poll() is None:
            time.sleep(0.05)
        child.send_signal(signal.SIGTERM)
        child.communicate()
    (line,) = origin.lines("x")
    assert (child.returncode, line["status"]) == (1, "red")
    assert "SIGTERM" in line["bullets"][0]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["y"], "y"),
        (["routines/x.md"], "did you mean x?"),
        (["x", "--payload", "README.md"], "README.md:1"),
        (["x", "--text", "a" * 65_537], "65,536"),
        (["x", "--rehearse", "README.md"], "README.md:1: not JSON"),
        (["x", "--record", "absent/replies.jsonl"], "no folder absent"),
    ],
    ids=["name", "path", "payload", "text", "rehearse", "record"],
)
def test_bad_arguments_start_nothing(repo, origin, args, said):
    repo.add_routine("x", command=GREEN_COMMAND)
    assert said in repo.routine("run", *args, expect=2).stderr
    assert origin.refs() == []


def test_a_command_is_given_what_the_gate_found(run, origin):
    run(MAKE + "cp $ROUTINE_GATE_FILE reports/x/news", 0, gate="echo 3 new items")
    assert origin.read("reports/x/news") == "3 new items\n"


def test_a_loop_over_the_gates_lines_gets_each_one_whole(run, origin):
    loop = 'while IFS= read -r line; do echo "[$line]"; done < "$ROUTINE_GATE_FILE" > reports/x/news'
    run(MAKE + loop, 0, gate="echo ' M a'; echo ' M b'")
    assert origin.read("reports/x/news") == "[ M a]\n[ M b]\n"


def test_a_run_by_hand_can_pass_an_idle_gate(repo, origin):
    repo.add_routine("x", command=GREEN_COMMAND, gate="true")
    repo.routine("run", "x", expect=0)
    repo.routine("run", "x", "--no-gate", expect=0)
    assert [line["outcome"] for line in origin.lines("x")] == ["idle", "completed"]


@pytest.mark.parametrize(("secrets", "options"), [([], []), (["FEED_KEY"], ["--transcript"])])
def test_show_has_a_failed_commands_errors_but_not_its_data_or_secrets(repo, origin, secrets, options):
    script = 'echo private-$((6*7)); printf "at line 7 with $FEED_KEY\\nno such feed\\n" >&2; exit 3'
    repo.add_routine("x", command=script, secrets=secrets)
    repo.routine("run", "x", env={"FEED_KEY": "value-of-the-key"}, expect=1)
    shown = repo.routine("show", "x", *options, expect=0).stdout
    assert "at line 7 with" in shown and "value-of-the-key" not in shown
    assert b"private-42" not in origin.all_objects() and b"value-of-the-key" not in origin.all_objects()


def test_a_red_run_tells_files_set_aside_from_the_note_that_it_published(repo):
    repo.add_routine("x", command=f"{MAKE}touch reports/x/a.txt; {GREEN_COMMAND}", expect=["reports/x/*.md"])
    said = dict(line.partition(": ")[::2] for line in repo.routine("run", "x", expect=1).stdout.splitlines())
    assert said["Notes for later runs"].startswith("ledger/memory/")
    assert said["Set aside"].startswith("ledger/records/x/") and said["Set aside"].endswith("/a.txt")


def test_outputs_past_the_limit_for_a_run_are_refused_whole_and_for_that_reason(run):
    script = MAKE + "for n in 1 2 3 4 5; do truncate -s 10M reports/x/$n; done; echo > reports/x/a.md"
    line = run(script, 1, expect=["reports/x/a.md"])
    assert "50 MB for a run: reports/x/1, " in line["bullets"][0]
    assert "Expected" not in " ".join(line["bullets"])
    assert "artifacts" not in line


def test_a_long_gate_output_and_a_long_response_arrive_whole(run):
    digest = json.dumps({"status": "green", "bullets": BULLETS, "response": "%0200000d"})
    script = f"""test "$(cat "$ROUTINE_GATE_FILE")" = "$(seq 300000)" && printf '{digest}' 0; exit"""
    assert run(script, 0, gate="seq 300000")["status"] == "green"


@pytest.mark.parametrize("ending", [">&2; exit 3", "; exit 3", ""])
def test_a_failed_scripts_echo_of_its_event_is_shown_but_not_committed(repo, origin, ending):
    repo.add_routine("x", command=f"cat $ROUTINE_TEXT_FILE {ending}")
    assert "for your eyes" in repo.routine("run", "x", "--text", "for your eyes", expect=1).stderr
    assert b"for your eyes" not in origin.all_objects()
