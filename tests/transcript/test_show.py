"""`routine show --transcript`, with the key, without it, and on what is damaged."""

import gzip
import json
import subprocess

import pytest

from runner.transcript.keys import encrypt
from tests.support.agent_runs import run_agent
from tests.support.messages_api import say, use
from tests.support.repos import GREEN_COMMAND
from tests.support.transcripts import REFS, add_reader, key_file_of, new_key

KEY_FILE = "ROUTINE_TRANSCRIPT_KEY_FILE"


def show(clone, *args, **options):
    return clone.routine("show", "x", "--transcript", *args, **options)


def run_a_command(repo):
    repo.add_routine("x", command=f"echo the-private-words; {GREEN_COMMAND}")
    repo.push()
    repo.routine("run", "x", expect=0)


def stored_bytes(origin):
    [ref] = origin.refs(REFS)
    argv = ["git", "show", f"{ref}:transcript.jsonl.gz.age"]
    return subprocess.run(argv, cwd=origin.path, env=origin.env, capture_output=True, check=True).stdout


def test_it_is_folded_and_inert_and_gives_each_turns_cost(origin, repo):
    add_reader(repo)
    repo.write("long.txt", "".join(f"line {number}\n" for number in range(200)))
    repo.add_routine("x", tools=["Read"])
    repo.push()
    hostile = "\x1b]0;title\x07\x1b[2J\r\u202e\n::error::boom\nGREEN"
    run_agent(repo, say(hostile) + use("Read", file_path="long.txt"), use("Read", file_path=hostile))
    reader = origin.clone()

    folded = show(reader, expect=0).stdout
    whole = show(reader, "--full", expect=0).stdout
    events = json.loads(show(reader, "--json", expect=0).stdout)["events"]

    assert "line 199" in folded and "line 100" not in folded and "Add --full" in folded
    assert "line 100" in whole and "Add --full" not in whole
    for text in (folded, whole):
        assert all(character.isprintable() or character in "\n\t" for character in text)
        assert [line[:7] for line in text.split("\n") if line.lstrip().startswith(("::", "GREEN"))] == [
            "GREEN  "
        ]
    replies = [event for event in events if event["kind"] == "reply"]
    assert replies[0]["text"] == hostile
    for reply in replies[:3]:
        assert f"Turn {reply['turn']}  ${reply['cost_usd']:.4f}" in folded
    assert "Read  failed" in folded and "Classifier  $" in folded


def test_a_lost_key_loses_only_transcripts_and_the_error_names_the_readers(origin, repo):
    reader = add_reader(repo)
    run_a_command(repo)
    key_file_of(repo).unlink()

    missing = show(repo, expect=2).stderr
    new_key(key_file_of(repo))
    wrong = show(repo, expect=2).stderr

    assert reader in missing and f"{key_file_of(repo)} cannot be read" in missing and KEY_FILE in missing
    assert reader in wrong and "holds another key" in wrong
    repo.routine("run", "x", expect=0)
    for command in (["show", "x"], ["runs"], ["status"], ["cost"], ["tick"]):
        repo.routine(*command, expect=0)
    assert len(origin.refs(REFS)) == 2


def test_a_key_file_works_as_people_save_it_and_a_damaged_one_is_named_but_not_quoted(repo, tmp_path):
    add_reader(repo)
    run_a_command(repo)
    secret = key_file_of(repo).read_text().strip()
    key_file_of(repo).unlink()
    file = tmp_path / "key.txt"
    env = {KEY_FILE: str(file)}

    file.write_bytes(f"\ufeff# mine\r\n\r\n  {secret}  \r\n".encode())
    assert "the-private-words" in show(repo, env=env, expect=0).stdout

    file.write_text(f"# mine\n{secret[:-5]}\n")
    damaged = show(repo, env=env, expect=2).stderr
    assert f"{file}:2 is not a private key" in damaged and secret[20:40] not in damaged
    pasted = show(repo, env={KEY_FILE: secret}, expect=2).stderr
    assert "holds a key itself" in pasted and secret[20:40] not in pasted


@pytest.mark.needs("age")
def test_the_age_program_decrypts_one(origin, repo):
    add_reader(repo)
    run_a_command(repo)

    argv = ["age", "--decrypt", "--identity", key_file_of(repo)]
    done = subprocess.run(argv, input=stored_bytes(origin), env=repo.env, capture_output=True, check=True)

    events = [json.loads(line) for line in gzip.decompress(done.stdout).splitlines()]
    assert [event["stdout"][:17] for event in events if event["kind"] == "script"] == ["the-private-words"]


@pytest.mark.needs("ssh-keygen")
def test_each_ssh_key_reads_it_and_one_with_a_passphrase_is_explained(repo, tmp_path):
    files = [tmp_path / "home/.ssh/id_ed25519", tmp_path / "rsa", tmp_path / "locked"]
    files[0].parent.mkdir()
    options = [
        ("-ted25519", "-N", ""),
        ("-trsa", "-b2048", "-N", ""),
        ("-ted25519", "-a1", "-N", "open sesame"),
    ]
    for file, words in zip(files, options, strict=True):
        repo.run("ssh-keygen", "-q", "-f", file, "-C", "a laptop", *words, expect=0)
    repo.configure(transcripts={"readers": [file.with_suffix(".pub").read_text() for file in files]})
    run_a_command(repo)

    assert "the-private-words" in show(repo, expect=0).stdout
    assert "the-private-words" in show(repo, env={KEY_FILE: str(files[1])}, expect=0).stdout
    assert "without a passphrase" in show(repo, env={KEY_FILE: str(files[2])}, expect=2).stderr


def test_a_damaged_transcript_gives_a_clear_error(origin, repo):
    reader = add_reader(repo)
    run_a_command(repo)
    [ref] = origin.refs(REFS)
    good = stored_bytes(origin)
    first = '{"kind": "run", "v": 1, "run_id": "a", "routine": "x"}\n'

    def sealed(text):
        return encrypt(gzip.compress(text.encode()), [reader])

    cases = [
        (good[:-20], "is damaged"),
        (good[:-40] + bytes([good[-40] ^ 1]) + good[-39:], "is damaged"),
        (good[:30], "is damaged"),
        (encrypt(b"not gzip", [reader]), "cannot be decompressed"),
        (sealed(first + '{"kind": "reply", "cost_usd": "free"}'), "is not an event"),
        (sealed(first.replace("1", "2")), "newer routine-runner"),
    ]
    for content, words in cases:
        blob = origin.git("hash-object", "-w", origin.write("../damaged", content))
        listing = f"100644 blob {blob}\ttranscript.jsonl.gz.age\n"
        tree = origin.run("git", "mktree", stdin=listing, expect=0).stdout.strip()
        origin.git("update-ref", ref, origin.git("commit-tree", "-m", "Damage", tree))
        message = show(repo, expect=2).stderr
        assert words in message and ref in message
    repo.routine("show", "x", expect=0)


def test_a_routine_that_is_not_pushed_is_said_to_be_missing_from_the_remote(repo):
    repo.add_routine("other", command=GREEN_COMMAND)
    repo.push()
    repo.add_routine("x", command=GREEN_COMMAND)
    assert "nor a routine of that name on the remote" in show(repo, expect=2).stderr
