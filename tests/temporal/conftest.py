from contextlib import ExitStack

import pytest

from tests.support.stage import Stage
from tests.support.temporal import Cluster, DevServer


@pytest.fixture(scope="module")
def temporal():
    with DevServer() as server:
        yield server


@pytest.fixture
def start_cluster(temporal, origin):
    """Call it once the routines are pushed."""
    with ExitStack() as stack:
        yield lambda env=None: stack.enter_context(Cluster(temporal, origin, env))


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path / "stage") as made:
        yield made
