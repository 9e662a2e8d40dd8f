import io
import json
import zipfile
from importlib.metadata import PathDistribution, distribution

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.actions import install
from runner.actions.wheel import build_wheel
from runner.routine.edit import with_setting


def snapshot(repo):
    files = (file for file in repo.path.rglob("*") if file.is_file() and ".git" not in file.parts)
    return {file.relative_to(repo.path).as_posix(): file.read_bytes() for file in files}


def config_of(repo):
    return json.loads((repo.path / "routines.config.json").read_bytes())


def test_init_gives_a_valid_watched_fleet_and_ends_with_the_secrets(origin, repo):
    repo.write(".gitignore", "*.whl\n")

    done = repo.routine("init", expect=0)

    assert done.stdout.splitlines()[-1].split()[:4] == ["gh", "secret", "set", "ANTHROPIC_API_KEY"]
    repo.routine("validate", "--strict", expect=0)
    repo.routine("sync", "--check", expect=0)
    repo.push()
    config = config_of(repo)
    assert {config["install"][2:], config["$schema"][2:], "routines/home-dashboard.md"} <= set(origin.files())
    assert config["alerts"] == "github-comment"
    assert "routine-digest emit" in origin.read("AGENTS.md")


def test_init_again_changes_nothing_whatever_was_edited(repo):
    repo.routine("init", expect=0)
    (repo.path / "routines/home-dashboard.md").unlink()
    before = snapshot(repo)

    done = repo.routine("init", expect=0)

    assert snapshot(repo) == before and "routine sync" in done.stdout


def test_init_keeps_an_existing_config_and_guidance(repo):
    repo.write("routines.config.json", '\ufeff{\r\n\t"routinesDir":   "jobs"\r\n}\r\n')
    repo.write("CLAUDE.md", "Be brief.")

    repo.routine("init", expect=0)

    files = snapshot(repo)
    assert files["routines.config.json"].endswith(b'\r\n\t"routinesDir":   "jobs"\r\n}\r\n')
    assert set(config_of(repo)) == {"$schema", "budget", "install", "routinesDir", "transcripts"}
    assert files["CLAUDE.md"].startswith(b"Be brief.\n\n") and b"`jobs/`" in files["CLAUDE.md"]
    assert "AGENTS.md" not in files and "jobs/home-dashboard.md" in files


def test_init_writes_nothing_beside_a_broken_config(repo):
    repo.write("routines.config.json", "{oops")
    before = snapshot(repo)
    assert "routines.config.json:1" in repo.routine("init", expect=2).stderr
    assert snapshot(repo) == before


def test_upgrade_replaces_the_recorded_version_everywhere(repo):
    old = repo.write(".github/routine-runner/routine_runner-0.0.1-0abc-py3-none-any.whl", "old")
    repo.configure(install=f"./{old.relative_to(repo.path)}")
    repo.routine("init", expect=0)
    assert old.exists() and (repo.path / "routines/home-dashboard.md").exists()

    repo.routine("init", "--upgrade", expect=0)

    assert not old.exists()
    assert not any(b"0.0.1-0abc" in content for content in snapshot(repo).values())
    (repo.path / config_of(repo)["install"]).unlink()
    assert "is missing" in repo.routine("sync", "--check", expect=1).stderr


def test_the_wheel_is_reproducible_and_holds_the_data_files():
    name, wheel = build_wheel(distribution("routine-runner"))
    assert (name, wheel) == build_wheel(distribution("routine-runner"))
    members = zipfile.ZipFile(io.BytesIO(wheel)).namelist()
    assert {"runner/routine/schema.json", "runner/routine/templates/blank.md"} <= set(members)
    assert not any(member.endswith((".pyc", "direct_url.json")) for member in members)


@pytest.mark.parametrize(
    ("url", "readable", "by_commit"),
    [
        ("https://example.com/acme/runner.git", True, True),
        ("https://example.com/acme/runner.git", False, False),
        ("https://user:password@example.com/acme/runner.git", True, False),
        ("ssh://git@example.com/acme/runner.git", True, False),
        ("file:///home/me/runner", True, False),
    ],
)
def test_a_commit_is_recorded_only_if_a_workflow_could_fetch_it(tmp_path, url, readable, by_commit):
    (tmp_path / "METADATA").write_text("Name: routine-runner\nVersion: 1.2.3\n")
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "a" * 40, "requested_revision": "main"}}
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    (tmp_path / "git").write_text(f"#!/bin/sh\nexit {0 if readable else 128}\n")  # Stands for the host.
    (tmp_path / "git").chmod(0o755)

    found = install.this_version(PathDistribution(tmp_path), {"PATH": str(tmp_path)})

    if by_commit:
        assert found == (f"git+{url}@{'a' * 40}", None)
    else:
        assert found.wheel and found.source.startswith("./.github/routine-runner/routine_runner-1.2.3-")


@given(
    st.dictionaries(
        st.sampled_from(["install", "a", "{"]),
        st.text() | st.none(),
    ),
    st.sampled_from([None, 2, "\t"]),
    st.text(),
)
def test_setting_one_key_leaves_the_others(settings, indent, value):
    settings = {"nested": {"install": "kept"}, **settings} if indent else settings
    edited = with_setting(json.dumps(settings, indent=indent), "install", value)
    assert json.loads(edited) == settings | {"install": value}
