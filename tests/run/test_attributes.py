"""A file leaves the machine as `git add` would store it, by every way that it can leave."""

import base64
import json
from pathlib import Path

import pytest

from tests.support.messages_api import MessagesApi, finish, hang, results, use
from tests.support.publishing import add_filter, emit, last_line, proposed, run_command, set_aside, stored
from tests.support.stage import wait_for

PLAIN = b"salary of the chief: 90210\n"
CIPHER = base64.encodebytes(PLAIN)
# The script is committed, so it must not hold the plain text itself.
WRITE = "echo salary of the chief: $((90209 + 1)) >"


@pytest.fixture
def encrypted(repo):
    add_filter(repo)
    repo.write(".gitattributes", "reports/** filter=crypt\nprivate/** filter=crypt\n")


def run_agent(repo, script, expect=0, **fields):
    repo.add_routine("x", **fields)
    repo.push()
    with MessagesApi(script) as api:
        return repo.routine("run", "x", env=api.env, expect=expect), api


def test_an_output_goes_through_its_clean_filter(encrypted, repo, origin):
    run_command(repo, f"{WRITE} reports/x/a.md")
    assert stored(origin, "reports/x/a.md") == CIPHER
    assert PLAIN not in origin.all_objects()
    assert (repo.path / "reports/x/a.md").read_bytes() == PLAIN


def test_only_outputs_are_decrypted_for_the_run(encrypted, repo, origin):
    repo.write("reports/x/log.md", PLAIN)
    repo.write("private/pay.md", PLAIN)
    script = 'test -z "$(git diff --name-only)"; cat private/pay.md >> reports/x/log.md'
    run_command(repo, script)
    assert base64.b64decode(stored(origin, "reports/x/log.md")) == PLAIN + CIPHER


def test_a_red_run_sets_aside_cipher_text(encrypted, repo, origin):
    run_command(repo, f"{WRITE} reports/x/a.md; exit 3", expect=1)
    assert stored(origin, set_aside(origin)["reports/x/a.md"]) == CIPHER
    assert PLAIN not in origin.all_objects()


def test_a_parked_result_holds_cipher_text(encrypted, repo, origin):
    refuse = 'if [ "$1" = refs/heads/main ] && git log -1 --format=%s $3 | grep -q digest; then exit 1; fi'
    origin.hook("update", refuse)
    run_command(repo, f"{WRITE} reports/x/a.md", expect=1)
    assert origin.refs("refs/routines/parked/")
    assert CIPHER in origin.all_objects()
    assert PLAIN not in origin.all_objects()


def test_a_proposal_holds_cipher_text(encrypted, repo, origin):
    run_command(repo, f"mkdir private; {WRITE} private/pay.md", fields={"propose": True})
    assert stored(origin, "private/pay.md", "routine/x") == CIPHER
    assert PLAIN not in origin.all_objects()


@pytest.mark.parametrize("script", ["echo more >> private/pay.md", "cp private/pay.md private/copy.md"])
def test_cipher_text_that_the_run_handled_is_not_encrypted_twice(encrypted, repo, origin, script):
    repo.write("private/pay.md", PLAIN)
    run_command(repo, script, fields={"propose": True}, expect=1)
    assert "add that file to `outputs`" in last_line(origin)["bullets"][0]
    assert not origin.refs("refs/heads/routine/")


def test_verify_and_a_dry_run_see_plain_text(encrypted, repo, origin):
    repo.write("reports/x/old.md", PLAIN)
    verify = "grep -q salary reports/x/old.md && grep -q salary reports/x/a.md"
    done = run_command(repo, f"{WRITE} reports/x/a.md", "--dry-run", fields={"verify": verify})
    (copy,) = [word for word in done.stdout.split() if "routine-dry-run-" in word]
    assert Path(copy).read_bytes() == PLAIN


def test_uncommitted_edits_are_seen_as_a_commit_of_them_would_be(encrypted, repo, origin):
    repo.write("private/pay.md", "old\n")
    repo.write("reports/x/log.md", "old\n")
    run_command(repo, "cat private/pay.md >> reports/x/log.md", "--dry-run")
    repo.write("private/pay.md", PLAIN)
    repo.routine("run", "x", expect=0)
    assert base64.b64decode(stored(origin, "reports/x/log.md")) == b"old\n" + CIPHER


def test_a_checkpoint_holds_cipher_text_and_is_cleaned_once(encrypted, repo, origin):
    repo.write(".gitattributes", "reports/** filter=crypt\nledger/memory/** filter=crypt\n")
    repo.write("reports/x/same.md", "same\n")
    repo.add_routine(
        "x", tools=["Read", "Write", "Memory"], expect=["reports/x/same.md"], outputs=["reports/x/"]
    )
    repo.configure(leaseSeconds=5, compliance=False)
    repo.push()
    script = [
        use("Write", file_path="reports/x/a.md", content=PLAIN.decode())
        + use("Write", file_path="reports/x/same.md", content="same\n")
        + use("Memory", action="write", text=PLAIN.decode()),
        use("Checkpoint", marker="written"),
        hang(),
        use("Read", file_path="reports/x/a.md"),
        finish(),
    ]
    with MessagesApi(script) as api:
        with repo.start("routine", "run", "x", env=api.env) as first:
            wait_for(lambda: len(api.requests) == 3 or first.poll() is not None)
            first.kill()
        assert PLAIN not in origin.all_objects()
        wait_for(lambda: repo.routine("tick", env=api.env) and origin.lines("x"), seconds=60)
    assert "salary of the chief" in json.dumps(results(api.requests[-1]))
    assert (last_line(origin)["status"], last_line(origin)["attempt"]) == ("green", 2)
    assert stored(origin, "reports/x/a.md") == CIPHER
    (note,) = [path for path in origin.files() if path.startswith("ledger/memory/")]
    assert base64.b64decode(stored(origin, note)).endswith(PLAIN)


def test_a_checkpoint_is_set_aside_by_a_machine_that_lacks_its_filter(encrypted, repo, origin):
    repo.add_routine("x")
    repo.configure(leaseSeconds=5, compliance=False)
    repo.push()
    write = use("Write", file_path="reports/x/a.md", content=PLAIN.decode())
    with MessagesApi([write + use("Checkpoint", marker="written"), hang()]) as api:
        with repo.start("routine", "run", "x", env=api.env) as first:
            wait_for(lambda: len(api.requests) == 2 or first.poll() is not None)
            first.kill()
        assert PLAIN not in origin.all_objects()
        other = origin.clone()
        wait_for(lambda: other.routine("tick", env=api.env) and origin.lines("x"), seconds=60)
    assert "needs the filter `crypt`" in last_line(origin)["bullets"][0]
    assert stored(origin, set_aside(origin)["reports/x/a.md"]) == CIPHER


def test_a_proposed_routine_goes_through_its_filter(repo, origin):
    add_filter(repo, "spelling", clean="sed s/colour/color/", smudge="cat")
    repo.write(".gitattributes", "routines/** filter=spelling\n")
    fields = {"budget": {"max_cost_usd": 1, "max_runtime_minutes": 2}}
    create = use("Routines", action="create", name="paint", text="Pick a colour.", fields=fields)
    run_agent(repo, [create, finish()], tools=["Routines"])
    assert b"Pick a color." in stored(origin, "routines/paint.md", "routine-edit/paint")


def test_encrypted_notes_can_be_read_by_a_later_run(repo, origin):
    add_filter(repo)
    repo.write(".gitattributes", "ledger/memory/** filter=crypt\n")
    run_agent(repo, [use("Memory", action="write", text=PLAIN.decode()), finish()], tools=["Memory"])
    assert PLAIN not in origin.all_objects()
    _, api = run_agent(repo, [use("Memory", action="search", query="salary"), finish()], tools=["Memory"])
    assert "90210" in json.dumps(results(api.requests[1]))


def test_a_run_cannot_change_the_attributes_or_the_filter(repo, origin):
    add_filter(repo, clean="sh tools/clean.sh")
    repo.write("tools/clean.sh", "base64\n")
    repo.write(".gitattributes", "reports/**/*.md filter=crypt\n")
    script = f"""
        echo '* -filter' | tee .gitattributes > reports/x/.gitattributes
        git config filter.crypt.clean cat; echo cat > tools/clean.sh; {WRITE} reports/x/a.md
    """
    run_command(repo, script, fields={"propose": True})
    assert stored(origin, "reports/x/a.md") == CIPHER
    assert "reports/x/.gitattributes" not in origin.files()
    assert proposed(origin) == ["tools/clean.sh"]


def test_a_missing_filter_is_red_before_any_model_call(repo, origin):
    repo.write(".gitattributes", "reports/** filter=crypt\n")
    done, api = run_agent(repo, [finish()], expect=2)
    assert "reports/x/** needs the filter `crypt`" in done.stdout + done.stderr
    assert (api.requests, last_line(origin)["status"]) == ([], "red")


def test_a_file_whose_filter_is_missing_goes_nowhere(repo, origin):
    repo.write(".gitattributes", "*.pay filter=crypt\n")
    run_command(repo, f"{WRITE} reports/x/a.pay; echo fine > reports/x/a.md", expect=1)
    assert "reports/x/a.pay needs the filter `crypt`" in last_line(origin)["bullets"][0]
    assert list(set_aside(origin)) == ["reports/x/a.md"]
    assert PLAIN not in origin.all_objects()


def test_a_filter_that_fails_is_red_even_if_git_does_not_require_it(repo, origin):
    repo.git("config", "filter.crypt.clean", "echo no key here >&2; exit 1")
    repo.write(".gitattributes", "reports/** filter=crypt\n")
    run_command(repo, f"{WRITE} reports/x/a.md", expect=1)
    assert "no key here" in last_line(origin)["bullets"][0]
    assert PLAIN not in origin.all_objects()


def test_emit_keeps_back_a_detail_whose_filter_is_missing(repo, origin):
    repo.write(".gitattributes", "*.pay filter=crypt\n")
    repo.push()
    repo.write("a.pay", PLAIN)
    emit(repo, "a.pay")
    assert last_line(origin)["status"] == "red"
    assert PLAIN not in origin.all_objects()


def test_a_secret_is_found_before_the_filter_hides_it(encrypted, repo, origin):
    env = {"SHOP_TOKEN": "kq83hd72msl10xnq"}
    run_command(repo, "echo $SHOP_TOKEN > reports/x/a.md", expect=1, env=env, fields={"secrets": list(env)})
    assert not [path for path in origin.files() if path.endswith("/a.md")]


def test_a_secret_that_an_encrypted_output_already_held_is_no_addition(encrypted, repo, origin):
    env = {"SHOP_TOKEN": "kq83hd72msl10xnq"}
    repo.write("reports/x/a.md", "kq83hd72msl10xnq\n")
    run_command(repo, "echo more >> reports/x/a.md", env=env, fields={"secrets": list(env)})
    assert base64.b64decode(stored(origin, "reports/x/a.md")) == b"kq83hd72msl10xnq\nmore\n"


@pytest.mark.needs("git-crypt")
def test_git_crypt_outputs_stay_encrypted_and_a_locked_clone_runs_nothing(repo, origin):
    repo.run("git-crypt", "init", expect=0)
    repo.write(".gitattributes", "reports/** filter=git-crypt diff=git-crypt\n")
    run_command(repo, f"{WRITE}> reports/x/a.md")
    repo.routine("run", "x", expect=0)
    assert stored(origin, "reports/x/a.md").startswith(b"\0GITCRYPT\0")
    assert (repo.path / "reports/x/a.md").read_bytes() == PLAIN * 2
    done = origin.clone().routine("run", "x", expect=2)
    assert "git-crypt unlock" in done.stdout + done.stderr
    assert PLAIN not in origin.all_objects()


def test_a_crlf_output_is_normalised_so_that_a_colleague_can_rebase(repo, origin):
    repo.write(".gitattributes", "*.csv text\n")
    run_command(repo, r"printf 'a,b\r\n1,2\r\n' > reports/x/t.csv")
    assert stored(origin, "reports/x/t.csv") == b"a,b\n1,2\n"
    colleague = origin.clone()
    (colleague.path / "reports/x/t.csv").touch()
    colleague.git("pull", "--rebase")


def test_a_proposed_edit_keeps_the_encoding_of_its_file(repo, origin):
    repo.write(".gitattributes", "*.ini working-tree-encoding=CP1252\n*.bat eol=crlf\n")
    repo.write("a.ini", "café\n".encode("cp1252"))
    repo.write("a.bat", "rem\r\n")
    run_command(repo, r"printf 'th\xe9\n' >> a.ini; printf 'rem\r\n' > a.bat", fields={"propose": True})
    assert proposed(origin) == ["a.ini"]
    assert stored(origin, "a.ini", "routine/x") == "café\nthé\n".encode()
