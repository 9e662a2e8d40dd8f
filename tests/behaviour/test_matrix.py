from tests.support.machines import outcomes
from tests.support.repos import GREEN_COMMAND


def test_an_event_delivered_twice_fires_each_member_of_a_matrix_once(origin, repo, start_backend):
    save = 'mkdir -p out && echo "$ROUTINE_INPUT_CUSTOMER" > "out/$ROUTINE_INPUT_CUSTOMER.txt"'
    repo.add_routine(
        "job",
        matrix={"customer": ["acme", "globex"]},
        command=f"{save} && {GREEN_COMMAND}",
        expect="out/{{inputs.customer}}.txt",
    )
    repo.push()
    backend = start_backend()
    backend.deliver("job", "same")
    backend.deliver("job", "same")
    backend.wait_until_idle()
    for customer in ("acme", "globex"):
        assert outcomes(origin, f"job.{customer}") == [("same", "completed")]
        assert origin.read(f"out/{customer}.txt") == f"{customer}\n"
