from tests.support.killed_chain import run_chain


def test_each_link_of_a_chain_with_a_matrix_runs_once_under_kills_and_races(origin):
    report = run_chain(origin, seed=1, rounds=2, kills=2, lease_seconds=10)
    assert report.faults == []
    assert report.runs == {
        "collect completed": 2,
        "review completed": 19,
        "review failed": 1,
        "letter completed": 2,
        "summary completed": 1,
    }
    assert report.killed == 2
