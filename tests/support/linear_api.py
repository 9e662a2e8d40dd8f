"""A loopback stand-in for Linear, which validates and runs each query against the published schema."""

import time
import uuid
from functools import cache
from pathlib import Path

from graphql import GraphQLError, build_schema, graphql_sync

from tests.support.service import Service

KEY = "dummy-linear-key"


@cache
def schema():
    return build_schema(Path(__file__).with_name("linear.graphql").read_text())


def team(key, name):
    return {"id": str(uuid.uuid4()), "key": key, "name": name}


class LinearApi(Service):
    def __init__(self, *faults, **options):
        super().__init__(*faults, **options)
        self.teams = [team("OPS", "Operations")]
        self.projects = []
        self.issues = []  # Each has "comments", a list of bodies.
        self.assets = {}  # These are the uploaded bytes, by their address.
        self._signed_uploads = {}
        self._ids = set()

    @property
    def env(self):
        return {"LINEAR_API_KEY": KEY}

    def add_project(self, name, owner):
        project = {"id": str(uuid.uuid4()), "name": name, "slugId": "a1b2", "teams": {"nodes": [owner]}}
        self.projects.append(project)
        return project

    def add_issue(self, **fields):
        number = len(self.issues) + 1
        self.issues.append({"id": str(uuid.uuid4()), "identifier": f"OPS-{number}", "comments": [], **fields})
        return self.issues[-1]

    def rate_limit(self, seconds):
        reset = {"X-RateLimit-Requests-Reset": str(int((time.time() + seconds) * 1000))}
        return (
            400,
            {"errors": [{"message": "Rate limit exceeded", "extensions": {"code": "RATELIMITED"}}]},
            reset,
        )

    def answer(self, request):
        if request.method == "PUT":
            return self._store(request)
        if request.headers.get("authorization") != KEY:
            error = {"message": "Authentication required", "extensions": {"code": "AUTHENTICATION_ERROR"}}
            return 400, {"errors": [error]}
        root = {
            "teams": _listing(self.teams),
            "projects": _listing(self.projects),
            "issues": _listing(self.issues),
            "fileUpload": self._sign_upload,
            "issueCreate": self._create_issue,
            "commentCreate": self._create_comment,
        }
        sent = request.json
        result = graphql_sync(schema(), sent["query"], root, variable_values=sent["variables"])
        return (400 if result.errors and not result.errors[0].path else 200), result.formatted

    def _sign_upload(self, info, **file):
        path = f"/{uuid.uuid4()}"
        signed = {"x-goog-content-length-range": f"{file['size']},{file['size']}"}
        self._signed_uploads[path] = file["size"], {**signed, "content-type": file["contentType"]}
        upload = {
            "uploadUrl": self.url + path,
            "assetUrl": f"https://uploads.linear.app{path}",
            "headers": [{"key": key, "value": value} for key, value in signed.items()],
        }
        return {"success": True, "uploadFile": upload}

    def _store(self, request):
        """The storage wants exactly the size and the headers that were signed, and no API key."""
        size, headers = self._signed_uploads[request.path]
        is_as_signed = len(request.body) == size and headers.items() <= request.headers.items()
        if not is_as_signed or "authorization" in request.headers:
            return 403, "SignatureDoesNotMatch"
        self.assets[f"https://uploads.linear.app{request.path}"] = request.body
        return 200, ""

    def _create_issue(self, info, input):
        owner = _one(self.teams, "Team", input["teamId"])
        if (
            "projectId" in input
            and owner not in _one(self.projects, "Project", input["projectId"])["teams"]["nodes"]
        ):
            raise _refusal("invalid input", "The project does not include the issue's team.")
        if not 0 < len(input.get("title", "")) <= 255:
            raise _refusal("Argument Validation Error", "The title is empty or too long.")
        self._take_id("Issue", input["id"])
        self.add_issue(**input, team=owner)
        return {"success": True}

    def _create_comment(self, info, input):
        issue = _one(self.issues, "Issue", input["issueId"])
        self._take_id("Comment", input["id"])
        issue["comments"].append(input["body"])
        return {"success": True}

    def _take_id(self, kind, chosen):
        if uuid.UUID(chosen).version != 4:
            raise _refusal("Argument Validation Error", "id must be a UUID v4.")
        if chosen in self._ids:
            raise _refusal(f"conflict on insert of {kind}", f"Entity {kind} with id {chosen} already exists.")
        self._ids.add(chosen)


def _refusal(message, for_people):
    return GraphQLError(message, extensions={"code": "INPUT_ERROR", "userPresentableMessage": for_people})


def _one(things, kind, wanted):
    for thing in things:
        if wanted in (thing["id"], thing.get("identifier")):
            return thing
    raise _refusal(f"Entity not found: {kind}", f"Could not find referenced {kind}.")


def _listing(things):
    return lambda info, filter, first: {
        "nodes": [thing for thing in things if _passes(thing, filter)][:first]
    }


def _passes(value, where):
    def holds(key, wanted):
        if key == "or":
            return any(_passes(value, option) for option in wanted)
        if key == "eqIgnoreCase":
            return value.lower() == wanted.lower()
        return value == wanted if key == "eq" else key in value and _passes(value[key], wanted)

    return all(holds(key, wanted) for key, wanted in where.items())
