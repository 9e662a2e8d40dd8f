"""The records of one repository, which tests set up and read, and which the endpoints change."""

import time
from itertools import count

from tests.support.github_api import diffs

BOT = "github-actions[bot]"
_ids = count(1_000_001)


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def record(kind, user=BOT, **fields):
    number = next(_ids)
    author = {"login": user, "type": "Bot" if user.endswith("[bot]") else "User"}
    times = {"created_at": now(), "updated_at": now()}
    return {"id": number, "node_id": f"{kind}_kwDO{number}", "user": author, **times, **fields}


class Comment(str):
    """A comment's body. `fields` has its id, user, times and reactions."""

    def __new__(cls, body, fields):
        comment = super().__new__(cls, body)
        comment.fields = fields
        return comment


class failed(str):
    """The output of a step that failed."""


class Repository:
    """With `origin`, branches and workflow files must exist in that bare repository."""

    def __init__(self, name, origin=None, private=True):
        self.name = name
        self.id = next(_ids)
        self.origin = origin
        self.private = private
        self.collaborators = {}  # Login to role: admin, maintain, write, triage or read.
        self.protected = set()  # These branches have protection of their own.
        self.rules = {}  # The types of each branch's rules. None stands for a plan without rulesets.
        self.labels = ["bug", "documentation", "duplicate", "enhancement", "question"]
        # By number, with the pull requests. "labels", "assignees", "reactions" and "comments" hold strings.
        self.issues = {}
        self.deleted = set()
        self.pulls = []  # Each also has "head", "base", "reviewers", "reviews" and "review_comments".
        self.check_runs = []
        self.statuses = []
        self.runs = []  # Each has "jobs", and each job has "log".
        self.dispatches = []  # {workflow, ref, inputs}
        self.discussions = {}  # By number.
        self.categories = ["Announcements", "General", "Ideas", "Q&A"]
        self.releases = []
        self.issue_types = ["Bug", "Feature", "Task"]
        self.analyses = []  # Each is a code scanning upload, with its SARIF decoded.
        self._numbers = count(1)

    def add_issue(self, title, body="", labels=(), user_type="Bot", user=None, **fields):
        number = next(self._numbers)
        issue = record("I", user or (BOT if user_type == "Bot" else "visitor"), number=number, title=title)
        issue |= {"body": body, "state": "open", "state_reason": None, "closed_at": None}
        issue |= {"labels": [], "assignees": [], "reactions": [], "comments": [], "history": []}
        issue["html_url"] = f"https://github.com/{self.name}/issues/{number}"
        self.add_labels(issue, labels)
        self.issues[number] = issue | fields
        return self.issues[number]

    def add_labels(self, item, names):
        """As on GitHub, letter case does not matter, and a label that does not exist is made."""
        for name in names:
            known = next((label for label in self.labels if label.lower() == name.lower()), name)
            for labels in (self.labels, item["labels"]):
                if known not in labels:
                    labels.append(known)

    def add_to_history(self, item, event, user, **fields):
        made = record("E", user, event=event, **fields)
        item["history"].append(made | {"actor": made["user"]})

    def add_comment(self, item, body, user="visitor", **fields):
        item["comments"].append(Comment(body, record("IC", user, reactions=[], **fields)))
        item["updated_at"] = item["comments"][-1].fields["updated_at"]
        return item["comments"][-1]

    def set_state(self, item, state, reason=None, user="maintainer"):
        """Close or reopen an issue or a pull request."""
        self.refresh_pulls()
        closed = state == "closed"
        item["state"] = state
        item["state_reason"] = reason or ("completed" if closed else "reopened")
        item["closed_at"] = now() if closed else None
        self.add_to_history(item, "closed" if closed else "reopened", user)
        item["closed_by"] = record("U", user)["user"] if closed else None
        item["updated_at"] = now()

    def add_pull(self, head, title="A change", body="", *, base="main", fork=None, user="visitor", **fields):
        """Open a pull request from a branch of `origin`.

        With `fork="sam/ops"` the branch moves there, so that `origin` has only refs/pull/N/head. Push to that
        ref to add commits to the fork.
        """
        pull = self.add_issue(title, body, user=user, **({"draft": False, "merged_at": None} | fields))
        source = fork or self.name
        pull["html_url"] = f"https://github.com/{self.name}/pull/{pull['number']}"
        pull["head"] = {"ref": head, "label": f"{source.partition('/')[0]}:{head}", "repo": source}
        pull["base"] = {"ref": base, "label": f"{self.name.partition('/')[0]}:{base}", "repo": self.name}
        pull["head"]["sha"] = f"{pull['id']:040}"
        pull["base"]["sha"] = f"{self.id:040}"
        pull |= {"reviewers": [], "team_reviewers": [], "reviews": [], "review_comments": []}
        self.pulls.append(pull)
        if self.origin and fork:
            self.origin.git("update-ref", _head_ref(pull), f"refs/heads/{head}")
            self.origin.git("update-ref", "-d", f"refs/heads/{head}")
        self.refresh_pulls()
        return pull

    def refresh_pulls(self):
        """Follow pushes, as GitHub does at once. The stand-in does so whenever it is asked about a pull."""
        open_pulls = [pull for pull in self.pulls if pull["state"] == "open"]
        if not self.origin or not open_pulls:
            return
        listed = self.origin.git("for-each-ref", "--format=%(refname) %(objectname)")
        tips = dict(line.split() for line in listed.splitlines())
        for pull in open_pulls:
            is_fork = pull["head"]["repo"] != self.name
            tip = tips.get(_head_ref(pull) if is_fork else f"refs/heads/{pull['head']['ref']}")
            if not tip:  # Deleting the branch closes its pull request.
                pull |= {"state": "closed", "closed_at": now()}
                continue
            pull["head"]["sha"] = tip
            pull["base"]["sha"] = tips[f"refs/heads/{pull['base']['ref']}"]
            if tips.get(_head_ref(pull)) != tip:
                self.origin.git("update-ref", _head_ref(pull), tip)

    def merge(self, pull):
        """Merge a pull request, as a person would."""
        self.set_state(pull, "closed")
        base, head = pull["base"]["sha"], pull["head"]["sha"]
        tree = self.origin.git("merge-tree", "--write-tree", base, head)
        commit = self.origin.git("commit-tree", "-p", base, "-p", head, "-m", "Merge a pull request", tree)
        self.origin.git("update-ref", f"refs/heads/{pull['base']['ref']}", commit)
        pull |= {"merged_at": now(), "merge_commit_sha": commit}

    def add_review(self, pull, body="", state="COMMENTED", comments=(), user="reviewer", **fields):
        """Each of `comments` has path, line and body."""
        self.refresh_pulls()
        review = record(
            "PRR", user, body=body, state=state, submitted_at=now(), commit_id=pull["head"]["sha"]
        )
        review |= fields
        pull["reviews"].append(review)
        for comment in comments:
            made = record("PRRC", user, side="RIGHT", reactions=[], resolved=False) | comment
            made |= {"pull_request_review_id": review["id"], "commit_id": review["commit_id"]}
            made.setdefault("diff_hunk", diffs.hunk_to(self.origin, pull, made) or "")
            pull["review_comments"].append(made)
        return review

    def add_reply(self, pull, comment, body, user="reviewer"):
        """Reply to a review comment. GitHub gives each reply an empty review of its own."""
        place = {name: comment[name] for name in ("path", "line", "side", "diff_hunk")}
        first = comment.get("in_reply_to_id", comment["id"])
        self.add_review(pull, comments=[place | {"body": body, "in_reply_to_id": first}], user=user)
        return pull["review_comments"][-1]

    def add_check_run(self, sha, name, conclusion="success", **fields):
        status = "completed" if conclusion else "in_progress"
        check = record("CR", head_sha=sha, name=name, status=status, conclusion=conclusion)
        self.check_runs.append(check | fields)
        return self.check_runs[-1]

    def add_status(self, sha, context, state="success", description=None):
        self.statuses.append(record("SC", sha=sha, context=context, state=state, description=description))

    def add_run(self, name="CI", jobs=None, *, branch="main", sha=None, **fields):
        """Add a finished workflow run. `jobs` maps each job's name to its steps' names and their output."""
        sha = sha or (self.origin.git("rev-parse", branch) if self.origin else "0" * 40)
        run = record("WFR", name=name, display_title=name, head_branch=branch, head_sha=sha, event="push")
        run |= {"path": f".github/workflows/{name.lower()}.yml", "run_number": len(self.runs) + 1}
        run["html_url"] = f"https://github.com/{self.name}/actions/runs/{run['id']}"
        run["jobs"] = [self._add_job(run, job, steps) for job, steps in (jobs or {}).items()]
        run |= {"status": "completed", "conclusion": _conclusion(run["jobs"]), "run_attempt": 1}
        self.runs.append(run | fields)
        return self.runs[-1]

    def _add_job(self, run, name, outputs):
        steps = []
        lines = []
        for number, (step, output) in enumerate(outputs.items(), 1):
            moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1_700_000_000 + 10 * number))
            conclusion = "failure" if isinstance(output, failed) else "success"
            steps.append({"name": step, "number": number, "status": "completed", "conclusion": conclusion})
            steps[-1] |= {"started_at": f"{moment}Z", "completed_at": f"{moment}Z"}
            printed = [f"##[group]Run {step}", "shell: /usr/bin/bash -e {0}", "##[endgroup]"]
            printed += output.removesuffix("\n").split("\n")
            if conclusion == "failure":
                printed.append("##[error]Process completed with exit code 1.")
            lines += [f"{moment}.{index:07}Z {line}\n" for index, line in enumerate(printed)]
        # A job is a check run too, with the same id.
        job = self.add_check_run(run["head_sha"], name, _conclusion(steps), steps=steps, run_id=run["id"])
        job["html_url"] = job["details_url"] = f"{run['html_url']}/job/{job['id']}"
        job["log"] = "\ufeff" + "".join(lines)
        return job

    def add_discussion(self, title, body="", category="General", user="visitor"):
        number = next(self._numbers)
        discussion = record("D", user, number=number, title=title, body=body, category=category)
        self.discussions[number] = discussion | {"state": "open", "state_reason": None, "comments": []}
        return self.discussions[number]

    def has(self, revision):
        return not self.origin or not self.origin.run("git", "cat-file", "-e", revision).returncode


def _head_ref(pull):
    return f"refs/pull/{pull['number']}/head"


def _conclusion(parts):
    return "failure" if any(part["conclusion"] == "failure" for part in parts) else "success"
