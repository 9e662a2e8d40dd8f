import os
import shutil

import pytest
from hypothesis import settings

from tests.support.repos import BIN, Origin

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program, path=f"{BIN}{os.pathsep}{os.environ['PATH']}"):
                (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path)


@pytest.fixture
def repo(origin):
    return origin.first_clone


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nNo test may be skipped under CI.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
