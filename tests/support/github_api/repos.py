"""The endpoints for a repository itself: collaborators, labels, files, releases, checks and statuses."""

import base64
import gzip
import json
import subprocess

from tests.support.github_api import shapes
from tests.support.github_api.routes import Refusal, not_found, one, route


@route("GET", "")
def get_repository(call):
    return 200, shapes.repository(call.repo)


@route("GET", "/user", in_repository=False)
def get_user(call):
    if call.token.login.endswith("[bot]"):
        raise Refusal(403, "Resource not accessible by integration")
    return 200, shapes.user(call.token.login)


@route("GET", "/branches/{branch}", "contents")
def get_branch(call, branch):
    if not call.repo.has(f"refs/heads/{branch}"):
        raise not_found()
    return 200, {"name": branch, "protected": branch in call.repo.protected}


@route("GET", "/rules/branches/{branch}")
def get_branch_rules(call, branch):
    if call.repo.rules is None:
        raise Refusal(403, "Upgrade to GitHub Pro or make this repository public to enable this feature.")
    return 200, [{"type": kind, "ruleset_id": 1} for kind in call.repo.rules.get(branch, ())]


@route("GET", "/collaborators")
def list_collaborators(call):
    return 200, [shapes.user(login) | {"role_name": role} for login, role in call.repo.collaborators.items()]


@route("GET", "/collaborators/{username}/permission")
def get_permission(call, username):
    if not call.token.login:
        raise Refusal(401, "Requires authentication")
    role = call.repo.collaborators.get(username, "none" if call.repo.private else "read")
    permission = {"maintain": "write", "triage": "read"}.get(role, role)
    return 200, {"permission": permission, "role_name": role, "user": shapes.user(username)}


def _require_either(call):
    if not call.token.may(call.repo, "pull-requests"):
        call.require("issues")


@route("GET", "/labels")
def list_labels(call):
    _require_either(call)
    return 200, [shapes.label(name) for name in call.repo.labels]


@route("GET", "/labels/{name}")
def get_label(call, name):
    _require_either(call)
    for label in call.repo.labels:
        if label.lower() == name.lower():
            return 200, shapes.label(label)
    raise not_found()


@route("GET", "/assignees/{assignee}")
def check_assignee(call, assignee):
    _require_either(call)
    if assignee not in call.repo.collaborators:
        raise not_found()
    return 204, ""


@route("GET", "/contents/{path}", "contents")
def get_file(call, path):
    revision = call.query.get("ref", "main")
    if not call.repo.origin or not call.repo.has(f"{revision}:{path}"):
        raise not_found()
    origin = call.repo.origin
    data = subprocess.check_output(
        ["git", "cat-file", "-p", f"{revision}:{path}"], cwd=origin.path, env=origin.env
    )
    file = {"type": "file", "name": path.rpartition("/")[2], "path": path, "size": len(data)}
    return 200, file | {"encoding": "base64", "content": base64.encodebytes(data).decode()}


@route("POST", "/code-scanning/sarifs", "security-events")
def upload_sarif(call):
    if not call.repo.has(call.sent["commit_sha"]) or not call.repo.has(call.sent["ref"]):
        raise not_found()
    sarif = json.loads(gzip.decompress(base64.b64decode(call.sent["sarif"])))
    for run in sarif["runs"]:
        # GitHub's docs require these, although it accepts the upload before it looks.
        for rule in run["tool"]["driver"]["rules"]:
            assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
        assert all(result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"])
    call.repo.analyses.append(call.sent | {"sarif": sarif})
    return 202, {"id": "47177e22-5596-11eb-80a1-c1e54ef945c6"}


@route("GET", "/code-scanning/alerts", "security-events")
def list_code_scanning_alerts(call):
    return 200, []


@route("GET", "/dependabot/alerts", "vulnerability-alerts")
def list_dependabot_alerts(call):
    return 200, []


@route("GET", "/releases", "contents")
def list_releases(call):
    return 200, call.repo.releases[::-1]


def _commit(call, ref):
    if not call.repo.origin:
        return ref
    if not call.repo.has(ref):
        raise Refusal(422, f"No commit found for SHA: {ref}")
    return call.repo.origin.git("rev-parse", ref)


@route("GET", "/commits/{ref}/check-runs", "checks")
def list_check_runs(call, ref):
    sha = _commit(call, ref)
    found = [check for check in call.repo.check_runs if check["head_sha"] == sha]
    return 200, {"total_count": len(found), "check_runs": found}


@route("GET", "/check-runs/{check_run_id}", "checks")
def get_check_run(call, check_run_id):
    return 200, one(call.repo.check_runs, id=check_run_id)


@route("GET", "/commits/{ref}/status", "statuses")
def get_combined_status(call, ref):
    sha = _commit(call, ref)
    latest = list(
        {status["context"]: status for status in call.repo.statuses if status["sha"] == sha}.values()
    )
    states = {status["state"] for status in latest}
    state = "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending"
    combined = {"state": state, "sha": sha, "total_count": len(latest), "statuses": latest}
    return 200, combined | {"repository": shapes.repository(call.repo)}
