"""The endpoints for workflow runs, their jobs and logs, and dispatches."""

import io
import zipfile

from tests.support.github_api import shapes
from tests.support.github_api.routes import Refusal, not_found, one, route


@route("GET", "/actions/runs", "actions")
def list_runs(call):
    found = [
        shapes.run(call.repo, run)
        for run in reversed(call.repo.runs)
        if call.query.get("branch") in (None, run["head_branch"])
        and call.query.get("head_sha") in (None, run["head_sha"])
        and call.query.get("status") in (None, run["status"], run["conclusion"])
    ]
    return 200, {"total_count": len(found), "workflow_runs": found}


@route("GET", "/actions/runs/{run_id}", "actions")
def get_run(call, run_id):
    return 200, shapes.run(call.repo, one(call.repo.runs, id=run_id))


@route("GET", "/actions/runs/{run_id}/jobs", "actions")
def list_jobs(call, run_id):
    jobs = one(call.repo.runs, id=run_id)["jobs"]
    return 200, {"total_count": len(jobs), "jobs": jobs}


@route("GET", "/actions/jobs/{job_id}", "actions")
def get_job(call, job_id):
    return 200, one([job for run in call.repo.runs for job in run["jobs"]], id=job_id)


@route("GET", "/actions/jobs/{job_id}/logs", "actions")
def get_job_log(call, job_id):
    """A test makes a log expire by setting it to None."""
    _, job = get_job(call, job_id)
    if job["log"] is None:
        raise Refusal(410, "Gone")
    return 302, "", {"Location": call.api.stored_at(f"/logs/{job_id}.txt", job["log"])}


def _artifacts(run):
    """A test gives a run `artifacts`, which maps each name to its files' paths and contents."""
    for index, (name, files) in enumerate(run.get("artifacts", {}).items()):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, content in files.items():
                archive.writestr(path, content)
        facts = {
            "id": run["id"] * 100 + index,
            "name": name,
            "size_in_bytes": packed.tell(),
            "expired": False,
        }
        yield facts, packed.getvalue()


@route("GET", "/actions/runs/{run_id}/artifacts", "actions")
def list_artifacts(call, run_id):
    found = [facts for facts, _ in _artifacts(one(call.repo.runs, id=run_id))]
    return 200, {"total_count": len(found), "artifacts": found}


@route("GET", "/actions/artifacts/{artifact_id}/{archive_format}", "actions")
def download_artifact(call, artifact_id, archive_format):
    for facts, packed in _artifacts(one(call.repo.runs, id=int(artifact_id) // 100)):
        if facts["id"] == int(artifact_id):
            return 302, "", {"Location": call.api.stored_at(f"/artifacts/{artifact_id}.zip", packed)}
    raise not_found()


@route("GET", "/actions/workflows/{workflow_id}", "actions")
def get_workflow(call, workflow_id):
    path = f".github/workflows/{workflow_id}"
    if not call.repo.has(f"HEAD:{path}"):
        raise not_found()
    return 200, {"name": workflow_id, "path": path, "state": "active"}


@route("POST", "/actions/workflows/{workflow_id}/dispatches", "actions")
def dispatch(call, workflow_id):
    repo = call.repo
    ref = call.sent["ref"]
    path = f".github/workflows/{workflow_id}"
    if not repo.has(f"HEAD:{path}"):
        raise not_found()
    if not ref or not repo.has(ref):
        raise Refusal(422, f"No ref found for: {ref}")
    if repo.origin and "workflow_dispatch" not in repo.origin.read(path, ref):
        raise Refusal(422, "Workflow does not have 'workflow_dispatch' trigger")
    repo.dispatches.append({"workflow": workflow_id, "ref": ref, "inputs": call.sent.get("inputs", {})})
    return 204, ""
