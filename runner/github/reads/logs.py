"""Reads a workflow run: its jobs, and what its failed steps printed."""

from collections.abc import Mapping
from typing import Any

from runner.clock import Deadline
from runner.github.reads.compact import line, pick, section
from runner.github.reads.log_excerpt import excerpt, plain_log
from runner.github.reads.reader import ReadRefused, RepositoryReader
from runner.network import http
from runner.network.failure import ServiceError

_MAX_EXCERPTS = 5
_EXCERPT_CHARACTERS = 16_000  # The failed jobs share these.
_DOWNLOAD_SECONDS = 120
_TAIL_BYTES = 12 * 2**20  # This is under the limit on the size of a reply.
_FAILED = ("failure", "timed_out", "cancelled")  # The first says most about the cause.
_RUN = ("name", "display_title", "path", "event", "status", "conclusion", "head_branch", "head_sha")


def read_logs(reader: RepositoryReader, run_id: int, job_id: int | None = None) -> str:
    """With `job_id`, return that job's whole log."""
    if job_id:
        return _job_log(reader, job_id)
    run = reader.json(f"/actions/runs/{run_id}")
    jobs = reader.every(f"/actions/runs/{run_id}/jobs", "jobs")
    failed = [job for conclusion in _FAILED for job in jobs if job["conclusion"] == conclusion]
    pulls = [pull["number"] for pull in run["pull_requests"] or ()]
    lines = [line({"run_id": run_id, **pick(run, *_RUN, "run_attempt"), "pull_requests": pulls})]
    shown = failed[:_MAX_EXCERPTS]
    for job in shown:
        lines.append(f"=== {line(_summary(job))}")
        try:
            lines.append(excerpt(_job_log(reader, job["id"]), _EXCERPT_CHARACTERS // len(shown)))
        except ServiceError as error:
            if error.status not in (404, 410):
                raise
            lines.append("[GitHub has no log of this job: it has expired, or the job never started]")
    others = failed[_MAX_EXCERPTS:] + [job for job in jobs if job["conclusion"] not in _FAILED]
    return "\n".join([*lines, *section("Other jobs", map(_summary, others))])


def _summary(job: Mapping[str, Any]) -> dict[str, Any]:
    steps = [step["name"] for step in job.get("steps", ()) if step["conclusion"] in _FAILED]
    state = job["conclusion"] or job["status"]
    return {"job_id": job["id"], "name": job["name"], "state": state, "failed_steps": steps}


def download_redirected(reader: RepositoryReader, path: str) -> bytes:
    """Return the file to which GitHub redirects a path in the repository."""
    return _download(_address_of(reader, path), Deadline(_DOWNLOAD_SECONDS, reader.deadline), {}).body


def _address_of(reader: RepositoryReader, path: str) -> str:
    """The address is on another host and carries its own signature, so it must not be sent the token."""
    reply = reader.request(reader.in_repository(path), {})
    if reply.status != 302:  # A repository that has moved answers 301.
        raise ReadRefused(f"GitHub answered {reply.status}, and gave no address for the download.")
    return reply.headers.get("location", "")


def _job_log(reader: RepositoryReader, job_id: int) -> str:
    address = _address_of(reader, f"/actions/jobs/{job_id}/logs")
    deadline = Deadline(_DOWNLOAD_SECONDS, reader.deadline)
    log = _download(address, deadline, {})
    size = int(log.headers.get("content-length", 0))
    if len(log.body) >= size:
        return reader.mask(plain_log(log.body))
    # The reply was cut at its size limit or broke off, and a failure is at the end.
    start = max(0, size - _TAIL_BYTES)
    log = _download(address, deadline, {"Range": f"bytes={start}-"})
    if len(log.body) != size - start:
        raise ReadRefused("The log did not download completely. Try again.")
    if not start:
        return reader.mask(plain_log(log.body))
    whole_lines = log.body.partition(b"\n")[2]
    return f"[the log's first {start:,} bytes cannot be shown]\n{reader.mask(plain_log(whole_lines))}"


def _download(address: str, deadline: Deadline, headers: Mapping[str, str]) -> http.HttpResponse:
    """Without compression, Content-Length shows whether the whole log has come."""
    reply = http.request(
        "GET", address, headers={"Accept-Encoding": "identity", **headers}, deadline=deadline
    )
    if not reply.ok:
        raise reply.error("it cannot be downloaded")
    return reply
