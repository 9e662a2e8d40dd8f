"""The manual's links lead somewhere, and it leaves out no command."""

import re
from pathlib import Path

import pytest

from runner.cli.main import SUMMARIES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "SECURITY.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


def test_every_command_is_listed():
    assert [name for name in SUMMARIES if f"`{name}`" not in (ROOT / "docs/commands.md").read_text()] == []


@pytest.mark.parametrize(
    "page", ["github", "approval", "triggers", "pull-requests", "proposals", "environment", "network"]
)
def test_each_example_of_a_routine_is_valid(repo, page):
    text = (ROOT / f"docs/{page}.md").read_text()
    examples = re.findall(r"```(yaml|markdown)\n(.*?)```", text, re.DOTALL)
    assert examples
    repo.write(".mcp.json", '{"mcpServers": {"mail": {"command": "mail"}}}')
    for number, (language, example) in enumerate(examples):
        budget = "" if "budget:" in example else "budget: {max_cost_usd: 1, max_runtime_minutes: 5}\n"
        whole = example if language == "markdown" else f"---\n{budget}{example}---\nDo the work.\n"
        repo.write(f"routines/example-{number}.md", whole)
    repo.routine("validate", expect=0)


def test_the_readmes_routine_is_valid(repo):
    repo.write(
        "routines/fix-tests.md", re.search(r"```markdown\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    )
    repo.routine("validate", "--strict", expect=0)
