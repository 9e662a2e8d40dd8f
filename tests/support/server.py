"""A real `routine serve` on loopback, and a sender of webhooks and fires."""

import hmac
import json
import signal
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import httpx2

from runner.server.spool import Spool
from tests.support.stage import wait_for

SECRET = "the-connector-" + "secret-value"
TOKEN = "the-routine-" + "token-value"
ROUTINE_ID = "trig_01"
ENV = {"HOOK_SECRET": SECRET, "JOB_ID": ROUTINE_ID, "JOB_TOKEN": TOKEN}
FIREABLE = {"routine_id_env_key": "JOB_ID", "routine_token_env_key": "JOB_TOKEN"}


def connector(scheme="github", **more):
    return {"scheme": scheme, "secretEnv": "HOOK_SECRET", **more}


def github_headers(body, delivery="d-1", secret=SECRET):
    signature = hmac.digest(secret.encode(), body, "sha256").hex()
    return {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": delivery}


class Server:
    """Entering starts it and waits until it listens. It can be killed and started again."""

    def __init__(self, clone, env=None, *options):
        self.clone, self._options = clone, options
        self._env = {**clone.env, **ENV, **(env or {})}
        self._log = Path(tempfile.mkstemp(".log", dir=clone.path.parent)[1])
        self.spool_path = clone.path / ".git/routine-runner/spool.sqlite"
        self.http = httpx2.Client(timeout=120, trust_env=False, verify=False)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        assert "Traceback" not in self.log_text, self.log_text

    def start(self):
        earlier = len(self.logged("listening"))
        argv = ["routine", "serve", "--port", "0", *map(str, self._options)]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(argv, cwd=self.clone.path, env=self._env, stdout=log, stderr=log)
        wait_for(lambda: len(self.logged("listening")) > earlier or self.process.poll() is not None)
        assert self.process.poll() is None, self.log_text
        self.url = self.logged("listening")[-1]["url"]
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(200)

    @property
    def log_text(self):
        return self._log.read_text()

    def logged(self, event):
        lines = (json.loads(line) for line in self.log_text.split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if line["event"] == event]

    def get(self, path, **options):
        return self.http.get(self.url + path, **options)

    def post(self, path, **options):
        return self.http.post(self.url + path, **options)

    def hook(self, payload, name="hub", **signing):
        """A delivery signed as GitHub signs."""
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        return self.post(f"/hooks/{name}", content=body, headers=github_headers(body, **signing))

    def fire(self, text=None, *, key=None, token=TOKEN, routine_id=ROUTINE_ID):
        headers = {"Authorization": f"Bearer {token}"} | ({"Idempotency-Key": key} if key else {})
        body = None if text is None else {"text": text}
        return self.post(f"/v1/claude_code/routines/{routine_id}/fire", json=body, headers=headers)

    def wait_until_idle(self):
        with closing(Spool(self.spool_path)) as spool:

            def is_idle():
                assert self.process.poll() is None, self.log_text
                return not (spool.unrouted_counts() or spool.pending_counts())

            wait_for(is_idle)

    def events(self, *options):
        """As `routine events` lists them, but the oldest first."""
        return json.loads(self.clone.routine("events", "--json", *options, expect=0).stdout)["events"][::-1]
