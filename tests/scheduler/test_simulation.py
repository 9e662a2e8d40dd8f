from tests.support.simulation import Scenario, World


def test_failing_machines_lose_no_fire_double_none_and_pass_no_budget(origin):
    scenario = Scenario(
        seed=1, routines=10, start="2026-10-29T00:10:00Z", days=6, daily_usd=1.3, mishaps=0.25, dropped=0.8
    )
    found = World(origin, scenario).run()
    assert found.violations == []
    # The seed must keep reaching the hard cases.
    assert {"resumed", "fenced", "reply lost", "killed in a request", "checkpoint"} <= set(found.events)
    assert found.events["batched turns"] and found.events["ladders climbed"]
    assert {"completed", "idle", "missed", "rejected"} <= set(found.outcomes)
