"""The manual's tables of fields say what the schemas say."""

import pytest

from scripts.field_tables import DOCS, PAGES, TableError, with_tables

PAGE = "Before.\n\n<!-- routine fields: size -->\nAn old table.\n<!-- end of fields -->\n\nAfter.\n"


def rows_of(field):
    page = with_tables(PAGE, {"properties": {"size": field}})
    assert page.startswith("Before.\n")
    assert page.endswith("\nAfter.\n")
    assert "An old table" not in page
    return [line for line in page.splitlines() if line.startswith("| `")]


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_up_to_date(name):
    page = (DOCS / name).read_text()
    assert page == with_tables(page, PAGES[name]), "run .venv/bin/python -m scripts.field_tables"


@pytest.mark.parametrize(
    ("field", "row"),
    [
        ({"description": "How big.", "default": False}, "| `size` | `false` | How big. |"),
        ({"description": "How big.", "default": ["a", 1]}, "| `size` | `a, 1` | How big. |"),
        ({"description": "How big. Default: the file's."}, "| `size` | the file's | How big. |"),
        ({"description": "As in `a | b`."}, r"| `size` |  | As in `a \| b`. |"),
        ({"description": "How big.", "enum": ["s", "m"]}, "| `size` |  | How big. Choices: `s`, `m`. |"),
        ({"description": "Is `s` or `m`.", "enum": ["s", "m"]}, "| `size` |  | Is `s` or `m`. |"),
        (
            {"description": "How big a run is.", "x-links": {"big": "runs.md", "run": "a.md#b"}},
            "| `size` |  | How [big](runs.md) a [run](a.md#b) is. |",
        ),
    ],
)
def test_a_row_has_the_default_the_choices_and_the_links(field, row):
    assert rows_of(field) == [row]


@pytest.mark.parametrize(
    ("holder", "path"), [(None, "size.x"), ("items", "size[].x"), ("additionalProperties", "size.NAME.x")]
)
def test_nested_keys_follow_their_parent(holder, path):
    nested = {"properties": {"x": {"description": "Wide."}}, "required": ["x"]}
    field = {"description": "How big."} | ({holder: nested} if holder else nested)
    assert rows_of(field) == ["| `size` |  | How big. |", f"| `{path}` | required | Wide. |"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"size": {"description": "Big."}, "shape": {"description": "Round."}}, "shape is in 0 markers"),
        ({}, "a marker names size, which the schema lacks"),
        ({"size": {"description": "Big.", "x-links": {"small": "runs.md"}}}, 'must have "small"'),
    ],
)
def test_a_page_or_a_link_that_does_not_fit_the_schema_is_refused(fields, message):
    with pytest.raises(TableError, match=message):
        with_tables(PAGE, {"properties": fields})
