import pytest

from tests.support.chat_services import Discord, Slack


@pytest.fixture
def slack():
    with Slack() as service:
        yield service


@pytest.fixture
def discord():
    with Discord() as service:
        yield service
