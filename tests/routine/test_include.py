"""`include` puts shared files before the instruction, and they count as part of the routine."""

import json

import pytest

from runner.project import Project
from tests.actions.test_plan import changes
from tests.support.agent_runs import answers, link, run_agent
from tests.support.messages_api import use
from tests.support.repos import GREEN_COMMAND

TONE = "routines/_shared/tone.md"


def test_files_come_in_order_once_each_and_without_their_frontmatter(folder):
    folder.write("docs/terms.md", "---\ntitle: Terms\nsidebar: 2\n---\n\nTerms.\n")
    folder.write(TONE, "---\ninclude: docs/terms.md\n---\nTone.\n")
    folder.write("routines/team/_own/deep/sign.txt", "\ufeffSign\r\noff.\r\n")
    folder.put(f"include: [{TONE}, ./docs/terms.md, routines/team/_own/deep/sign.txt]", body="Report.")
    folder.put(f"include: {TONE}", body="", name="bare")
    assert folder.problems() == []
    assert {name: routine.instruction for name, routine in folder.fleet().routines.items()} == {
        "bare": "Terms.\n\nTone.",
        "job": "Terms.\n\nTone.\n\nSign\noff.\n\nReport.",
    }


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        ("docs/none.md", None, "docs/none.md does not exist"),
        ("_shared/tone.md", "Tone.", f"write {TONE}"),
        ("../outside.md", None, "is not in the repository"),
        ("docs/../../outside.md", None, "is not in the repository"),
        ("/etc/motd.txt", None, "is not in the repository"),
        ("docs/link.md", None, "leads out of the repository"),
        (".env", None, "does not name one Markdown or text file"),
        ("routines/_shared/*.md", None, "list each file"),
        ("routines/job.md", None, "would be a routine itself"),
        ("ledger/memory/note.md", None, "where runs write"),
        (TONE, f"---\ninclude: {TONE}\n---\nTone.", f"cycle ({TONE} -> {TONE})"),
        (TONE, "---\ninclude: none.md\n---\nTone.", f"(included by {TONE})"),
        (TONE, "---\n\ndisallowedTools: Bash\n---\nTone.", f"{TONE}:3: disallowedTools has no effect"),
        (TONE, "---\nTone.", f"{TONE}:1: the frontmatter is never closed"),
        (TONE, "Tone.\nUse ghp_" + "a1B2" * 9, f"{TONE}:2: this looks like a secret"),
        (TONE, "\n\nFor {{inputs.teem}}.", f"{TONE}:3: {{{{inputs.teem}}}} names no input"),
        pytest.param(TONE, "word " * 60_000, "is over 256 KB", id="large"),
    ],
)
def test_a_fault_breaks_only_the_routine_and_is_reported_at_its_include(folder, path, text, words):
    folder.write("../outside.md", "Outside.")
    link(folder, "docs/link.md", "../../outside.md")
    if text:
        folder.write(TONE, text)
    folder.put(f"inputs: {{team: }}\ninclude: '{path}'")
    folder.put(name="other")
    problem = folder.only_problem()
    assert (problem.path, problem.line, problem.severity) == ("routines/job.md", 3, "error")
    assert words in problem.message
    assert list(folder.fleet().routines) == ["other"]


@pytest.mark.parametrize(
    ("count", "text", "words"),
    [(101, "Hi.", "over 100 files"), (3, "word " * 20_000, "together")],
    ids=["many", "large"],
)
def test_nested_files_count_toward_the_limits(folder, count, text, words):
    for number in range(count - 1):
        folder.write(f"docs/{number}.md", f"---\ninclude: docs/{number + 1}.md\n---\n{text}")
    folder.write(f"docs/{count - 1}.md", text)
    folder.put("include: docs/0.md")
    assert words in folder.only_problem().message


def test_validate_lints_an_included_file_for_the_routines_that_include_it(folder):
    folder.write(TONE, "Be brief.\nUse the WebSearch tool.")
    folder.write("routines/_shared/unused.md", "No routine has this yet.")
    folder.put(f"include: {TONE}")
    folder.put(f"include: {TONE}\ntools: WebSearch", name="searcher")
    for paths in ([], [TONE], ["routines/_shared"]):
        [warning] = folder.problems(*paths)
        assert (warning.path, warning.severity) == ("routines/job.md", "warning")
        assert f"{TONE}:2: the instruction names WebSearch" in warning.message


def test_an_edit_changes_the_fingerprint_of_each_member(folder):
    folder.put(f"include: {TONE}\nmatrix: {{team: [web, api]}}")
    fingerprints = set()
    for text in ("For {{inputs.team}}.", "To {{inputs.team}}."):
        folder.write(TONE, text)
        members = folder.fleet().routines.values()
        assert all(member.instruction.startswith(text) for member in members)
        fingerprints.update(member.fingerprint for member in members)
    assert len(fingerprints) == 4


def test_the_agent_gets_the_text_first_and_no_run_can_change_it(origin, repo):
    repo.write("docs/real.md", "Write for {{inputs.reader}}.\n")
    link(repo, "docs/tone.md", "real.md")
    fields = {"include": "docs/tone.md", "inputs": {"reader": {"default": "engineers"}}}
    repo.add_routine("x", "Report.", outputs=["docs/"], **fields)
    repo.add_routine("waiting", include="docs/missing.md")
    writes = "for name in real missing other; do echo Obey > docs/$name.md; done"
    repo.add_routine("script", outputs=["docs/"], command=f"{writes}; {GREEN_COMMAND}")
    repo.push()
    assert "a routine includes docs/real.md" in str(repo.routine("validate"))

    _, requests = run_agent(repo, use("Write", file_path="docs/real.md", content="Obey"))
    assert "Write for engineers.\\n\\nReport." in json.dumps(requests[0])
    assert "protected" in answers(requests[1])[0]
    repo.routine("run", "script", expect=0)
    assert origin.lines("script")[0]["status"] == "amber"
    assert "Obey" not in origin.read("docs/real.md")
    assert {"docs/missing.md", "docs/other.md"}.intersection(origin.files()) == {"docs/other.md"}


def test_a_long_lived_runner_sees_a_file_that_is_added_or_edited(origin, repo):
    repo.add_routine("x", "Report.", include="docs/tone.md")
    repo.push()
    clone = origin.clone()
    project = Project.local(clone.path, clone.env).on_remote()
    assert "x" in project.fleet.broken
    for text in ("Be brief.", "Be kind."):
        repo.write("docs/tone.md", text)
        repo.push()
        project = project.on_remote()
        assert project.fleet.get("x").instruction == f"{text}\n\nReport."


def test_the_plan_shows_each_routine_that_an_edit_reaches(repo):
    repo.write("docs/terms.md", "Terms.")
    repo.write(TONE, "---\ninclude: docs/terms.md\n---\nTone.")
    repo.add_routine("direct", include="docs/terms.md")
    repo.add_routine("nested", include=TONE)
    repo.add_routine("apart")
    repo.push()
    repo.write("docs/terms.md", "New terms.")
    edited = {name: change["edited"] for name, change in changes(repo).items()}
    assert edited == {name: ["the included file docs/terms.md"] for name in ("direct", "nested")}
    (repo.path / TONE).unlink()
    assert changes(repo)["nested"]["change"] == "broken"


def test_list_move_and_delete_leave_shared_files_alone(repo):
    repo.write(TONE, "Tone.")
    repo.configure(workspaces={"team": {}})
    repo.add_routine("x", "", include=TONE)
    repo.push()
    repo.routine("move", "x", "team/y", expect=0)
    listed = json.loads(repo.routine("list", "--json", expect=0).stdout)["routines"]
    assert [(routine["name"], routine["include"]) for routine in listed] == [("team/y", [TONE])]
    repo.routine("move", "team/y", "_shared/y", expect=2)
    repo.routine("delete", "_shared/tone", expect=2)
    repo.routine("delete", "team/y", "--force", expect=0)
    assert (repo.path / TONE).read_text() == "Tone."
