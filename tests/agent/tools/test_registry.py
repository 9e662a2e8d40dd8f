"""The table of tools and the modules that build them must agree."""

import pkgutil
from importlib import import_module
from typing import get_type_hints
from unittest.mock import MagicMock

import pytest

from runner.agent import tools
from runner.agent.tools.context import ToolContext
from runner.agent.tools.session_context import SessionToolContext
from runner.manage.tool import Routines
from runner.routine.schemas import routine_schema
from runner.routine.tool_table import ALIASES, LEFT_OUT, TOOLS


def module(name):
    return import_module(f"{tools.__name__}.{name}")


def test_the_modules_that_build_a_tool_are_those_in_the_table():
    names = [found.name for found in pkgutil.iter_modules(tools.__path__)]
    builders = [name for name in names if hasattr(module(name), "build")]
    # The `github` field grants its tool, so `tools` cannot name it.
    assert sorted(builders) == sorted(["github", *(row.module for row in TOOLS)])


@pytest.mark.parametrize("row", TOOLS, ids=lambda row: row.name)
def test_a_module_builds_the_tool_that_its_row_describes(row):
    build = module(row.module).build
    assert get_type_hints(build)["context"] is (SessionToolContext if row.needs_session else ToolContext)
    context = MagicMock()
    context.make_routines_tool = lambda: Routines(MagicMock(), MagicMock(), MagicMock()).tool()
    tool = build(context)
    assert tool.name == row.name
    assert not (tool.read_only and (row.writes_files or row.runs_shell or row.opens_pull_requests))


def test_the_schema_takes_each_name_once():
    names = [*(row.name for row in TOOLS), *ALIASES, *LEFT_OUT]
    assert len(set(names)) == len(names)
    assert routine_schema()["properties"]["tools"]["items"]["anyOf"][0]["enum"] == names
    assert set(ALIASES.values()) <= {row.name for row in TOOLS}
