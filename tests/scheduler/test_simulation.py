from tests.support.simulation import Scenario, World


def test_failing_machines_lose_no_fire_double_none_and_pass_no_budget(origin):
    scenario = Scenario(seed=3, routines=8, start="2026-10-29T00:10:00Z", days=5, daily_usd=1.0, mishaps=0.2)
    found = World(origin, scenario).run()
    assert found.violations == []
    # The seed must keep reaching the hard cases.
    assert {"resumed", "fenced", "reply lost", "killed in a request", "checkpoint"} <= set(found.events)
    assert found.events["batched turns"] and found.events["ladders climbed"]
    assert {"completed", "idle", "missed", "rejected"} <= set(found.outcomes)
