"""How a reader is added, checked and shown, and who cannot reach the key."""

import json
import stat
from pathlib import Path

import pytest

from runner.sandbox import mounts
from tests.support.agent_runs import answers, run_agent
from tests.support.messages_api import use
from tests.support.repos import GREEN_COMMAND
from tests.support.transcripts import REFS, add_reader, key_file_of, new_key

KEY_FILE = "ROUTINE_TRANSCRIPT_KEY_FILE"


def init(repo, *args, **options):
    return repo.routine("init", *args, expect=0, **options)


def readers_of(repo):
    config = json.loads((repo.path / "routines.config.json").read_text())
    return config.get("transcripts", {}).get("readers")


def test_init_makes_one_private_key_and_never_replaces_it(origin, repo, tmp_path):
    assert str(key_file_of(repo)) in init(repo).stdout
    key = key_file_of(repo).read_text()
    [reader] = readers_of(repo)
    assert reader in key and stat.S_IMODE(key_file_of(repo).stat().st_mode) == 0o600

    other = origin.clone()
    other.configure(install="./here", transcripts={"keepDays": 3})
    added = json.loads(init(other, "--json").stdout)["transcripts"]
    assert added == {"reader": reader, "key_file": str(key_file_of(repo)), "is_new_key": False}
    assert '"keepDays": 3' in (other.path / "routines.config.json").read_text()
    assert key_file_of(repo).read_text() == key

    init(repo)
    init(repo, env={"XDG_CONFIG_HOME": str(tmp_path / "colleague")})
    assert len(readers_of(repo)) == 2 and readers_of(repo)[0] == reader
    assert f'\n      "{reader}",\n' in (repo.path / "routines.config.json").read_text()


def test_init_adds_no_reader_where_that_is_unwanted_or_unsafe(repo):
    repo.configure(install="./here", transcripts={"readers": []})
    init(repo)
    assert readers_of(repo) == [] and not key_file_of(repo).exists()

    repo.configure(install="./here")
    assert "could be committed" in init(repo, env={KEY_FILE: "key.txt"}).stderr
    assert not (repo.path / "key.txt").exists()

    key_file_of(repo).parent.mkdir(parents=True)
    key_file_of(repo).write_text("half a key")
    assert "is not a private key" in init(repo).stderr
    assert readers_of(repo) is None and key_file_of(repo).read_text() == "half a key"


@pytest.mark.needs("ssh-keygen")
def test_init_takes_a_named_ssh_key(repo, tmp_path):
    repo.run("ssh-keygen", "-q", "-ted25519", "-N", "", "-f", tmp_path / "key", expect=0)
    repo.configure(install="./here")
    init(repo, env={KEY_FILE: str(tmp_path / "key")})
    assert readers_of(repo) == [(tmp_path / "key.pub").read_text().strip()]


def test_validate_names_the_line_of_a_bad_reader_and_quotes_no_private_key(repo, tmp_path):
    reader = new_key(tmp_path / "key")
    secret = (tmp_path / "key").read_text().strip()
    repo.add_routine("x", command=GREEN_COMMAND)
    repo.push()
    config = {"transcripts": {"readers": [reader, reader[:-1], secret.lower(), "ssh-dss AAAA"]}}
    repo.write("routines.config.json", json.dumps(config, indent=1))

    done = repo.routine("validate", expect=1)
    plan = repo.routine("plan", "--base", "HEAD", expect=1)

    lines = [line for line in (done.stdout + done.stderr).split("\n") if "transcripts.readers" in line]
    assert [(line.split(":")[1], "private key" in line) for line in lines] == [
        ("5", False),
        ("6", True),
        ("7", False),
    ]
    assert secret[20:].lower() not in (done.stdout + done.stderr + plan.stdout).lower()


def test_validate_says_what_is_wrong_with_a_file_name_or_another_kind_of_ssh_key(repo):
    readers = ["~/.ssh/id_ed25519.pub", "ecdsa-sha2-nistp256 AAAA dana@laptop"]
    repo.write("routines.config.json", json.dumps({"transcripts": {"readers": readers}}, indent=1))
    done = repo.routine("validate", expect=1)
    shown = done.stdout + done.stderr
    assert "this is a file's name" in shown and "cannot encrypt to this kind of SSH key" in shown


def test_the_plan_shows_a_new_reader_as_a_new_power(repo, tmp_path):
    old = add_reader(repo)
    repo.push()
    new = new_key(tmp_path / "key")
    repo.configure(transcripts={"readers": [new], "keepDays": 90})

    text = " ".join(repo.routine("plan", "--base", "HEAD", expect=0).stdout.split())
    plan = json.loads(repo.routine("plan", "--base", "HEAD", "--json", expect=0).stdout)

    assert f"new transcript readers {new}" in text and f"dropped transcript readers {old}" in text
    assert "transcripts.keepDays null -> 90" in text
    assert plan["gains"] == {"transcript readers": [new]}


@pytest.mark.parametrize("has_pushed_reader", [True, False])
def test_only_the_default_branchs_readers_count(origin, repo, tmp_path, has_pushed_reader):
    pushed = [add_reader(repo)] if has_pushed_reader else []
    repo.add_routine("x", command=GREEN_COMMAND)
    repo.push()
    repo.configure(transcripts={"readers": [new_key(tmp_path / "key")]})

    repo.routine("run", "x", expect=0)

    assert [origin.read("readers.txt", ref).strip() for ref in origin.refs(REFS)] == pushed
    repo.routine(
        "show", "x", "--transcript", env={KEY_FILE: str(tmp_path / "key")}, expect=2 if pushed else 0
    )


@pytest.mark.needs("bwrap")
def test_no_tool_reaches_the_key_even_in_a_folder_that_the_sandbox_would_show(repo, tmp_path):
    add_reader(repo)
    on_path = tmp_path / "tools/bin/key.txt"
    new_key(on_path)
    repo.add_routine("x", tools=["Bash", "Read", "Grep"])
    repo.push()
    files = [str(on_path), str(key_file_of(repo))]
    calls = [use("Bash", command=f"wc -c < {file}") for file in files]
    calls += [use("Read", file_path=files[0]), use("Grep", pattern="AGE", path=files[1])]
    env = {KEY_FILE: files[0], "PATH": f"{on_path.parent}:{repo.env['PATH']}"}

    _, requests = run_agent(repo, *calls, env=env)

    results = [answers(request)[0] for request in requests[1:]]
    assert all("No such file" in result for result in results[:2])
    assert all("outside the checkout" in result for result in results[2:])


def test_a_key_among_the_systems_files_is_covered():
    file = Path("/usr/bin/env").resolve()
    assert mounts.Mount(file, "--ro-bind", "/dev/null") in mounts.visible_mounts("", [file])
