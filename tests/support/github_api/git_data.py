"""The endpoints of the Git database, which work on the bare repository."""

import base64
import subprocess
import tempfile

from tests.support.github_api import diffs
from tests.support.github_api.routes import Refusal, not_found, route


def _git(call, *args, stdin=b"", env=None):
    origin = call.repo.origin
    env = origin.env | (env or {})
    done = subprocess.run(["git", *args], cwd=origin.path, env=env, input=stdin, capture_output=True)
    if done.returncode:
        raise Refusal(422, done.stderr.decode())
    return done.stdout.decode().strip()


def _store(call, content):
    return _git(call, "hash-object", "-w", "--stdin", stdin=content)


def _commit(call, sha):
    tree, _, message = _git(call, "log", "-1", "--format=%T %B", sha).partition(" ")
    url = f"https://github.com/{call.repo.name}/commit/{sha}"
    return {"sha": sha, "tree": {"sha": tree}, "message": message, "html_url": url}


@route("GET", "/git/ref/{ref}", "contents")
def get_ref(call, ref):
    if not call.repo.has(f"refs/{ref}"):
        raise not_found()
    sha = _git(call, "rev-parse", f"refs/{ref}")
    return 200, {"ref": f"refs/{ref}", "object": {"type": "commit", "sha": sha}}


@route("PATCH", "/git/refs/{ref}", "contents")
def update_ref(call, ref):
    if not call.repo.has(f"refs/{ref}"):
        raise Refusal(422, "Reference does not exist")
    tip = _git(call, "rev-parse", f"refs/{ref}")
    if not call.sent.get("force") and _git(call, "rev-list", f"{call.sent['sha']}..{tip}"):
        raise Refusal(422, "Update is not a fast forward")
    _git(call, "update-ref", f"refs/{ref}", call.sent["sha"], tip)
    return get_ref(call, ref)


@route("POST", "/git/refs", "contents")
def create_ref(call):
    if call.repo.has(call.sent["ref"]):
        raise Refusal(422, "Reference already exists")
    if call.repo.origin.run("git", "cat-file", "-e", call.sent["sha"]).returncode:
        raise Refusal(422, "Object does not exist")
    _git(call, "update-ref", call.sent["ref"], call.sent["sha"])
    return 201, get_ref(call, call.sent["ref"].removeprefix("refs/"))[1]


@route("POST", "/git/blobs", "contents")
def create_blob(call):
    content = call.sent["content"]
    is_base64 = call.sent.get("encoding") == "base64"
    return 201, {"sha": _store(call, base64.b64decode(content) if is_base64 else content.encode())}


@route("POST", "/git/trees", "contents")
def create_tree(call):
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        _git(call, "read-tree", call.sent.get("base_tree", "--empty"), env=env)
        rows = []
        for entry in call.sent["tree"]:
            if ("content" in entry) == ("sha" in entry):
                raise Refusal(422, "Must supply either tree.sha or tree.content")
            blob = _store(call, entry["content"].encode()) if "content" in entry else entry["sha"]
            if blob is None and not call.repo.has(f"{call.sent['base_tree']}:{entry['path']}"):
                raise Refusal(422, "GitRPC::BadObjectState")
            rows.append(f"{entry['mode'] if blob else 0} {blob or '0' * 40}\t{entry['path']}\0")
        _git(call, "update-index", "-z", "--index-info", stdin="".join(rows).encode(), env=env)
        return 201, {"sha": _git(call, "write-tree", env=env), "tree": [], "truncated": False}


@route("GET", "/git/commits/{commit_sha}", "contents")
def get_commit(call, commit_sha):
    if not call.repo.has(commit_sha):
        raise not_found()
    return 200, _commit(call, commit_sha)


@route("POST", "/git/commits", "contents")
def create_commit(call):
    parents = [word for parent in call.sent.get("parents", ()) for word in ("-p", parent)]
    sha = _git(call, "commit-tree", *parents, call.sent["tree"], stdin=call.sent["message"].encode())
    return 201, _commit(call, sha)


@route("GET", "/compare/{basehead}", "contents")
def compare(call, basehead):
    base, _, head = basehead.partition("...")
    if not (call.repo.has(base) and call.repo.has(head)):
        raise not_found()
    ahead = [_commit(call, sha) for sha in _git(call, "rev-list", "--reverse", f"{base}..{head}").split()]
    behind = _git(call, "rev-list", f"{head}..{base}").split()
    statuses = [["identical", "behind"], ["ahead", "diverged"]]
    return 200, {
        "status": statuses[bool(ahead)][bool(behind)],
        "ahead_by": len(ahead),
        "behind_by": len(behind),
        "total_commits": len(ahead),
        "commits": [
            {"sha": one["sha"], "html_url": one["html_url"], "commit": {"message": one["message"]}}
            for one in ahead[-250:]
        ],
        "files": diffs.files(call.repo.origin, {"base": {"sha": base}, "head": {"sha": head}})[:300],
    }
