"""The troubleshooting page quotes messages that the program still has, and commands that still exist."""

import ast
import re
from pathlib import Path

import click

from runner.cli.main import routine

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")


def code_spans(markdown):
    return [text.strip() for _, text in re.findall(r"(`+)(?!`)(.+?)(?<!`)\1(?!`)", markdown)]


def strings_in(node):
    """Yield each string but the docstrings. As on the page, an f-string has … in place of each value."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from strings_in(child)


def test_each_quoted_message_is_in_the_source():
    first_cells = re.findall(r"^\| (.*?) \|", PAGE, re.MULTILINE)
    quoted = [message for cell in first_cells for message in code_spans(cell)]
    assert len(quoted) > 50
    modules = (ast.parse(path.read_bytes()) for path in (ROOT / "runner").rglob("*.py"))
    messages = "\n".join(text for module in modules for text in strings_in(module))
    assert [message for message in quoted if message not in messages] == []


def test_each_remedy_names_a_real_command_and_real_options():
    lines = [*code_spans(PAGE), *PAGE.splitlines()]
    remedies = [line.split() for line in lines if line.startswith("routine ")]
    assert len(remedies) > 20
    for _, name, *words in remedies:
        command = routine.get_command(click.Context(routine), name)
        assert command, name
        options = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, name
