"""The `expire` write closes an issue, a discussion or a pull request once its `close_after` has passed."""

from runner.github.write_table import EXPIRE
from runner.github.writes.action import WriteAction, WriteJob, refuse_runners_own
from runner.github.writes.discussions import close_discussion
from runner.own_post_marks import not_rejected_mark


def _apply(job: WriteJob) -> str:
    assert job.write.number
    github = job.github
    url = str(job.fields["url"])
    collection = url.split("/")[-2]
    if collection == "discussions":
        return close_discussion(github, job.write.number, "outdated")
    path = f"/pulls/{job.write.number}" if collection == "pull" else job.issue_path
    item = github.call("GET", path)
    # A person who has reopened it wants it open.
    events = github.pages(f"{job.issue_path}/events")
    if item["state"] != "open" or any(event["event"] == "reopened" for event in events):
        return url
    if collection == "pull":
        reason = f"Closed, as it was not merged within {job.fields['close_after']}."
        closing = {"body": f"{reason}\n{not_rejected_mark(item['head']['sha'])}\n\n{item['body'] or ''}"}
    else:
        closing = {"state_reason": "not_planned"}
    github.call("PATCH", path, {"state": "closed", **closing})
    return url


ACTIONS = {EXPIRE.name: WriteAction("", {}, {}, refuse_runners_own, _apply)}
