from tests.support.backends import Processes
from tests.support.chains import add_step, followed, run_ids
from tests.support.stage import wait_for


def test_an_event_is_carried_through_a_matrix_to_the_routine_after_it(origin, repo, start_backend):
    add_step(repo, "job")
    add_step(repo, "each", after="job", matrix={"customer": ["x", "y"]})
    add_step(repo, "total", after="each")
    repo.push()
    backend = start_backend()
    backend.deliver("job", "event")
    backend.wait_until_idle()
    if isinstance(backend, Processes):  # Its receiver runs one event, and leaves the rest to a tick.
        repo.routine("tick", expect=0)
    wait_for(lambda: origin.lines("total"))
    assert followed(origin, "each.x") == followed(origin, "each.y") == [run_ids(origin, "job")]
    assert followed(origin, "total") == [run_ids(origin, "each.x") + run_ids(origin, "each.y")]
