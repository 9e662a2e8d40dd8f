import re
from pathlib import Path

import pytest

from runner.routine.schemas import config_schema, routine_schema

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


@pytest.mark.parametrize(
    ("page", "schema"), [("routines.md", routine_schema()), ("config.md", config_schema())]
)
def test_the_manual_names_every_field(page, schema):
    named = set(re.findall(r"`([\w$]+)[`.]", (DOCS / page).read_text()))
    assert set(schema["properties"]) - named == set()
