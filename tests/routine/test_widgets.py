import json

import pytest
from jsonschema import Draft7Validator

from runner.git.tree import WorkTree
from runner.routine.config import load_config
from runner.routine.parse import parse_routine
from runner.routine.scaffold import scaffold
from runner.routine.schemas import widgets_schema
from runner.routine.widgets import WIDGETS_PATH, read_widgets

STAT = {"type": "stat", "title": "Open", "value": "007"}


def file_of(*widgets):
    return json.dumps({"widgets": widgets}).replace("[{", "[\n{", 1).encode()


def test_the_seeded_routine_is_four_hourly_and_its_example_is_valid(tmp_path):
    tree = WorkTree(tmp_path)
    made = scaffold(tree, load_config(tree), "home-dashboard", "home-dashboard")
    routine = parse_routine(made.path, made.text.encode(), load_config(tree)).routine
    assert routine.timer.shortest_gap().total_seconds() == 4 * 3600
    assert (routine.overlap, routine.expect) == ("skip", (WIDGETS_PATH,))
    example = made.text.split("```json")[1].split("```")[0]
    Draft7Validator(widgets_schema()).validate(json.loads(example))
    kinds = widgets_schema()["properties"]["widgets"]["items"]["properties"]["type"]["enum"]
    assert [widget["type"] for widget in read_widgets(example.encode()).widgets] == kinds


def test_a_file_as_it_may_be_saved_reads_the_same():
    saved = b"\xef\xbb\xbf" + file_of(STAT | {"type": "Stat", "note": None}).replace(b"\n", b"\r\n")
    assert read_widgets(saved) == ([STAT], ())


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", ":1: the file must hold one JSON object"),
        (b'{"widgets": [\n}', ":2: not valid JSON"),
        (b"{}", 'needs "widgets"'),
        (b" " * 300_000, "over the limit of 256 KB"),
        (file_of({"type": "stat", "title": "Open"}), ":2: item 1 of widgets needs value"),
        (file_of(STAT | {"type": "pie"}), "must be one of stat, progress"),
        (file_of(STAT | {"titel": "x"}), "did you mean title?"),
        (file_of(STAT | {"link": "javascript:alert(1)"}), "starts with https://"),
        (file_of({"type": "progress", "title": "x", "done": 1, "total": 0}), "total must be above 0"),
        (file_of(*[STAT] * 13), "at most 12"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_gives_no_widgets_and_says_why(content, said):
    widgets, problems = read_widgets(content)
    assert not widgets and said in str(problems[0])
