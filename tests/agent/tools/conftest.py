import pytest

from tests.support.toolbox import toolbox


@pytest.fixture
def root(tmp_path):
    (tmp_path / "checkout").mkdir()
    return tmp_path / "checkout"


@pytest.fixture
def call(root):
    with toolbox(root, tools="Read, Write, Edit, Glob, Grep, Bash") as calls:
        yield calls
