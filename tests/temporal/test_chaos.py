import pytest

from tests.support.chaos import run_chaos

pytestmark = pytest.mark.needs("temporal")


def test_each_event_ends_in_the_ledger_once_through_kills_and_an_outage(temporal, origin):
    after = run_chaos(temporal, origin, events=18, routines=2, kills=2, outage_seconds=15, lease_seconds=20)
    assert after.faults == []
    assert len(after.lines) == 18
    # A script begins again only for an attempt that its line owns up to.
    assert all(after.starts[line["occurrence"]] <= line["attempt"] for line in after.lines)
    assert {line["status"] for line in after.lines} == {"green"}
