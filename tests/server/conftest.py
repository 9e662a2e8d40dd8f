import pytest

from tests.support.stage import Stage


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path / "stage") as made:
        yield made
