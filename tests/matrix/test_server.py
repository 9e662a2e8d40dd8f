"""Events and fires for a matrix, through `routine serve`."""

from contextlib import closing

from runner.server.spool import Spool
from tests.support.repos import GREEN_COMMAND
from tests.support.server import ENV, FIREABLE, ROUTINE_ID, TOKEN, Server, connector
from tests.support.stage import wait_for

MATRIX = {"customer": ["acme", "globex"], "region": ["eu", "us"]}


def publish(repo, **fields):
    repo.configure(connectors={"hub": connector()})
    repo.add_routine("job", command=GREEN_COMMAND, trigger={"connector": "hub"}, **FIREABLE, **fields)
    repo.push()


def completed(origin):
    return sorted(line["routine"] for line in origin.lines() if line["outcome"] == "completed")


def test_an_event_that_waited_for_a_broken_file_fires_each_member_once(origin, repo):
    publish(repo, matrix={"customer": ["acme", "Acme"]})
    with Server(origin.clone(), None, "--poll", 0.2) as server, closing(Spool(server.spool_path)) as spool:
        server.hook({"n": 1})
        wait_for(lambda: spool.held_counts() == {"job": 1})
        publish(repo, matrix={"customer": ["acme", "globex"]})
        wait_for(lambda: not spool.held_counts())
        server.wait_until_idle()
        [event] = server.events()
    assert completed(origin) == [job["routine"] for job in event["jobs"]] == ["job.acme", "job.globex"]


def test_a_fire_is_for_the_members_that_its_inputs_choose(origin, repo):
    publish(repo, matrix=MATRIX, trust_spec_parsing=True)
    with Server(origin.clone(), None, "--poll", 0.2) as server:

        def fire(**body):
            headers = {"Authorization": f"Bearer {TOKEN}"}
            return server.post(f"/v1/claude_code/routines/{ROUTINE_ID}/fire", json=body, headers=headers)

        assert "no member with that region" in fire(inputs={"region": "asia"}).text
        signing = {"BRIDGE_HMAC_SECRET": "a-signing-" + "secret-of-some-length"}
        spec = repo.routine(
            "sign", "--issuer", "me", stdin='{"scope": {"intent": "Count"}}', env=signing, expect=0
        ).stdout
        refused = fire(text=spec)
        assert refused.status_code == 400 and "good for one run, and this would start 4" in refused.text

        repo.routine("pause", "job.acme.eu", expect=0)
        assert fire(inputs={"customer": "acme", "region": "eu"}).status_code == 400
        assert fire(inputs={"region": "eu"}).status_code == 200
        repo.routine("fire", "job.acme.us", "--url", server.url, env=ENV, expect=0)
        server.wait_until_idle()
    assert completed(origin) == ["job.acme.us", "job.globex.eu"]
    assert "knows no matrix" in repo.routine("fire", "job", env=ENV, expect=2).stderr
