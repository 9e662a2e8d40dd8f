import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_manuals_examples_are_valid(folder):
    (config,) = examples("config.md", "json")
    folder.write("routines.config.json", config)
    for number, text in enumerate(examples("routines.md", "markdown")):
        folder.write(f"routines/example-{number}.md", text)
    assert folder.problems() == []
    assert len(folder.fleet().routines) == 2
