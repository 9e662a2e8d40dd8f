"""Writes eval cases, and runs them against scripted models."""

import json
import random
import re
import threading
from itertools import repeat

import yaml

from tests.support.messages_api import MessagesApi, finish, say, use

REPORT = "reports/x/today.md"
TOTAL = {"files": {REPORT: "TOTAL"}}


def add_case(repo, name, routine="x", **fields):
    return repo.write(f"evals/{routine}/{name}.yaml", yaml.safe_dump(fields, sort_keys=False))


def opening(body):
    return json.dumps(body["messages"][0])


def writes(content, path=REPORT):
    """One reply that writes a file and finishes."""
    return use("Write", file_path=path, content=content) + finish()


def steps(*replies):
    """Answers each conversation with these replies in turn, however many go side by side."""

    def answer(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        return replies[turn] if turn < len(replies) else finish()

    return answer


def model(answer, **options):
    """A model that answers every request with this function of its body."""
    return MessagesApi(repeat(answer), **options)


def conditions(*met):
    judged = [{"number": n, "met": each, "reason": "It says so."} for n, each in enumerate(met, start=1)]
    return say(json.dumps({"verdict": "done", "conditions": judged}))


def run_eval(repo, api, *args, name="x", expect=0, env=None):
    """Return the eval's JSON."""
    done = repo.routine("eval", name, "--json", *args, env=api.env | (env or {}), expect=expect)
    assert not api.refusals
    return json.loads(done.stdout)


def reasons(result):
    """Why each case's first run failed."""
    return {case["name"]: case["trials"][0]["reasons"] for case in result["cases"]}


def at_stated_rate(seed):
    """Passes as often as the instruction's `rate 0.9` says. Each version and case has its own draws."""
    draws = {}
    lock = threading.Lock()

    def answer(body):
        version, rate, case = re.search(r"Version (\w+), rate ([\d.]+\d).*case-(\d+)", opening(body)).groups()
        with lock:
            draw = draws.setdefault((version, case), random.Random(f"{seed} {version} {case}")).random()
        return writes("TOTAL" if draw < float(rate) else "A poem")

    return answer


def add_versions(repo, base_rate, rate, cases=10):
    """Commit a routine that passes at `base_rate`, and leave an edit of it that passes at `rate`."""
    repo.configure(compliance=False)
    repo.add_routine("x", f"Version base, rate {base_rate}", tools=["Write"])
    for number in range(cases):
        add_case(repo, f"case-{number}", text=f"case-{number}", expect=TOTAL)
    repo.push()
    repo.add_routine("x", f"Version edit, rate {rate}", tools=["Write"])
