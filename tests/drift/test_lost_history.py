from runner.drift import lost_history
from runner.occurrences.fire import Fire
from runner.occurrences.service import line_up
from runner.state.tallies import RUNS_REMEMBERED, read_tally
from tests.support.machines import Machine, Time


def test_a_tally_stays_small_and_never_forgets_a_missing_run(origin, repo):
    repo.add_routine("job", enabled=False)
    repo.push()
    machine = Machine(repo, Time())

    def skip(numbers):
        project = machine.project
        fires = [Fire("job", f"event-{number}", "event") for number in numbers]
        return [answer.run_id for answer in line_up(project, project.fleet.get("job"), fires)]

    lost = skip(range(2))
    origin.git("update-ref", "-d", *origin.refs("refs/routines/parked/"))
    for start in range(2, 202, 20):
        skip(range(start, start + 20))

    project = machine.project
    view = project.store.view()
    assert len(read_tally(view, "job").runs) < 2 * RUNS_REMEMBERED
    assert lost_history.missing_runs(
        project.store, project.ledger, view, project.ledger.reader(view.snapshot)
    ) == {"job": lost}
