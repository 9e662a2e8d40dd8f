"""The `upload_file` write, which gives a file an address that the run's other writes can show.

The file goes to a branch that shares no history with the code. Its name there is the hash of its bytes, so
the address is known before the upload, and a repeat adds nothing.
"""

import base64
import hashlib
import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from runner.github.access import NotGranted
from runner.github.writes.action import TEXT, WriteAction, WriteJob, WriteRefused, WriteRequest
from runner.network.failure import ServiceError
from runner.own_post_marks import PUSH_TRAILER, UPLOAD_BRANCHES

# The files wait in a state document, which is written again at each step of the outbox.
MAX_UPLOAD_BYTES = 10 << 20
_IMAGES = ("*.png", "*.jpg", "*.jpeg", "*.gif", "*.webp")
_ENDING = re.compile(r"\.[a-z0-9]{1,10}")


def _check(request: WriteRequest) -> dict[str, Any]:
    assert request.read_file
    path, content = request.read_file(request.arguments["path"], MAX_UPLOAD_BYTES + 1)
    grant = replace(request.grant, allowed=request.grant.allowed or _IMAGES)
    if not grant.allows(path):
        raise NotGranted(f"Only these may be uploaded: {', '.join(grant.allowed or ())}.")
    used = sum(fields["bytes"] for fields in request.earlier_fields("upload_file"))
    if not 0 < len(content) <= MAX_UPLOAD_BYTES - used:
        raise WriteRefused(
            f"A file must not be empty, and a run uploads at most {MAX_UPLOAD_BYTES >> 20} MB."
        )
    ending = PurePosixPath(path).suffix.lower()
    name = hashlib.sha256(content).hexdigest() + (ending if _ENDING.fullmatch(ending) else "")
    branch = f"{UPLOAD_BRANCHES}{request.run.routine.replace('/', '--')}"
    return {
        "path": path,
        "bytes": len(content),
        "branch": branch,
        "name": name,
        "url": f"{request.run.web_url}/{request.github.repository}/blob/{branch}/{name}?raw=true",
        "base64": base64.b64encode(content).decode(),
    }


def _apply(job: WriteJob) -> str:
    github = job.github
    branch = job.fields["branch"]
    ref = github.get_if_present(f"/git/ref/heads/{quote(branch)}")
    tip = ref and ref["object"]["sha"]
    if tip and github.get_if_present(f"/contents/{job.fields['name']}", ref=tip):
        return str(job.fields["url"])
    blob = github.call("POST", "/git/blobs", {"content": job.fields["base64"], "encoding": "base64"})
    entry = {"path": job.fields["name"], "mode": "100644", "type": "blob", "sha": blob["sha"]}
    base = {"base_tree": github.call("GET", f"/git/commits/{tip}")["tree"]["sha"]} if tip else {}
    tree = github.call("POST", "/git/trees", {**base, "tree": [entry]})
    message = f"Add a file\n\n{PUSH_TRAILER}: {job.authorship.marker.run_id}"
    commit = github.call(
        "POST", "/git/commits", {"message": message, "tree": tree["sha"], "parents": [tip] if tip else []}
    )
    try:
        if tip:
            github.call("PATCH", f"/git/refs/heads/{quote(branch)}", {"sha": commit["sha"], "force": False})
        else:
            github.call("POST", "/git/refs", {"ref": f"refs/heads/{branch}", "sha": commit["sha"]})
    except ServiceError as error:
        if error.status in (409, 422) and github.get_if_present(f"/git/ref/heads/{quote(branch)}") != ref:
            raise ServiceError(f"another run moved the branch {branch}", "temporary") from error
        raise
    return str(job.fields["url"])


ACTIONS = {
    "upload_file": WriteAction(
        "a file of the checkout; gives a URL for your texts", {"path": TEXT}, {}, _check, _apply
    )
}
