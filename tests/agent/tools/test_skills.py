import pytest

from runner.agent.tools.tool import ToolFailed
from runner.errors import RunnerError
from tests.support.toolbox import toolbox


@pytest.fixture(autouse=True)
def skill(root):
    folder = root / ".claude/skills/triage"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Sorts new tickets\n---\nLabel each by severity.\n")
    (folder / "levels.md").write_text("One to four")


def test_a_skill_is_listed_by_description_and_loaded_on_demand(root):
    with toolbox(root, skills=["triage"]) as call:
        assert "triage: Sorts new tickets" in call.tools["Skill"].description
        assert "severity" not in call.tools["Skill"].description
        loaded = call("Skill", skill="triage")
        assert loaded.startswith("Label each by severity.") and "levels.md" in loaded
        assert call("Skill", skill="triage", file="./levels.md") == "One to four"
        with pytest.raises(ToolFailed, match="no such file"):
            call("Skill", skill="triage", file="../../../routines/job.md")
        with pytest.raises(ToolFailed, match="one of triage"):
            call("Skill", skill="other")


def test_everything_that_is_missing_is_named_at_once(root):
    with pytest.raises(RunnerError) as failure, toolbox(root, skills=["triage", "a", "b"], mcpServers=["c"]):
        pass
    assert [line.split("'")[1] for line in str(failure.value).splitlines()] == ["a", "b", "c"]
